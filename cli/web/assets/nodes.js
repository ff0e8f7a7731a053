// A searchable list of nodes: all of a run's, or a group's.

import { h, patch } from "./dom.js";
import { STATUSES, money, taken, tally, tokensNamed, word } from "./format.js";
import { badge, chip, empty, gist, searchBox } from "./parts.js";
import { param, withParams } from "./route.js";
import { virtualList } from "./virtual.js";

/**
 * What makes an element the link that opens `node`.
 * @param {RunNode} node
 */
export function opens({ id }) {
  return {
    href: withParams({ stage: id }),
    "aria-current": param("stage") === id,
    "data-key": id,
    "data-item": "",
  };
}

/**
 * @param {Board} board
 * @param {() => RunNode[]} members
 * @returns {View}
 */
export function nodeList(board, members = () => board.nodes) {
  let [query, status] = ["", ""];
  const list = virtualList(40, (/** @type {RunNode} */ node) =>
    h(
      "a.node-row",
      opens(node),
      h("span", {}, badge(node.status)),
      h("b", { title: node.name }, node.name),
      gist("span.gist.extra", node.error, node.warnings, node.summary),
      h("span.figure.extra", {}, tokensNamed(node.usage)),
      h("span.figure.extra", {}, money(node.usage?.costUsd)),
      h("span.figure", {}, taken(node, board.now)),
    ),
  );
  const [chips, nothing] = [h("div.chips"), h("div")];

  /** @param {{query?: string, status?: string}} changes */
  function filter(changes) {
    [query, status] = [changes.query?.toLowerCase() ?? query, changes.status ?? status];
    list.element.scrollTo(0, 0);
    update();
  }

  function update() {
    const fits = (/** @type {RunNode} */ node) =>
      node.id === query || node.name.toLowerCase().includes(query);
    const found = query ? members().filter(fits) : members();
    const counts = tally(found);
    const each = STATUSES.filter((name) => counts[name] || name === status);
    const warned = found.filter((node) => node.warnings.length > 0);
    patch(
      chips,
      chip("All", found.length, !status, () => filter({ status: "" })),
      ...each.map((name) =>
        chip(word(name), counts[name] ?? 0, name === status, () => filter({ status: name })),
      ),
      warned.length > 0 &&
        chip("With warnings", warned.length, status === "warned", () => filter({ status: "warned" })),
    );
    const kept = status === "warned" ? warned : found.filter((node) => !status || node.status === status);
    patch(nothing, kept.length === 0 && empty("search", "No node matches", "Try another word or filter."));
    list.show(kept);
  }

  const search = searchBox("Search by name", "", (text) => filter({ query: text }));
  return { element: h("div.nodes", {}, h("div.toolbar", {}, chips, search), nothing, list.element), update };
}
