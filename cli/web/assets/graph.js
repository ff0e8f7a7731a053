// The run's graph. The server has laid it out; only the cards and edges in sight are drawn.

import { h, onViewport, patch, svg } from "./dom.js";
import { STATUSES, count, dotted, money, taken, tally, tokensNamed, usageOf, word } from "./format.js";
import { opens } from "./nodes.js";
import { bar, button, icon, warningTag } from "./parts.js";
import { param, withParams } from "./route.js";

const CARD = { width: 244, height: 64 };
const PITCH = { x: 268, y: 104 };
const MARGIN = 28;
const ARROW = "m-3.5 -4.5l3.5 4.5l3.5 -4.5";
const [LEAST_ZOOM, LEAST_FIT, MOST_ZOOM] = [0.2, 0.7, 1.6];
/** A group shows the first of these that any member has. */
const URGENCY = [
  "awaiting_input",
  "running",
  "stopped",
  "failed",
  "paused",
  "pending",
  "cancelled",
  "completed",
  "skipped",
];

/** @param {Card} card */
const corner = (card) => ({ x: MARGIN + card.column * PITCH.x, y: MARGIN + card.row * PITCH.y });

/**
 * An edge that skips rows runs down the nearest gap between their cards.
 * @param {Card} from
 * @param {Card} to
 * @param {Card[][]} rows
 */
function course(from, to, rows) {
  const x = (/** @type {number} */ column) => MARGIN + column * PITCH.x + CARD.width / 2;
  const gap = PITCH.y - CARD.height;
  const bend = (/** @type {number} */ x1, /** @type {number} */ x2, /** @type {number} */ y) =>
    `C${x1} ${y + gap * 0.6} ${x2} ${y + gap * 0.3} ${x2} ${y + gap - 6}`;
  const [top, bottom] = [corner(from).y + CARD.height, corner(to).y - gap];
  const between = rows.slice(from.row + 1, Math.min(to.row, from.row + 40)).flat();
  const isFree = (/** @type {number} */ column) =>
    between.every((card) => Math.abs(card.column - column) > 0.49);
  const lanes = [
    from.column,
    to.column,
    ...between.flatMap((card) => [card.column - 0.5, card.column + 0.5]),
  ];
  const detour = (/** @type {number} */ column) =>
    Math.abs(column - from.column) + Math.abs(column - to.column);
  const lane = x(lanes.sort((a, b) => detour(a) - detour(b)).find(isFree) ?? from.column);
  const down = top < bottom ? `${bend(x(from.column), lane, top)}V${bottom}` : "";
  return `M${x(from.column)} ${top}${down}${bend(lane, x(to.column), bottom)}v5${ARROW}`;
}

/**
 * An edge between two whole rows. It shares one line with the others, which as curves would be a tangle.
 * @param {Card} from
 * @param {Card} to
 */
function busCourse(from, to) {
  const [x1, x2] = [from, to].map((card) => corner(card).x + CARD.width / 2);
  const [top, bottom] = [corner(from).y + CARD.height, corner(to).y];
  const [middle, turn] = [(top + bottom) / 2 - 2, 8 * Math.sign(x2 - x1)];
  return `M${x1} ${top}V${middle - 8}q0 8 ${turn} 8H${x2 - turn}q${turn} 0 ${turn} 8V${bottom - 1}${ARROW}`;
}

/**
 * For each row, whether all of its cards follow every card of the row above.
 * @param {Diagram} diagram
 * @param {Card[][]} rows
 */
function busRows({ cards, edges }, rows) {
  const links = rows.map(() => 0);
  for (const { from, to } of edges) if (cards[from].row + 1 === cards[to].row) links[cards[to].row] += 1;
  return rows.map((row, n) => links[n] === row.length * rows[n - 1]?.length);
}

/**
 * @param {RunNode} node
 * @param {number} now
 */
function nodeCard(node, now) {
  const phase = node.status === "running" && node.spans.at(-1)?.phase;
  const state = word(phase === "rate_limited" ? phase : node.status);
  const spent = money(node.usage?.costUsd) || tokensNamed(node.usage);
  const tag = node.held > 0 ? `${count(node.held)} held` : node.kind !== "stage" && word(node.kind);
  const mark = node.warnings.length > 0 ? warningTag("Warning") : tag && h("span.tag", {}, tag);
  return h(
    "a.card",
    {
      ...opens(node),
      href: withParams({ stage: node.id, group: null }),
      "data-tone": node.status,
      title: node.name,
    },
    h("span.title", {}, icon(node.status), h("b", {}, node.name), mark),
    h("span.facts", {}, dotted(state, taken(node, now), spent)),
  );
}

/**
 * @param {string} label
 * @param {RunNode[]} members
 */
function groupCard(label, members) {
  const [counts, { id }] = [tally(members), members[0]];
  const status = URGENCY.find((name) => counts[name]) ?? "pending";
  const figures = (/** @type {string[]} */ order) =>
    order.filter((name) => counts[name]).map((name) => `${count(counts[name])} ${word(name).toLowerCase()}`);
  const warned = members.filter((node) => node.warnings.length > 0).length;
  const [first, ...others] = figures(URGENCY);
  const cost = money(usageOf(members).costUsd);
  const facts = [first, warned > 0 && `${count(warned)} with warnings`, ...others, cost];
  const props = {
    href: withParams({ group: id, stage: null }),
    "aria-current": param("group") === id,
    "data-item": "",
  };
  return h(
    "a.card.group",
    { ...props, "data-key": `group ${id}`, "data-tone": status, title: dotted(label, ...figures(STATUSES)) },
    h("span.title", {}, icon(status), h("b", {}, label), h("span.tag", {}, `×${count(members.length)}`)),
    h("span.facts", {}, dotted(...facts.filter(Boolean).slice(0, 2))),
    bar(counts),
  );
}

/**
 * @param {Board} board
 * @returns {View}
 */
export function graphView(board) {
  const [edges, cards] = [svg("svg", { class: "edges" }), h("div")];
  const plane = h("div.plane", {}, edges, cards);
  const sheet = h("div.sheet", {}, plane);
  const port = h("div.port", { "data-items": "" }, sheet);
  /** @type {number | null} It fits the width until someone zooms. */
  let chosenZoom = null;
  let [zoom, width, height] = [1, 0, 0];
  /** @type {Card[][]} */
  let rows = [];
  /** @type {boolean[]} */
  let hasBus = [];
  let isPlaced = false;

  function draw() {
    zoom = chosenZoom ?? Math.min(Math.max(port.clientWidth / width, LEAST_FIT), 1);
    Object.assign(sheet.style, { width: `${width * zoom}px`, height: `${height * zoom}px` });
    plane.style.scale = String(zoom);
    if (!isPlaced && port.clientWidth > 0 && rows.length > 0) showWork();
    const [left, top] = [port.scrollLeft / zoom - 2 * PITCH.x, port.scrollTop / zoom - 2 * PITCH.y];
    const [right, bottom] = [
      left + port.clientWidth / zoom + 3 * PITCH.x,
      top + port.clientHeight / zoom + 3 * PITCH.y,
    ];
    const inSight = (/** @type {Card} */ first, last = first) => {
      const [a, b] = [corner(first), corner(last)];
      return a.y < bottom && b.y > top && Math.min(a.x, b.x) < right && Math.max(a.x, b.x) > left;
    };
    const all = board.diagram.cards;
    const card = (/** @type {Card} */ place) => {
      const members = place.members.map((member) => board.nodes[member]);
      const drawn = members.length > 1 ? groupCard(place.label, members) : nodeCard(members[0], board.now);
      const { x, y } = corner(place);
      Object.assign(drawn.style, {
        left: `${x}px`,
        top: `${y}px`,
        width: `${CARD.width}px`,
        height: `${CARD.height}px`,
      });
      return drawn;
    };
    patch(cards, ...all.filter((place) => inSight(place)).map(card));
    /** @type {(from: Card, to: Card) => string} */
    const line = (from, to) =>
      hasBus[to.row] && from.row + 1 === to.row ? busCourse(from, to) : course(from, to, rows);
    const seen = board.diagram.edges.filter(({ from, to }) => inSight(all[from], all[to]));
    patch(edges, svg("path", { d: seen.map(({ from, to }) => line(all[from], all[to])).join("") }));
  }

  /** Starts at the node that is open, or else where something is happening. */
  function showWork() {
    const having = (/** @type {(node: RunNode) => boolean} */ fits) =>
      board.diagram.cards.find((card) => card.members.some((member) => fits(board.nodes[member])));
    const isBusy = (/** @type {RunNode} */ node) =>
      URGENCY.slice(0, URGENCY.indexOf("pending")).includes(node.status);
    const { x, y } = corner(
      having((node) => node.id === param("stage")) ?? having(isBusy) ?? board.diagram.cards[0],
    );
    port.scrollTo(
      (x + CARD.width / 2) * zoom - port.clientWidth / 2,
      (y + 1.5 * PITCH.y) * zoom - port.clientHeight,
    );
    isPlaced = true;
  }

  /** @param {number} wanted */
  function zoomTo(wanted) {
    const [before, halfX, halfY] = [zoom, port.clientWidth / 2, port.clientHeight / 2];
    const [x, y] = [port.scrollLeft + halfX - sheet.offsetLeft, port.scrollTop + halfY];
    chosenZoom = Math.min(Math.max(wanted, LEAST_ZOOM), MOST_ZOOM);
    draw();
    port.scrollTo((x * zoom) / before - halfX, (y * zoom) / before - halfY);
  }

  function update() {
    [rows, width] = [[], 0];
    for (const card of board.diagram.cards) {
      (rows[card.row] ??= []).push(card);
      width = Math.max(width, corner(card).x + CARD.width + MARGIN);
    }
    hasBus = busRows(board.diagram, rows);
    height = (rows.length - 1) * PITCH.y + CARD.height + 2 * MARGIN;
    draw();
  }

  onViewport(port, draw);
  port.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomTo(zoom * Math.exp(-event.deltaY / 300));
  };
  port.onpointermove = (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse")
      port.scrollBy(-event.movementX, -event.movementY);
  };
  const fit = () => zoomTo(Math.min(port.clientWidth / width, port.clientHeight / height, 1));
  const controls = h(
    "div.zoom",
    {},
    button("Zoom in", () => zoomTo(zoom * 1.25), { icon: "plus", kind: "bare", key: "+" }),
    button("Zoom out", () => zoomTo(zoom / 1.25), { icon: "minus", kind: "bare", key: "-" }),
    button("Fit", fit, { icon: "fit", kind: "bare", key: "0" }),
  );
  return { element: h("div.graph", {}, port, controls), update };
}
