// The panel of one node: its figures, its conversation as it happens, and its controls.

import { act, get, listen, poll, runPath } from "./api.js";
import { composer } from "./composer.js";
import { h, patch } from "./dom.js";
import { openFork } from "./fork.js";
import { PHASES, counted, dotted, isOpen, money, taken, tokensNamed, word } from "./format.js";
import { badge, bar, button, fields, icon, problem, troubleIn, warningNotice } from "./parts.js";
import { questionList } from "./question.js";
import { go, param, withParams } from "./route.js";
import { legend, timeByPhase } from "./timeline.js";
import { transcript } from "./transcript.js";

const UNSETTLED = ["pending", "running", "stopped", "paused", "awaiting_input"];

/** @type {Record<string, string>} */
const DOINGS = {
  model: "Waiting for the model",
  tool: "Running",
  rate_limited: "Waiting on a rate limit or retry",
  waiting: "Waiting for its turn",
};

/**
 * @param {Board} board
 * @param {RunNode} node
 */
function heading({ run, now }, node) {
  const tell = (/** @type {string} */ action) => () => act(run.runId, { action, stage: node.id });
  const canHold = node.kind === "stage" && UNSETTLED.includes(node.status) && isOpen(run);
  const attempts = node.attempts > 1 && counted(node.attempts, "attempt");
  const time = timeByPhase([node], now);
  const controls = [
    canHold && node.status !== "paused" && button("Pause stage", tell("pause"), { icon: "pause" }),
    canHold && node.status === "paused" && button("Resume stage", tell("resume"), { icon: "play" }),
    !UNSETTLED.includes(node.status) &&
      button("Fork from here", () => openFork(run, node.id), { icon: "fork" }),
  ];
  const facts = dotted(
    node.id.split(":").at(-1),
    node.model ?? (node.kind !== "stage" && word(node.kind)),
    taken(node, now),
    tokensNamed(node.usage),
    money(node.usage?.costUsd),
    attempts,
  );
  return [h("div.state", {}, h("span.muted", {}, facts), ...controls), bar(time, PHASES), legend(time)];
}

/**
 * @param {string} title
 * @param {Letter} letter
 */
function unread(title, { delivery, text }) {
  const byline = h("b", {}, dotted(title, delivery === "followUp" ? "follow-up" : delivery));
  return h("article.said.held", {}, h("div.byline", {}, byline), h("div.bubble.plain", {}, text));
}

/**
 * @param {Board} board
 * @param {string} stage Its id or its name.
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function stagePanel(board, stage, signal) {
  const run = board.run.runId;
  const path = runPath(run, "stages", stage);
  const [talk, questions, box] = [transcript(), questionList(1, false), composer(run, stage)];
  const [title, facts, result, after, doing] = [
    h("div.name", {}, h("h2", {}, stage)),
    h("div.standing"),
    h("div"),
    h("div.entries"),
    h("p.doing"),
  ];
  const warnings = h("div.entries");
  const content = h("div.entries", {}, warnings, talk.element, result, after, doing, questions.element);
  const scroller = h("div.talk", { tabIndex: 0 }, content);
  const close = () => go(withParams({ stage: null }));
  const leave = param("group")
    ? { label: "Back to the group", icon: "back" }
    : { label: "Close", icon: "close" };
  const name = h(
    "div.name",
    {},
    title,
    button(leave.label, close, { icon: leave.icon, kind: "bare", key: "Escape" }),
  );
  const element = h(
    "aside.panel",
    { "aria-label": "Stage" },
    h("header", {}, name, facts),
    scroller,
    box.element,
  );
  /** @type {RunNode | undefined} */
  let node;
  /** @type {AbortController | undefined} */
  let stream;
  let [entries, isDraftOver, owner] = [0, false, board.run.owner];

  /**
   * Keeps the end in sight through `change`, unless the reader has scrolled away from it.
   * @param {() => void} change
   */
  function following(change) {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    change();
    if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
  }

  async function read() {
    const dropsDraft = isDraftOver;
    /** @type {Detail} */
    const detail = await get(`${path}?after=${entries}`, signal);
    // A link may name the stage, and the rest of the page knows it by its id.
    if (detail.id !== stage) {
      go(withParams({ stage: detail.id }), { replace: true });
      return 0;
    }
    const isLive = UNSETTLED.includes(detail.status);
    const wasFirst = entries === 0;
    scroller.dataset.state = "loaded";
    following(() => {
      patch(warnings, ...detail.warnings.map(warningNotice));
      detail.entries.forEach(talk.add);
      const hasReplied = detail.entries.at(-1)?.role === "assistant";
      if ((dropsDraft && isDraftOver) || hasReplied || detail.status !== "running") talk.showDraft(null);
      patch(
        result,
        detail.result.length > 0 && h("section.values", {}, h("h2", {}, "Result"), fields(detail.result)),
      );
      patch(
        after,
        ...detail.heldMessages.map((letter) =>
          unread(detail.status === "running" && board.run.owner ? "Queued" : "Held", letter),
        ),
        ...detail.undelivered.map((letter) => unread("Never delivered", letter)),
        detail.error && problem(detail.error),
        detail.status === "skipped" && h("p.muted", {}, `Skipped: ${detail.summary}`),
      );
      questions.update(detail.question ? [{ run: board.run, question: detail.question }] : []);
    });
    entries += detail.entries.length;
    update();
    if (wasFirst && detail.status === "completed") scroller.scrollTop = 0;
    return isLive ? 2000 : 10_000;
  }

  /** @param {Draft} draft */
  function hear(draft) {
    // A whole reply stays in sight until its saved copy takes its place.
    isDraftOver = draft.html === "";
    if (draft.hasMovedOn) hurry();
    if (!isDraftOver) following(() => talk.showDraft(draft));
  }

  /** The stream is open before the stage runs, so that it has the reply's start. A hidden tab holds none. */
  function tune() {
    const isWanted =
      node?.kind === "stage" && UNSETTLED.includes(node.status) && isOpen(board.run) && !document.hidden;
    // The next owner's tokens must not be added to half a reply of the last.
    const hasLostOwner = owner !== undefined && owner !== board.run.owner;
    owner = board.run.owner;
    if (hasLostOwner) talk.showDraft(null);
    if (!isWanted || hasLostOwner) stream?.abort();
    if (!isWanted || stream) return;
    stream = new AbortController();
    // Without it there are still whole replies, and the next update tries again.
    const forget = () => (stream = undefined);
    listen(`${path}/live`, AbortSignal.any([signal, stream.signal]), hear).then(forget, forget);
  }

  function update() {
    const before = node;
    node = board.nodes.find((known) => known.id === stage);
    if (before && before !== node) hurry();
    tune();
    if (!node) return;
    const { status, kind, spans, name } = node;
    const what =
      ["running", "pending"].includes(status) &&
      board.run.status === "running" &&
      DOINGS[spans.at(-1)?.phase ?? ""];
    following(() => {
      patch(title, h("h2", { title: name }, name), badge(status));
      if (node) patch(facts, ...heading(board, node));
      patch(doing, what && icon(status), what);
      box.update(kind === "stage" && UNSETTLED.includes(status) && isOpen(board.run) ? status : null);
    });
  }

  const hurry = poll(signal, read, troubleIn(scroller));
  document.addEventListener("visibilitychange", tune, { signal });
  return { element, update };
}
