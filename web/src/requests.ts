// A call's options as GLUE requests. The engine checks their values; only what cannot be sent is refused here.

import { WllamaError } from "./errors.js";
import type { JobRequest } from "./jobs.js";
import type { ChatCompletionMessageContent, ChatCompletionParams } from "./types/chat.js";
import type { RawCompletionParams } from "./types/completion.js";
import type { LoadModelParams } from "./types/load.js";
import type { EmbeddingContent, EmbeddingCreateParams, RerankParams } from "./types/retrieval.js";

/** Far above any logit. */
const SURE_BIAS = 1e6;

/** What a load fixes for all later requests. */
export interface Presets extends Pick<LoadModelParams, "seed" | "default_template_kwargs"> {
  /** Stands for a file in a request's text. */
  marker: string;
}

export function chatRequest(options: ChatCompletionParams, presets: Presets): JobRequest {
  const media = new Media(presets.marker);
  const messages = list("messages", options.messages).map((message) =>
    Array.isArray(message?.content) ? { ...message, content: media.detach(message.content) } : message,
  );
  const chat_template_kwargs = { ...presets.default_template_kwargs, ...options.chat_template_kwargs };
  const body = { ...options, seed: presets.seed ?? options.seed, messages, chat_template_kwargs };
  return { _name: "cmpl_req", is_chat: true, data_json: toJson(body), files: media.files };
}

export function completionRequest(options: RawCompletionParams, presets: Presets): JobRequest {
  const body = { ...options, seed: presets.seed ?? options.seed };
  return { _name: "cmpl_req", is_chat: false, data_json: toJson(body), files: [] };
}

export function embeddingRequest(options: EmbeddingCreateParams, presets: Presets): JobRequest {
  const { embd_normalize = 2, input } = options;
  if (!Number.isInteger(embd_normalize) || embd_normalize < -1) refuse("embd_normalize must be an integer >= -1");
  const media = new Media(presets.marker);
  const join = (parts: EmbeddingContent[]) => {
    const texts = media.detach(parts).map((part) => (part.type === "text" ? part.text : undefined));
    if (texts.some((text) => typeof text !== "string")) refuse('a text part must have a string in "text"');
    return texts.join("") || refuse("the parts of an input are all empty; give some text");
  };
  const flatten = (entry: unknown) => (isParts(entry) ? join(entry) : entry);
  const flat = Array.isArray(input) && !isParts(input) ? input.map(flatten) : flatten(input);
  return { _name: "embd_req", data_json: toJson({ ...options, input: flat }), files: media.files };
}

export function rerankRequests({ query, documents, top_n }: RerankParams): JobRequest[] {
  if (!((top_n ?? 0) >= 0)) refuse("top_n must be 0 or more");
  return list("documents", documents).map((document) => ({
    _name: "rrnk_req",
    data_json: toJson({ query, document }),
  }));
}

/** The files of one request, in the order of their markers. */
class Media {
  readonly files: Uint8Array[] = [];
  readonly #marker: string;

  constructor(marker: string) {
    this.#marker = marker;
  }

  /** Takes the files out of the parts, and leaves a marker for each. */
  detach(parts: ChatCompletionMessageContent[]): ChatCompletionMessageContent[] {
    return parts.map((part) => {
      if (part?.type !== "image" && part?.type !== "audio") return part;
      const bytes = bytesOf(part.data);
      if (bytes.length === 0) refuse(`an ${part.type} part has no data; give the whole file as an ArrayBuffer`);
      this.files.push(bytes);
      return { type: "text", text: this.#marker };
    });
  }
}

function bytesOf(data: ArrayBuffer | ArrayBufferView): Uint8Array {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return typeof data === "object" && data?.byteLength !== 0 ? new Uint8Array(data) : new Uint8Array();
}

function isParts(input: unknown): input is EmbeddingContent[] {
  const isPart = (entry?: { type?: unknown }) => entry?.type === "text" || entry?.type === "image";
  return Array.isArray(input) && input.length > 0 && input.every(isPart);
}

function list<T>(name: string, value: T[]): T[] {
  return Array.isArray(value) ? value : refuse(`${name} must be a list`);
}

function toJson(body: { logit_bias?: unknown; [field: string]: unknown }): string {
  // A string that was cut in the middle of an emoji would make JSON that the engine refuses.
  const mend = (_: string, value: unknown) =>
    typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;
  // JSON has no infinities. `false` bans a token.
  const bound = (_: string, bias: unknown) => (bias === -Infinity ? false : bias === Infinity ? SURE_BIAS : bias);
  const logit_bias: unknown = JSON.parse(JSON.stringify(body.logit_bias ?? null, bound)) ?? undefined;
  return JSON.stringify({ ...body, logit_bias, abortSignal: undefined }, mend);
}

function refuse(cause: string): never {
  throw new WllamaError(cause, "inference_error");
}
