// Turning what an author hands over into JSON text.

/** These only spare the work of sending what callboard would refuse. */
const MOST_BYTES = 32 << 20;
const MOST_DEPTH = 100;

/**
 * A user's value, exactly. What JSON would change is not sent: `!` and the reason go in its place, and
 * callboard makes the error.
 */
export function encodeValue(value: unknown): string {
  try {
    const flaw = findFlaw(value ?? null, []);
    if (flaw) return `!${encodeDetails({ notJson: flaw })}`;
    const text = JSON.stringify(value ?? null);
    return text.length > MOST_BYTES ? `!{"tooLarge":${Buffer.byteLength(text)}}` : text;
  } catch (error) {
    return `!${encodeDetails({ notJson: `it cannot be read (${String(error)})` })}`;
  }
}

function findFlaw(value: unknown, ancestors: object[], path = ""): string | undefined {
  const flaw = (what: string) => `${path === "" ? "it" : path} is ${what}`;
  if (value === null || typeof value === "string" || typeof value === "boolean") return undefined;
  if (typeof value === "number") return Number.isFinite(value) ? undefined : flaw(String(value));
  if (typeof value !== "object") return flaw(value === undefined ? "undefined" : `a ${typeof value}`);
  if (ancestors.includes(value)) return flaw("a circular reference");
  if (ancestors.length > MOST_DEPTH) return undefined;
  const isArray = Array.isArray(value);
  const prototype = Object.getPrototypeOf(value);
  if (!isArray && prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    return flaw(`an instance of ${prototype.constructor?.name || "a class"}`);
  }
  ancestors.push(value);
  for (const [key, member] of isArray ? value.entries() : Object.entries(value)) {
    if (typeof member === "string" || (member === undefined && !isArray)) continue;
    const found = findFlaw(member, ancestors, `${path}/${key}`);
    if (found) return found;
  }
  ancestors.pop();
  return undefined;
}

/** Names, prompts, options and errors. These become Rust strings, so half a character becomes U+FFFD. */
export function encodeDetails(details: unknown): string {
  const text = JSON.stringify(details) ?? "null";
  if (!text.includes("\\ud")) return text;
  return text.replace(/\\\\|\\ud[89a-f][0-9a-f]{2}/g, (escape) => (escape === "\\\\" ? escape : "\\ufffd"));
}

/** A copy of `options` in which whatever has no JSON form is `{}`, so that callboard can still name it. */
export function plainOptions(options: unknown): unknown {
  if (typeof options !== "object" || options === null) return options;
  const plain: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(options)) {
    if (value !== undefined) plain[key] = hasJsonForm(value) ? value : {};
  }
  return plain;
}

function hasJsonForm(value: unknown): boolean {
  try {
    return typeof value === "string" || JSON.stringify(value) !== undefined;
  } catch {
    return false;
  }
}

/** A copy of `schema` in which a `pattern` that is a RegExp, as TypeBox allows, is text. */
export function plainSchema(schema: object): object {
  const asText = (_key: string, value: unknown) =>
    value instanceof RegExp ? `${value.ignoreCase ? "(?i)" : ""}${value.source}` : value;
  return JSON.parse(JSON.stringify(schema, asText));
}
