// How much of each index is encoded, kept fresh while a backfill runs.

import { call } from "./api.js";
import { $, element } from "./dom.js";

const refreshMillis = 5000;
const count = (n) => n.toLocaleString("en");

let running = new AbortController();

// showCoverage asks about one index at a time, so that a cluster with many is not asked all at once.
export async function showCoverage(indices) {
  running.abort();
  const { signal } = (running = new AbortController());
  let watched = indices.map(({ name }) => ({ name, row: element("tr", element("td", name)) }));
  $("#indices tbody").replaceChildren(...watched.map(({ row }) => row));
  $("#indices").hidden = indices.length === 0;
  while (watched.length > 0 && !signal.aborted) {
    const started = performance.now();
    for (const index of document.hidden ? [] : watched) await refresh(index, signal);
    watched = watched.filter(({ settled }) => !settled);
    await new Promise((resolve) => setTimeout(resolve, Math.max(refreshMillis, 10 * (performance.now() - started))));
  }
}

async function refresh(index, signal) {
  let cells;
  try {
    const now = { ...(await call("coverage", { index: index.name }, signal)), time: performance.now() };
    index.first ??= now;
    index.settled = now.current === now.documents && !now.blocked;
    const share = now.documents === 0 ? 1 : now.current / now.documents;
    const meter = Object.assign(element("progress"), { value: share });
    cells = [
      element("td", meter, `${Math.floor(100 * share)}%`),
      ...[now.documents, now.missing, now.stale].map((n) => element("td", count(n))),
      element("td", progress(index.first, now)),
    ];
  } catch (error) {
    index.settled = error.status < 500;
    cells = [Object.assign(element("td.faint", error.message), { colSpan: 5 })];
  }
  index.row.replaceChildren(index.row.firstChild, ...cells);
}

function progress(first, now) {
  const left = now.documents - now.current;
  if (now.blocked) return `blocked: ${now.blocked}`;
  if (left === 0) return "done";
  const rate = (1000 * (now.current - first.current)) / (now.time - first.time);
  if (!(rate > 0)) return `${count(left)} to go`;
  return `${count(left)} to go, ${count(Math.ceil(rate))} a second, about ${count(Math.ceil(left / rate / 60))} min`;
}
