// What answers a chat: the server (server.js), or a model in the browser (the npm package's demo).

import type { Attachment } from "./session.js";

export interface Responder {
  /** Waits while a model loads, and then says which there is, if any. */
  describe(onLoading: () => void, signal: AbortSignal | null): Promise<Description | undefined>;
  /** Streams a reply, and throws the reason if it cannot finish it. */
  answer(question: Question, signal: AbortSignal): AsyncIterable<Chunk>;
}

export interface Description {
  name: string;
  /** What the model takes besides text. */
  kinds: Attachment["kind"][];
}

export interface Question {
  turns: Turn[];
  temperature: number | undefined;
}

export interface Turn {
  role: "system" | "user" | "assistant";
  content: string;
  attachments?: Attachment[];
}

/** A piece of a reply, in OpenAI's form with llama-server's timings. */
export interface Chunk {
  choices?: { delta?: { content?: string | null; reasoning_content?: string }; finish_reason?: string | null }[];
  timings?: { predicted_n: number; predicted_per_second: number | null };
}
