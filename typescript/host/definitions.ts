// Workflow definitions: making them, knowing them again, and describing them to callboard.
import { basename, extname } from "node:path";
import type { WorkflowContext, WorkflowDefinition, WorkflowSpec } from "../types/index.js";
import { placesIn } from "./errors.js";
import { encodeDetails, plainSchema } from "./values.js";
import { HOST, query } from "./wire.js";

type Schemas = Record<string, object>;

/** A definition as `Identity` in `src/definition.rs` reads it. */
type Identity = { builtin: string } | { defined: Record<string, unknown> };

/** A built-in workflow, as callboard describes it. */
interface Builtin {
  name: string;
  description: string;
  inputs: Field[];
  outputs: Field[];
}

interface Field {
  name: string;
  required: boolean;
  schema: object;
}

/** How TypeBox marks a schema that `Type.Optional` made. */
const OPTIONAL = "~optional";

const LIMITS = ["maxCost", "maxTokens", "maxDurationMs", "warnAtPercent"];

const identities = new WeakMap<object, Identity>();
const numbered: WorkflowDefinition[] = [];

export function normalizeWorkflowName(name: string): string {
  if (typeof name !== "string") throw new TypeError("a workflow's name must be a string");
  return query("normalize", HOST, 0, encodeDetails(name));
}

export function workflow(spec: WorkflowSpec): WorkflowDefinition {
  const definition = define(spec);
  const { name, description, inputs, outputs, autoAttach, inputBindings } = definition;
  const defined = {
    number: numbered.push(definition) - 1,
    name,
    description,
    inputs: objectSchema(inputs),
    outputs: objectSchema(outputs),
    autoAttach,
    worktree: inputBindings?.worktree,
    budget: spec.budget,
  };
  identities.set(definition, { defined });
  return definition;
}

function define(spec: WorkflowSpec): WorkflowDefinition {
  demand(isMap(spec), "it takes an object");
  const { name = callersName(), description, inputs = {}, outputs, run, worktreeFromInputs: worktree } = spec;
  demand(typeof name === "string", "name must be a string");
  const normalizedName = normalizeWorkflowName(name);
  demand(normalizedName !== "", "name must have a letter or a digit");
  demand(typeof description === "string", "description is required, and must be a string");
  demand(outputs !== undefined, "outputs is required: declare what run returns, or give {}");
  for (const [field, schemas] of Object.entries({ inputs, outputs })) {
    const isSchemas = isMap(schemas) && Object.values(schemas).every(isMap);
    demand(isSchemas, `${field} must be a map of keys to TypeBox schemas, such as { topic: Type.String() }`);
  }
  demand(typeof run === "function", "run must be a function");
  demand(
    worktree === undefined || typeof worktree?.gitWorktreeDir === "string",
    "worktreeFromInputs.gitWorktreeDir must be the name of an input",
  );
  // A misspelt limit must not pass for no limit.
  const isLimit = ([key, value]: [string, unknown]) =>
    LIMITS.includes(key) && (value === undefined || (Number.isFinite(value) && Number(value) >= 0));
  demand(
    spec.budget === undefined || (isMap(spec.budget) && Object.entries(spec.budget).every(isLimit)),
    `budget takes ${LIMITS.join(", ")}, each a number from 0`,
  );
  return Object.freeze({
    __piWorkflow: true,
    name,
    normalizedName,
    description,
    ...(spec.autoAttach === true && { autoAttach: true }),
    inputs: Object.freeze({ ...inputs }),
    outputs: Object.freeze({ ...outputs }),
    ...(worktree && { inputBindings: Object.freeze({ worktree: Object.freeze({ ...worktree }) }) }),
    run,
  });
}

function demand(condition: boolean, rule: string): asserts condition {
  if (!condition) throw new TypeError(`workflow(): ${rule}`);
}

function isMap(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function callersName(): string | undefined {
  const file = placesIn(new Error().stack ?? "")[0]?.replace(/:\d+$/, "");
  return file && basename(file, extname(file));
}

export function objectSchema(properties: Schemas): object {
  const required = Object.keys(properties).filter((key) => !(OPTIONAL in properties[key]));
  return plainSchema({ type: "object", properties, required });
}

export function identityOf(value: unknown): Identity | undefined {
  return identities.get(value as object);
}

export function identify(definition: unknown): Identity {
  const identity = identityOf(definition);
  if (identity) return identity;
  throw new TypeError("expected a definition that workflow() made: import the workflow, and pass that");
}

export function definitionNumbered(number: number): WorkflowDefinition {
  return numbered[number];
}

/** Stand-ins for the workflows that are built into callboard. */
export function builtinDefinitions(): WorkflowDefinition[] {
  return query<Builtin[]>("builtins", HOST, 0).map(({ name, description, inputs, outputs }) => {
    const definition: WorkflowDefinition = define({
      name,
      description,
      inputs: schemasOf(inputs),
      outputs: schemasOf(outputs),
      run: async (ctx: WorkflowContext) => (await ctx.workflow(definition, { inputs: ctx.inputs })).outputs,
    });
    identities.set(definition, { builtin: name });
    return definition;
  });
}

function schemasOf(fields: Field[]): Schemas {
  const schemaOf = ({ schema, required }: Field) =>
    required ? { ...schema } : Object.defineProperty({ ...schema }, OPTIONAL, { value: true });
  return Object.fromEntries(fields.map((field) => [field.name, schemaOf(field)]));
}
