// Turns, pools and pauses, all of which end when their signal aborts.

import { whenAborted } from "../abort.js";
import { WllamaAbortError } from "../errors.js";

/** Throws if the signal has aborted: its reason, if the caller gave one. */
export function checkSignal(signal: AbortSignal | undefined): void {
  if (!signal?.aborted) return;
  const reason: unknown = signal.reason;
  throw reason instanceof DOMException && reason.name === "AbortError" ? new WllamaAbortError() : reason;
}

async function waitFor(event: Promise<unknown>, signal: AbortSignal | undefined): Promise<void> {
  let stopListening = () => {};
  await Promise.race([event, new Promise<void>((resolve) => (stopListening = whenAborted(signal, resolve)))]);
  stopListening();
  checkSignal(signal);
}

export function pause(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  return waitFor(new Promise((resolve) => setTimeout(resolve, milliseconds)), signal);
}

/** For each name, when all who have asked for it are done. Only used where there are no Web Locks, as in Node. */
const localTurns = new Map<string, Promise<unknown>>();

/** Runs `work` while no other call, in any tab of the site, holds one of these names. */
export async function exclusively<T>(
  names: string[],
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  try {
    // One order for all, so that no two calls wait for each other.
    for (const name of [...new Set(names)].sort()) await waitFor(acquire(`chaski ${name}`, released), signal);
    return await work();
  } finally {
    release();
  }
}

/** Settles once the name is ours, which it stays until `released`. */
function acquire(name: string, released: Promise<void>): Promise<unknown> {
  const locks = globalThis.navigator?.locks;
  if (!locks) {
    const turn = localTurns.get(name) ?? Promise.resolve();
    localTurns.set(name, turn.then(() => released));
    return turn;
  }
  return new Promise<void>((resolve, reject) => {
    const hold = () => {
      resolve();
      return released;
    };
    locks.request(name, hold).catch(reject);
  });
}

/** Works on `limit` items at a time. The first failure stops the others, and is thrown once they have ended. */
export async function inParallel<T>(
  items: T[],
  limit: number,
  signal: AbortSignal | undefined,
  work: (item: T, signal: AbortSignal) => Promise<unknown>,
): Promise<void> {
  const stop = new AbortController();
  const stopListening = whenAborted(signal, () => stop.abort());
  const queue = items.values();
  const failures: unknown[] = [];
  const workOn = async () => {
    for (const item of queue) {
      if (stop.signal.aborted) return;
      await work(item, stop.signal).catch((thrown: unknown) => {
        failures.push(thrown);
        stop.abort();
      });
    }
  };
  await Promise.all(Array.from({ length: Math.min(items.length, limit >= 1 ? limit : 1) }, workOn));
  stopListening();
  checkSignal(signal);
  if (failures.length > 0) throw failures[0];
}
