// The three ways in which results reach a caller: whole, through `onData`, or through an iterator.

import { following } from "./abort.js";
import { WllamaAbortError, WllamaError } from "./errors.js";
import type { Sink } from "./jobs.js";
import type { WllamaLogger } from "./logger.js";

/** Makes a call, and settles when its last result is in the sink. */
export type Call<T> = (sink: Sink<T>) => Promise<void>;

export interface DeliveryOptions<T> {
  stream?: boolean;
  onData?: (chunk: T) => unknown;
  abortSignal?: AbortSignal;
}

/** Makes the call in the way that the options ask for. */
export async function deliver<T>(
  { stream, onData, abortSignal }: DeliveryOptions<T>,
  logger: WllamaLogger,
  call: Call<T>,
): Promise<T | void | AsyncIterable<T>> {
  if (!stream) return whole(abortSignal, call);
  if (onData) return callBack(abortSignal, call, onData, logger);
  return new Chunks(abortSignal, call);
}

export async function collect<T>(signal: AbortSignal | undefined, call: Call<T>): Promise<T[]> {
  const results: T[] = [];
  await run(signal, new AbortController(), call, (result) => results.push(result));
  return results;
}

export async function whole<T>(signal: AbortSignal | undefined, call: Call<T>): Promise<T> {
  const [result] = await collect(signal, call);
  if (result === undefined) throw new WllamaError("the engine ended the job without a result", "inference_error");
  return result;
}

function run<T>(signal: AbortSignal | undefined, stop: AbortController, call: Call<T>, take: Sink<T>["take"]) {
  return following(signal, stop, () => call({ signal: stop.signal, take }));
}

/** A promise from `onData` is not awaited, since it may itself wait for a call that is queued behind this one. */
async function callBack<T>(
  signal: AbortSignal | undefined,
  call: Call<T>,
  onData: (chunk: T) => unknown,
  logger: WllamaLogger,
): Promise<void> {
  const stop = new AbortController();
  let isRunning = true;
  const fail = (cause: unknown) => (isRunning ? stop.abort(cause) : logger.error("onData failed:", cause));
  try {
    await run(signal, stop, call, (chunk) => void Promise.resolve(onData(chunk)).catch(fail));
  } finally {
    isRunning = false;
  }
}

/**
 * Holds chunks until they are read, so a reader that is slow, or gone, keeps no other call waiting. It is no generator,
 * because a generator cannot be closed before its first read or during one.
 */
class Chunks<T> implements AsyncIterableIterator<T> {
  readonly #signal: AbortSignal | undefined;
  readonly #stop = new AbortController();
  readonly #unread: T[] = [];
  readonly #sleepers: (() => void)[] = [];
  /** How the call ended. A failure is thrown once, after the chunks that came before it. */
  #end: "done" | { failure: unknown } | undefined;

  constructor(signal: AbortSignal | undefined, call: Call<T>) {
    this.#signal = signal;
    const take = (chunk: T) => {
      this.#unread.push(chunk);
      this.#wake();
    };
    void run(signal, this.#stop, call, take)
      .then(
        () => (this.#end ??= "done"),
        (failure: unknown) => (this.#end ??= { failure }),
      )
      .then(() => this.#wake());
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<T, undefined>> {
    while (this.#unread.length === 0 && !this.#end) await new Promise<void>((wake) => this.#sleepers.push(wake));
    if (this.#unread.length > 0 && !this.#signal?.aborted) return { done: false, value: this.#unread.shift()! };
    const end = this.#unread.length > 0 ? { failure: new WllamaAbortError() } : this.#end;
    const last = await this.return();
    if (typeof end === "object") throw end.failure;
    return last;
  }

  return(): Promise<IteratorResult<T, undefined>> {
    this.#end = "done";
    this.#unread.length = 0;
    this.#stop.abort();
    this.#wake();
    return Promise.resolve({ done: true, value: undefined });
  }

  #wake(): void {
    for (const wake of this.#sleepers.splice(0)) wake();
  }
}
