// Speech to text, by a chat model that takes audio.

export interface TranscriptionParams {
  /** A whole file, such as a WAV or an MP3. */
  file: ArrayBuffer;
  /** What the model is asked, in place of a plain request to transcribe. */
  prompt?: string;
  /** Named to the model after the prompt. */
  language?: string;
  stream?: boolean;
  abortSignal?: AbortSignal;
  max_tokens?: number;
  temperature?: number;
  seed?: number;
}

export interface TranscriptionResponse {
  type: "transcript.text.done";
  text: string;
  usage: TranscriptionUsage;
}

export interface TranscriptionUsage {
  type: "tokens";
  input_tokens: number;
  output_tokens: number;
  total_tokens: number;
}

export interface TranscriptionDelta {
  type: "transcript.text.delta";
  delta: string;
}

/** A stream has deltas, and then the whole. */
export type TranscriptionChunk = TranscriptionDelta | TranscriptionResponse;
