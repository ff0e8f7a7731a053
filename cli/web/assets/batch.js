// The rows of a batch, a page at a time.

import { get, poll, runPath } from "./api.js";
import { h, patch } from "./dom.js";
import { isOpen } from "./format.js";
import { button, chip, empty, troubleIn } from "./parts.js";
import { go, param, withParams } from "./route.js";
import { runTable } from "./runs.js";

const FILTERS = Object.entries({
  all: "All rows",
  running: "In flight",
  unfinished: "Unfinished",
  failed: "Failed",
  warned: "With warnings",
});

/**
 * @param {Board} board
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function batchView(board, signal) {
  const [chips, list] = [h("div.chips"), h("div")];
  const element = h("div.page", {}, h("div.column.full", {}, h("div.toolbar", {}, chips), list));

  async function read() {
    const [which, after] = [param("rows") ?? "all", param("after") ?? "0"];
    /** @type {{rows: Run[], next: number | null}} */
    const { rows, next } = await get(
      `${runPath(board.run.runId, "rows")}?${new URLSearchParams({ which, after })}`,
      signal,
    );
    const choose = (/** @type {string} */ name) => () => go(withParams({ rows: name, after: null }));
    patch(chips, ...FILTERS.map(([name, label]) => chip(label, null, name === which, choose(name))));
    const turnTo = (/** @type {string | null} */ place) => () => {
      go(withParams({ after: place }));
      element.scrollTo(0, 0);
    };
    const pages = [
      after !== "0" && button("First rows", turnTo(null)),
      next !== null && button("Next rows", turnTo(String(next))),
    ];
    patch(
      list,
      rows.length > 0 ? runTable(rows) : empty("search", "No such rows", "Try another filter."),
      h("div.more", {}, ...pages),
    );
    return isOpen(board.run) ? 1000 : 5000;
  }

  addEventListener("routed", poll(signal, read, troubleIn(element)), { signal });
  return { element, update() {} };
}
