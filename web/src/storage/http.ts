// Requests that cannot hang, and what their answers say about a file.

import { whenAborted } from "../abort.js";
import { WllamaError } from "../errors.js";
import { watchForStall } from "../stall.js";
import { checkSignal } from "./concurrency.js";
import { absolute, HUGGING_FACE, separateToken, shown } from "./urls.js";

export interface Access {
  /** Sent with every request, such as `Authorization`. */
  headers?: Record<string, string>;
  /** Stops the download. What has arrived is kept, and the next call goes on from there. */
  signal?: AbortSignal;
}

/** What tells one edition of a file from the next. Other origins may hide any of it. */
export interface Version {
  /** 0 if unknown. */
  size: number;
  /** Letters and digits only, as wllama stores it; "" if unknown. */
  etag: string;
  lastModified?: string | undefined;
}

/** Whether two versions have the same ETag, or else the same date. Undefined if they have neither in common. */
export function sameValidator(one: Version, other: Version): boolean | undefined {
  // A server that compresses its answer marks the tag as weak.
  if (one.etag && other.etag) return one.etag.replace(/^W/, "") === other.etag.replace(/^W/, "");
  return one.lastModified && other.lastModified ? one.lastModified === other.lastModified : undefined;
}

export function sizesDiffer(one: Version, other: Version): boolean {
  return one.size > 0 && other.size > 0 && one.size !== other.size;
}

/** A failure of the network or the server, which may be over by the next try. */
export class Interruption extends WllamaError {
  /** How long the server has asked to be left alone. */
  readonly waitSeconds: number;

  constructor(url: string, cause: string, waitSeconds = 0) {
    super(`Cannot download ${shown(url)}: ${cause}`, "download_error");
    this.waitSeconds = waitSeconds;
  }
}

/** One request, and the reading of its answer. */
export class Connection {
  readonly #url: string;
  readonly #access: Access;
  readonly #controller = new AbortController();
  readonly #stopListening: () => void;
  #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  #unread: Uint8Array | undefined;

  constructor(url: string, access: Access) {
    this.#url = url;
    this.#access = access;
    this.#stopListening = whenAborted(access.signal, () => this.#controller.abort());
  }

  /** Sends the request. If-Range would need a CORS preflight, so the caller compares versions itself. */
  async send({ method = "GET", range }: { method?: string; range?: string | undefined } = {}): Promise<Response> {
    const { url, token } = separateToken(this.#url);
    const headers = headersOf({ ...(token && { Authorization: `Bearer ${token}` }), ...this.#access.headers });
    if (range) headers.set("Range", `bytes=${range}`);
    // The HTTP cache would hold a second copy, and might answer with an old one.
    const answer = fetch(absolute(url), { method, headers, cache: "no-store", signal: this.#controller.signal });
    const unreachable = "the server cannot be reached, or does not allow this origin (CORS). Check the connection";
    const response = await this.#watch(answer, unreachable);
    this.#reader = response.body?.getReader();
    return response;
  }

  /** The next bytes of the body, or undefined at its end. */
  async read(): Promise<Uint8Array | undefined> {
    const unread = this.#unread;
    this.#unread = undefined;
    if (unread?.length) return unread;
    return this.#reader && (await this.#watch(this.#reader.read(), "the connection was lost. Try again")).value;
  }

  /** The next `length` bytes, or fewer if the body ends. */
  async take(length: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(length);
    let filled = 0;
    for (let chunk; filled < length && (chunk = await this.read()); ) {
      const used = chunk.subarray(0, length - filled);
      bytes.set(used, filled);
      filled += used.length;
      this.#unread = chunk.subarray(used.length);
    }
    return bytes.subarray(0, filled);
  }

  async text(): Promise<string> {
    const decoder = new TextDecoder();
    let text = "";
    for (let chunk; (chunk = await this.read()); ) text += decoder.decode(chunk, { stream: true });
    return text;
  }

  close(): void {
    this.#stopListening();
    this.#controller.abort();
  }

  async #watch<T>(step: Promise<T>, failure: string): Promise<T> {
    try {
      return await watchForStall(step, (cause) => {
        failure = `${cause}. Try again`;
        this.#controller.abort();
      });
    } catch {
      checkSignal(this.#access.signal);
      throw new Interruption(this.#url, failure);
    }
  }
}

/** Runs `use` on a new connection, and closes it. */
export async function connect<T>(url: string, access: Access, use: (connection: Connection) => Promise<T>): Promise<T> {
  const connection = new Connection(url, access);
  try {
    return await use(connection);
  } finally {
    connection.close();
  }
}

function headersOf(fields: Record<string, string>): Headers {
  try {
    return new Headers(fields);
  } catch {
    // The browser's own message quotes the value.
    throw new WllamaError("A header or the token holds a character that HTTP does not allow", "download_error");
  }
}

export function checkStatus(url: string, { ok, status, headers }: Response): void {
  if (ok) return;
  const isHub = url.startsWith(`${HUGGING_FACE}/`);
  if (status >= 500 || status === 408 || status === 429) {
    const seconds = waitOf(status, headers);
    const when = seconds > 0 ? `in ${seconds} seconds` : "later";
    const relief = isHub && status === 429 ? ". Hugging Face allows more requests with an hfToken" : "";
    throw new Interruption(url, `HTTP ${status}. Try again ${when}${relief}`, seconds);
  }
  const access = isHub ? "; a gated repo needs an hfToken, and its terms accepted" : ", and the token or headers";
  const advice = `Check the name${status === 401 || status === 403 ? access : ""}`;
  throw new WllamaError(`Cannot download ${shown(url)}: HTTP ${status}. ${advice}`, "download_error");
}

/** The seconds that a refusal asks for, or 0. Hugging Face tells when its limit is reset, in any answer. */
function waitOf(status: number, headers: Headers): number {
  const reset = status === 429 ? /;\s*t=(\d+)/.exec(headers.get("RateLimit") ?? "")?.[1] : undefined;
  const asked = headers.get("Retry-After") ?? reset ?? "0";
  const seconds = /^\d+$/.test(asked) ? Number(asked) : Math.ceil((Date.parse(asked) - Date.now()) / 1000);
  return seconds > 0 ? seconds : 0;
}

/** Whether the body is compressed, so that its length and ranges are not the file's. Other origins hide this too. */
export function isEncoded({ headers }: Response): boolean {
  return (headers.get("Content-Encoding") ?? "identity") !== "identity";
}

/** The version that a response shows, and where in the file its body starts. `from` is what was asked for. */
export function describe(response: Response, from = 0): { version: Version; start: number } {
  const { headers, status } = response;
  const [, first, total] = /^bytes (\d+)-\d+\/(\d+|\*)$/.exec(headers.get("Content-Range") ?? "") ?? [];
  const start = status === 206 ? Number(first ?? from) : 0;
  const length = Number(headers.get("Content-Length"));
  const size = isEncoded(response) ? 0 : Number(total ?? (length && start + length)) || 0;
  const etag = (headers.get("ETag") ?? "").replace(/[^A-Za-z0-9]/g, "");
  return { version: { size, etag, lastModified: headers.get("Last-Modified") ?? undefined }, start };
}

/** Asks for a file's version without downloading it. */
export async function probe(url: string, access: Access): Promise<Version> {
  const ask = (method: string) =>
    connect(url, access, async (connection) => {
      const response = await connection.send({ method });
      checkStatus(url, response);
      return describe(response).version;
    });
  // Signed URLs and simple servers only know GET.
  return ask("HEAD").catch(() => ask("GET"));
}

/**
 * Whether a server answers, but with ranges that cannot be read, as it does for a file that it stores compressed.
 * To `fetch`, that looks like a lost connection.
 */
export async function hasBrokenRanges(url: string, access: Access): Promise<boolean> {
  const readRange = async (connection: Connection) => {
    await connection.send({ range: "1-64" });
    await connection.read();
  };
  const succeeds = (work: Promise<unknown>) => work.then(() => true).catch(() => false);
  return (await succeeds(probe(url, access))) && !(await succeeds(connect(url, access, readRange)));
}
