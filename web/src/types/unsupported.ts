// The types of wllama's calls that chaski has no model for. They are here so that programs which name them compile.

import type { Loose } from "./loose.js";

export interface SpeechParams {
  input: string;
  lang?: string;
  voice?: string;
  speaker_ref?: ArrayBuffer;
  response_format?: "wav" | "pcm";
  abortSignal?: AbortSignal;
  n_predict?: number;
  seed?: number;
  top_k?: number;
  top_p?: number;
}

export interface SpeechResponse {
  audio: ArrayBuffer;
  sample_rate: number;
}

export interface SpeechChunk extends SpeechResponse {
  final: boolean;
}

export interface RealtimeSessionParams {
  intent?: "transcription";
  seed?: number;
}

export interface RealtimeEvent {
  type: string;
  [field: string]: Loose;
}

export interface SystemOneParams {
  state: Loose;
  questions: Record<string, SystemOneQuestion>;
}

export type SystemOneQuestion = { instructions: Loose } & (
  | { type: "choice"; criteria: Record<string, Loose> }
  | { type: "score"; criteria: Loose[] }
  | { type: "noul"; criteria?: { true?: Loose; false?: Loose } }
);

export interface SystemOneResponse {
  model: string;
  answers: Record<string, SystemOneAnswer>;
  usage: { input_tokens: number; output_tokens: number };
}

interface Odds {
  probabilities: Record<string, number>;
  confidence: number;
}

export type SystemOneAnswer =
  | (Odds & { type: "choice"; choice: string })
  | (Odds & { type: "score"; score: number; legend: Record<string, Loose> })
  | { type: "noul"; noul: number };
