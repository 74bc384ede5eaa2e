// Fills a draft from a URL, over as many connections as it takes.

import { WllamaError } from "../errors.js";
import { checkSignal, pause } from "./concurrency.js";
import { type Draft, type Held, TAIL_BYTES } from "./draft.js";
import { GGUF_HEADER_BYTES, startsAsGguf } from "./entries.js";
import { type Access, checkStatus, connect, type Connection, describe, hasBrokenRanges } from "./http.js";
import { Interruption, isEncoded, sameValidator, sizesDiffer, type Version } from "./http.js";
import type { DownloadProgressCallback } from "./progress.js";
import { shown } from "./urls.js";

/** The pauses between tries that bring no new byte. */
const RETRY_MILLISECONDS = [250, 500, 1000, 2000];
/** No further try starts this long after the first that failed. */
const PATIENCE_MILLISECONDS = 20_000;
/** How often one call may throw its bytes away and start again. */
const MAX_RESTARTS = 3;
/** How far reading may run ahead of the disk. A body that fails loses what has not been read from it. */
const MAX_UNWRITTEN_BYTES = 8 << 20;

export interface TransferOptions extends Access {
  mustBeGguf: boolean;
  progressCallback: DownloadProgressCallback;
}

export class Transfer {
  readonly #url: string;
  readonly #draft: Draft;
  readonly #options: TransferOptions;
  #held: Held | undefined;
  #mayResume = true;
  /** The last body ended without an error, but no length confirmed that this was the file's end. */
  #seemsWhole = false;
  #restarts = 0;
  #failures = 0;
  #giveUpAt = Infinity;
  #writes = Promise.resolve();
  #unwritten = 0;

  constructor(url: string, draft: Draft, options: TransferOptions) {
    this.#url = url;
    this.#draft = draft;
    this.#options = options;
    this.#held = draft.held;
  }

  /** Returns the version that the draft now holds whole, with its true size. */
  async run(): Promise<Version> {
    for (;;) {
      try {
        const whole = await connect(this.#url, this.#options, (connection) =>
          this.#attempt(connection).finally(() => this.#writes),
        );
        checkSignal(this.#options.signal);
        if (whole) return { ...whole.version, size: whole.size };
      } catch (thrown) {
        if (!(thrown instanceof Interruption && (await this.#prepareRetry(thrown)))) throw thrown;
      }
    }
  }

  /** Waits for the next try. False if there is to be none. */
  async #prepareRetry({ waitSeconds }: Interruption): Promise<boolean> {
    const asked = 1000 * waitSeconds;
    if (this.#failures === 0) this.#giveUpAt = performance.now() + PATIENCE_MILLISECONDS;
    if (this.#restarts > MAX_RESTARTS || performance.now() + asked > this.#giveUpAt) return false;
    const delay = RETRY_MILLISECONDS[this.#failures++];
    if (delay) await pause(Math.max(delay, asked), this.#options.signal);
    else if (this.#held && this.#mayResume && (await hasBrokenRanges(this.#url, this.#options))) this.#giveUpResuming();
    else return false;
    return true;
  }

  /** Makes one request. Returns the file if it is whole, and undefined if it takes another. */
  async #attempt(connection: Connection): Promise<Held | undefined> {
    const held = this.#mayResume ? this.#held : undefined;
    const overlap = held ? this.#overlap(held) : new Uint8Array();
    const from = held && held.size - overlap.length;
    const response = await connection.send({ range: held && `${from}-` });
    if (held && response.status === 416) return this.#giveUpResuming();
    checkStatus(this.#url, response);

    const { version, start } = describe(response, from);
    const isRange = response.status === 206;
    if (held && this.#seemsWhole) {
      const cannotKnow = !isRange && version.size === 0 && held.version.size === 0;
      if (version.size === held.size || cannotKnow) return held;
    }
    if (!held || !isRange) return this.#receiveWhole(connection, response, version);

    const isSame = sameValidator(held.version, version) !== false && !sizesDiffer(held.version, version);
    if (!isSame || start !== from || isEncoded(response)) return this.#giveUpResuming();
    const again = await connection.take(overlap.length);
    if (overlap.some((byte, index) => byte !== again[index])) return this.#giveUpResuming();
    held.version.size ||= version.size;
    return this.#receiveRest(connection, held);
  }

  /** The bytes to fetch again. They stand in for an ETag, and keep the range from starting past the end. */
  #overlap({ version, size, tail }: Held): Uint8Array {
    return version.etag && size < version.size && !this.#seemsWhole ? new Uint8Array() : tail;
  }

  #giveUpResuming(): undefined {
    this.#mayResume = false;
  }

  async #receiveWhole(connection: Connection, response: Response, version: Version): Promise<Held | undefined> {
    // Checked before the old bytes are dropped: a Wi-Fi login page must not cost half a download.
    const start = await connection.take(GGUF_HEADER_BYTES);
    if (this.#options.mustBeGguf && !startsAsGguf(start)) throw notGgufError(this.#url, start);
    if (this.#held && ++this.#restarts > MAX_RESTARTS) {
      throw new Interruption(this.#url, "it keeps breaking off, and the server cannot resume it. Try again later");
    }
    const held = (this.#held = { version, size: 0, tail: new Uint8Array() });
    this.#mayResume = true;
    this.#write(connection, () => this.#draft.restart(version));
    this.#store(connection, held, start);
    await this.#storeBody(connection, held);
    // The length of a compressed body is not the file's, but the browser has checked it.
    const wasCompressed = isEncoded(response) || (version.size > 0 && held.size > version.size);
    this.#seemsWhole = true;
    return wasCompressed || held.size === version.size ? held : undefined;
  }

  async #receiveRest(connection: Connection, held: Held): Promise<Held | undefined> {
    const before = held.size;
    await this.#storeBody(connection, held);
    // If no size is known, a range that brings nothing new shows where the file ends.
    if (held.size === (held.version.size || before)) return held;
    if (held.size === before) throw new Interruption(this.#url, "the server sends only a part of it. Try again later");
    if (held.version.size > 0 && held.size > held.version.size) return this.#giveUpResuming();
    this.#seemsWhole = true;
  }

  async #storeBody(connection: Connection, held: Held): Promise<void> {
    for (let chunk; (chunk = await connection.read()); ) {
      this.#store(connection, held, chunk);
      if (this.#unwritten > MAX_UNWRITTEN_BYTES) await this.#writes;
    }
  }

  #store(connection: Connection, held: Held, chunk: Uint8Array): void {
    const { length } = chunk;
    const loaded = (held.size += length);
    held.tail = Uint8Array.of(...held.tail, ...chunk.subarray(-TAIL_BYTES)).subarray(-TAIL_BYTES);
    this.#seemsWhole = false;
    this.#failures = 0;
    this.#unwritten += length;
    this.#write(connection, async () => {
      await this.#draft.append(chunk);
      this.#unwritten -= length;
      if (!this.#options.signal?.aborted) this.#options.progressCallback({ loaded, total: held.version.size });
    });
  }

  /** Queues a step behind the others. If it fails, the connection ends, and `run` meets the failure. */
  #write(connection: Connection, step: () => Promise<void>): void {
    this.#writes = this.#writes.then(step);
    this.#writes.catch(() => connection.close());
  }
}

function notGgufError(url: string, start: Uint8Array): WllamaError {
  const text = new TextDecoder().decode(start).trimStart();
  let advice = "Check the URL";
  if (text.startsWith("<")) advice = "The server sent a web page; use the URL of the file itself";
  if (text.startsWith("version https://git")) advice = "It is a Git LFS pointer; use the URL of the file itself";
  return new WllamaError(`${shown(url)} is not a GGUF file. ${advice}`, "download_error");
}
