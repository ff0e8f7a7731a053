// Where the time went: in all, over the run, and in each node.

import { h, patch, svg } from "./dom.js";
import { PHASES, count, duration, sum, word } from "./format.js";
import { opens } from "./nodes.js";
import { button, icon } from "./parts.js";
import { go, param, withParams } from "./route.js";
import { virtualList } from "./virtual.js";

const COLUMNS = 400;

/** @typedef {{from: number, to: number}} Stretch */

/**
 * The milliseconds that `nodes` spent in each phase.
 * @param {RunNode[]} nodes
 * @param {number} now
 * @param {Stretch} within
 */
export function timeByPhase(nodes, now, within = { from: 0, to: Infinity }) {
  const totals = Object.fromEntries(PHASES.map((phase) => [phase, 0]));
  for (const node of nodes) {
    for (const { phase, from, to } of node.spans) {
      totals[phase] += Math.max(Math.min(to ?? now, within.to) - Math.max(from, within.from), 0);
    }
  }
  return totals;
}

/**
 * @param {Record<string, number>} totals
 * @param {string[]} phases
 */
export function legend(totals, phases = PHASES.filter((phase) => totals[phase] > 0)) {
  const entry = (/** @type {string} */ phase) =>
    h(
      "span",
      { "data-tone": phase },
      h("i"),
      word(phase),
      h("b", {}, totals[phase] > 0 ? duration(totals[phase]) : "–"),
    );
  return h("div.legend", {}, ...phases.map(entry));
}

/**
 * How many nodes were in each phase but waiting, which would dwarf the rest, for each column of `shown`.
 * @param {Board} board
 * @param {Stretch} shown
 */
function loadOver({ nodes, now }, shown) {
  const column = (/** @type {number} */ at) =>
    Math.min(Math.max((at - shown.from) / (shown.to - shown.from), 0), 1) * COLUMNS;
  // Each holds the change from one column to the next, so that a span costs the same however long it is.
  const changes = new Map(
    PHASES.filter((phase) => phase !== "waiting").map((phase) => [phase, new Float64Array(COLUMNS + 2)]),
  );
  for (const node of nodes) {
    for (const span of node.spans) {
      const steps = changes.get(span.phase);
      if (!steps) continue;
      for (const [at, sign] of [
        [column(span.from), 1],
        [column(Math.max(span.to ?? now, span.from)), -1],
      ]) {
        steps[Math.floor(at)] += sign * (1 - (at % 1));
        steps[Math.floor(at) + 1] += sign * (at % 1);
      }
    }
  }
  let below = new Float64Array(COLUMNS);
  return [...changes].map(([phase, steps]) => {
    let level = 0;
    below = below.map((height, place) => height + (level += steps[place]));
    return { phase, heights: below };
  });
}

/**
 * Round offsets from the run's start that lie in `shown`.
 * @param {Stretch} shown
 * @param {number} start
 * @param {number} most
 */
function ticks(shown, start, most) {
  const steps = [1, 10, 100, 1000, 60_000, 3_600_000, 86_400_000].flatMap((unit) =>
    [1, 2, 5, 10, 20].map((n) => n * unit),
  );
  const length = shown.to - shown.from;
  const step = steps.find((size) => length / size <= most) ?? length / most;
  const first = Math.ceil((shown.from - start) / step) * step;
  return Array.from({ length: most }, (_, n) => first + n * step).filter(
    (at) => start + at < shown.to - length / (2 * most),
  );
}

/**
 * Exact within the first minute, where ticks can be close together.
 * @param {number} ms
 */
const tickLabel = (ms) =>
  ms >= 1000 && ms < 60_000 ? `${ms / 1000}s` : duration(ms).replace(/(?<=[mh])00[sm]$|(?<=^0)ms/, "");

/**
 * @param {Board} board
 * @returns {View}
 */
export function timelineView(board) {
  let shown = { from: 0, to: 1 };
  const percent = (/** @type {number} */ at) =>
    Math.min(Math.max((100 * (at - shown.from)) / (shown.to - shown.from), 0), 100);
  const isShown = (/** @type {Span} */ span) => span.from <= shown.to && (span.to ?? Infinity) >= shown.from;

  /** @param {Span} span */
  function piece({ phase, from, to }) {
    const style = {
      left: `${percent(from)}%`,
      width: `${Math.max(percent(to ?? board.now) - percent(from), 0)}%`,
    };
    return h("i", {
      "data-tone": phase,
      title: `${word(phase)}: ${duration((to ?? board.now) - from)}`,
      style,
    });
  }

  const list = virtualList(28, (/** @type {RunNode} */ node) =>
    h(
      "a.lane",
      opens(node),
      h(
        "span.label",
        { "data-tone": node.status, title: `${node.name}: ${word(node.status)}` },
        icon(node.status),
        h("span", {}, node.name),
      ),
      h("span.track", {}, ...node.spans.filter(isShown).map(piece)),
      h("span.figure", {}, duration(sum(Object.values(timeByPhase([node], board.now))))),
    ),
  );
  const [totals, caption, axis, brush] = [
    h("div.toolbar"),
    h("span.caption"),
    h("div.axis"),
    h("div.brush", { hidden: true }),
  ];
  const areas = svg("svg", { viewBox: `0 0 ${COLUMNS} 100`, preserveAspectRatio: "none" });
  const chart = h("div.chart", { title: "Drag to zoom" }, areas, brush);

  function update() {
    const start = board.run.createdAt;
    let end = start + 1;
    for (const { spans } of board.nodes) for (const span of spans) end = Math.max(end, span.to ?? board.now);
    const [from, to] = (param("time") ?? "").split("-").map(Number);
    const isZoomed = to > from;
    shown = isZoomed ? { from: start + from, to: start + to } : { from: start, to: end };
    const reset =
      isZoomed && button("Whole run", () => go(withParams({ time: null })), { icon: "fit", key: "0" });
    const spent = timeByPhase(board.nodes, board.now, shown);
    const phases = PHASES.filter((phase) => spent[phase] > 0 || !["person", "paused"].includes(phase));
    patch(
      totals,
      legend(spent, phases),
      reset || h("span.muted.extra", {}, "Summed over nodes. Drag on the chart to zoom."),
    );
    const layers = loadOver(board, shown).reverse();
    const peak = Math.max(...layers[0].heights, 1);
    const outline = (/** @type {Float64Array} */ heights) =>
      `M0 100${[...heights].map((height) => `V${(100 - (96 * height) / peak).toFixed(1)}h1`).join("")}V100z`;
    patch(
      areas,
      ...layers.map(({ phase, heights }) => svg("path", { "data-tone": phase, d: outline(heights) })),
    );
    patch(caption, h("b", {}, "In flight"), `at most ${count(Math.round(peak))}`);
    const marks = ticks(shown, start, Math.max(Math.floor(chart.clientWidth / 90), 3));
    patch(
      axis,
      ...marks.map((at) => h("span", { style: { left: `${percent(start + at)}%` } }, tickLabel(at))),
    );
    const isBusy = (/** @type {Span} */ span) => span.phase !== "waiting" && isShown(span);
    list.show(isZoomed ? board.nodes.filter((node) => node.spans.some(isBusy)) : board.nodes);
  }

  chart.onpointerdown = (down) => {
    const [{ left, width }, { from, to }] = [chart.getBoundingClientRect(), shown];
    const ends = (/** @type {PointerEvent} */ event) =>
      [down, event]
        .map(({ clientX }) => Math.min(Math.max((clientX - left) / width, 0), 1))
        .sort((a, b) => a - b);
    chart.setPointerCapture(down.pointerId);
    chart.onpointermove = (move) => {
      const [a, b] = ends(move);
      Object.assign(brush.style, { left: `${a * 100}%`, width: `${(b - a) * 100}%` });
      brush.hidden = false;
    };
    chart.onpointerup = (up) => {
      [chart.onpointermove, chart.onpointerup, brush.hidden] = [null, null, true];
      const [a, b] = ends(up);
      const time = [a, b].map((share) =>
        Math.max(Math.round(from + share * (to - from) - board.run.createdAt), 0),
      );
      if ((b - a) * width > 4) go(withParams({ time: time.join("-") }));
    };
  };
  const overview = h("div.overview", {}, caption, h("div", {}, chart, axis));
  return { element: h("div.timeline", {}, totals, overview, list.element), update };
}
