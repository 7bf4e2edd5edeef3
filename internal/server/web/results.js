// The three columns of hits, and the query's terms above them.

import { call } from "./api.js";
import { $, bars, element, kind } from "./dom.js";

const modes = [
  { mode: "keyword", name: "Keyword", about: "BM25 on the words typed" },
  { mode: "sparse", name: "SPLADE", about: "the model's weighted terms" },
  { mode: "hybrid", name: "Hybrid", about: "both, each scaled to its best hit" },
];
const shownTerms = 16;
const shownShares = 4;

let running = new AbortController();

export function clearResults() {
  running.abort();
  $("#columns").replaceChildren();
  $("#expansion").hidden = true;
}

export async function search(index, text) {
  running.abort();
  const { signal } = (running = new AbortController());
  $("#columns").classList.add("busy");
  const replies = await Promise.all(modes.map(({ mode }) => call("search", { index, text, mode }, signal).catch((error) => ({ error }))));
  if (signal.aborted) return;
  const [keyword, sparse] = replies;
  const byKeyword = keyword.hits && new Set(keyword.hits.map(identity));
  showTerms(sparse.terms ?? []);
  $("#columns").replaceChildren(...modes.map((mode, i) => column(mode, replies[i], { index, text }, byKeyword)));
  $("#columns").classList.remove("busy");
}

const identity = (hit) => JSON.stringify([hit.index, hit.id]);

function showTerms(terms) {
  const section = $("#expansion");
  const rows = bars(terms.map(({ term, weight, added }) => ({ term, value: weight, added })), terms[0]?.weight);
  const [first, rest] = section.querySelectorAll(".bars");
  first.replaceChildren(...rows.slice(0, shownTerms));
  rest.replaceChildren(...rows.slice(shownTerms));
  section.querySelector("summary").textContent = `${rows.length - shownTerms} more`;
  section.querySelector("details").hidden = rows.length <= shownTerms;
  section.querySelector("p").hidden = terms.some(({ added }) => added);
  section.hidden = rows.length === 0;
}

function column({ mode, name, about }, reply, asked, byKeyword) {
  const section = element("section.card", element("div.heading", element("h2", name), element("span.faint", about)));
  section.id = mode;
  if (reply.error) {
    section.append(element("p.bad", reply.error.message));
    return section;
  }
  const request = { ...asked, mode };
  section.append(
    element("div.actions", copyButton("Copy as DSL", request, "console"), copyButton("Copy as Kibana filter", request, "filter")),
    ...(reply.warnings ?? []).map((warning) => element("p.faint", warning)),
    element("ol.hits", ...reply.hits.map((hit, i) => hitItem(hit, i + 1, byKeyword && !byKeyword.has(identity(hit))))),
  );
  if (reply.hits.length === 0) section.append(element("p.faint", "No document matches."));
  return section;
}

function hitItem(hit, rank, isNew) {
  const item = element(
    "li.hit",
    element("div.heading", element("h3", `${rank}. ${hit.title || hit.id}`), element("span.faint", hit.score.toFixed(2))),
    element("p.text", ...hit.snippet.map((part, i) => (i % 2 ? element("mark", part) : part))),
    element("p.faint", `id ${hit.id}`, isNew && element("span.new", " · not in keyword's top 10")),
    hit.shares.length > 0 && reasons(hit.shares),
  );
  item.dataset.hit = identity(hit);
  item.onmouseenter = item.onmouseleave = ({ type }) => {
    for (const other of document.querySelectorAll(".hit")) {
      other.classList.toggle("same", type === "mouseenter" && other.dataset.hit === item.dataset.hit);
    }
  };
  return item;
}

// reasons shows the terms that gave most to a score, and opens to all of them.
function reasons(shares) {
  const rows = shares.map((share) => ({
    term: share.term,
    value: share.score,
    added: share.added_to_query || share.added_to_document,
    note: origin(share),
  }));
  const leading = rows.filter((row, i) => rows.findIndex(({ term }) => term === row.term) === i).slice(0, shownShares);
  const chips = leading.map(({ term, added, note }) => Object.assign(element(`span.chip.${kind(added)}`, term), { title: note }));
  return element("details", element("summary", "Why: ", ...chips), element("ul.bars", ...bars(rows, rows[0].value)));
}

function origin(share) {
  if (share.side === "keyword") return `keyword in ${share.field}`;
  if (share.added_to_query && share.added_to_document) return "added to both";
  if (share.added_to_query) return "added to the query";
  return share.added_to_document ? "added to the document" : "in both texts";
}

const pasteHints = {
  console: "Paste it into the Dev Tools console.",
  filter: "Paste it into Add filter, Edit as Query DSL. It keeps the documents that reach half the best score.",
};

function copyButton(label, request, form) {
  const button = element("button.small", label);
  button.onclick = async () => {
    const dialog = $("#copy");
    const area = dialog.querySelector("textarea");
    let hint = pasteHints[form];
    try {
      area.value = (await call("dsl", { ...request, form })).text;
      hint = `${(await copy(area.value)) ? "Copied." : "Press Ctrl+C to copy."} ${hint}`;
    } catch (error) {
      [area.value, hint] = ["", error.message];
    }
    dialog.querySelector("h2").textContent = label;
    dialog.querySelector("p").textContent = hint;
    dialog.showModal();
    area.select();
  };
  return button;
}

// Browsers offer the clipboard only over HTTPS or on localhost.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}
