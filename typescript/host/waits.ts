// Tells when a body began the wait outside `ctx`, such as a timer, that has now woken it. A wait that began after a
// result is the next step of that result's branch, and one that began before it belongs to another branch.
import { createHook, executionAsyncResource } from "node:async_hooks";

/** Counts the results of all runs. It is the only clock here. */
let clock = 0;
/** The time of the result that led to the event loop's present task, through any number of waits. 0 if unknown. */
let cause = 0;
const causes = new WeakMap<object, number>();
const tracking = new Set<Waits>();

// It slows every promise, so it is on only while a replayed body has been woken from outside.
const hook = createHook({
  init(_id, type, _trigger, resource) {
    if (type !== "PROMISE") causes.set(resource, cause);
  },
  before() {
    const resource = executionAsyncResource();
    if (!(resource instanceof Promise)) cause = causes.get(resource) ?? 0;
  },
});

/** The waits of one run. */
export class Waits {
  readonly #results: { time: number; position: number }[] = [];

  noteResult(position: number): void {
    cause = ++clock;
    if (tracking.has(this)) this.#results.push({ time: clock, position });
  }

  /** How many results the body had when it began the wait that has just ended, or fewer if that is not known. */
  beganAt(): number {
    if (tracking.size === 0) hook.enable();
    tracking.add(this);
    return this.#results.findLast(({ time }) => time <= cause)?.position ?? 0;
  }

  close(): void {
    if (tracking.delete(this) && tracking.size === 0) hook.disable();
  }
}
