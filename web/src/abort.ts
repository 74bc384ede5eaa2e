import { WllamaAbortError } from "./errors.js";

/** Settles as `work` does, or rejects with the signal's reason as soon as it has one. */
export function unlessAborted<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const unlisten = whenAborted(signal, () => reject(signal.reason as Error));
    void work.then(resolve, reject).finally(unlisten);
  });
}

/** Runs `work`, during which the caller's `signal` aborts `controller` with a `WllamaAbortError`. */
export async function following<T>(
  signal: AbortSignal | undefined,
  controller: AbortController,
  work: () => Promise<T>,
): Promise<T> {
  const unlisten = whenAborted(signal, () => controller.abort(new WllamaAbortError()));
  try {
    controller.signal.throwIfAborted();
    return await unlessAborted(controller.signal, work());
  } finally {
    unlisten();
  }
}

/** Calls `react` now if the signal is aborted, or else when it is. Returns a function that stops listening. */
export function whenAborted(signal: AbortSignal | undefined, react: () => void): () => void {
  if (signal?.aborted) react();
  signal?.addEventListener("abort", react, { once: true });
  return () => signal?.removeEventListener("abort", react);
}
