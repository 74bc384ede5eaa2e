// The worker's WebGPU device. `crates/backends/webgpu/src/browser.rs` is the other side of this file.

import { messageOf } from "../../errors.js";
import { findAdapter, isSoftware } from "../adapter.js";
import { GpuBuffers, largestBinding } from "./gpu-buffers.js";

/** How a submission stands. A pipeline that was refused gives its own number instead. */
const enum Status {
  Pending = -1,
  Done = -2,
  Full = -3,
  Lost = -4,
  Failed = -5,
}

/** TypeScript's libraries lack these constants. */
const [COMPUTE_STAGE, MAP_READ] = [0x4, 0x1];
/** A lack of memory is popped first, since it makes what follows invalid. */
const SCOPES = ["validation", "internal", "out-of-memory"] as const;
/** The parameters, the output, six that are only read, and the state. */
const BINDINGS = ["uniform", "storage", ...Array<"read-only-storage">(6).fill("read-only-storage"), "storage"] as const;
/** Firefox looks for finished work only when more is submitted, or else ten times a second. */
const NUDGE_MILLISECONDS = 4;

export class Gpu {
  readonly #adapter: GPUAdapter;
  readonly #device: GPUDevice;
  readonly #layout: GPUBindGroupLayout;
  readonly #queues = new Map<number, GpuBuffers>();
  readonly #pipelines: (GPUComputePipeline | undefined)[] = [];
  readonly #pipelinesBySource = new Map<string, number>();
  /** The pipelines that are being built. Each gives its number and the cause if it is refused. */
  #builds: Promise<[number, string] | undefined>[] = [];
  #queuesOpened = 0;
  #status: number = Status.Done;
  /** The adapter's name, and after a failure its cause. */
  #text: string;
  #loss: string | undefined;
  /** Until the latest submission has ended, well or not. */
  settled = Promise.resolve();

  private constructor(adapter: GPUAdapter, device: GPUDevice) {
    this.#adapter = adapter;
    this.#device = device;
    const { description, vendor, architecture } = adapter.info;
    this.#text = description || `${vendor} ${architecture}`.trim() || "the GPU";
    const entries = BINDINGS.map((type, binding) => ({
      binding,
      visibility: COMPUTE_STAGE,
      buffer: { type, hasDynamicOffset: binding === 0 },
    }));
    this.#layout = device.createBindGroupLayout({ entries });
    void device.lost.then(({ message, reason }) => (this.#loss = message || reason));
    for (const scope of SCOPES) device.pushErrorScope(scope);
  }

  static async open(): Promise<Gpu> {
    const adapter = await findAdapter();
    if (!adapter) throw new Error("this browser gives workers no WebGPU adapter");
    const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
    const requiredFeatures: GPUFeatureName[] = adapter.features.has("subgroups") ? ["subgroups"] : [];
    const requiredLimits = { maxBufferSize, maxStorageBufferBindingSize };
    return new Gpu(adapter, await adapter.requestDevice({ requiredFeatures, requiredLimits }));
  }

  imports(bytes: (pointer: number, length: number) => Uint8Array): WebAssembly.ModuleImports {
    const text = (pointer: number, length: number) => new TextDecoder().decode(bytes(pointer, length).slice());
    const device = this.#device;
    const facts = [isSoftware(this.#adapter), device.features.has("subgroups"), device.limits.maxBufferSize];
    return {
      fact: (index: number) => Number([...facts, largestBinding(device)][index]),
      text: (target: number, room: number) => {
        const encoded = new TextEncoder().encode(this.#text).subarray(0, room);
        bytes(target, room).set(encoded);
        return encoded.length;
      },
      open: () => {
        this.#queues.set(++this.#queuesOpened, new GpuBuffers(device, this.#layout));
        return this.#queuesOpened;
      },
      close: (queue: number) => {
        this.#queues.get(queue)?.destroy();
        this.#queues.delete(queue);
      },
      build: (name: number, nameLength: number, source: number, length: number) =>
        this.#build(text(name, nameLength), text(source, length)),
      allocate: (queue: number, buffer: number, size: number, isRead: number) =>
        this.#queues.get(queue)?.allocate(buffer, size, isRead !== 0),
      write: (queue: number, buffer: number, offset: number, source: number, length: number) =>
        this.#queues.get(queue)?.write(buffer, offset, bytes(source, length)),
      submit: (queue: number, commands: number, count: number, params: number, words: number, readBytes: number) => {
        const buffers = this.#queues.get(queue);
        buffers?.writeParams(bytes(params, 4 * words));
        this.#status = Status.Pending;
        this.settled = this.#run(buffers, new Float64Array(bytes(commands, 8 * count).slice().buffer), readBytes);
      },
      poll: () => this.#status,
      take: (queue: number, target: number, length: number) => {
        const readback = length === 0 ? undefined : this.#queues.get(queue)?.readback;
        if (readback) bytes(target, length).set(new Uint8Array(readback.getMappedRange(0, length >>> 0)));
        readback?.unmap();
      },
    };
  }

  #build(entryPoint: string, code: string): number {
    const known = this.#pipelinesBySource.get(code);
    if (known !== undefined) return known;
    const number = this.#pipelines.push(undefined) - 1;
    this.#pipelinesBySource.set(code, number);
    const module = this.#device.createShaderModule({ code });
    const layout = this.#device.createPipelineLayout({ bindGroupLayouts: [this.#layout] });
    const keep = (pipeline: GPUComputePipeline) => void (this.#pipelines[number] = pipeline);
    const refuse = async (cause: unknown): Promise<[number, string]> => {
      this.#pipelinesBySource.delete(code);
      const { messages } = await module.getCompilationInfo();
      return [number, messages.find(({ type }) => type === "error")?.message ?? messageOf(cause)];
    };
    this.#builds.push(this.#device.createComputePipelineAsync({ layout, compute: { module, entryPoint } }).then(keep, refuse));
    return number;
  }

  async #run(buffers: GpuBuffers | undefined, commands: Float64Array, readBytes: number): Promise<void> {
    const { queue } = this.#device;
    const refusal = (await Promise.all(this.#builds.splice(0))).find(Boolean);
    const work = async () => {
      if (refusal || !buffers) return;
      queue.submit([buffers.encode(commands, this.#pipelines)]);
      const nudges = setInterval(() => queue.submit([]), NUDGE_MILLISECONDS);
      try {
        await (readBytes > 0 ? buffers.readback?.mapAsync(MAP_READ, 0, readBytes) : queue.onSubmittedWorkDone());
      } finally {
        clearInterval(nudges);
      }
    };
    const [thrown, error] = await Promise.all([work().catch(messageOf), this.#firstError()]);
    // A lost device ends all work at once, and may say so only in a later task.
    if (thrown !== undefined) await new Promise((later) => setTimeout(later, 100));

    if (this.#loss !== undefined) [this.#status, this.#text] = [Status.Lost, this.#loss];
    else if (error instanceof GPUOutOfMemoryError) this.#status = Status.Full;
    else if (refusal) [this.#status, this.#text] = refusal;
    else if (error ?? thrown) [this.#status, this.#text] = [Status.Failed, error?.message ?? thrown ?? ""];
    else this.#status = Status.Done;
    if (this.#status !== Number(Status.Done)) buffers?.readback?.unmap();
  }

  /** Of all calls since this was last asked. */
  async #firstError(): Promise<GPUError | undefined> {
    const errors = SCOPES.map(() => this.#device.popErrorScope().catch(() => null));
    for (const scope of SCOPES) this.#device.pushErrorScope(scope);
    return (await Promise.all(errors)).find(Boolean) ?? undefined;
  }
}
