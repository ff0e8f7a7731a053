// Loading workflow files, and the modules that they get with nothing installed.
import { readFileSync } from "node:fs";
import Module, { createRequire, isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Script } from "node:vm";
import { within } from "./commands.js";
import { identityOf } from "./definitions.js";
import { loading } from "./files.js";
import { SDK_NAMES, sdkModule } from "./sdk.js";
import { Sources } from "./sources.js";

// jiti's CommonJS entry spares starting Node's loader of ES modules.
const load = createRequire(__filename);
const { createJiti }: typeof import("jiti") = load("jiti");

let typebox: Record<string, object> | undefined;

/** From the bytecode that `build.js` saved. Another version of Node compiles the source instead. */
function loadTypeBox(): Record<string, object> {
  const filename = join(__dirname, "typebox.js");
  const cachedData = readFileSync(join(__dirname, "typebox.bytecode"));
  return new Script(readFileSync(filename, "utf8"), { filename, cachedData }).runInThisContext();
}

const providerOf = (specifier: string): string | undefined =>
  ["typebox", ...SDK_NAMES].find((name) => specifier === name || specifier.startsWith(`${name}/`));

function provided(specifier: string): object | undefined {
  const name = providerOf(specifier);
  if (name === "typebox") return (typebox ??= loadTypeBox())[specifier];
  return name === undefined ? undefined : sdkModule(specifier.slice(name.length).replace(/\.[jt]s$/, ""));
}

interface MetaPath {
  node: { meta: { name: string } };
  parent: { property?: { name?: string } };
  replaceWith(node: object): void;
}

const KNOWN_TO_JITI = ["url", "dirname", "filename", "env", "resolve"];

/** A Babel plugin for the uses of `import.meta` that jiti leaves alone, Bun's `dir` and `path` among them. */
const importMeta = ({ template }: { template: { expression: { ast(code: string): object } } }) => ({
  visitor: {
    MetaProperty(path: MetaPath): void {
      if (path.node.meta.name !== "import" || KNOWN_TO_JITI.includes(path.parent.property?.name ?? "")) return;
      const url = `new URL("file://" + module.filename.split("/").map(encodeURIComponent).join("/")).href`;
      const places = "dir: module.path, dirname: module.path, path: module.filename, filename: module.filename";
      path.replaceWith(template.expression.ast(`({ url: ${url}, ${places}, main: false })`));
    },
  },
});

/** Before a file's name, this makes a virtual module of its exports, to which jiti adds its interop of defaults. */
const EVALUATED = "callboard:evaluated:";
const REDIRECT = "callboard.redirect";

const virtual = (specifier: string): unknown =>
  specifier.startsWith(EVALUATED) ? load.cache[specifier.slice(EVALUATED.length)]?.exports : provided(specifier);

const transpiler = createJiti(__filename, {
  transformOptions: { babel: { plugins: [importMeta] } },
  fsCache: join(__dirname, "../cache"),
});

const jiti = createJiti(__filename, {
  fsCache: false,
  // jiti has no hook for resolving, so a project's file begins by swapping the functions that it imports with.
  transform({ filename = "", source, ts, async, jsx }) {
    const code = transpiler.transform({ filename, source, ts, async, jsx });
    const swap = `[require, jitiImport] = globalThis[Symbol.for("${REDIRECT}")](module.filename, require, jitiImport);`;
    return { code: sources.has(filename) ? `"use strict";${swap}${code}` : code };
  },
  virtualModules: new Proxy<Record<string, unknown>>(
    {},
    { has: (_, key) => virtual(String(key)) !== undefined, get: (_, key) => virtual(String(key)) },
  ),
});

const sources = new Sources((specifier, importer) => {
  if (isBuiltin(specifier) || providerOf(specifier)) return null;
  const options = { parentURL: pathToFileURL(importer).href, paths: [dirname(importer)], try: true as const };
  const url = jiti.esmResolve(specifier, options);
  return url?.startsWith("file:") ? fileURLToPath(url) : undefined;
});

type Import = (specifier: string, ...options: unknown[]) => unknown;

function redirect(importer: string, require: Import, jitiImport: Import): [Import, Import] {
  const exportsOfFile = (file: string): unknown => (file.endsWith(".json") ? load.cache[file]?.exports : jiti(EVALUATED + file));
  const ownRequire: Import = (specifier) => {
    const file = sources.target(specifier, importer);
    if (!file) return require(specifier);
    void evaluateOnce(file, false);
    return exportsOfFile(file);
  };
  const ownImport: Import = async (specifier, ...options) => {
    const file = sources.target(specifier, importer);
    if (!file) return await within(undefined, () => jitiImport(specifier, ...options));
    // In a cycle it gets what has been exported so far.
    if (!(evaluating.has(file) && sources.reaches(file, importer))) await evaluateOnce(file, true);
    return exportsOfFile(file);
  };
  return [Object.assign(ownRequire, require), ownImport];
}
Object.assign(globalThis, { [Symbol.for(REDIRECT)]: redirect });

// CommonJS files are run by Node itself, which knows nothing of the snapshot or of jiti's virtual modules.
const nodeRequire = Module.prototype.require;
Module.prototype.require = function (this: Module, specifier: string) {
  const file = sources.has(this.filename) ? sources.target(specifier, this.filename) : undefined;
  if (!file) return provided(specifier) ?? nodeRequire.call(this, specifier);
  void evaluateOnce(file, false);
  return load.cache[file]?.exports;
};

const evaluating = new Map<string, Promise<unknown>>();

/** Puts a project's file in Node's cache of modules. What it starts at its top level belongs to no run. */
function evaluateOnce(filename: string, async: boolean): Promise<unknown> | undefined {
  if (load.cache[filename]) return evaluating.get(filename);
  const forget = (error: unknown): never => {
    delete load.cache[filename];
    throw error;
  };
  const end = (): void => {
    evaluating.delete(filename);
    loading.splice(loading.lastIndexOf(filename), 1);
  };
  loading.push(filename);
  try {
    const evaluation = within(undefined, () => evaluate(filename, async));
    if (evaluation) evaluating.set(filename, evaluation.catch(forget).finally(end));
    else end();
  } catch (error) {
    end();
    forget(error);
  }
  return evaluating.get(filename);
}

const MODULE_SYNTAX = /(^|[;}]|\*\/)\s*(import|export)\b|\bimport\s*[(.]/m;

function evaluate(filename: string, async: boolean): Promise<unknown> | undefined {
  const { text } = sources.get(filename);
  if (filename.endsWith(".json")) return void define(filename, (module) => (module.exports = parseJson(text, filename)));
  try {
    const isScript = /\.c?js$/.test(filename) && !MODULE_SYNTAX.test(text);
    if (isScript) return void define(filename, (module) => module._compile(text, filename));
  } catch {
    // jiti can do what Node cannot, such as to require a package that is only an ES module.
  }
  // Transpiled even if Node could import it, so that its imports come here too.
  const evaluation = jiti.evalModule(text, { filename, async, forceTranspile: true });
  return async ? Promise.resolve(evaluation) : undefined;
}

type CommonJs = Module & { _compile(text: string, filename: string): void };

function define(filename: string, fill: (module: CommonJs) => void): void {
  const paths = createRequire(filename).resolve.paths("package");
  const module = Object.assign(new Module(filename) as CommonJs, { filename, path: dirname(filename), paths });
  load.cache[filename] = module;
  fill(module);
  module.loaded = true;
}

function parseJson(text: string, filename: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    const lacksDefault = typeof value === "object" && value !== null && !("default" in value);
    return lacksDefault ? Object.defineProperty(value, "default", { value }) : value;
  } catch (error) {
    throw new SyntaxError(`${filename}: ${(error as Error).message}`, { cause: error });
  }
}

type Exports = [name: string, value: unknown][];

const loaded = new Map<string, Promise<Exports>>();

/** What `file` exports, the default first. It is evaluated once. */
export function exportsOf(file: string): Promise<Exports> {
  const exports = loaded.get(file) ?? listExports(file);
  loaded.set(file, exports);
  return exports;
}

async function listExports(filename: string): Promise<Exports> {
  await evaluateOnce(filename, true);
  const module = Object(jiti(EVALUATED + filename)) as Record<string, unknown>;
  const names = Object.keys(module).filter((name) => name !== "__esModule");
  // `module.exports = workflow(…)`
  if (names.includes("__piWorkflow") || identityOf(module)) return [["default", module.default ?? module]];
  names.sort((a, b) => Number(b === "default") - Number(a === "default"));
  return names.map((name) => [name, module[name]]);
}
