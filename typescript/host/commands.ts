// Knowing which run and which call the present code belongs to, and marking the commands that it starts.
// callboard kills them by that mark (`src/host/commands.rs`), so it works while a command blocks this process.
import type { AsyncLocalStorage } from "node:async_hooks";
import type * as ChildProcesses from "node:child_process";
import { createRequire, syncBuiltinESMExports } from "node:module";
import { encodeDetails } from "./values.js";
import { HOST, query, report } from "./wire.js";

/** A body, or a call of a function that it has lent. */
export interface Scope {
  /** The numbers of the outermost run, of each child down to this one, and of the call if it is one. */
  ids: number[];
  /** The id of the outermost run, as people know it. */
  runId: string;
  isCall?: boolean;
}

interface SpawnRequest {
  file: string;
  args: string[];
  envPairs?: string[];
  detached?: boolean;
}

type Emit = (event: string, ...details: unknown[]) => boolean;

const MARK = "CALLBOARD_CALL";
const KILLED_AT_ONCE = { file: "/bin/sh", args: ["sh", "-c", "kill -s KILL $$"] };

const load = createRequire(__filename);
let storage: AsyncLocalStorage<Scope | undefined> | undefined;

/** This slows every promise, so it is left off until code that needs it is loaded. */
export function trackScopes(): void {
  if (storage) return;
  storage = new (load("node:async_hooks") as typeof import("node:async_hooks")).AsyncLocalStorage();
  const children: typeof ChildProcesses = load("node:child_process");
  markAsynchronous(children.ChildProcess.prototype as never);
  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    children[name] = markSynchronous(children[name] as never) as never;
  }
  syncBuiltinESMExports();
}

export function within<T>(scope: Scope | undefined, work: () => T): T {
  return storage ? storage.run(scope, work) : work();
}

/** Runs the call `ticket` of the run whose scope is `run`. */
export function withinCall<T>(run: Scope | undefined, ticket: number, work: () => T): T {
  return storage && run ? storage.run({ ids: [...run.ids, ticket], runId: run.runId, isCall: true }, work) : work();
}

export function currentScope(): Scope | undefined {
  return storage?.getStore();
}

const markOf = (scope: Scope): string => [process.pid, ...scope.ids].join("/");

/** callboard is asked, as its order to stop may not have been read yet. */
export function isCutOff(scope: Scope): boolean {
  return query("cutOff", HOST, 0, encodeDetails(markOf(scope)));
}

/** Announces a command. Until `started` is reported, callboard expects a process with this mark to appear. */
function mayStart(scope: Scope): boolean {
  return query("starting", HOST, 0, encodeDetails(markOf(scope)));
}

/** `spawn`, `exec`, `execFile` and `fork` all end in this one method. */
function markAsynchronous(prototype: { spawn(request: SpawnRequest): unknown }): void {
  const { spawn } = prototype;
  prototype.spawn = function (this: ChildProcesses.ChildProcess, request) {
    const scope = currentScope();
    if (!scope) return spawn.call(this, request);
    if (!scope.isCall) silenceWhenCutOff(this, scope);
    const others = (request.envPairs ?? []).filter((pair) => !pair.startsWith(`${MARK}=`));
    try {
      const marked = { ...request, envPairs: [...others, `${MARK}=${markOf(scope)}`] };
      // To throw would surprise a caller that is a callback, while every caller has to expect a kill.
      return spawn.call(this, mayStart(scope) ? marked : { ...marked, ...KILLED_AT_ONCE });
    } finally {
      report("started", HOST, 0);
      if (request.detached && this.pid) watch(this);
    }
  };
}

/** A detached command is outside the group that ends with this process. `unref` says that it is meant to outlive it. */
function watch(child: ChildProcesses.ChildProcess): void {
  const { spawn }: typeof ChildProcesses = load("node:child_process");
  const script = `read -r _; kill -s KILL -- -${child.pid}`;
  const watchdog = within(undefined, () => spawn("/bin/sh", ["-c", script], { detached: true, stdio: ["pipe", "ignore", "ignore"] }));
  const dismiss = () => void watchdog.kill("SIGKILL");
  const unref = child.unref.bind(child);
  watchdog.on("error", () => {});
  // Ahead of any silencing, since the id of a group that has ended may pass to another.
  const emit = child.emit.bind(child) as Emit;
  child.emit = (event: string, ...details: unknown[]) => (event === "exit" && dismiss(), emit(event, ...details));
  child.unref = () => (dismiss(), unref());
}

/** A body that is cut off may be resumed, so the end of its command must not send it to its `catch` and `finally`. */
function silenceWhenCutOff(child: ChildProcesses.ChildProcess, scope: Scope): void {
  const emit = child.emit.bind(child) as Emit;
  child.emit = (event: string, ...details: unknown[]) =>
    !(["exit", "close"].includes(event) && isCutOff(scope)) && emit(event, ...details);
}

function markSynchronous(original: (...args: unknown[]) => unknown): typeof original {
  return (command, ...rest) => {
    const scope = currentScope();
    if (!scope) return original(command, ...rest);
    const options = rest.find((given) => given && typeof given === "object" && !Array.isArray(given));
    const env = { ...((options as { env?: object } | undefined)?.env ?? process.env), [MARK]: markOf(scope) };
    const cutOff = () => new DOMException("the run or the call was cut off, and its commands with it", "AbortError");
    if (!mayStart(scope)) throw cutOff();
    try {
      const result = original(command, ...rest.filter((given) => given && given !== options), { ...(options as object), env });
      // `spawnSync` only returns a status, and code that ignores it must not go on.
      if (isCutOff(scope)) throw cutOff();
      return result;
    } finally {
      report("started", HOST, 0);
    }
  };
}
