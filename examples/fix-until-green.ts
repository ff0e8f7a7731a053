// Runs a command, and has a model repair the project until it passes.
//
//   callboard run examples/fix-until-green.ts command="npm test"
import { exec } from "node:child_process";
import { promisify } from "node:util";
import { workflow } from "callboard";
import { Type } from "typebox";

export default workflow({
  description: "Repairs the project until a command passes",
  inputs: {
    command: Type.String({ description: "A shell command that fails while there is work to do" }),
    rounds: Type.Integer({ description: "The most repairs", default: 3, minimum: 1 }),
  },
  outputs: { repairs: Type.Integer() },

  async run(ctx) {
    const { command, rounds } = ctx.inputs;
    // The repair is an argument, so that a resume which redoes it checks again.
    const check = (round: number, repair: string) =>
      ctx.tool("check", { command, round, repair }, ({ signal }) => promisify(exec)(command, { cwd: ctx.cwd, signal }), {
        failureMode: "return",
        timeoutMs: 10 * 60_000,
      });

    // One conversation for all rounds, so that the model knows what it has tried.
    let repairer;
    for (let repairs = 0, repair = ""; ; repairs++) {
      const outcome = await check(repairs, repair);
      if (outcome.ok) return { repairs };
      if (repairs === rounds) ctx.exit({ status: "failed", reason: `${command} still fails`, outputs: { repairs } });

      const { stdout = "", message } = outcome.error;
      repairer ??= ctx.stage("repair");
      repair = await repairer.prompt(`\`${command}\` fails. Fix the cause, and do not weaken the check.\n\n${stdout}\n${message}`);
    }
  },
});
