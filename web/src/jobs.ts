// A session runs one job at a time, so calls take turns.

import type { Connection } from "./connection.js";
import { WllamaError } from "./errors.js";
import { encode } from "./glue/codec.js";
import type { GlueMessage } from "./glue/messages.js";

const ANSWERS = { cmpl_req: "cmpl_res", embd_req: "embd_res", rrnk_req: "rrnk_res" } as const;

export type JobRequest = Extract<GlueMessage, { _name: keyof typeof ANSWERS }>;

/** Where a call's results go, as they come. */
export interface Sink<T> {
  /** Ends the call at the engine's next step. */
  signal: AbortSignal;
  take(result: T): void;
}

export class Jobs {
  readonly #connection: Connection;
  #lastTurn: Promise<unknown> = Promise.resolve();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /**
   * Runs the jobs of one call, after all earlier calls. A turn never waits for the caller's code, so that code is free
   * to wait for a later call.
   */
  run<T>(requests: JobRequest[], sink: Sink<T>): Promise<void> {
    // The bytes are made now, since the caller may reuse its buffers while the call is queued.
    const jobs = requests.map((request) => ({ bytes: encode(request), answer: ANSWERS[request._name] }));
    const turn = this.#lastTurn.then(async () => {
      for (const { bytes, answer } of jobs) {
        sink.signal.throwIfAborted();
        await this.#connection.ask(bytes, answer, "inference_error");
        await this.#poll(sink);
      }
    });
    this.#lastTurn = turn.catch(() => {});
    return turn;
  }

  /** A job advances only while it is polled, and the next one replaces it. So there is nothing to cancel. */
  async #poll<T>(sink: Sink<T>): Promise<void> {
    for (let hasMore = true; hasMore;) {
      sink.signal.throwIfAborted();
      const step = await this.#connection.ask(encode({ _name: "gres_req" }), "gres_res", "inference_error");
      const data: unknown = JSON.parse(step.data_json || "[]");
      if (step.is_error) throw new WllamaError((data as { message: string }).message, "inference_error");
      for (const result of [data].flat()) {
        sink.signal.throwIfAborted();
        sink.take(result as T);
      }
      hasMore = step.has_more;
    }
  }
}
