// One run's traffic with callboard: its calls, their results, and the functions that it lends.
import { Recorder } from "./clock.js";
import { type WireError, describe, rebuild } from "./errors.js";
import { encodeDetails, encodeValue } from "./values.js";
import { Waits } from "./waits.js";
import { HOST, type Sender, flushBeforeWork, query, report } from "./wire.js";

/** A function of the author's that callboard may call. */
type Lent = (argument: never, invocation: Invocation) => unknown;

/** A result, or the error in its place. */
type Waiter = (outcome: [value: unknown, error?: WireError]) => void;

const SETTLED = Promise.resolve();

/** One call of a lent function. */
export class Invocation {
  static readonly #running = new Map<number, Invocation>();
  // Made on first use, as a signal costs more than all the rest of a call.
  #controller?: AbortController;

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  static async perform(ticket: number, work: (invocation: Invocation) => unknown): Promise<void> {
    flushBeforeWork();
    const invocation = new Invocation();
    Invocation.#running.set(ticket, invocation);
    try {
      report("gave", HOST, ticket, undefined, encodeValue(await work(invocation)));
    } catch (error) {
      report("threw", HOST, ticket, encodeDetails(describe(error)));
    }
    Invocation.#running.delete(ticket);
  }

  static abort(ticket: number): void {
    const invocation = Invocation.#running.get(ticket);
    if (invocation) (invocation.#controller ??= new AbortController()).abort();
    Invocation.#running.delete(ticket);
  }
}

export class Run implements Sender {
  position = 0;
  /** How many orders have given the body something to do. */
  stirred = 1;
  readonly id: number;
  readonly recorder: Recorder;
  readonly lent = new Map<number, Lent>();
  readonly #waiters = new Map<number, Waiter>();
  readonly #waits = new Waits();
  #lastId = 0;
  #hasReturned = false;
  #hasReadId = false;
  /** Whether the event loop's present task has already handed the body a result, or made a call of it. Only a replay cares. */
  #isAwake: boolean;
  /** Why calls are no longer taken. */
  #refusal?: WireError;

  constructor(id: number, { hasReadings, isReplay }: { hasReadings: boolean; isReplay: boolean }) {
    this.id = id;
    this.#isAwake = !isReplay;
    this.recorder = new Recorder(this, hasReadings);
  }

  newId(): number {
    return ++this.#lastId;
  }

  lend(lent: Lent): number {
    const id = this.newId();
    this.lent.set(id, lent);
    return id;
  }

  /** Makes a call. `lent` is lent under the call's id for as long as the call lasts. */
  async call<T>(kind: string, details: unknown, value?: string, lent?: Lent): Promise<T> {
    if (this.#refusal) throw rebuild(this.#refusal);
    const id = lent ? this.lend(lent) : this.newId();
    // The order of calls that different timers or files led to is not one that a replay repeats.
    if (this.#wake()) report("woke", this, this.#waits.beganAt());
    this.recorder.report();
    report(kind, this, id, encodeDetails(details), value);
    const [result, error] = await new Promise<Parameters<Waiter>[0]>((waiter) => this.#waiters.set(id, waiter));
    // Made here, so that its stack leads to the line that awaits the call.
    if (error) throw rebuild(error);
    return result as T;
  }

  /** Call it as the body starts: its first calls follow no wait. */
  begin(): void {
    this.#wake();
  }

  /** True the first time in each task of the event loop. */
  #wake(): boolean {
    if (this.#isAwake) return false;
    // A tick that is queued from a promise callback runs after all the others.
    void SETTLED.then(this.#sleepAfterCallbacks);
    return (this.#isAwake = true);
  }

  readonly #sleepAfterCallbacks = (): void => process.nextTick(() => (this.#isAwake = false));

  /** Says something that has no result. */
  tell(kind: string, id: number, details?: unknown): void {
    if (this.#refusal) throw rebuild(this.#refusal);
    report(kind, this, id, encodeDetails(details));
  }

  /** From now on a fork takes its own id in a call for that of its origin, and not for an ordinary word. */
  noteIdRead(): void {
    if (!this.#hasReadId) report("readId", this, 0);
    this.#hasReadId = true;
  }

  query<T>(kind: string, details?: unknown): T {
    return query(kind, this, 0, encodeDetails(details));
  }

  /** Ends the run, unless it has ended. Gives the error with which to leave the body. */
  exit(details: unknown, outputs: string): Error {
    this.#refusal ??= query<WireError>("exit", this, 0, encodeDetails(details), outputs);
    return rebuild(this.#refusal);
  }

  async perform(body: () => unknown): Promise<void> {
    try {
      const outputs = encodeValue(await body());
      this.#hasReturned = true;
      this.recorder.report();
      // After the calls that its promise callbacks are about to make.
      setImmediate(() => report("returned", this, 0, undefined, outputs));
    } catch (error) {
      report("failed", this, 0, encodeDetails(describe(error)));
    }
  }

  /** Calls a listener. It is `async` so that one which throws does not end the host. */
  async notify(listener: number, event: never): Promise<void> {
    await this.lent.get(listener)?.(event, new Invocation());
  }

  settle(call: number, position: number, value: unknown, error?: WireError): void {
    this.position = position;
    this.stirred++;
    this.#waits.noteResult(position);
    this.#wake();
    this.#waiters.get(call)?.([value, error]);
    this.#waiters.delete(call);
    this.lent.delete(call);
  }

  /**
   * A body that is cut off stays where it is, as it would if the process had ended: it may be resumed,
   * so its `catch` and `finally` blocks must not tidy anything away.
   */
  close(refusal: WireError): void {
    this.recorder.close();
    this.#waits.close();
    if (!this.#hasReturned) return;
    this.#refusal ??= refusal;
    for (const waiter of this.#waiters.values()) waiter([undefined, refusal]);
  }
}
