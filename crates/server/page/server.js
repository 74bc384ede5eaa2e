// The server's routes. Addresses are relative, so that the page works under a proxy's prefix.

/** @import { Chunk, Question, Responder } from "./responder.js" */
/** @import { Attachment } from "./session.js" */
import { contentOf } from "./attachments.js";
import { askForKey } from "./key.js";
import { session } from "./session.js";

const HEALTH_POLL_MS = 500;
const LOST = "The connection to the server was lost.";

/** @implements {Responder} */
export class Server {
  /**
   * @param {() => void} onLoading
   * @param {AbortSignal | null} signal
   */
  async describe(onLoading, signal) {
    while ((await request("health", { signal })).status === 503) {
      onLoading();
      await new Promise((resume) => setTimeout(resume, HEALTH_POLL_MS));
    }
    const models = await (await accepted(await request("v1/models", { signal }))).json();
    // A proxy may let only OpenAI's routes through, and text still works there.
    const { modalities } = await (await request("props", { signal })).json().catch(() => ({}));
    /** @type {Attachment["kind"][]} */
    const kinds = [];
    if (modalities?.vision) kinds.push("image");
    if (modalities?.audio) kinds.push("audio");
    return { name: models.data[0].id, kinds };
  }

  /**
   * @param {Question} question
   * @param {AbortSignal} signal
   * @returns {AsyncGenerator<Chunk>}
   */
  async *answer({ turns, temperature }, signal) {
    const messages = turns.map((turn) => ({ role: turn.role, content: contentOf(turn, part) }));
    const body = JSON.stringify({ messages, temperature, stream: true, timings_per_token: true });
    const response = await accepted(await request("v1/chat/completions", { method: "POST", body, signal }));
    for await (const line of lines(response)) {
      if (!line.startsWith("data:")) continue;
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      /** @type {Chunk & { error?: { message: string } }} */
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
    throw new Error(LOST);
  }
}

/**
 * @param {Attachment["kind"]} kind
 * @param {string} url
 */
function part(kind, url) {
  if (kind === "image") return { type: "image_url", image_url: { url } };
  return { type: "input_audio", input_audio: { data: url.slice(url.indexOf(",") + 1) } };
}

/**
 * Fetches with the API key, and asks for another for as long as it is refused.
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  for (;;) {
    const headers = new Headers(options.body ? { "Content-Type": "application/json" } : {});
    if (session.key) headers.set("Authorization", `Bearer ${session.key}`);
    const response = await fetch(path, { ...options, headers }).catch((cause) => {
      throw new Error("The server cannot be reached. Check that it is running, and try again.", { cause });
    });
    if (response.status !== 401 || !(await askForKey())) return response;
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
