// The small pieces that all pages are made of.

import { Problem } from "./api.js";
import { h, patch, setRendered, svg } from "./dom.js";
import { STATUSES, capitalise, count, word } from "./format.js";

/** @import { Child } from "./dom.js" */

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";

/** @type {Record<string, string>} */
const ICONS = {
  warning: `${RING}M8 4.8v3.7M8 11v.1`,
  completed: `${RING}M5.3 8.2l1.9 1.9l3.5-3.9`,
  failed: `${RING}M5.8 5.8l4.4 4.4m0-4.4l-4.4 4.4`,
  blocked: `${RING}M5.2 8h5.6`,
  crashed: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  cancelled: `${RING}M3.7 12.3l8.6-8.6`,
  skipped: `${RING}M5.2 8h5.4M8.5 5.8l2.2 2.2l-2.2 2.2`,
  paused: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  stopped: `${RING}M6 6h4v4h-4z`,
  awaiting_input: `${RING}M6.3 6.5a1.7 1.7 0 1 1 2.5 1.5c-.5.3-.8.5-.8 1M8 11.2v.1`,
  pending: RING,
  running: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.5 3v10l8.5-5z",
  fork: "M4.5 2.5v11M11.5 2.5v2a3 3 0 0 1-3 3h-1a3 3 0 0 0-3 3",
  link: "M6.5 9.5l3-3M7 4.5l1-1a3.2 3.2 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1a3.2 3.2 0 0 1-4.5-4.5l1-1",
  close: "M4 4l8 8m0-8l-8 8",
  back: "M10 3.5l-4.5 4.5l4.5 4.5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6v-3.5h3.5M10 2.5h3.5v3.5M13.5 10v3.5h-3.5M6 13.5h-3.5v-3.5",
  theme: "M13.5 9.5a5.8 5.8 0 1 1-7-7a4.8 4.8 0 0 0 7 7",
  keys: "M1.5 4h13v8h-13zM4.5 6.7v.1M8 6.7v.1M11.5 6.7v.1M5.5 9.5h5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.3 10.3l3.2 3.2",
  inbox: "M2 9l2-6h8l2 6v4h-12zM2 9h3.5l1 1.7h3l1-1.7h3.5",
};

/** @param {string} name */
export function icon(name) {
  const path = svg("path", { d: ICONS[name] ?? RING });
  return svg("svg", { class: "icon", "data-icon": name, viewBox: "0 0 16 16", "aria-hidden": "true" }, path);
}

/**
 * A status in colour, in shape and in words.
 * @param {string} status
 */
export const badge = (status) => h("span.badge", { "data-tone": status }, icon(status), word(status));

/**
 * @param {Record<string, number>} shares
 * @param {string[]} order
 */
export function bar(shares, order = STATUSES) {
  const piece = (/** @type {string} */ name) =>
    h("i", { "data-tone": name, style: { flexGrow: shares[name] } });
  return h("span.bar", {}, ...order.filter((name) => shares[name] > 0).map(piece));
}

/**
 * A button that is busy until `action` is done, and shows its error.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{icon?: string, kind?: "primary" | "danger" | "bare", key?: string}} [options] `bare` shows only the icon.
 */
export function button(label, action, options = {}) {
  const onclick = async (/** @type {MouseEvent} */ event) => {
    const pressed = /** @type {HTMLElement} */ (event.currentTarget);
    if (pressed.ariaBusy) return;
    pressed.ariaBusy = "true";
    await attempt(action);
    pressed.ariaBusy = null;
  };
  const { kind, key } = options;
  const title = key ? `${label} (${key})` : kind === "bare" ? label : undefined;
  const props = {
    type: "button",
    onclick,
    title,
    "data-kind": kind,
    "data-key": label,
    "aria-keyshortcuts": key,
  };
  return h(
    "button.button",
    { ...props, "aria-label": label },
    options.icon && icon(options.icon),
    kind !== "bare" && label,
  );
}

/**
 * Does `action`, and shows its error if it has one.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(problem(Problem.of(error)), 12_000);
  }
}

/**
 * A message whose commands stand in backticks.
 * @param {string} text
 */
export const prose = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part));

/**
 * @param {Failure} failure
 * @param {Child[]} more
 */
export function problem({ code, message, help }, ...more) {
  const next = help && h("p.help", {}, ...prose(capitalise(help)));
  const body = h("div", {}, h("p.message", {}, h("code.code", {}, code), " ", message), next);
  return h("div.notice", { "data-tone": "failed", role: "alert" }, icon("failed"), body, ...more);
}

/**
 * What casts doubt on a result.
 * @param {Failure} warning
 */
export function warningNotice({ code, message }) {
  const body = h("p.message", {}, h("code.code", {}, code), " ", ...prose(message));
  return h("div.notice", { "data-tone": "warning" }, icon("warning"), body);
}

/** @param {string} text */
export const warningTag = (text) => h("span.tag", { "data-tone": "warning" }, text);

/**
 * A line about a node or a run: its error, else its first warning, else `usual`.
 * @param {`span.${string}`} selector
 * @param {Failure | undefined} error
 * @param {Failure[]} warnings
 * @param {string | undefined} usual
 */
export function gist(selector, error, [warning], usual) {
  const text = error?.message ?? (warning ? `${warning.code}: ${warning.message}` : usual);
  return h(selector, { "data-tone": error ? "failed" : warning && "warning" }, text);
}

/**
 * What stands where there is nothing to show.
 * @param {string} symbol
 * @param {string} title
 * @param {Child[]} text
 */
export function empty(symbol, title, ...text) {
  return h("div.empty", {}, h("span.symbol", {}, icon(symbol)), h("h2", {}, title), h("p", {}, ...text));
}

/**
 * What a poll reports to. Until the first success a problem fills `page`; after that it is a strip above what was
 * last read.
 * @param {HTMLElement} page
 * @returns {(problem: Problem | null) => void}
 */
export function troubleIn(page) {
  const place = h("div.trouble");
  let hasLoaded = false;
  page.prepend(place);
  page.dataset.state = "loading";
  return (found) => {
    hasLoaded ||= !found;
    page.dataset.state = hasLoaded ? "loaded" : "failed";
    if (!found) return patch(place);
    const help = prose(capitalise(found.help ?? ""));
    patch(place, hasLoaded ? problem(found) : empty("crashed", capitalise(found.message), ...help));
  };
}

/** Where toasts appear. */
export const toasts = h("div.toasts", { role: "status" });

/**
 * @param {Child} content
 * @param {number} ms
 */
export function toast(content, ms = 4000) {
  const shown = h("div.toast", {}, ...(typeof content === "string" ? prose(capitalise(content)) : [content]));
  toasts.append(shown);
  setTimeout(() => shown.remove(), ms);
}

/**
 * Opens a dialog, which leaves the page when it is closed.
 * @param {string} title
 * @param {Child[]} content
 */
export function dialog(title, ...content) {
  const close = button("Close", () => element.close(), { icon: "close", kind: "bare" });
  const props = { onclose: () => element.remove(), "aria-label": title };
  /** @type {HTMLDialogElement} */
  const element = h("dialog", props, h("header", {}, h("h2", {}, title), close), ...content);
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * @param {string} label
 * @param {string} value
 * @param {(value: string) => void} change
 */
export function searchBox(label, value, change) {
  const props = { type: "search", value, placeholder: label, "aria-label": label, spellcheck: false };
  /** @type {HTMLInputElement} */
  const input = h("input", { ...props, oninput: () => change(input.value) });
  return h("label.search", {}, icon("search"), input, h("kbd", {}, "/"));
}

/**
 * One of a row of filters.
 * @param {string} label
 * @param {number | null} n
 * @param {boolean} isOn
 * @param {() => void} onclick
 */
export function chip(label, n, isOn, onclick) {
  const props = { type: "button", onclick, "aria-pressed": isOn, "data-key": label };
  return h("button.chip", props, label, n !== null && h("span", {}, count(n)));
}

/** @param {Passage} value */
export function passage({ text, html, cut }) {
  const body = html === undefined ? h("div.plain", {}, text) : setRendered(h("div.markdown"), html);
  return h(
    "div",
    {},
    body,
    cut > 0 && h("p.muted", {}, `${count(cut)} more bytes; the command line shows them all.`),
  );
}

/** @param {Field[]} all */
export function fields(all) {
  const field = (/** @type {Field} */ { name, value }) => [
    name !== null && h("dt", {}, name),
    h("dd", {}, passage(value)),
  ];
  return h("dl.fields", {}, ...all.flatMap(field));
}
