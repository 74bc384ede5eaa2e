// A file server whose faults a test chooses, and a view of what the page has stored.

import { createHash } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { it as declare } from "node:test";
import { PATIENCE } from "./calls.js";

/** A test that fails if it hangs. */
export const it = (name, body) => declare(name, PATIENCE, body);

export const SIZE = 300_000;

/** Bytes that start as a GGUF file does, and differ everywhere else with the seed. */
export function fakeGguf(seed, size = SIZE) {
  const bytes = createHash("shake128", { outputLength: size }).update(String(seed)).digest();
  bytes.write("GGUF");
  return bytes;
}

export function digest(bytes, algorithm = "sha256") {
  return createHash(algorithm).update(bytes).digest("hex");
}

/** One URL. Its fields may be changed between requests. */
export class Hosted extends EventEmitter {
  etag = '"v-1"';
  /** More headers of every answer. */
  headers = {};
  /** Answers with this status, and no file. */
  status = undefined;
  knowsRanges = true;
  knowsHead = true;
  sendsLength = true;
  /** For each coming GET, the position in the file at which it stops sending. */
  stops = [];
  /** Every request, and for the GETs how many bytes were sent. */
  requests = [];
  #stopped = [];

  constructor(url, bytes, settings) {
    super();
    Object.assign(this, { url, bytes }, settings);
  }

  get gets() {
    return this.requests.filter(({ method }) => method === "GET").map(({ range, sent }) => ({ range, sent }));
  }

  answer(request, response) {
    const { method, url, headers } = request;
    const record = { method, url, headers, range: headers.range, sent: 0 };
    this.requests.push(record);
    const status = method === "HEAD" && !this.knowsHead ? 405 : this.status;
    if (status) return response.writeHead(status, this.headers).end();
    const from = this.knowsRanges ? /^bytes=(\d+)-$/.exec(record.range)?.[1] : undefined;
    const start = Number(from ?? 0);
    const { length } = this.bytes;
    if (from && start >= length) return response.writeHead(416, this.headers).end();
    response.writeHead(from ? 206 : 200, {
      ...this.headers,
      ...(this.etag && { ETag: this.etag }),
      ...(this.sendsLength && { "Content-Length": length - start }),
      ...(from && { "Content-Range": `bytes ${start}-${length - 1}/${length}` }),
    });
    if (method === "HEAD") return response.end();
    const stop = this.stops.shift();
    const body = this.bytes.subarray(start, stop);
    record.sent = body.length;
    if (stop === undefined) return response.end(body);
    response.write(body);
    const rest = this.bytes.subarray(stop);
    this.#stopped.push({
      closed: once(response, "close"),
      cut: () => response.destroy(),
      cutWhenSent: () => response.write("", () => response.socket.end()),
      end: () => response.end(),
      finish() {
        record.sent += rest.length;
        response.end(rest);
      },
    });
    this.emit("stopped");
  }

  /** Waits until a GET has reached its stop, and `page` has stored all that came before `position`. */
  async stopped(page, position) {
    if (this.#stopped.length === 0) await once(this, "stopped");
    if (page) await untilPartial(page, new URL(this.url).pathname.split("/").pop(), position);
    return this.#stopped.shift();
  }
}

/** Serves `bytes` at `pathname` of a site until the test ends. */
export function host(t, site, pathname, bytes = fakeGguf(pathname), settings = {}) {
  const file = new Hosted(new URL(pathname, site.url).href, bytes, settings);
  site.route(t, pathname, (request, response) => file.answer(request, response));
  return file;
}

export function hostSplits(t, site, count, settings = () => ({})) {
  return Array.from({ length: count }, (_, index) => {
    const pathname = `/model-0000${index + 1}-of-0000${count}.gguf`;
    return host(t, site, pathname, fakeGguf(index, SIZE + index), settings(index));
  });
}

function untilPartial(page, ending, size) {
  return page.evaluate(
    async ([ending, size]) => {
      const root = await navigator.storage.getDirectory();
      const folder = await root.getDirectoryHandle("cache-partial", { create: true });
      for (;;) {
        for await (const [name, handle] of folder) {
          if (!name.endsWith(ending) || name.startsWith("__")) continue;
          if ((await handle.getFile().catch(() => undefined))?.size === size) return;
        }
      }
    },
    [ending, size],
  );
}

/** Until so many downloads wait for another. The lock by which a writer's death shows is always waited for. */
export function untilWaiting(page, count) {
  return page.evaluate(async (count) => {
    const isDownload = ({ name }) => !name.startsWith("chaski-writer-");
    while ((await navigator.locks.query()).pending.filter(isDownload).length < count);
  }, count);
}

/** Runs in the page, before its scripts. */
function helpers() {
  window.digest = async (blob) => {
    const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
    return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
  };
  /** Calls a method of a new ModelManager. Returns the digests of the model's files, or the error. */
  window.get = async (source, { method = "getModelOrDownload", params, ...options } = {}) => {
    const { ModelManager, WllamaError } = await import("chaski");
    const progress = [];
    window.stopper = new AbortController();
    const settings = { ...options, signal: window.stopper.signal, progressCallback: (step) => progress.push(step) };
    try {
      const model = await new ModelManager(params)[method](source, settings);
      return { digests: await Promise.all((await model.open()).map(window.digest)), progress };
    } catch (error) {
      return { error: error.message, kind: error instanceof WllamaError ? error.type : error.name, progress };
    }
  };
}

export const addHelpers = (page) => page.addInitScript(helpers);

/** Opens a page in which requests may fail, as the browser logs each one that does. */
export function openPage(t, site, settings = {}) {
  return site.open(t, { logs: /Failed to load resource/, prepare: addHelpers, ...settings });
}

export function get(page, source, options) {
  return page.evaluate(([source, options]) => window.get(source, options), [source, options]);
}

export function abort(page) {
  return page.evaluate(() => window.stopper.abort());
}

/** Leaves the first `size` bytes of a file behind, as an aborted download does. */
export async function leavePartial(page, file, size) {
  file.stops = [size];
  const result = get(page, file.url);
  await file.stopped(page, size);
  await abort(page);
  return result;
}

/** Every file in OPFS by its path, with its size, and for a record its JSON. */
export function storedFiles(page) {
  return page.evaluate(async () => {
    const files = {};
    for await (const [folderName, folder] of await navigator.storage.getDirectory()) {
      for await (const [name, handle] of folder) {
        const file = await handle.getFile();
        files[`${folderName}/${name}`] = name.startsWith("__metadata__") ? JSON.parse(await file.text()) : file.size;
      }
    }
    return files;
  });
}

export function listModels(page, options) {
  return page.evaluate(async (options) => {
    const { ModelManager } = await import("chaski");
    const models = await new ModelManager().getModels(options);
    const shown = models.map((model) => ({ url: model.url, size: model.size, status: model.validate() }));
    return shown.sort((one, other) => one.url.localeCompare(other.url));
  }, options);
}
