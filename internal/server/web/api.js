// Calls to the sidecar, with the visitor's credentials. They live only in this module.

let credentials = {};

export function signIn({ username, password, key }) {
  credentials = {};
  if (key) {
    credentials.Authorization = `ApiKey ${key.trim()}`;
  } else if (username) {
    const bytes = new TextEncoder().encode(`${username}:${password}`);
    credentials.Authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
  }
}

export const signedIn = () => Object.keys(credentials).length > 0;

// call throws an Error with the reply's status and the engine's reason.
export async function call(route, body, signal) {
  const response = await fetch(`page/${route}`, {
    method: "POST",
    headers: { ...credentials, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw Object.assign(new Error(reply?.error?.reason ?? `HTTP ${response.status}`), { status: response.status });
}
