// Sends every planted secret down each path that a workflow has.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { workflow } from "callboard";
import { Type } from "typebox";

const all = readFileSync("planted.txt", "utf8");
const fail = () => execSync("cat planted.txt; cat planted.txt >&2; exit 3");
const text = Type.String();

const child = workflow({
  name: "child",
  description: "",
  inputs: { text },
  outputs: { text },
  run: async (ctx) => ({ text: await ctx.tool("both", {}, () => ctx.inputs.text + all) }),
});

export default workflow({
  name: "leaky",
  description: "",
  inputs: { text, brief: Type.Boolean({ default: false }) },
  outputs: { text, ordinary: Type.Optional(text) },
  async run(ctx) {
    if (ctx.inputs.brief) return { text: await ctx.tool("echo", {}, () => ctx.inputs.text) };
    console.log(`console: ${all}`);
    execSync("cat planted.txt", { stdio: "inherit" });
    const give = () => (appendFileSync("effects.log", "gave\n"), { [all]: [all, JSON.stringify(all), encodeURIComponent(all)] });
    const value = await ctx.tool(`named ${all}`, { all }, give, { once: true });
    appendFileSync("values.log", `${JSON.stringify(value)}\n`);
    const ordinary = await ctx.tool("ordinary", { value }, () => readFileSync("ordinary.txt", "utf8"));
    await ctx.tool("fails", {}, fail, { failureMode: "return", retriesAllowed: true, maxAttempts: 2, intervalMs: 1 });
    await ctx.workflow(child, { inputs: { text: all } });
    const own = {
      name: "own",
      description: all,
      parameters: Type.Object({ text: Type.String({ description: all }) }),
      execute: async () => ({ content: [{ type: "text", text: all }] }),
    };
    const stage = ctx.stage("talk", { customTools: [own] });
    await stage.followUp(`follow-up: ${all}`);
    await stage.prompt(`prompt: ${all}`, { output: "answer.md" });
    await assert.rejects(ctx.task("refused", { prompt: "refuse" }));
    await ctx.tool("carries on", {}, () => true);
    if (!existsSync("gates/end")) fail();
    return { text: all, ordinary };
  },
});

export const asks = workflow({
  name: "asks",
  description: "",
  outputs: { text },
  async run(ctx) {
    console.error(`console: ${all}`);
    await ctx.task("talk", { prompt: "Hello" });
    return { text: await ctx.ui.input(`question: ${all}`) };
  },
});
