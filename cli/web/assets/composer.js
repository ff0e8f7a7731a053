// The box in which a person steers a stage.

import { act } from "./api.js";
import { h, patch } from "./dom.js";
import { dropDraft, keepDraft } from "./draft.js";
import { button, toast } from "./parts.js";

/** @type {Record<string, string>} */
const RECEIPTS = {
  steer: "Sent. The stage reads it before its next request.",
  followUp: "Queued for after this turn.",
  resume: "Sent, and the stage is resumed.",
  held: "Held until the stage runs.",
  prompt: "The stage had completed, so this became a chat with it.",
};

/**
 * @param {string} run
 * @param {string} stage
 */
export function composer(run, stage) {
  const key = `message ${run} ${stage}`;
  const box = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    "aria-keyshortcuts": "m",
  });
  const buttons = h("div.controls");
  const element = h("footer.composer", { hidden: true }, box, buttons);
  let isSending = false;

  /** @param {string} delivery */
  async function send(delivery) {
    const text = box.value;
    if (!text.trim() || isSending) return box.focus();
    isSending = true;
    /** @type {Sent[]} */
    const [sent] = await act(run, { action: "send", stage, text, delivery }).finally(
      () => (isSending = false),
    );
    if (sent.status !== "ok") return toast(`Not sent: ${sent.message}`);
    if (box.value === text) {
      box.value = "";
      dropDraft(key);
    }
    toast(sent.message ?? RECEIPTS[sent.delivery] ?? "Sent");
  }

  keepDraft(box, key);
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    buttons.querySelector("button")?.click();
  };

  /** @param {string | null} status The stage's, or nothing if it takes no messages. */
  function update(status) {
    // A stage that ends does not take with it what was being typed.
    element.hidden = status === null && box.value === "";
    box.placeholder = status === "paused" ? "Tell the paused stage something…" : "Steer this stage…";
    patch(
      buttons,
      status !== null &&
        button(status === "running" ? "Steer" : "Hold message", () => send("steer"), { kind: "primary" }),
      status === "paused" && button("Send and resume", () => send("resume")),
      status === "running" && button("Follow up", () => send("followUp")),
      h(
        "span.muted",
        {},
        status === null ? "The stage has ended, so this was not sent." : "Shift+Enter for a new line",
      ),
    );
  }

  return { element, update };
}
