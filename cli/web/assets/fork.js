// The dialog that forks a run, which first shows what that would redo.

import { Problem, act, runPath } from "./api.js";
import { h, patch } from "./dom.js";
import { count, money } from "./format.js";
import { button, dialog, problem } from "./parts.js";
import { go } from "./route.js";

/** @typedef {{redone: number, reused: number, firstNames: string[], costUsd: number | null}} Forecast */

/**
 * @param {Run} run
 * @param {string} stage Where to start from, at first.
 */
export function openFork(run, stage = "") {
  const from = h("input", {
    value: stage,
    placeholder: "A name, an id or a glob",
    spellcheck: false,
    autofocus: true,
  });
  const failed = h("input", { type: "checkbox", checked: !stage && run.counts.failed > 0 });
  const changed = h("input", { type: "checkbox" });
  const model = h("input", { placeholder: "The same as before", spellcheck: false });
  const plan = h("div.plan", { role: "status" });
  const redo = () => ({
    from: from.value || null,
    failed: failed.checked,
    changed: changed.checked,
    model: model.value || null,
  });
  let [asked, timer] = [0, 0];

  /** @param {Forecast} forecast */
  function describe({ redone, reused, firstNames, costUsd }) {
    const cost = costUsd === null ? "" : ` Last time those cost ${money(costUsd)}.`;
    const names = firstNames.join(", ") + (redone > firstNames.length ? ", …" : "");
    return [
      h("p", {}, `Reuses ${count(reused)} and redoes ${count(redone)}.${cost}`),
      h("p.muted", {}, names),
    ];
  }

  async function preview() {
    const turn = ++asked;
    const isChosen = from.value !== "" || failed.checked || changed.checked;
    let shown = [h("div.muted", {}, "Choose what to redo.")];
    let isPossible = false;
    if (isChosen) patch(plan, h("div.muted", {}, "Working out what that would redo…"));
    try {
      if (isChosen) shown = describe(await act(run.runId, { action: "planFork", redo: redo() }));
      isPossible = isChosen;
    } catch (error) {
      shown = [problem(Problem.of(error))];
    }
    if (turn !== asked) return;
    patch(plan, ...shown);
    start.disabled = !isPossible;
  }

  async function fork() {
    try {
      /** @type {Run} */
      const made = await act(run.runId, { action: "fork", redo: redo() });
      element.close();
      go(runPath(made.runId));
    } catch (error) {
      patch(plan, problem(Problem.of(error)));
    }
  }

  const start = Object.assign(button("Start the fork", fork, { icon: "fork", kind: "primary" }), {
    disabled: true,
  });
  const element = dialog(
    `Fork ${run.name}`,
    h(
      "p.muted",
      {},
      "A new run redoes what you choose and all that follows it. It reuses the rest, and this run stays as it is.",
    ),
    h("label.field", {}, "Redo from this stage", from),
    h("label.check", {}, failed, "Redo what failed"),
    h("label.check", {}, changed, "Redo stages whose prompt or model has changed"),
    h("label.field", {}, "Default model", model),
    plan,
    h("footer", {}, start),
  );
  element.oninput = () => {
    [start.disabled, asked] = [true, asked + 1];
    clearTimeout(timer);
    timer = setTimeout(preview, 250);
  };
  preview();
}
