// Little-endian numbers and runs of bytes, one after another.

const WORD = 4;

export class Writer {
  readonly #pieces: Uint8Array[] = [];

  u32(value: number): void {
    this.#word().setUint32(0, value, true);
  }

  f32(value: number): void {
    this.#word().setFloat32(0, value, true);
  }

  bytes(bytes: Uint8Array): void {
    this.#pieces.push(bytes);
  }

  /** A copy of all that was written. */
  finish(): Uint8Array {
    const whole = new Uint8Array(this.#pieces.reduce((length, piece) => length + piece.length, 0));
    let offset = 0;
    for (const piece of this.#pieces) {
      whole.set(piece, offset);
      offset += piece.length;
    }
    return whole;
  }

  #word(): DataView {
    const word = new Uint8Array(WORD);
    this.bytes(word);
    return new DataView(word.buffer);
  }
}

export class Reader {
  #rest: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#rest = bytes;
  }

  get left(): number {
    return this.#rest.length;
  }

  u32(): number {
    return this.#word().getUint32(0, true);
  }

  f32(): number {
    return this.#word().getFloat32(0, true);
  }

  bytes(length: number): Uint8Array {
    if (length > this.left) throw new Error(`it needs ${length} more bytes, but has ${this.left}`);
    const bytes = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return bytes;
  }

  #word(): DataView {
    const { buffer, byteOffset } = this.bytes(WORD);
    return new DataView(buffer, byteOffset, WORD);
  }
}
