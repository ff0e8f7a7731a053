// The pipe and the socket to callboard. `src/wire.rs` describes what goes over them.
import { readSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { StringDecoder } from "node:string_decoder";
import { type WireError, rebuild } from "./errors.js";

/** Orders come in here. */
const ORDERS = 3;
/** Reports go out here, and answers to queries come back. It blocks, so what is flushed has left. */
const REPORTS = 4;
const NEWLINE = 10;
const MOST_UNSENT = 1 << 13;
const MOST_EAGER_FLUSHES = 16;

/** Whom a report is from, and how many of its results that run has seen. Run 0 is the host itself. */
export interface Sender {
  readonly id: number;
  readonly position: number;
}

export const HOST: Sender = { id: 0, position: 0 };

let unsent = "";
let eagerFlushes = 0;
let flushIsQueued = false;
let beforeIdleFlush = (): void => {};

/** Queues a report. All those of one turn of the event loop leave together. */
export function report(kind: string, from: Sender, id: number, details = "null", value = ""): void {
  unsent += `${kind}\t${from.id}\t${id}\t${from.position}\t${details}\t${value}\n`;
  if (unsent.length > MOST_UNSENT) flush();
  flushWhenIdle();
}

export function flushWhenIdle(): void {
  if (flushIsQueued) return;
  flushIsQueued = true;
  setImmediate(() => {
    beforeIdleFlush();
    flushIsQueued = false;
    eagerFlushes = 0;
    flush();
  });
}

/**
 * An author's function may block for long, and what has finished should not wait for that to be saved.
 * A long row of quick ones is batched all the same, as a write costs more than the rest of a call.
 */
export function flushBeforeWork(): void {
  if (unsent !== "" && eagerFlushes++ < MOST_EAGER_FLUSHES) flush();
}

export function flush(): void {
  if (unsent === "") return;
  const text = unsent;
  unsent = "";
  try {
    let sent = despiteSignals(() => writeSync(REPORTS, text));
    while (sent < Buffer.byteLength(text)) sent += despiteSignals(() => writeSync(REPORTS, Buffer.from(text), sent));
  } catch {
    abandon();
  }
}

/** Asks callboard, and blocks until it answers. */
export function query<T>(kind: string, from: Sender, id: number, details?: string, value?: string): T {
  report(`?${kind}`, from, id, details, value);
  flush();
  const chunks: Buffer[] = [];
  while (chunks.at(-1)?.at(-1) !== NEWLINE) {
    const chunk = Buffer.allocUnsafe(chunks.length === 0 ? 1024 : 1 << 16);
    const size = despiteSignals(() => readSync(REPORTS, chunk));
    if (size === 0) abandon();
    chunks.push(chunk.subarray(0, size));
  }
  const answer: { Ok: T } | { Err: WireError } = JSON.parse(Buffer.concat(chunks).toString());
  if ("Err" in answer) throw rebuild(answer.Err);
  return answer.Ok;
}

/**
 * Calls `obey` with each order. Each gets a task of its own, so all the promise callbacks that one sets
 * off have run before the next. `onIdle` may add reports once the orders that have come are done.
 */
export function listen<Order>(obey: (order: Order) => void, onIdle: () => void): void {
  beforeIdleFlush = onIdle;
  let partial = "";
  const buffer = Buffer.allocUnsafeSlow(1 << 16);
  const decoder = new StringDecoder();
  const callback = (size: number) => {
    const isWhole = partial === "" && buffer[size - 1] === NEWLINE;
    const text = isWhole ? buffer.toString("utf8", 0, size) : decoder.write(buffer.subarray(0, size));
    // With no order before or after it, this task can be its own.
    if (isWhole && !flushIsQueued && text.indexOf("\n") === text.length - 1) {
      obey(JSON.parse(text));
      return true;
    }
    let from = 0;
    for (let end; (end = text.indexOf("\n", from)) >= 0; from = end + 1) {
      setImmediate(obey, JSON.parse(partial + text.slice(from, end)));
      partial = "";
    }
    partial += text.slice(from);
    flushWhenIdle();
    return true;
  };
  // `onread` spares each order the way through a stream.
  const options = { fd: ORDERS, readable: true, writable: false, onread: { buffer, callback } };
  new Socket(options).on("error", abandon).on("end", abandon);
}

function despiteSignals(transfer: () => number): number {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EINTR") throw error;
    }
  }
}

/** callboard is gone, so nothing that happens here could be saved. */
function abandon(): never {
  process.exit(1);
}
