// A stage's conversation. Entries are only ever added, so what a reader has opened or selected stays.

import { h, setRendered } from "./dom.js";
import { button, fields, icon, passage } from "./parts.js";

const LONG_CHARACTERS = 700;
const LONG_LINES = 10;

/** @type {Record<string, string>} */
const SOURCES = {
  prompt: "Prompt",
  steer: "Steer",
  followUp: "Follow-up",
  nudge: "Resumed",
  correction: "Correction",
  continuation: "Asked to go on",
  chat: "Chat",
  inherited: "Inherited",
};

/**
 * @param {string} who
 * @param {number} at
 */
function byline(who, at) {
  const when = new Date(at);
  return h(
    "div.byline",
    {},
    h("b", {}, who),
    h("time", { title: when.toLocaleString() }, when.toLocaleTimeString()),
  );
}

/** @param {Entry} entry */
function said({ source = "", timestamp, body }) {
  const text = body?.text ?? "";
  const bubble = h("div.bubble", {}, body && passage(body));
  const element = h(
    "article.said",
    { "data-source": source },
    byline(SOURCES[source] ?? "User", timestamp),
    bubble,
  );
  if (text.length > LONG_CHARACTERS || text.split("\n", LONG_LINES + 1).length > LONG_LINES) {
    const unfold = button("Show all", () => {
      bubble.classList.remove("folded");
      unfold.remove();
    });
    bubble.classList.add("folded");
    element.append(unfold);
  }
  return element;
}

/**
 * @param {string} name
 * @param {Field[]} given
 */
function call(name, given) {
  const gist = given.map(({ value }) => value.text?.slice(0, 200)).join(" ");
  const summary = h("summary", {}, icon("pending"), h("b", {}, name), h("code", {}, gist));
  return h("details.call", { "data-tone": "pending" }, summary, fields(given));
}

export function transcript() {
  const [saved, draftText] = [h("div.entries"), h("div.markdown")];
  const draft = h("article.draft", { hidden: true }, h("div.byline", {}, h("b", {}, "Replying")), draftText);
  /** @type {[string, HTMLElement][]} The calls that have no result yet. Some servers give them all one id. */
  let unanswered = [];

  /** @param {Entry} entry */
  function add(entry) {
    if (entry.role === "user") return saved.append(said(entry));
    if (entry.role === "assistant") {
      unanswered = (entry.toolCalls ?? []).map(({ id, name }, place) => [
        id,
        call(name, entry.arguments[place]),
      ]);
      const parts = [entry.body && passage(entry.body), ...unanswered.map(([, shown]) => shown)];
      return saved.append(h("article.reply", {}, byline(entry.model || "Model", entry.timestamp), ...parts));
    }
    const place = unanswered.findIndex(([id]) => id === entry.toolCallId);
    const shown =
      place < 0 ? saved.appendChild(call(entry.toolName ?? "", [])) : unanswered.splice(place, 1)[0][1];
    shown.dataset.tone = entry.isError ? "failed" : "completed";
    shown.querySelector(".icon")?.replaceWith(icon(shown.dataset.tone));
    shown.append(
      fields([{ name: entry.isError ? "Error" : "Result", value: entry.body ?? { text: "", cut: 0 } }]),
    );
  }

  /** @param {Draft | null} reply The part of a reply that has arrived. */
  function showDraft(reply) {
    draft.hidden = !reply?.html;
    draft.classList.toggle("late", !reply?.hasStart);
    setRendered(draftText, reply?.html ?? "");
  }

  return { element: h("div.entries", {}, saved, draft), add, showDraft };
}
