// What the run has spent, by model and by stage.

import { h, patch } from "./dom.js";
import { count, money, usageOf } from "./format.js";
import { empty } from "./parts.js";
import { withParams } from "./route.js";

const MOST_ROWS = 25;

/** @typedef {{name: string, href?: string, stages: number, usage: Usage}} Item */

/**
 * @param {string} title
 * @param {Item[]} items
 * @param {Usage} total
 */
function table(title, items, total) {
  const size = (/** @type {Usage} */ usage) =>
    total.costUsd ? (usage.costUsd ?? 0) : usage.inputTokens + usage.outputTokens;
  const row = (/** @type {Item} */ { name, href, stages, usage }) => {
    const share = h("span.share", {}, h("i", { style: { width: `${(100 * size(usage)) / size(total)}%` } }));
    const figures = [stages, usage.inputTokens, usage.cachedInputTokens, usage.outputTokens].map(count);
    const cells = [...figures, money(usage.costUsd) || "No price"].map((figure) =>
      h("td.figure", {}, figure),
    );
    return h(
      "tr",
      {},
      h("td", {}, href ? h("a", { href, "data-item": "" }, name) : name),
      h("td", {}, share),
      ...cells,
    );
  };
  const heads = ["Stages", "Tokens in", "Cached", "Tokens out", "Cost"].map((name) =>
    h("th.figure", {}, name),
  );
  const rows = items
    .sort((a, b) => size(b.usage) - size(a.usage))
    .slice(0, MOST_ROWS)
    .map(row);
  const head = h("tr", {}, h("th", {}, title), h("th", {}, "Share"), ...heads);
  return h("div.costs", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, ...rows)));
}

/**
 * @param {Board} board
 * @returns {View}
 */
export function costView(board) {
  const column = h("div.column.full", { "data-items": "" });

  function update() {
    const isPaid = (/** @type {RunNode} */ { usage }) =>
      usage !== undefined && usage.inputTokens + usage.outputTokens > 0;
    const paid = board.nodes.filter(isPaid);
    if (paid.length === 0)
      return patch(column, empty("pending", "Nothing spent", "No model has replied in this run."));
    /** @type {(name: string, nodes: RunNode[], href?: string) => Item} */
    const item = (name, nodes, href) => ({ name, href, stages: nodes.length, usage: usageOf(nodes) });
    const models = [...Map.groupBy(paid, (node) => node.model ?? "")].map(([model, nodes]) =>
      item(model, nodes),
    );
    const cards = board.diagram.cards.flatMap(({ label, members }) => {
      const all = members.map((member) => board.nodes[member]);
      const href = withParams({ stage: null, group: null, [all.length > 1 ? "group" : "stage"]: all[0].id });
      return all.some(isPaid) ? [item(label, all.filter(isPaid), href)] : [];
    });
    const total = usageOf(paid);
    const rest =
      cards.length > MOST_ROWS && h("p.muted", {}, `The ${MOST_ROWS} largest of ${count(cards.length)}.`);
    patch(column, table("Model", models, total), table("Stage", cards, total), rest);
  }

  return { element: h("div.page", {}, column), update };
}
