// The SDK: `callboard`, which also answers to `@bastani/workflows` and `@bastani/atomic/workflows`.
import type { Static, TObject, TSchema } from "typebox";

export type { Static, TSchema };

export type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json | undefined };

/** Keys and their TypeBox schemas. */
export type Schemas = Record<string, TSchema>;

/** The values of `S`. */
export type Values<S extends Schemas> = string extends keyof S ? Record<string, unknown> : Static<TObject<S>>;

/** Defines a workflow. Export what it gives. */
export function workflow<Outputs extends Schemas, Inputs extends Schemas = Record<never, never>>(
  spec: WorkflowSpec<Inputs, Outputs>,
): WorkflowDefinition<Inputs, Outputs>;

export interface WorkflowSpec<Inputs extends Schemas = Schemas, Outputs extends Schemas = Schemas> {
  /** By default, the name of the file. */
  name?: string;
  description: string;
  /** A key is required unless it is `Type.Optional` or has a `default`. */
  inputs?: Inputs;
  outputs: Outputs;
  /** Opens the live view when a person launches it at a terminal. */
  autoAttach?: boolean;
  /** The names of the inputs that say which git worktree to run in, and where a new one starts. */
  worktreeFromInputs?: { gitWorktreeDir: string; baseBranch?: string };
  budget?: Budget;
  /** Runs again from the top on a resume. Keep side effects and reads of files or services in `ctx.tool`. */
  run(
    ctx: WorkflowContext<NoInfer<Inputs>, NoInfer<Outputs>>,
  ): Returned<NoInfer<Outputs>> | Promise<Returned<NoInfer<Outputs>>>;
}

/** The most that a run may spend, over its whole tree and all resumes. Flags beat it, and 0 is no limit. */
export interface Budget {
  /** In US dollars. */
  maxCost?: number;
  maxTokens?: number;
  maxDurationMs?: number;
  /** By default 80. */
  warnAtPercent?: number;
}

type Returned<Outputs extends Schemas> = keyof Outputs extends never ? Record<string, never> | void : Values<Outputs>;

export interface WorkflowDefinition<Inputs extends Schemas = Schemas, Outputs extends Schemas = Schemas> {
  readonly __piWorkflow: true;
  readonly name: string;
  readonly normalizedName: string;
  readonly description: string;
  readonly autoAttach?: true;
  readonly inputs: Readonly<Inputs>;
  readonly outputs: Readonly<Outputs>;
  readonly inputBindings?: { readonly worktree: { gitWorktreeDir: string; baseBranch?: string } };
  run(ctx: never): unknown;
}

/** A workflow's way to do durable work. Every result is saved before the body sees it. */
export interface WorkflowContext<Inputs extends Schemas = Schemas, Outputs extends Schemas = Schemas> {
  /** With defaults filled in. */
  readonly inputs: Readonly<Values<Inputs>>;
  /** The folder that the run works in. */
  readonly cwd: string;
  readonly runId: string;
  readonly models: Models;
  readonly ui: Ui;

  /** Runs one stage with one prompt. */
  task<S extends TSchema | undefined = undefined>(name: string, task: Task<S>): Promise<TaskResult<S>>;

  /** Runs steps in order, each with the result before it as `{previous}`, until one fails. */
  chain(steps: readonly Step[], options?: GroupOptions & { chainDir?: string }): Promise<TaskResult[]>;

  /** Runs steps side by side, and gives their results in the steps' order. */
  parallel<S extends TSchema | undefined = undefined>(
    steps: readonly Step<S>[],
    options?: ParallelOptions<S>,
  ): Promise<TaskResult<S>[]>;

  /** As `parallel`, but every step runs, and gives its result or its error. */
  parallelSettled<S extends TSchema | undefined = undefined>(
    steps: readonly Step<S>[],
    options?: Omit<ParallelOptions<S>, "failFast">,
  ): Promise<Settled<TaskResult<S>>[]>;

  /** Runs one stage over `sources`, which a tree of stages first condenses if they do not fit the model. */
  reduce<S extends TSchema | undefined = undefined>(name: string, options: ReduceOptions<S>): Promise<TaskResult<S>>;

  /** Adds a stage, which does nothing until it is prompted. */
  stage<S extends TSchema | undefined = undefined>(name: string, options?: StageOptions<S>): Stage<S>;

  /** Runs `fn` and saves its result, or its failure, as a value. `name` and `args` identify the call. */
  tool<T>(
    name: string,
    args: object,
    fn: (call: ToolCall) => T,
    options: ToolOptions & { failureMode: "return" },
  ): Promise<ToolOutcome<Saved<T>>>;
  /** Runs `fn` and saves its result. A failure fails the run, even if the body catches it. */
  tool<T>(name: string, args: object, fn: (call: ToolCall) => T, options?: ToolOptions): Promise<Saved<T>>;

  /** Runs another workflow as a child, whose stages show in this run's graph. */
  workflow<I extends Schemas, O extends Schemas>(
    definition: WorkflowDefinition<I, O>,
    options?: { inputs?: Partial<Values<I>>; stageName?: string },
  ): Promise<ChildResult<Values<O>>>;

  /** Ends this run, though not its parent. Catching what it throws does not undo that. */
  exit(options?: ExitOptions<Values<Outputs>>): never;
}

export type ThinkingLevel = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

/** `provider/id`, an alias or a bare id, with an optional thinking level such as `:high`. */
export type ModelName = string | { provider: string; id: string };

/** `read-only` writes only in the run's folder, `workspace` also in the stage's, and `off` anywhere. */
export type SandboxMode = "read-only" | "workspace" | "off";

/** The lists add to those of `[sandbox]` in `callboard.toml`. A relative path starts at the project's root. */
export interface Sandbox {
  mode?: SandboxMode;
  /** Further files and folders to read. */
  read?: readonly string[];
  /** Further files and folders to write. */
  write?: readonly string[];
  /** Further variables for commands. A name that ends in `*` stands for all that begin so. */
  env?: readonly string[];
  /** Whether commands may use the network. */
  network?: boolean;
}

export interface StageOptions<S extends TSchema | undefined = TSchema | undefined> {
  model?: ModelName;
  /** What to try, in order, when the model is not available. */
  fallbackModels?: readonly ModelName[];
  thinkingLevel?: ThinkingLevel;
  fallbackThinkingLevels?: readonly ThinkingLevel[];
  /** The most tokens in one reply. A reply that reaches it fails the stage. */
  maxTokens?: number;
  /** The only tools that the model gets. */
  tools?: readonly string[];
  excludedTools?: readonly string[];
  noTools?: "all" | "builtin";
  customTools?: readonly CustomTool[];
  /** The MCP servers whose tools it gets. */
  mcp?: { allow?: readonly string[]; deny?: readonly string[] };
  /** What its tools may do. */
  sandbox?: SandboxMode | Sandbox;
  /** What the answer has to meet: a TypeBox schema or plain JSON Schema. */
  schema?: S;
  /** With `"fork"`, it starts with a copy of the conversation in `forkFromSessionFile`. */
  context?: "fresh" | "fork";
  /** The `sessionFile` of an earlier result. */
  forkFromSessionFile?: string;
  /** Where its tools work. */
  cwd?: string;
  /** A git worktree to work in, which is made on first use and kept. */
  gitWorktreeDir?: string;
  baseBranch?: string;
  /** The folder for its transcript. */
  sessionDir?: string;
  /** Accepted for Atomic's files. It has no effect. */
  group?: string | true;
}

export interface OutputOptions {
  /** The file that the whole answer is saved in. */
  output?: string | false;
  /** With `"file-only"`, the text is only a line that names that file. */
  outputMode?: "inline" | "file-only";
  /** How much of the answer the body gets: by default 204,800 bytes and 5,000 lines. */
  maxOutput?: { bytes?: number; lines?: number };
}

export interface GroupOptions<S extends TSchema | undefined = TSchema | undefined> extends StageOptions<S>, OutputOptions {
  prompt?: string;
  /** The prompt, if there is no `prompt`. For a chain or a parallel call, what `{task}` stands for. */
  task?: string;
  /** Files that the prompt tells the model to read. */
  reads?: readonly string[] | false;
  images?: readonly ImageBlock[];
  /** With `false`, a prompt that starts with `/skill:NAME` or `/NAME` is sent as it is written. */
  expandPromptTemplates?: boolean;
  /** Sends the prompt as it is written: `{task}`, `{previous}` and a leading `/` are text. Use it when the prompt holds data. */
  literal?: boolean;
  /** Works in a git worktree of its own, which is removed when the stage settles. */
  worktree?: boolean;
  /** With `false`, saves no patch of that worktree's changes. */
  artifacts?: boolean;
}

export type Previous = string | { name?: string; text: string };

export interface Task<S extends TSchema | undefined = TSchema | undefined> extends GroupOptions<S> {
  /** Earlier results: the last in place of `{previous}`, or else all after the prompt. */
  previous?: Previous | readonly Previous[];
}

export interface Step<S extends TSchema | undefined = TSchema | undefined> extends Task<S> {
  name: string;
}

export interface ParallelOptions<S extends TSchema | undefined = TSchema | undefined> extends GroupOptions<S> {
  /** How many steps run at once, in place of the run's own limit. */
  concurrency?: number;
  /** With `false`, every step runs before an `AggregateError` is thrown. */
  failFast?: boolean;
}

export interface ReduceOptions<S extends TSchema | undefined> extends StageOptions<S>, OutputOptions {
  prompt: string;
  sources: readonly Previous[];
  concurrency?: number;
  /** Plans for a window of this many tokens, in place of the model's own. */
  window?: number;
}

export interface TaskResult<S extends TSchema | undefined = undefined> {
  name: string;
  stageName: string;
  /** The answer. With a schema, the value as indented JSON. */
  text: string;
  /** The value that met the schema. */
  structured: S extends TSchema ? Static<S> : unknown;
  model: string;
  sessionId: string;
  /** The conversation, as JSON Lines. */
  sessionFile: string;
  artifacts?: DiffArtifact[];
  attemptedModels?: string[];
  modelAttempts?: { model: string; success: boolean; reasoningLevel?: ThinkingLevel; error?: string }[];
  warnings?: string[];
}

/** The changes in a temporary worktree. */
export interface DiffArtifact {
  kind: "diff";
  path: string;
  taskName: string;
  branch: string;
  diffStat: string;
  filesChanged: number;
  insertions: number;
  deletions: number;
}

export interface Failure {
  name: string;
  message: string;
  code: string;
  exitCode?: number;
  stdout?: string;
  stderr?: string;
}

export type Settled<T> = { ok: true; value: T } | { ok: false; error: Failure };

/** `cached` says that it was saved before the run was resumed. */
export type ToolOutcome<T> = Settled<T> & { attempts: number; cached: boolean };

/** A tool that returns nothing gives `null`. */
type Saved<T> = Awaited<T> extends void ? null : Awaited<T>;

export interface ToolCall {
  /** Aborted on a time-out, and when the run stops. */
  readonly signal: AbortSignal;
  /** From 1. */
  readonly attempt: number;
  /** The same for every attempt of this call, and for no other call. */
  readonly idempotencyKey: string;
}

export interface ToolOptions {
  failureMode?: "throw" | "return";
  /** Tries again after a failure: `maxAttempts` 3, `intervalMs` 1000 and `backoffRate` 2 by default. */
  retriesAllowed?: boolean;
  maxAttempts?: number;
  intervalMs?: number;
  backoffRate?: number;
  /** Fails an attempt that takes longer. */
  timeoutMs?: number;
  /** Fails with `OUTCOME_UNKNOWN` instead of repeating an attempt that a crash cut off. */
  once?: boolean;
}

export interface TextBlock {
  type: "text";
  text: string;
}

export interface ImageBlock {
  type: "image";
  /** In base64. */
  data: string;
  mimeType: string;
}

/** A tool of the workflow's own that a stage's model may call. What it throws is shown to the model. */
export interface CustomTool<Parameters extends TSchema = TSchema> {
  name: string;
  /** Accepted for Atomic's files. It has no effect. */
  label?: string;
  description: string;
  parameters: Parameters;
  promptSnippet?: string;
  promptGuidelines?: readonly string[];
  /** With `"parallel"`, the calls of one reply run side by side. */
  executionMode?: "sequential" | "parallel";
  /** Mends the model's arguments before they are checked. */
  prepareArguments?(args: unknown): unknown;
  execute(
    callId: string,
    params: Static<Parameters>,
    signal: AbortSignal,
    onUpdate: (update: unknown) => void,
    context: { cwd: string },
  ): CustomToolResult | Promise<CustomToolResult>;
}

export interface CustomToolResult {
  content: readonly (TextBlock | ImageBlock)[];
  details?: unknown;
  /** Ends the turn, with this text as the answer. */
  terminate?: boolean;
}

/** A conversation. Its first prompt settles its node, and later ones are further turns. */
export interface Stage<S extends TSchema | undefined = undefined> {
  readonly name: string;
  prompt(
    text: string,
    options?: OutputOptions &
      Pick<GroupOptions, "cwd" | "images" | "expandPromptTemplates" | "literal"> & { preflightResult?(ok: boolean): void },
  ): Promise<S extends TSchema ? Static<S> : string>;
  complete(
    text: string,
    options?: Pick<StageOptions, "model" | "maxTokens" | "fallbackModels" | "fallbackThinkingLevels">,
  ): Promise<string>;
  /** Queues a message if a turn is under way, and otherwise runs a turn with it. */
  sendUserMessage(
    content: string | readonly (TextBlock | ImageBlock)[],
    options?: { deliverAs?: "followUp" | "steer" },
  ): Promise<void>;
  /** Queues a message into the turn. It starts no turn. */
  steer(text: string): Promise<void>;
  /** Queues a message for after the turn. It starts no turn. */
  followUp(text: string): Promise<void>;
  /** Stops the turn under way, which then rejects. */
  abort(): Promise<void>;
  /** Has the model summarise the conversation. Later turns see the summary in its place. */
  compact(): Promise<void>;
  /** Stops the summary under way, if any, whose `compact` then rejects. */
  abortCompaction(): void;
  /** Gives the function that ends the subscription. */
  subscribe(listener: (event: StageEvent) => void): () => void;
  setModel(model: ModelName): Promise<void>;
  setThinkingLevel(level: ThinkingLevel): void;
  cycleThinkingLevel(): ThinkingLevel;
  readonly isStreaming: boolean;
  readonly messages: Message[];
  readonly model: ModelInfo | undefined;
  readonly thinkingLevel: ThinkingLevel | undefined;
  /** Throws before the first prompt. */
  readonly sessionId: string;
  readonly sessionFile: string | undefined;
}

export type StageEvent =
  | { type: "agent_start" | "waiting" | "asking" | "replied" | "agent_end" }
  | { type: "text"; text: string }
  | { type: "tool_called"; name: string }
  | { type: "tool_ended"; name: string; isError: boolean };

export interface Message {
  role: "user" | "assistant" | "tool";
  text: string;
  content: TextBlock[];
  timestamp: number;
  model?: string;
  toolCalls?: { id: string; name: string; arguments: string }[];
  toolName?: string;
  isError?: boolean;
}

export interface ModelInfo {
  provider: string;
  id: string;
  fullId: string;
}

/** These are not saved, so a resume may see others. */
export interface Models {
  listModels(): ModelInfo[];
  /** The model of stages that name none. */
  readonly currentModel: string | undefined;
  readonly preferredProvider: string | undefined;
}

/** Questions to a person. An answer is saved. In a headless run each rejects at once. */
export interface Ui {
  input(message: string): Promise<string>;
  confirm(message: string): Promise<boolean>;
  select<Choice extends string>(message: string, options: readonly Choice[]): Promise<Choice>;
  editor(initial?: string): Promise<string>;
  /** Asks for JSON, under `label`. The factory is never called. `signal` takes the question back, and it rejects. */
  custom<T = Json>(factory: unknown, options?: { label?: string; replayIdentity?: string; signal?: AbortSignal }): Promise<T>;
}

export type ChildResult<Outputs> = { workflow: string; runId: string } & (
  | { status: "completed"; exited: false; outputs: Outputs }
  | { status: ExitStatus; exited: true; outputs: Partial<Outputs>; exitReason?: string }
);

export type ExitStatus = "completed" | "skipped" | "cancelled" | "blocked" | "failed";

export interface ExitOptions<Outputs> {
  status?: ExitStatus;
  reason?: string;
  outputs?: Partial<Outputs>;
  /** Lets a run that exits as failed be resumed. */
  resumable?: boolean;
}

/** Marks `text` so that compacting a conversation keeps it word for word. */
export function keepContext(text: string): string;

/** `My_Flow v1.2` gives `my-flow-v12`. */
export function normalizeWorkflowName(name: string): string;

export function workflowNamesEqual(a: string, b: string): boolean;

/** `values` with defaults filled in. Throws if a required key is missing. */
export function resolveInputs<S extends Schemas>(schemas: S, values: Record<string, unknown>): Values<S>;

/** Makes a reusable git worktree, or checks the one that is there. */
export function setupGitWorktree(options: { gitWorktreeDir: string; baseBranch?: string; cwd?: string }): {
  worktreeRoot: string;
  cwd: string;
  repositoryRoot: string;
  created: boolean;
};

/** An ordered set of definitions by normalised name. It never changes: its methods give a new one. */
export interface WorkflowRegistry {
  register(definition: WorkflowDefinition): WorkflowRegistry;
  merge(other: WorkflowRegistry): WorkflowRegistry;
  remove(name: string): WorkflowRegistry;
  get(name: string): WorkflowDefinition | undefined;
  has(name: string): boolean;
  names(): string[];
  all(): WorkflowDefinition[];
}

export function createRegistry(definitions?: readonly WorkflowDefinition[]): WorkflowRegistry;
