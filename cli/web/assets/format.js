// Figures and states in words.

/** @type {Record<string, string>} */
const WORDS = {
  awaiting_input: "Awaiting input",
  rate_limited: "Rate-limited",
  person: "Awaiting input",
  prompt: "Question",
  workflow: "Child run",
};

export const PHASES = ["model", "tool", "rate_limited", "person", "paused", "waiting"];

/** The statuses of nodes, in the order of a progress bar. */
export const STATUSES = [
  "completed",
  "skipped",
  "failed",
  "cancelled",
  "running",
  "awaiting_input",
  "paused",
  "pending",
];

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {string} text */
export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} name A status, a phase or a kind. */
export const word = (name) => WORDS[name] ?? capitalise(name);

/** @param {number} n */
export const count = (n) => whole.format(n);

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

/** @param {string} id */
export const shortId = (id) => (/^[\da-f]{8}-[\da-f]{4}-/.test(id) ? id.slice(0, 8) : id);

/** @param {Usage | undefined} usage */
export function tokens(usage) {
  const total = usage ? usage.inputTokens + usage.outputTokens : 0;
  return total > 0 ? compact.format(total).replace("K", "k") : "";
}

/** @param {number | null | undefined} usd */
export function money(usd) {
  if (usd == null) return "";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = usd > 0 && usd < 0.1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(Math.max(ms, 0))}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(seconds / unit));
  if (hours === 0) return `${minutes}m ${seconds % 60}s`;
  return days === 0 ? `${hours}h ${minutes % 60}m` : `${count(days)}d ${hours % 24}h`;
}

/** @param {number} at */
export function ago(at) {
  const minutes = Math.floor((Date.now() - at) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(at).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/**
 * How long a node has taken since it first started.
 * @param {Pick<RunNode, "startedAt" | "endedAt">} node
 * @param {number} now
 */
export const taken = (node, now) => (node.startedAt ? duration((node.endedAt ?? now) - node.startedAt) : "");

/** @param {(string | false | undefined)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/**
 * Whether a run could do more.
 * @param {Run} run
 */
export const isOpen = (run) => run.resumable || run.status === "running" || run.status === "pending";

/**
 * A running run that waits for a person is shown as that.
 * @param {Run} run
 */
export const statusOf = (run) =>
  run.status === "running" && run.awaitingInput.length > 0 ? "awaiting_input" : run.status;

/**
 * How many of `nodes` have each status.
 * @param {RunNode[]} nodes
 */
export function tally(nodes) {
  /** @type {Record<string, number>} */
  const counts = {};
  for (const { status } of nodes) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

/**
 * What `nodes` have used together.
 * @param {RunNode[]} nodes
 */
export function usageOf(nodes) {
  /** @type {Usage} */
  const total = { inputTokens: 0, cachedInputTokens: 0, outputTokens: 0 };
  for (const { usage } of nodes) {
    if (!usage) continue;
    total.inputTokens += usage.inputTokens;
    total.cachedInputTokens += usage.cachedInputTokens;
    total.outputTokens += usage.outputTokens;
    if (usage.costUsd !== undefined) total.costUsd = (total.costUsd ?? 0) + usage.costUsd;
  }
  return total;
}
