// Figures and states in words, as `cli/units.rs` and `cli/report/states.rs` write them.

/** @type {Record<string, string>} */
const WORDS = {
  awaiting_input: "Awaiting input",
  rate_limited: "Rate-limited",
  person: "Awaiting input",
  prompt: "Question",
  workflow: "Child run",
};

export const PHASES = ["model", "tool", "rate_limited", "person", "paused", "waiting"];

/** The statuses of nodes, in the order of a progress bar. A running one with no process is `stopped`. */
export const STATUSES = [
  "completed",
  "skipped",
  "failed",
  "cancelled",
  "running",
  "stopped",
  "awaiting_input",
  "paused",
  "pending",
];

const whole = new Intl.NumberFormat("en");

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
export const shortId = (id) => (/^[^-]{8}(-[^-]{4}){3}-[^-]{12}$/.test(id) ? id.slice(0, 8) : id);

/** @param {Usage | undefined} usage */
export function tokens(usage) {
  const total = usage ? usage.inputTokens + usage.outputTokens : 0;
  if (total < 1000) return total > 0 ? String(total) : "";
  return total < 999_950 ? `${(total / 1e3).toFixed(1)}k` : `${(total / 1e6).toFixed(1)}M`;
}

/** @param {Usage | undefined} usage */
export const tokensNamed = (usage) => tokens(usage) && `${tokens(usage)} tokens`;

/** @param {number | null | undefined} usd */
export function money(usd) {
  if (usd == null) return "";
  if (usd === 0) return "$0";
  return usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(usd < 0.1 ? 4 : 2)}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const padded = (/** @type {number} */ n) => String(Math.floor(n)).padStart(2, "0");
  if (seconds < 1) return `${Math.floor(Math.max(ms, 0))}ms`;
  if (seconds < 10) return `${seconds}.${Math.floor((ms % 1000) / 100)}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${padded(seconds % 60)}s`;
  return `${Math.floor(seconds / 3600)}h${padded((seconds % 3600) / 60)}m`;
}

/** @param {number} at */
export function ago(at) {
  const seconds = Math.max(Date.now() - at, 0) / 1000;
  const [unit, size] = Object.entries({ d: 86_400, h: 3600, m: 60 }).find(([, n]) => seconds >= n) ?? [
    "s",
    1,
  ];
  return `${Math.floor(seconds / size)}${unit} ago`;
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
