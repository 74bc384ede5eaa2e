// One back end's buffers on the GPU, and the command buffer that is made of its commands.

/** As in `browser.rs`: a kind, four numbers, and eight bindings of buffer and offset. */
const COMMAND_LENGTH = 21;
const enum Kind {
  Dispatch,
  Copy,
}
/** As in `bindings.rs`. */
const PARAMS_STRIDE = 256;

/** `GPUBufferUsage`, which TypeScript's libraries lack. */
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [0x1, 0x4, 0x8, 0x40, 0x80];

/** The buffer of all dispatches' parameters. */
const PARAMS = -1;

export class GpuBuffers {
  readonly #device: GPUDevice;
  readonly #layout: GPUBindGroupLayout;
  readonly #buffers = new Map<number, GPUBuffer>();
  readonly #bindGroups = new Map<string, GPUBindGroup>();
  readback: GPUBuffer | undefined;

  constructor(device: GPUDevice, layout: GPUBindGroupLayout) {
    this.#device = device;
    this.#layout = layout;
  }

  allocate(id: number, size: number, isRead: boolean): void {
    const usage = COPY_DST | (isRead ? MAP_READ : id === PARAMS ? UNIFORM : STORAGE | COPY_SRC);
    this.#buffers.get(id)?.destroy();
    this.#bindGroups.clear();
    this.#buffers.set(id, this.#device.createBuffer({ size, usage }));
    if (isRead) this.readback = this.#buffer(id);
  }

  write(id: number, offset: number, bytes: Uint8Array): void {
    this.#device.queue.writeBuffer(this.#buffer(id), offset, bytes);
  }

  writeParams(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    if ((this.#buffers.get(PARAMS)?.size ?? 0) < bytes.length) this.allocate(PARAMS, 2 * bytes.length, false);
    this.write(PARAMS, 0, bytes);
  }

  encode(commands: Float64Array, pipelines: (GPUComputePipeline | undefined)[]): GPUCommandBuffer {
    const encoder = this.#device.createCommandEncoder();
    let [pass, dispatches]: [GPUComputePassEncoder | undefined, number] = [undefined, 0];
    for (let start = 0; start < commands.length; start += COMMAND_LENGTH) {
      const command = commands.subarray(start, start + COMMAND_LENGTH);
      const [kind, first = 0, x = 0, y, z, to = 0, toOffset = 0, from = 0, fromOffset = 0] = command;
      const pipeline = kind === Kind.Dispatch ? pipelines[first] : undefined;
      if (pipeline) {
        pass ??= encoder.beginComputePass();
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, this.#bindGroup(command.subarray(5)), [PARAMS_STRIDE * dispatches++]);
        pass.dispatchWorkgroups(x, y, z);
        continue;
      }
      pass = void pass?.end();
      if (kind === Kind.Copy) encoder.copyBufferToBuffer(this.#buffer(from), fromOffset, this.#buffer(to), toOffset, first);
      else encoder.clearBuffer(this.#buffer(to), toOffset, first);
    }
    pass?.end();
    return encoder.finish();
  }

  destroy(): void {
    for (const buffer of this.#buffers.values()) buffer.destroy();
  }

  #buffer(id: number): GPUBuffer {
    const buffer = this.#buffers.get(id);
    if (!buffer) throw new Error(`the engine named the GPU buffer ${id}, which it has not made`);
    return buffer;
  }

  #bindGroup(bindings: Float64Array): GPUBindGroup {
    const key = bindings.join();
    let group = this.#bindGroups.get(key);
    if (!group) {
      const resources = [{ buffer: this.#buffer(PARAMS), offset: 0, size: PARAMS_STRIDE }];
      for (let index = 0; index < bindings.length; index += 2) {
        const [buffer, offset] = [this.#buffer(bindings[index] ?? 0), bindings[index + 1] ?? 0];
        resources.push({ buffer, offset, size: Math.min(buffer.size - offset, largestBinding(this.#device)) });
      }
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      this.#bindGroups.set(key, (group = this.#device.createBindGroup({ layout: this.#layout, entries })));
    }
    return group;
  }
}

export function largestBinding({ limits }: GPUDevice): number {
  return Math.floor(Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize) / 16) * 16;
}
