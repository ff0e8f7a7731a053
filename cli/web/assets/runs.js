// The list of runs and batches.

import { get, poll, runPath } from "./api.js";
import { h, patch } from "./dom.js";
import { ago, count, duration, money, shortId, statusOf, sum, tokens } from "./format.js";
import { badge, bar, button, chip, empty, gist, searchBox, troubleIn, warningTag } from "./parts.js";
import { go, param, withParams } from "./route.js";

const PAGE = 100;
/** A filter looks through at least this many runs. */
const SEARCHED = 1000;

/** @type {[string, string, (run: Run) => boolean][]} */
const FILTERS = [
  ["", "All", () => true],
  ["running", "Running", (run) => ["running", "pending"].includes(run.status)],
  ["asking", "Awaiting input", (run) => run.awaitingInput.length > 0],
  ["paused", "Paused", (run) => run.status === "paused"],
  ["failed", "Failed", (run) => ["failed", "blocked", "crashed"].includes(run.status)],
  ["completed", "Completed", (run) => ["completed", "skipped"].includes(run.status)],
  ["batches", "Batches", (run) => run.batch !== undefined],
];

/** @param {Run} run */
function runRow(run) {
  const total = sum(Object.values(run.counts));
  const isRow = run.row !== undefined;
  const name = isRow
    ? h("span.name", {}, h("b", {}, `Row ${run.row}`), h("span", {}, run.inputGist))
    : h(
        "span.name",
        {},
        h("b", {}, run.name),
        h("code", {}, shortId(run.runId)),
        run.batch && h("span.tag", {}, "Batch"),
      );
  const warned = run.batch?.rowsWithWarnings;
  if (warned) name.append(warningTag(`${count(warned)} with warnings`));
  const about = gist("span.gist", run.error, run.resultWarnings, isRow ? run.outputGist : run.inputGist);
  return h(
    "a.run-row",
    { href: runPath(run.runId), "data-key": run.runId, "data-item": "" },
    h("span", {}, badge(statusOf(run))),
    h("span.about", {}, name, about),
    h(
      "span.progress",
      {},
      bar(run.counts),
      h("span", {}, `${count(run.counts.completed)} / ${count(total)}`),
    ),
    h("span.figure.extra", {}, tokens(run.usage) || "–"),
    h("span.figure", {}, money(run.usage.costUsd) || "–"),
    h("span.figure.extra", {}, duration(run.elapsedMs)),
    h("span.figure.extra", { title: new Date(run.createdAt).toLocaleString() }, ago(run.createdAt)),
  );
}

/**
 * Runs, or the rows of a batch.
 * @param {Run[]} runs
 */
export function runTable(runs) {
  const figures = ["Tokens", "Cost", "Time", "Started"].map((name) =>
    h(name === "Cost" ? "span.figure" : "span.figure.extra", {}, name),
  );
  const names = [h("span", {}, "Status"), h("span", {}, "Run"), h("span.progress", {}, "Completed")];
  return h(
    "div.run-table",
    { "data-items": "" },
    h("div.run-row.head", {}, ...names, ...figures),
    ...runs.map(runRow),
  );
}

/** @param {AbortSignal} signal */
export function runsPage(signal) {
  document.title = "Runs · callboard";
  const [chips, list] = [h("div.chips"), h("div")];
  const search = searchBox("Search runs", param("q") ?? "", (q) => go(withParams({ q }), { replace: true }));
  const toolbar = h("div.toolbar", {}, chips, search);
  const page = h("div.page", {}, h("div.column", {}, h("h1", {}, "Runs"), toolbar, list));
  /** @type {Run[]} */
  let runs = [];
  let [shown, searched] = [PAGE, 0];
  const extent = () => Math.max(shown, param("q") || param("show") ? SEARCHED : 0);

  function draw() {
    toolbar.hidden = runs.length === 0;
    const [query, show] = [(param("q") ?? "").toLowerCase(), param("show") ?? ""];
    const text = (/** @type {Run} */ run) =>
      [run.name, run.runId, run.inputGist, run.queue].join("\n").toLowerCase();
    const found = runs.filter((run) => text(run).includes(query));
    const choose = (/** @type {string} */ name) => () => go(withParams({ show: name }), { replace: true });
    patch(
      chips,
      ...FILTERS.map(([name, label, fits]) =>
        chip(label, found.filter(fits).length, name === show, choose(name)),
      ),
    );
    const kept = found.filter((FILTERS.find(([name]) => name === show) ?? FILTERS[0])[2]);
    const more = () => {
      shown = kept.length > shown ? shown + PAGE : searched + (query || show ? SEARCHED : PAGE);
      hurry();
    };
    const start = h("code.command", {}, 'callboard run fan-out-and-synthesize prompt="…" --detach');
    patch(
      list,
      runs.length === 0 &&
        empty("play", "No runs yet", "Start one in a terminal, and it appears here.", start),
      runs.length > 0 &&
        kept.length === 0 &&
        empty("search", "No run matches", "Try another word or filter."),
      kept.length > 0 && runTable(kept.slice(0, shown)),
      (kept.length > shown || runs.length >= searched) && h("div.more", {}, button("Show older runs", more)),
    );
  }

  async function read() {
    const limit = extent();
    runs = await get(`/runs?limit=${limit}`, signal);
    searched = limit;
    draw();
    return 1500;
  }

  const hurry = poll(signal, read, troubleIn(page));

  function follow() {
    // A link or the Back button can change the search too.
    const box = search.querySelector("input");
    if (box && box.value !== (param("q") ?? "")) box.value = param("q") ?? "";
    if (extent() > searched) hurry();
    else draw();
  }

  addEventListener("routed", follow, { signal });
  return page;
}
