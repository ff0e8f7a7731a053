// Notices the files that a workflow reads outside its tools, such as prompts, so that an edit of one is noticed too.
import { createRequire, syncBuiltinESMExports } from "node:module";
import { basename, dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type Scope, currentScope, trackScopes } from "./commands.js";
import { encodeDetails } from "./values.js";
import { HOST, type Sender, query, report } from "./wire.js";

/** What Node and the loader read for themselves, and settings such as `.env`. */
const NOT_DATA = /^(\.|package\.json$|tsconfig)|\.[cm]?[jt]sx?$/;

const bodies = new WeakMap<Scope, { run: Sender; seen: Set<string> }>();
/** The project's files whose top levels are running, the innermost last. */
export const loading: string[] = [];
let isIntercepted = false;

/** Call it in the body's own scope. */
export function watchFilesOf(run: Sender): void {
  const scope = isIntercepted && currentScope();
  if (scope) bodies.set(scope, { run, seen: new Set() });
}

function noteRead(given: unknown): void {
  const path = given instanceof URL && given.protocol === "file:" ? fileURLToPath(given) : given;
  if (typeof path !== "string" || NOT_DATA.test(basename(path))) return;
  const [file, scope, module] = [resolve(path), currentScope(), loading.at(-1)];
  if (file.includes("/node_modules/") || file.startsWith(dirname(__dirname))) return;
  const body = scope && bodies.get(scope);
  if (body && !body.seen.has(file)) {
    body.seen.add(file);
    report("file", body.run, 0, encodeDetails(file));
  } else if (!scope && module && [process.cwd(), dirname(module)].some((folder) => file.startsWith(folder))) {
    query("data", HOST, 0, encodeDetails([module, file]));
  }
}

export function interceptFiles(): void {
  if (isIntercepted) return;
  isIntercepted = true;
  trackScopes();
  const fs: typeof import("node:fs") = createRequire(__filename)("node:fs");
  const readers = [[fs, "readFileSync"], [fs, "readFile"], [fs.promises, "readFile"]] as const;
  for (const [owner, name] of readers) {
    const real = Reflect.get(owner, name) as (...given: unknown[]) => unknown;
    Reflect.set(owner, name, (...given: unknown[]) => (noteRead(given[0]), real(...given)));
  }
  syncBuiltinESMExports();
}
