// The handle that `ctx.stage` gives.
import type { Stage } from "../types/index.js";
import type { Run } from "./run.js";
import { plainOptions } from "./values.js";

const PROPERTIES = ["isStreaming", "messages", "model", "thinkingLevel", "sessionId", "sessionFile"] as const;

export function unsupported(what: string): () => never {
  return () => {
    throw new Error(`${what} is unsupported in callboard`);
  };
}

export function createStage(run: Run, name: string, options: unknown): Stage {
  const id = run.newId();
  run.tell("stage", id, [name, options]);
  const call = <T>(member: string, details: unknown = null) => run.call<T>("member", [id, { [member]: details }]);
  const read = <T>(member: string, details: unknown = null) => (run.query<T>("member", [id, { [member]: details }]) ?? undefined) as T;
  const stage: Omit<Stage, (typeof PROPERTIES)[number]> = {
    name,
    prompt(text, options) {
      options?.preflightResult?.(true);
      return call("prompt", [text, plainOptions(options)]);
    },
    complete: (text, options) => call("complete", [text, plainOptions(options)]),
    sendUserMessage: async (content, options) => void (await call("sendUserMessage", [content, plainOptions(options)])),
    steer: async (text) => void (await call("steer", text)),
    followUp: async (text) => void (await call("followUp", text)),
    compact: async () => void (await call("compact")),
    abort: async () => void (await call("abort")),
    abortCompaction: () => read("abortCompaction"),
    setModel: async (model) => read("setModel", model),
    setThinkingLevel: (level) => read("setThinkingLevel", level),
    cycleThinkingLevel: () => read("cycleThinkingLevel"),
    subscribe(listener) {
      const lent = run.lend(listener);
      read("subscribe", lent);
      return () => void run.lent.delete(lent);
    },
  };
  for (const property of PROPERTIES) Object.defineProperty(stage, property, { get: () => read(property) });
  return Object.defineProperties(stage as Stage, {
    agent: { get: unsupported("stage.agent") },
    cycleModel: { value: unsupported("stage.cycleModel") },
    navigateTree: { value: unsupported("stage.navigateTree") },
  });
}
