// The `ctx` that a body gets. Its methods only forward: callboard checks and carries out every call.
import type { CustomTool, ModelInfo, Models, ToolCall, WorkflowContext } from "../types/index.js";
import { identify } from "./definitions.js";
import type { Invocation, Run } from "./run.js";
import { createStage } from "./stage.js";
import { encodeValue, plainOptions, plainSchema } from "./values.js";

/** What a run starts with. */
export interface Setting {
  runId: string;
  cwd: string;
  inputs: Record<string, unknown>;
  /** Whether its body has read the clock or a random value in an earlier start. */
  hasReadings: boolean;
  isReplay: boolean;
}

/** `{ score: Type.Number() }` is how inputs are written. As a JSON Schema it would let any answer pass. */
function isBareProperties(schema: object): boolean {
  const values = Object.values(schema);
  return !("~kind" in Object(schema)) && values.length > 0 && values.every((value) => "~kind" in Object(value));
}

export function createContext(run: Run, { runId, cwd, inputs }: Setting): WorkflowContext {
  const lentTools = new WeakMap<CustomTool, unknown>();

  function lendTool(tool: CustomTool): unknown {
    if (typeof tool?.execute !== "function") throw new TypeError("a custom tool needs an execute function");
    if (lentTools.has(tool)) return lentTools.get(tool);
    const execute = run.lend(async (call: { id: string; params: never; cwd: string }, { signal }) => {
      const result = await tool.execute(call.id, call.params, signal, () => {}, { cwd: call.cwd });
      return { content: result?.content, terminate: result?.terminate };
    });
    const prepare = tool.prepareArguments && run.lend((args) => tool.prepareArguments?.(args));
    const { name, description, promptSnippet, promptGuidelines, executionMode } = tool;
    const parameters = tool.parameters && plainSchema(tool.parameters);
    const lent = { name, description, parameters, promptSnippet, promptGuidelines, executionMode, execute, prepare };
    lentTools.set(tool, lent);
    return lent;
  }

  function stageOptions(options: unknown): unknown {
    const { customTools, schema } = (options ?? {}) as { customTools?: unknown; schema?: object };
    if (!customTools && !schema) return plainOptions(options);
    if (schema && isBareProperties(schema)) throw new TypeError("schema must be one schema: wrap it in Type.Object(…)");
    return plainOptions({
      ...(options as object),
      customTools: Array.isArray(customTools) ? customTools.map(lendTool) : customTools,
      schema: schema && plainSchema(schema),
    });
  }

  async function askForJson<T>({ signal, ...options }: { signal?: AbortSignal }): Promise<T> {
    const id = signal && run.newId();
    // It is asked even if the signal has fired, so that a replay finds the answer that came before that.
    const answer = run.call<T>("ui", { custom: plainOptions({ ...options, signal: id }) });
    const withdraw = () => void run.call("withdraw", id).catch(() => {});
    if (signal?.aborted) withdraw();
    signal?.addEventListener("abort", withdraw);
    try {
      return await answer;
    } finally {
      signal?.removeEventListener("abort", withdraw);
    }
  }

  const models = () => run.query<Pick<Models, "currentModel" | "preferredProvider"> & { available: ModelInfo[] }>("models");

  const group =
    <T>(kind: string) =>
    async (steps: unknown, options?: unknown) =>
      await run.call<T>(kind, [Array.isArray(steps) ? steps.map(stageOptions) : steps, stageOptions(options)]);

  return {
    get runId() {
      run.noteIdRead();
      return runId;
    },
    cwd,
    inputs: Object.freeze(inputs),
    task: async (name, options) => await run.call("task", [name, stageOptions(options)]),
    chain: group("chain"),
    parallel: group("parallel"),
    parallelSettled: group("parallelSettled"),
    reduce: async (name, options) => await run.call("reduce", [name, stageOptions(options)]),
    stage: (name, options) => createStage(run, name, stageOptions(options)) as never,
    tool(name: string, args: unknown, fn: (call: ToolCall) => unknown, options?: unknown): Promise<never> {
      if (typeof fn !== "function") return Promise.reject(new TypeError("ctx.tool takes (name, args, fn)"));
      const attempt = ([attempt, idempotencyKey]: [number, string], invocation: Invocation) =>
        fn({
          attempt,
          idempotencyKey,
          get signal() {
            return invocation.signal;
          },
        });
      const called = run.call<never>("tool", [name, plainOptions(options)], encodeValue(args ?? {}), attempt);
      return (options as { failureMode?: string } | undefined)?.failureMode === "return" ? called.then(withStableJson) : called;
    },
    async workflow(definition, options) {
      const { inputs = {}, ...rest } = options ?? {};
      return await run.call("workflow", [identify(definition), plainOptions(rest)], encodeValue(inputs));
    },
    models: {
      listModels: () => models().available,
      get currentModel() {
        return models().currentModel ?? undefined;
      },
      get preferredProvider() {
        return models().preferredProvider ?? undefined;
      },
    },
    ui: {
      input: (message) => run.call("ui", { input: message ?? "" }),
      confirm: (message) => run.call("ui", { confirm: message ?? "" }),
      select: (message, options) => run.call("ui", { select: [message, options] }),
      editor: (initial) => run.call("ui", { editor: initial ?? "" }),
      custom: (_factory, options) => askForJson(options ?? {}),
    },
    exit(options) {
      if (typeof options !== "object" || options === null) throw run.exit(options, "");
      const { outputs, ...rest } = options;
      throw run.exit(plainOptions(rest), outputs === undefined ? "" : encodeValue(outputs));
    },
  };
}

/** Has a saved outcome give the JSON that it first did, or a prompt that holds it would differ in a replay. */
function withStableJson<T extends object>(outcome: T): T {
  return Object.defineProperty(outcome, "toJSON", { value: () => ({ ...outcome, cached: false }) });
}
