import { WllamaRuntimeError } from "../errors.js";

/** Why the engine could not start, or cannot go on. `stack` is where a worker was, if it could tell. */
export function fault(text: string, stack?: string): WllamaRuntimeError {
  // Some browsers print only the stack, so it has to hold the text.
  return new WllamaRuntimeError(text, [`RuntimeError: ${text}`, stack].filter(Boolean).join("\n"));
}
