// A project's own files, as callboard's snapshot has them (`src/snapshot.rs`). They are never read from the disk
// here, so a process that replaces another runs the same code, whatever has been edited since.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { interceptReadings } from "./clock.js";
import { trackScopes } from "./commands.js";
import { interceptFiles } from "./files.js";
import { encodeDetails } from "./values.js";
import { HOST, query } from "./wire.js";

/** The file that a specifier means on the disk today, if any, or `null` for a module that is built in. */
type Resolve = (specifier: string, importer: string) => string | null | undefined;

interface Source {
  text: string;
  /** The project's file for each specifier that has been looked up, or `null` for a package. */
  imports: Map<string, string | null>;
}

const MODULE = /\.([cm]?[jt]sx?|json)$/;
const GAP = String.raw`(?:[\s(]|/\*[^*]*\*/)*`;
const IMPORT = new RegExp(String.raw`\b(?:from|import|require)${GAP}["'\x60]([^"'\x60\n]+)["'\x60]`, "g");
/** An import whose path is computed, with the folder and the start of the name that are written out. */
const COMPUTED = /\b(?:import|require)\s*\(\s*["'`](\.\.?\/(?:[^"'`$\n]*\/)?)([^"'`$\n/]*)(?:\$\{|["']\s*\+)/g;
const STARTS_COMMANDS = /child_process|spawnSync/;
const READS_FILES = /readFile|Bun\.file/;
const TAKES_READINGS = /\bDate\b|[rR]andom/;

const isInstalled = (file: string): boolean => file.includes("/node_modules/");

export class Sources {
  readonly #known = new Map<string, Source>();
  readonly #resolve: Resolve;

  constructor(resolve: Resolve) {
    this.#resolve = resolve;
  }

  has(file: string): boolean {
    return this.#known.has(file);
  }

  /** The first use of a file also puts all that it may import in the snapshot, before any of it runs. */
  get(file: string): Source {
    const known = this.#known.get(file);
    if (known) return known;
    const source: Source = { text: query("source", HOST, 0, encodeDetails(file)), imports: new Map() };
    this.#known.set(file, source);
    if (file.endsWith(".json")) return source;
    if (STARTS_COMMANDS.test(source.text)) trackScopes();
    if (READS_FILES.test(source.text)) interceptFiles();
    if (TAKES_READINGS.test(source.text)) interceptReadings();
    try {
      for (const specifier of specifiersIn(source.text, file)) this.target(specifier, file);
    } catch (error) {
      this.#known.delete(file);
      throw error;
    }
    return source;
  }

  /** The project's file that `importer` gets for `specifier`, if it is not a package. */
  target(specifier: string, importer: string): string | undefined {
    const { imports } = this.get(importer);
    if (imports.has(specifier)) return imports.get(specifier) ?? undefined;
    const found = this.#resolve(specifier, importer);
    if (found === null) return undefined;
    const isOwn = found && MODULE.test(found) && (!isInstalled(found) || (isInstalled(importer) && specifier[0] === "."));
    const target = query<string | null>("import", HOST, 0, encodeDetails([importer, specifier, isOwn ? found : null]));
    if (target) this.get(target);
    // Any package may start a command, or read the clock.
    else if (found) interceptReadings();
    if (target || found) imports.set(specifier, target);
    return target ?? undefined;
  }

  /** Whether `file` imports `other`, directly or not. */
  reaches(file: string, other: string): boolean {
    const reached = new Set([file]);
    for (const next of reached) for (const target of this.get(next).imports.values()) if (target) reached.add(target);
    return reached.has(other);
  }
}

function specifiersIn(text: string, file: string): Set<string> {
  const specifiers = new Set(Array.from(text.matchAll(IMPORT), ([, specifier]) => specifier));
  for (const [, folder, start] of text.matchAll(COMPUTED)) {
    const names = namesIn(join(file, "..", folder)).filter((name) => name.startsWith(start) && MODULE.test(name));
    for (const name of names) specifiers.add(folder + name);
  }
  return specifiers;
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}
