// The times and random values that a body reads. callboard saves them with its next call, and a replay reads them again.
import type * as Crypto from "node:crypto";
import { createRequire, syncBuiltinESMExports } from "node:module";
import { type Scope, currentScope, trackScopes, within } from "./commands.js";
import { encodeDetails } from "./values.js";
import { type Sender, query, report } from "./wire.js";

/** `Readings` in the engine: times with how often in a row each was read, and the seed of the random values. */
interface Readings {
  times: [time: number, count: number][];
  random: number[];
}

/** A larger request fills a pool that other runs draw on, and replaying it would hand them the same ids twice. */
const MOST_REPLAYED_BYTES = 64;
const SEED_WORDS = 5;
/** As many as a number holds exactly. */
const WORD_BYTES = 6;

const recorders = new Map<Scope | undefined, Recorder>();
const realNow = Date.now;
let isIntercepted = false;
let crypto: typeof Crypto;
let realBytes: (size: number) => Buffer;

/** What one body reads. */
export class Recorder {
  #scope?: Scope;
  readonly #run: Sender;
  readonly #hasSaved: boolean;
  #position = -1;
  /** What is left of what it read at this position before, and whether that is saved under this position. */
  #earlier: Readings = { times: [], random: [] };
  #isSaved = false;
  #stream?: Crypto.Cipher;
  readonly #unsaved = new Map<number, Readings>();

  constructor(run: Sender, hasSaved: boolean) {
    this.#run = run;
    this.#hasSaved = hasSaved;
  }

  /** Runs the body. It gets a copy of its run's scope, as a replay does not repeat what listeners read there. */
  record<T>(scope: Scope, body: () => T): T {
    recorders.set((this.#scope = { ...scope }), this);
    return within(this.#scope, body);
  }

  /** A timer that the body has left behind reads the real clock. */
  close(): void {
    recorders.delete(this.#scope);
  }

  now(): number {
    this.#follow();
    const earlier = this.#earlier.times[0];
    if (earlier && --earlier[1] <= 0) this.#earlier.times.shift();
    const time = earlier?.[0] ?? realNow();
    if (earlier && this.#isSaved) return time;
    const { times } = this.#unsavedHere();
    const last = times.at(-1);
    if (last?.[0] === time) last[1]++;
    else times.push([time, 1]);
    return time;
  }

  /** One seed stands for all the values of a position, however many they are. */
  bytes(size: number): Buffer {
    this.#follow();
    if (!this.#stream) {
      const isNew = this.#earlier.random.length === 0;
      const word = (): number => realBytes(WORD_BYTES).readUIntBE(0, WORD_BYTES);
      const seed = isNew ? Array.from({ length: SEED_WORDS }, word) : this.#earlier.random;
      if (isNew || !this.#isSaved) this.#unsavedHere().random = seed;
      const key = crypto.createHash("sha256").update(seed.join()).digest();
      this.#stream = crypto.createCipheriv("aes-256-ctr", key, Buffer.alloc(16));
    }
    return this.#stream.update(Buffer.alloc(size));
  }

  /** Call it before each of the body's calls. */
  report(): void {
    if (this.#unsaved.size === 0) return;
    for (const [position, readings] of this.#unsaved) report("read", { id: this.#run.id, position }, 0, encodeDetails(readings));
    this.#unsaved.clear();
  }

  #follow(): void {
    if (this.#position === this.#run.position) return;
    this.#position = this.#run.position;
    this.#stream = undefined;
    if (this.#hasSaved) [this.#earlier, this.#isSaved] = query<[Readings, boolean]>("readings", this.#run, 0);
  }

  #unsavedHere(): Readings {
    const readings = this.#unsaved.get(this.#position) ?? { times: [], random: [] };
    this.#unsaved.set(this.#position, readings);
    return readings;
  }
}

const current = (): Recorder | undefined => recorders.get(currentScope());

/** Has each body read the clock and random values through its recorder. It needs scopes, and so waits for a need too. */
export function interceptReadings(): void {
  if (isIntercepted) return;
  isIntercepted = true;
  trackScopes();
  // Node's own `fetch` keeps the time-outs of all runs by `Date.now`, in a timer that its first caller starts.
  const realFetch = fetch;
  globalThis.fetch = (...given) => {
    const scope = currentScope();
    return within(scope && { ...scope }, () => realFetch(...given));
  };

  const now = (): number => current()?.now() ?? realNow();
  Date.now = now;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: (real) => new real(now()).toString(),
    construct: (real, given, subclass) => Reflect.construct(real, given.length > 0 ? given : [now()], subclass),
  });

  crypto = createRequire(__filename)("node:crypto");
  realBytes = crypto.randomBytes;
  /** `replayed` gives nothing for a use that it leaves to the real function. */
  function intercept(owner: object, name: string, replayed: (recorder: Recorder, ...given: never[]) => unknown): void {
    const real = Reflect.get(owner, name) as (...given: never[]) => unknown;
    const value = (...given: never[]): unknown => {
      const recorder = given.some((argument) => typeof argument === "function") ? undefined : current();
      return (recorder && replayed(recorder, ...given)) ?? real.apply(owner, given);
    };
    Object.defineProperty(owner, name, { value, configurable: true, writable: true });
  }
  intercept(Math, "random", (recorder) => recorder.bytes(WORD_BYTES).readUIntBE(0, WORD_BYTES) / 2 ** (8 * WORD_BYTES));
  for (const owner of [crypto, crypto.webcrypto]) intercept(owner, "randomUUID", uuid);
  intercept(crypto, "randomBytes", (recorder, size: number) => (isFew(size) ? recorder.bytes(size) : undefined));
  intercept(crypto, "randomInt", (recorder, ...bounds: number[]) => {
    const [min, max] = bounds.length === 1 ? [0, bounds[0]] : bounds;
    if (!Number.isSafeInteger(min) || !Number.isSafeInteger(max) || max <= min) return undefined;
    return min + Number(BigInt(`0x${recorder.bytes(16).toString("hex")}`) % BigInt(max - min));
  });
  intercept(crypto.webcrypto, "getRandomValues", (recorder, array: ArrayBufferView) => {
    if (!ArrayBuffer.isView(array) || !isFew(array.byteLength)) return undefined;
    new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(recorder.bytes(array.byteLength));
    return array;
  });
  syncBuiltinESMExports();
}

const isFew = (bytes: number): boolean => Number.isInteger(bytes) && bytes >= 0 && bytes <= MOST_REPLAYED_BYTES;

/** A version 4 UUID. */
function uuid(recorder: Recorder): string {
  const bytes = recorder.bytes(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
