// A worker's whole life: it takes a lock, is given a role, and reports the fault that ends it.

import { messageOf } from "../../errors.js";
import { LogLevel } from "../../logger.js";
import type { EngineRole, HelperRole, Order, Seat } from "../protocol.js";
import { Gpu } from "./gpu.js";
import { Instance } from "./instance.js";
import { createMemory } from "./memory.js";
import { explain, post } from "./reports.js";

let exchange: ((message: Uint8Array) => Promise<void>) | undefined;

async function beEngine(role: EngineRole): Promise<void> {
  const usesGpu = WebAssembly.Module.imports(role.module).some(({ module }) => module === "gpu");
  const gpu = usesGpu ? await Gpu.open().catch(goWithoutGpu) : undefined;
  const { memory, maxPages } = createMemory(role.initialPages, role.helpers.length > 0);
  const engine = new Instance(role.module, memory, role.files, role.decoders, gpu);
  exchange = engine.start(maxPages);
  for (const helper of role.helpers) helper.postMessage(engine.makeSeat());
  post({ kind: "ready" });
}

function goWithoutGpu(cause: unknown): undefined {
  post({ kind: "log", level: LogLevel.WARN, text: `all layers run on the CPU: ${messageOf(cause)}` });
}

async function beHelper(role: HelperRole): Promise<void> {
  const seat = await new Promise<Seat>((resolve, reject) => {
    role.engine.onmessage = ({ data }: MessageEvent<Seat>) => resolve(data);
    role.engine.onmessageerror = () => reject(new Error("the browser does not share memory; set n_threads to 1"));
  });
  const helper = new Instance(role.module, seat.memory, role.files);
  post({ kind: "ready" });
  helper.lend(seat);
}

async function obey(order: Order): Promise<void> {
  if (order.kind === "engine") await beEngine(order);
  else if (order.kind === "helper") await beHelper(order);
  else await exchange?.(order.message);
}

function fail(cause: unknown): void {
  // The wasm was left in the middle of a call, so it must not be entered again.
  exchange = undefined;
  post({ kind: "failed", text: explain(cause), stack: cause instanceof Error ? cause.stack : undefined });
}

/** The name of a lock that is held from now on. There are none in insecure contexts and sandboxed frames. */
function holdLock(): Promise<string | undefined> {
  const name = `chaski-worker-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  const held = new Promise<string>((resolve, reject) => {
    navigator.locks.request(name, () => new Promise(() => resolve(name))).catch(reject);
  });
  return held.catch(() => undefined);
}

// A helper never comes back to its event loop, so the lock comes first.
let turn = holdLock().then((lock) => post({ kind: "alive", lock }));
self.onmessage = ({ data }: MessageEvent<Order>) => void (turn = turn.then(() => obey(data)).catch(fail));
self.onmessageerror = () => fail(new Error("a message could not be passed to the engine's worker"));
