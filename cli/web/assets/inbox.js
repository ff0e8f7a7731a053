// Every question that waits for an answer, whichever run asks it.

import { get, poll } from "./api.js";
import { h, patch } from "./dom.js";
import { empty, troubleIn } from "./parts.js";
import { questionList } from "./question.js";

/** @param {AbortSignal} signal */
export function inboxPage(signal) {
  document.title = "Inbox · callboard";
  const [list, nothing] = [questionList(100, true), h("div")];
  const column = h("div.column.narrow", { "data-items": "" }, h("h1", {}, "Inbox"), list.element, nothing);
  const page = h("div.page", {}, column);

  async function read() {
    /** @type {Run[]} */
    const runs = await get("/questions", signal);
    list.update(runs.flatMap((run) => run.awaitingInput.map((question) => ({ run, question }))));
    const why = "When a workflow or a model asks a question, you can answer it here.";
    patch(nothing, runs.length === 0 && empty("inbox", "Nothing is waiting for you", why));
    return 1500;
  }

  poll(signal, read, troubleIn(page));
  return page;
}
