// What the run was given, and what it returned.

import { get, runPath } from "./api.js";
import { h } from "./dom.js";
import { isOpen } from "./format.js";
import { attempt, fields } from "./parts.js";

/**
 * @param {Board} board
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function valuesView(board, signal) {
  const column = h("div.column.narrow");
  let readWhen = "";

  async function read() {
    /** @type {{inputs: Field[], outputs: Field[]}} */
    const { inputs, outputs } = await get(runPath(board.run.runId, "values"), signal);
    /** @type {(title: string, all: Field[], lack: string) => HTMLElement} */
    const section = (title, all, lack) =>
      h("section.values", {}, h("h2", {}, title), all.length > 0 ? fields(all) : h("p.muted", {}, lack));
    const noOutputs = isOpen(board.run) ? "They appear when the run completes." : "None.";
    column.replaceChildren(
      section("Inputs", inputs, "None."),
      board.run.batch ? "" : section("Outputs", outputs, noOutputs),
    );
  }

  function update() {
    if (readWhen === board.run.status) return;
    readWhen = board.run.status;
    attempt(() => read().catch((error) => signal.aborted || Promise.reject(error)));
  }

  return { element: h("div.page", {}, column), update };
}
