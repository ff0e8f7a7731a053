// The top of a run's page: what it is, how it stands, and what can be done to it.

import { act, runPath } from "./api.js";
import { h, patch } from "./dom.js";
import { openFork } from "./fork.js";
import {
  ago,
  count,
  counted,
  dotted,
  duration,
  isOpen,
  money,
  shortId,
  statusOf,
  sum,
  tokens,
} from "./format.js";
import { badge, bar, button, dialog, icon, problem, prose, toast } from "./parts.js";
import { questionList } from "./question.js";
import { param, withParams } from "./route.js";

/** @param {Run} run */
function confirmCancel(run) {
  const cancel = () => {
    element.close();
    return act(run.runId, { action: "cancel" });
  };
  const element = dialog(
    `Cancel ${run.name}?`,
    h(
      "p.muted",
      {},
      "Its work in flight stops, and it cannot be resumed. What it has saved can still be read and forked.",
    ),
    h(
      "footer",
      {},
      button("Keep it", () => element.close()),
      button("Cancel for good", cancel, { kind: "danger" }),
    ),
  );
}

async function copyLink() {
  await navigator.clipboard.writeText(location.href);
  toast("Link copied. It does not hold the token.");
}

/** @param {Run} run */
function actions(run) {
  const tell = (/** @type {string} */ action) => () => act(run.runId, { action });
  return [
    isSecureContext && button("Copy link", copyLink, { icon: "link", kind: "bare" }),
    button("Fork", () => openFork(run, param("stage") ?? ""), { icon: "fork", key: "f" }),
    isOpen(run) && button("Cancel", () => confirmCancel(run), { icon: "cancelled" }),
    isOpen(run) && !run.resumable && button("Pause", tell("pause"), { icon: "pause", key: "p" }),
    run.resumable && button("Resume", tell("resume"), { icon: "play", kind: "primary", key: "p" }),
  ];
}

/** @param {Run} run */
function figures(run) {
  /** @type {(name: string, value: string, more?: Node) => HTMLElement} */
  const figure = (name, value, more) =>
    h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value || "–", more));
  const done = `${count(run.counts.completed)} / ${count(sum(Object.values(run.counts)))}`;
  const projected = run.batch?.projected;
  const warned = run.batch?.rowsWithWarnings ?? 0;
  return [
    figure(run.batch ? "Rows completed" : "Completed", done, bar(run.counts)),
    run.counts.failed > 0 && figure("Failed", count(run.counts.failed)),
    warned > 0 && figure("With warnings", count(warned)),
    figure("Time", duration(run.elapsedMs)),
    figure("Tokens", tokens(run.usage)),
    figure("Cost", money(run.usage.costUsd)),
    projected &&
      figure(
        `All ${count(run.batch?.fileRows ?? 0)} rows, projected`,
        money(projected.costUsd) || tokens(projected),
      ),
    run.waiting.rateLimit > 0 && figure("Waiting on a rate limit or retry", count(run.waiting.rateLimit)),
    run.waiting.budget > 0 && figure("Waiting on the budget", count(run.waiting.budget)),
  ];
}

/** @param {Run} run */
function notices({ error, status, exitReason, warnings, resultWarnings }) {
  /** @type {(tone: string, text: string) => HTMLElement} */
  const notice = (tone, text) => h("div.notice", { "data-tone": tone }, icon(tone), h("p.message", {}, text));
  const origin =
    error?.stageId && h("a.button", { href: withParams({ stage: error.stageId }) }, "Open the stage");
  const notes = warnings.filter(
    (note) => !resultWarnings.some(({ code, message }) => code === note.code && message === note.message),
  );
  const list = [...resultWarnings, ...notes].map(({ code, message, stageId, stageName }) => {
    const stage = stageId && h("a", { href: withParams({ stage: stageId }) }, stageName);
    return h("li", {}, h("code.code", {}, code), " ", ...prose(message), stage && " · ", stage);
  });
  const title = dotted(counted(list.length, "warning"), resultWarnings.length > 0 && "check the result");
  return [
    error && problem(error, origin),
    status === "crashed" && notice("crashed", "Its process died. Resume carries on from what is saved."),
    exitReason && !error && notice("skipped", exitReason),
    list.length > 0 && h("details.warnings", {}, h("summary", {}, title), h("ul", {}, ...list)),
  ];
}

/**
 * @param {Board} board
 * @returns {View}
 */
export function runHeader(board) {
  const [top, told, questions] = [h("div.summary"), h("div.notices"), questionList(2, false)];

  function update() {
    const { run } = board;
    const origin =
      run.forkedFrom && h("a", { href: runPath(run.forkedFrom) }, `fork of ${shortId(run.forkedFrom)}`);
    const about = dotted(`started ${ago(run.createdAt)}`, run.queue && `queue ${run.queue}`, run.inputGist);
    const name = h(
      "div.name",
      {},
      h("h1", {}, run.name),
      badge(statusOf(run)),
      run.batch && h("span.tag", {}, "Batch"),
    );
    const line = h(
      "p.gist",
      {},
      h("code", { title: run.runId }, shortId(run.runId)),
      origin && " · ",
      origin,
      ` · ${about}`,
    );
    patch(
      top,
      h("div.about", {}, name, line),
      h("div.actions", {}, ...actions(run)),
      h("dl.figures", {}, ...figures(run)),
    );
    patch(told, ...notices(run));
    // The open stage shows its own question.
    const others = run.awaitingInput.filter((question) => question.stageId !== param("stage"));
    questions.update(others.map((question) => ({ run, question })));
  }

  return {
    element: h("header.run-header", {}, top, h("div.attention", {}, told, questions.element)),
    update,
  };
}
