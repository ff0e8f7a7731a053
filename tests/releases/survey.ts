// The workflow of the stored runs. It stands for users' files, so it never changes.
import { appendFileSync } from "node:fs";
import { workflow } from "callboard";
import { Type } from "typebox";

const study = workflow({
  name: "study",
  description: "Reads, then answers",
  inputs: { label: Type.String() },
  outputs: { found: Type.String() },
  run: async (ctx) => ({ found: (await ctx.task("study", { prompt: `Study ${ctx.inputs.label}` })).text }),
});

export default workflow({
  description: "Makes one call of each kind",
  inputs: { label: Type.String(), asks: Type.Boolean({ default: false }) },
  outputs: { values: Type.String(), steps: Type.Integer(), found: Type.String(), approved: Type.Boolean() },
  async run(ctx) {
    const { label, asks } = ctx.inputs;
    const values = await ctx.tool("values", { label }, () => {
      appendFileSync("effects.log", `${label}\n`);
      return { z: "\0", a: "\ud800" };
    });
    const plan = await ctx.task("plan", { prompt: `Plan ${label}`, schema: Type.Object({ steps: Type.Integer() }) });
    const { outputs } = await ctx.workflow(study, { inputs: { label } });
    const approved = asks && (await ctx.ui.confirm("Publish?"));
    return { values: JSON.stringify(values), steps: plan.structured.steps, found: outputs.found, approved };
  },
});
