// Continuing a text.

import type {
  ChunkFigures,
  Envelope,
  FinishReason,
  GenerationParams,
  ResultTimings,
  SamplingParams,
  WholeFigures,
} from "./generation.js";

interface CompletionFields extends GenerationParams {
  prompt: string | string[];
  stop?: string | string[];
  /** How many replies each prompt gets. */
  n?: number;
  /** Gives each token's log-probability, with this many alternatives. */
  logprobs?: number | null;
  /** Starts the text with the prompt. */
  echo?: boolean;
  presence_penalty?: number;
  frequency_penalty?: number;
  /** Refused unless it is empty. */
  suffix?: string;
  /** No effect. */
  best_of?: number;
  top_p?: number;
}

export type RawCompletionParams = CompletionFields & SamplingParams;

interface TextChoice<Logprobs> {
  index: number;
  text: string;
  logprobs: Logprobs | null;
  finish_reason: FinishReason;
}

export type RawCompletionChoice = TextChoice<{
  tokens: string[];
  token_logprobs: number[];
  top_logprobs: Record<string, number>[];
  text_offset: number[];
}>;

export interface RawCompletionResponse extends Envelope<"text_completion", RawCompletionChoice>, WholeFigures {
  timings?: ResultTimings;
}

export interface RawCompletionChunk extends Envelope<"text_completion", TextChoice<null>>, ChunkFigures {}
