// Drafts a page, waits for a person's approval for as long as that takes, and publishes it exactly once.
//
//   callboard run examples/approve-and-publish.ts topic="our new release"
import { appendFile } from "node:fs/promises";
import { keepContext, workflow } from "callboard";
import { Type } from "typebox";

export const draft = workflow({
  name: "draft",
  description: "Outlines, writes and tightens a short announcement",
  inputs: { topic: Type.String() },
  outputs: { text: Type.String() },

  async run(ctx) {
    const steps = await ctx.chain(
      [
        { name: "outline", prompt: "Outline a short announcement of {task}" },
        { name: "write", prompt: "Write the announcement from this outline:\n\n{previous}" },
        { name: "tighten", prompt: "Cut every word that adds nothing. Answer with the text alone.\n\n{previous}" },
      ],
      { task: keepContext(ctx.inputs.topic), noTools: "all" },
    );
    return { text: steps[2].text };
  },
});

export default workflow({
  description: "Drafts an announcement, and adds it to a file once a person has approved it",
  inputs: {
    topic: Type.String(),
    file: Type.String({ default: "ANNOUNCEMENTS.md" }),
    approved: Type.Boolean({ description: "Publishes without asking", default: false }),
  },
  outputs: { text: Type.String() },

  async run(ctx) {
    const { topic, file, approved } = ctx.inputs;
    const child = await ctx.workflow(draft, { inputs: { topic } });
    if (child.exited) return ctx.exit({ status: "skipped", reason: child.exitReason });

    const { text } = child.outputs;
    if (!approved && !(await ctx.ui.confirm(`Publish this?\n\n${text}`))) {
      ctx.exit({ status: "skipped", reason: "not approved", outputs: { text } });
    }
    // Appending twice would do harm, so an attempt that a crash cuts off is not repeated.
    await ctx.tool("publish", { file, text }, () => appendFile(file, `${text}\n\n`), { once: true });
    return { text };
  },
});
