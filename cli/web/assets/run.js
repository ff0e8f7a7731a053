// A run's page: it keeps a copy of the run up to date, and shows the views that the address names.

import { get, poll, runPath } from "./api.js";
import { batchView } from "./batch.js";
import { costView } from "./cost.js";
import { h, patch } from "./dom.js";
import { isOpen, statusOf, word } from "./format.js";
import { graphView } from "./graph.js";
import { runHeader } from "./header.js";
import { nodeList } from "./nodes.js";
import { button, empty, troubleIn } from "./parts.js";
import { go, param, withParams } from "./route.js";
import { stagePanel } from "./stage.js";
import { timelineView } from "./timeline.js";
import { valuesView } from "./values.js";

/** @typedef {(board: Board, signal: AbortSignal) => View} Maker */

/** @type {Record<string, Maker>} */
const RUN_VIEWS = {
  graph: graphView,
  timeline: timelineView,
  nodes: (board) => nodeList(board),
  cost: costView,
  values: valuesView,
};
/** @type {Record<string, Maker>} */
const BATCH_VIEWS = { rows: batchView, values: valuesView };

/** @type {Maker} */
function noNodes({ run }) {
  const why = isOpen(run)
    ? "They appear here as the workflow calls them."
    : "The workflow ended without calling any.";
  return { element: empty("pending", "No stages or tools", why), update() {} };
}

/**
 * The members of the group that has the node `id`.
 * @param {Board} board
 * @param {string} id
 * @returns {View}
 */
function groupPanel(board, id) {
  const card = () =>
    board.diagram.cards.find(({ members }) => members.some((member) => board.nodes[member].id === id));
  const list = nodeList(board, () => card()?.members.map((member) => board.nodes[member]) ?? []);
  const close = button("Close", () => go(withParams({ group: null })), {
    icon: "close",
    kind: "bare",
    key: "Escape",
  });
  const title = h("h2");
  const update = () => {
    patch(title, card()?.label ?? "No such group");
    list.update();
  };
  return {
    element: h("aside.panel", {}, h("header", {}, h("div.name", {}, title, close)), list.element),
    update,
  };
}

/**
 * A place that holds one view at a time.
 * @param {HTMLElement} element
 * @param {Board} board
 * @param {AbortSignal} signal
 */
function slot(element, board, signal) {
  /** @type {{key: string, life: AbortController, view: View} | undefined} */
  let held;
  /** @type {(key: string | null, make: Maker) => void} */
  return (key, make) => {
    if (held?.key !== key) {
      held?.life.abort();
      const life = new AbortController();
      held =
        key === null ? undefined : { key, life, view: make(board, AbortSignal.any([signal, life.signal])) };
      element.replaceChildren(held?.view.element ?? "");
    }
    held?.view.update();
  };
}

/**
 * @param {HTMLElement} page
 * @param {Board} board
 * @param {AbortSignal} signal
 * @returns {() => void} Draws it all as it is now.
 */
function furnish(page, board, signal) {
  const [header, tabs] = [runHeader(board), h("nav.tabs", { "aria-label": "Views" })];
  const places = [h("div.view"), h("div.side.for-group"), h("div.side.for-stage")];
  const [showView, showGroup, showStage] = places.map((place) => slot(place, board, signal));
  const views = board.run.batch ? BATCH_VIEWS : RUN_VIEWS;
  const names = Object.keys(views);
  page.append(h("div.run", {}, h("div.body", {}, header.element, tabs, places[0]), ...places.slice(1)));
  return () => {
    document.title = `${board.run.name} · ${word(statusOf(board.run))} · callboard`;
    header.update();
    const [chosen, group, stage] = [
      names.find((name) => name === param("view")) ?? names[0],
      param("group"),
      param("stage"),
    ];
    const tab = (/** @type {string} */ name, /** @type {number} */ place) => {
      const href = withParams({ view: place > 0 ? name : null });
      return h("a", { href, "aria-current": name === chosen, "aria-keyshortcuts": place + 1 }, word(name));
    };
    patch(tabs, ...names.map(tab));
    const isBare = board.nodes.length === 0 && !board.run.batch && chosen !== "values";
    showGroup(group, () => groupPanel(board, group ?? ""));
    showStage(stage, (_, life) => stagePanel(board, stage ?? "", life));
    showView(isBare ? `none ${isOpen(board.run)}` : chosen, isBare ? noNodes : views[chosen]);
  };
}

/**
 * Where the clock stands for spans that have not ended. Nothing is known of a dead owner after its last event.
 * @param {Changes} changes
 * @param {RunNode[]} nodes
 */
function horizon({ run, now }, nodes) {
  if (["running", "pending", "paused"].includes(run.status)) return now;
  return nodes.reduce(
    (latest, { spans }) => Math.max(latest, spans.at(-1)?.to ?? spans.at(-1)?.from ?? 0),
    run.createdAt,
  );
}

/**
 * Without an owner, what was running is not.
 * @param {RunNode} node
 */
const cutOff = (node) => (node.status === "running" ? { ...node, status: "stopped" } : node);

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function runPage(id, signal) {
  document.title = "callboard";
  const page = h("div.page.fixed");
  /** @type {Board | undefined} */
  let board;
  /** @type {RunNode[]} */
  const saved = [];
  let [version, draw] = [0, () => {}];

  async function read() {
    /** @type {Changes} */
    const changes = await get(`${runPath(id)}?since=${version}`, signal);
    if (!board) {
      board = { run: changes.run, nodes: [], diagram: { cards: [], edges: [] }, now: 0 };
      draw = furnish(page, board, signal);
    }
    saved.length = changes.nodeCount;
    for (const [place, node] of changes.nodes) saved[place] = node;
    board.nodes = changes.run.owner ? saved : saved.map(cutOff);
    Object.assign(board, {
      run: changes.run,
      diagram: changes.diagram ?? board.diagram,
      now: horizon(changes, board.nodes),
    });
    version = changes.version;
    page.dataset.state = "loaded";
    draw();
    return !isOpen(board.run) ? 10_000 : board.run.status === "running" && !board.run.batch ? 300 : 1000;
  }

  const report = troubleIn(page);
  poll(signal, read, (problem) => {
    // The server may be another one by the time it answers again.
    if (problem) version = 0;
    report(problem);
  });
  addEventListener("routed", () => draw(), { signal });
  return page;
}
