// The Node process in which callboard runs workflow files. It holds no state worth saving.
import type { WorkflowDefinition } from "../types/index.js";
import { provideBun } from "./bun.js";
import { type Scope, currentScope, isCutOff, trackScopes, within, withinCall } from "./commands.js";
import { type Setting, createContext } from "./context.js";
import { definitionNumbered, identityOf } from "./definitions.js";
import { type WireError, describe, isFromCallboard } from "./errors.js";
import { watchFilesOf } from "./files.js";
import { exportsOf } from "./modules.js";
import { Invocation, Run } from "./run.js";
import { encodeDetails } from "./values.js";
import { HOST, flush, flushWhenIdle, listen, report } from "./wire.js";

/** A definition that this host has made and the run that calls it, or one to look for in a file. */
type Entry = [definition: number, parent: number] | [file: string, name: string];

type Order =
  | [kind: "load", ticket: number, file: string]
  | [kind: "track"]
  | [kind: "start", run: number, entry: Entry, setting: Setting]
  | [kind: "resolve", run: number, call: number, position: number, value: unknown]
  | [kind: "reject", run: number, call: number, position: number, error: WireError]
  | [kind: "invoke", ticket: number, run: number, lent: number, argument: never]
  | [kind: "notify", run: number, lent: number, event: never]
  | [kind: "abort", ticket: number]
  | [kind: "close", run: number, refusal: WireError];

const runs = new Map<number, Run>();
const scopes = new Map<number, Scope>();
/** The runs that callboard takes to be busy. */
const stirred = new Set<Run>();

function obey(order: Order): void {
  switch (order[0]) {
    case "load":
      return void Invocation.perform(order[1], () => describeExports(order[2]));
    case "track":
      return trackScopes();
    case "start": {
      const [, id, entry, setting] = order;
      const run = new Run(id, setting);
      runs.set(id, run);
      stir(run);
      const parent = typeof entry[1] === "number" ? scopes.get(entry[1]) : undefined;
      const scope = { ids: [...(parent?.ids ?? []), id], runId: parent?.runId ?? setting.runId };
      scopes.set(id, scope);
      return void run.perform(async () => {
        const definition = await find(entry);
        return await run.recorder.record(scope, () => {
          watchFilesOf(run);
          run.begin();
          return definition.run(createContext(run, setting) as never);
        });
      });
    }
    case "resolve":
      return stir(runs.get(order[1]))?.settle(order[2], order[3], order[4]);
    case "reject":
      return stir(runs.get(order[1]))?.settle(order[2], order[3], undefined, order[4]);
    case "invoke": {
      const lent = runs.get(order[2])?.lent.get(order[3]);
      if (!lent) return;
      const scope = scopes.get(order[2]);
      return void Invocation.perform(order[1], (invocation) => withinCall(scope, order[1], () => lent(order[4], invocation)));
    }
    case "notify":
      return void within(scopes.get(order[1]), () => runs.get(order[1])?.notify(order[2], order[3]));
    case "abort":
      return Invocation.abort(order[1]);
    case "close":
      runs.get(order[1])?.close(order[2]);
      runs.delete(order[1]);
      scopes.delete(order[1]);
  }
}

function stir(run: Run | undefined): Run | undefined {
  if (run) stirred.add(run);
  flushWhenIdle();
  return run;
}

function reportIdleRuns(): void {
  for (const run of stirred) report("idle", run, run.stirred);
  stirred.clear();
}

async function describeExports(file: string): Promise<unknown> {
  const exports = (await exportsOf(file)).map(([name, value]) => [name, identityOf(value) ?? null]);
  return JSON.parse(encodeDetails(exports));
}

async function find(entry: Entry): Promise<WorkflowDefinition> {
  const [file, name] = entry;
  if (typeof file === "number") return definitionNumbered(file);
  const definitions = (await exportsOf(file)).map(([, value]) => value as WorkflowDefinition).filter(identityOf);
  const found = definitions.find((definition) => definition.normalizedName === name);
  if (!found) throw new Error(`${file} no longer defines the workflow ${name}`);
  return found;
}

// A call that nobody awaits has its failure in the journal, and one stray promise must not end every run here.
process.on("unhandledRejection", (error) => {
  if (!isFromCallboard(error)) console.error("warning: a workflow left a promise's rejection unhandled:", error);
});
process.on("uncaughtException", (error) => {
  const scope = currentScope();
  if (!scope) {
    report("dying", HOST, 0, encodeDetails(describe(error)));
    process.exit(1);
  }
  // Its own run crashes, if that is still going, and the others carry on.
  if (isCutOff(scope)) return;
  if (runs.has(scope.ids[0])) report("uncaught", HOST, scope.ids[0], encodeDetails([scope.runId, describe(error)]));
  else console.error(`warning: run ${scope.runId} threw this after it had ended:`, error);
});
process.on("exit", (code) => {
  const scope = currentScope();
  if (scope) report("exiting", HOST, scope.ids[0], encodeDetails([scope.runId, describe(new Error(`with status ${code}`))]));
  flush();
});

// What a workflow prints may go to a closed pipe or a full disk, which is no reason to end its run.
// The streams stay unopened until they are used, as opening one changes a pipe that callboard shares.
for (const name of ["stdout", "stderr"] as const) {
  const open = Object.getOwnPropertyDescriptor(process, name)?.get;
  let stream: NodeJS.WriteStream | undefined;
  if (open) Object.defineProperty(process, name, { get: () => (stream ??= open.call(process).on("error", () => {})) });
}

Error.stackTraceLimit = 30;
provideBun();
listen(obey, reportIdleRuns);
