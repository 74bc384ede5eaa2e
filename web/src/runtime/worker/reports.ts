// What a worker tells the page.

import { messageOf } from "../../errors.js";
import type { Report, Status } from "../protocol.js";

export function post(report: Report | Status): void {
  self.postMessage(report, { transfer: report.kind === "reply" ? [report.message.buffer] : [] });
}

/** One line about whatever came out of the wasm. */
export function explain(cause: unknown): string {
  const text = messageOf(cause);
  // Firefox calls it recursion.
  if (/call stack|recursion/.test(text)) {
    return `the engine's stack overflowed (${text}); simplify the grammar or the template, and load the model again`;
  }
  return cause instanceof WebAssembly.RuntimeError ? `the engine crashed (${text}); load the model again` : text;
}
