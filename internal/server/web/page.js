// Wires the forms. The index and the query live in the address's fragment, which is never sent to a server.

import { call, signIn, signedIn } from "./api.js";
import { showCoverage } from "./coverage.js";
import { $, notify } from "./dom.js";
import { clearResults, search } from "./results.js";

const form = $("#search");

async function start() {
  let indices = [];
  try {
    ({ indices } = await call("indices", {}));
    notify(indices.length > 0 ? "" : "There is no enabled index that you can read. Enable one with: spladecar enable INDEX --from FIELDS");
    $("#sign-in").hidden = indices.length > 0 || !signedIn();
  } catch (error) {
    const denied = error.status === 401 || error.status === 403;
    notify(denied && !signedIn() ? "" : error.message);
    $("#sign-in").hidden = !denied;
  }
  form.hidden = indices.length === 0;
  form.index.replaceChildren(...indices.map(({ name }) => new Option(name, name)));
  showCoverage(indices);
  followAddress();
  form.q.focus();
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  form.index.value = asked.get("index");
  if (!form.index.value) form.index.selectedIndex = 0;
  form.q.value = asked.get("q") ?? "";
  if (form.index.value && form.q.value.trim()) search(form.index.value, form.q.value);
  else clearResults();
}

function submit(event) {
  event.preventDefault();
  const hash = `#${new URLSearchParams(new FormData(form))}`;
  if (hash !== location.hash) history.pushState(null, "", hash);
  followAddress();
}

form.onsubmit = form.index.onchange = submit;
window.onhashchange = followAddress;
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(Object.fromEntries(new FormData(event.target)));
  event.target.reset();
  start();
};
start();
