// The parts of wllama's API that chaski has no model for.

import { WllamaError } from "./errors.js";
import type { RealtimeEvent } from "./types/unsupported.js";

export function unsupported(what: string, advice: string): Promise<never> {
  return Promise.reject(new WllamaError(`chaski runs no model for ${what}; ${advice}`, "inference_error"));
}

/** `createRealtimeSession` never gives one. It is here so that programs which import it still load. */
export class WllamaRealtimeSession {
  private constructor() {}

  declare send: (event: RealtimeEvent) => Promise<void>;
  declare appendAudio: (samples: Float32Array) => Promise<void>;
  declare events: () => AsyncGenerator<RealtimeEvent>;
  declare close: () => Promise<void>;
}
