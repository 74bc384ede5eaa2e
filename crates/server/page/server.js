// The server's routes. Addresses are relative, so that the page works under a proxy's prefix.

/** @import { Attachment } from "./session.js" */

/**
 * @typedef {object} Chunk
 * @property {{ delta?: { content?: string | null }, finish_reason?: string | null }[]} [choices]
 * @property {{ predicted_n: number, predicted_per_second: number | null }} [timings]
 * @property {{ message: string }} [error]
 *
 * @typedef {object} Keys
 * @property {() => string} current
 * @property {() => Promise<boolean>} ask asks for another key, and says whether one was given
 */

const HEALTH_POLL_MS = 500;
const LOST = "The connection to the server was lost.";

export class Server {
  #keys;

  /** @param {Keys} keys */
  constructor(keys) {
    this.#keys = keys;
  }

  /**
   * Waits until the model is loaded, and returns its name.
   * @param {() => void} onLoading
   * @param {AbortSignal | null} signal
   * @returns {Promise<string>}
   */
  async model(onLoading, signal) {
    while ((await this.#fetch("health", { signal })).status === 503) {
      onLoading();
      await new Promise((resume) => setTimeout(resume, HEALTH_POLL_MS));
    }
    const response = await accepted(await this.#fetch("v1/models", { signal }));
    return (await response.json()).data[0].id;
  }

  /**
   * What the model takes besides text.
   * @param {AbortSignal | null} signal
   */
  async mediaKinds(signal) {
    // A proxy may let only OpenAI's routes through, and text still works there.
    const { modalities } = await (await this.#fetch("props", { signal })).json().catch(() => ({}));
    /** @type {Attachment["kind"][]} */
    const kinds = [];
    if (modalities?.vision) kinds.push("image");
    if (modalities?.audio) kinds.push("audio");
    return kinds;
  }

  /**
   * The chunks of a reply. Throws unless the server finishes it.
   * @param {object} request
   * @param {AbortSignal} signal
   * @returns {AsyncGenerator<Chunk>}
   */
  async *chat(request, signal) {
    const body = JSON.stringify({ ...request, stream: true, timings_per_token: true });
    const response = await accepted(await this.#fetch("v1/chat/completions", { method: "POST", body, signal }));
    for await (const line of lines(response)) {
      if (!line.startsWith("data:")) continue;
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      /** @type {Chunk} */
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
    throw new Error(LOST);
  }

  /**
   * @param {string} path
   * @param {RequestInit} options
   */
  async #fetch(path, options) {
    for (;;) {
      const headers = new Headers(options.body ? { "Content-Type": "application/json" } : {});
      const key = this.#keys.current();
      if (key) headers.set("Authorization", `Bearer ${key}`);
      const response = await fetch(path, { ...options, headers }).catch((cause) => {
        throw new Error("The server cannot be reached. Check that it is running, and try again.", { cause });
      });
      if (response.status !== 401 || !(await this.#keys.ask())) return response;
    }
  }
}

/**
 * Returns a good response. For any other, throws the server's reason and the way out.
 * @param {Response} response
 */
async function accepted(response) {
  if (response.ok) return response;
  if (response.status === 401) throw new Error("This server needs an API key. Send a message to enter it.");
  // A proxy's error is not JSON.
  const { error } = await response.json().catch(() => ({}));
  const wait = Number(response.headers.get("Retry-After"));
  const reason = error?.message ?? `The server answered with status ${response.status}.`;
  const tooLong = error?.type === "exceed_context_size_error" || response.status === 413;
  const advice = tooLong ? "Shorten the message, or start a new chat." : wait ? `Try again in ${wait} s.` : "";
  throw new Error(`${reason}\n${advice}`.trim());
}

/**
 * The whole lines of a response, as they arrive.
 * @param {Response} response
 */
async function* lines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  while (reader) {
    const { done, value } = await reader.read().catch((cause) => {
      throw new Error(LOST, { cause });
    });
    if (done) return;
    const whole = (partial + value).split("\n");
    partial = whole.pop() ?? "";
    yield* whole;
  }
}
