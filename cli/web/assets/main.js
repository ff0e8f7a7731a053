// The frame around every page, and which page an address names.

import { get, keepToken, poll } from "./api.js";
import { h, patch } from "./dom.js";
import { count, sum } from "./format.js";
import { inboxPage } from "./inbox.js";
import { onKey, showKeys } from "./keys.js";
import { button, empty, toasts } from "./parts.js";
import { followLinks } from "./route.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";

const root = document.documentElement;
const [links, main] = [h("nav", { "aria-label": "Pages" }), h("main")];
let shown = { path: "", life: new AbortController() };
let questions = 0;

function switchTheme() {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

function drawLinks() {
  const inInbox = location.pathname === "/inbox";
  const waiting = questions > 0 && h("span.count", {}, count(questions));
  patch(
    links,
    h("a", { href: "/", "aria-current": !inInbox, "aria-keyshortcuts": "r" }, "Runs"),
    h("a", { href: "/inbox", "aria-current": inInbox, "aria-keyshortcuts": "i" }, "Inbox", waiting),
  );
}

/**
 * @param {string} path
 * @param {AbortSignal} signal Fires when the page is left.
 */
function pageAt(path, signal) {
  const run = /^\/runs\/([^/%]+)$/.exec(path)?.[1];
  if (run) return runPage(run, signal);
  if (path === "/inbox") return inboxPage(signal);
  if (path === "/") return runsPage(signal);
  return empty("search", "There is nothing at this address", h("a", { href: "/" }, "See all runs"));
}

function show() {
  if (location.pathname === shown.path) return;
  shown.life.abort();
  shown = { path: location.pathname, life: new AbortController() };
  main.replaceChildren(pageAt(shown.path, shown.life.signal));
  drawLinks();
}

async function countQuestions() {
  /** @type {Run[]} */
  const runs = await get("/questions", AbortSignal.timeout(60_000));
  questions = sum(runs.map((run) => run.awaitingInput.length));
  drawLinks();
  return 3000;
}

await keepToken();
root.dataset.theme = localStorage.getItem("theme") ?? "";
const brand = h(
  "a.brand",
  { href: "/" },
  h("img", { src: "/assets/icon.svg", alt: "" }),
  h("span", {}, "callboard"),
);
const tools = [
  button("Keyboard", showKeys, { icon: "keys", kind: "bare", key: "?" }),
  button("Light or dark", switchTheme, { icon: "theme", kind: "bare", key: "t" }),
];
document.body.append(h("header.top", {}, brand, links, ...tools), main, toasts);
followLinks();
addEventListener("keydown", onKey);
addEventListener("routed", show);
show();
// Each page reports its own trouble.
poll(new AbortController().signal, countQuestions, () => {});
