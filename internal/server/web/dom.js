// Every string reaches the page through these helpers, as a text node. Nothing is ever parsed as markup.

export const $ = (selector) => document.querySelector(selector);

// element makes a tag such as "li.hit.same". Children that are false, null or "" are left out.
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.filter(Boolean));
  return node;
}

export const kind = (added) => (added ? "added" : "typed");

// bars draws rows of {term, value, added, note} to the scale of largest.
export function bars(rows, largest) {
  return rows.map(({ term, value, added, note }) => {
    const bar = element("span.bar");
    bar.style.width = `${Math.max(1, (100 * value) / largest)}%`;
    const label = Object.assign(element("span.term", term), { title: term });
    return element(`li.${kind(added)}`, label, bar, element("span.faint", value.toFixed(2)), note && element("span.faint", note));
  });
}

export function notify(message) {
  $("#notice").textContent = message;
  $("#notice").hidden = !message;
}
