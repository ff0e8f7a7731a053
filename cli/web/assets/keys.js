// The keyboard. A key presses whatever on the page names it in `aria-keyshortcuts`.

import { h } from "./dom.js";
import { dialog } from "./parts.js";

const KEYS = [
  ["r i", "Runs, inbox"],
  ["j k", "Next or previous item; Enter opens it"],
  ["/", "Search"],
  ["1 2 3 4 5", "Graph, timeline, nodes, cost, values"],
  ["+ - 0", "Zoom in, zoom out, fit"],
  ["p", "Pause or resume the run"],
  ["f", "Fork it"],
  ["m", "Write to the open stage"],
  ["Esc", "Leave a text box, or close the stage"],
  ["t", "Light or dark"],
];

export function showKeys() {
  const row = (/** @type {string[]} */ [keys, meaning]) => [
    h("dt", {}, ...keys.split(" ").map((key) => h("kbd", {}, key))),
    h("dd", {}, meaning),
  ];
  dialog("Keyboard", h("dl.keys", {}, ...KEYS.flatMap(row)));
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function visible(selector, within = document) {
  const all = /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
  return all.filter((element) => element.checkVisibility());
}

/** @param {number} step */
function moveFocus(step) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const list = focused.closest("[data-items]") ?? visible("[data-items]").at(-1);
  const items = list ? visible("[data-item]", list) : [];
  const place = items.includes(focused)
    ? items.indexOf(focused)
    : items.findIndex((item) => item.ariaCurrent === "true");
  items[place < 0 ? 0 : place + step]?.focus();
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  if (target.matches("input, textarea")) {
    if (event.key === "Escape") target.blur();
    return;
  }
  const named = visible(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`).at(-1);
  if (event.key === "/") visible("input[type=search]").at(-1)?.focus();
  else if (event.key === "j" || event.key === "k") moveFocus(event.key === "j" ? 1 : -1);
  else if (named) named[named.matches("textarea") ? "focus" : "click"]();
  else return;
  event.preventDefault();
}
