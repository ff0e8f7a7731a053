// Open questions, each with the form that answers it.

import { act, runPath } from "./api.js";
import { h } from "./dom.js";
import { dropDraft, keepDraft } from "./draft.js";
import { count, dotted, shortId } from "./format.js";
import { button, icon, toast } from "./parts.js";

/** @typedef {{run: Run, question: Question}} Asked */

/**
 * @param {Asked} asked
 * @param {boolean} namesRun
 */
function form({ run, question }, namesRun) {
  const key = `answer ${run.runId} ${question.promptId}`;
  const answer = async (/** @type {string} */ text) => {
    /** @type {Sent} */
    const sent = await act(run.runId, { action: "answer", promptId: question.promptId, text });
    dropDraft(key);
    toast(sent.message ?? "Answered");
  };
  const controls = h("div.controls");
  const kind = question.promptKind;
  if (kind === "confirm") {
    controls.append(
      button("Yes", () => answer("yes"), { kind: "primary" }),
      button("No", () => answer("no")),
    );
  } else if (kind === "select") {
    controls.append(...(question.choices ?? []).map((choice) => button(choice, () => answer(choice))));
  } else {
    const box = kind === "input" ? h("input") : h("textarea", { rows: 5 });
    const send = button("Answer", () => answer(box.value), { kind: "primary" });
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "Enter" && !event.isComposing && (kind === "input" || event.ctrlKey || event.metaKey))
        send.click();
    };
    const placeholder = kind === "custom" ? "Your answer, in JSON" : "Your answer";
    Object.assign(box, { value: question.initial ?? "", placeholder, ariaLabel: placeholder, onkeydown });
    keepDraft(box, key);
    controls.append(box, send);
  }
  const href = `${runPath(run.runId)}?stage=${encodeURIComponent(question.stageId)}`;
  const origin =
    namesRun && h("a.origin", { href, "data-item": "" }, dotted(run.name, shortId(run.runId), run.inputGist));
  const message = h("p.message", {}, question.message || "Edit this text");
  return h(
    "section.question",
    { "data-tone": "awaiting_input" },
    icon("awaiting_input"),
    h("div", {}, origin, message, controls),
  );
}

/**
 * A list of forms. One stays in place, with what is typed in it, for as long as its question is open.
 * @param {number} most
 * @param {boolean} namesRuns
 */
export function questionList(most, namesRuns) {
  const rest = h("p.muted");
  const element = h("div.questions", {}, rest);
  /** @type {Map<string, HTMLElement>} */
  const forms = new Map();

  /** @param {Asked[]} all */
  function update(all) {
    const open = new Map(all.map((asked) => [`${asked.run.runId} ${asked.question.promptId}`, asked]));
    for (const [key, shown] of forms) {
      if (open.has(key)) continue;
      shown.remove();
      forms.delete(key);
    }
    for (const [key, asked] of open) {
      if (!forms.has(key) && forms.size < most)
        forms.set(key, element.insertBefore(form(asked, namesRuns), rest));
    }
    rest.textContent = `${count(open.size - forms.size)} more will follow as you answer.`;
    rest.hidden = open.size === forms.size;
    element.hidden = open.size === 0;
  }

  return { element, update };
}
