// What chats and raw completions have in common.

/** `docs/sampling.md` says what each setting does. */
export interface SamplingParams {
  seed?: number;
  /** A GBNF grammar that the reply follows. */
  grammar?: string;
  /** Bans the tokens that end a reply. */
  ignore_eos?: boolean | undefined;
  logit_bias?: { token: number; bias: number }[] | undefined;
  /** Gives each token's probability, with this many alternatives. */
  n_probs?: number | undefined;

  /** Another name for `temperature`. */
  temp?: number | undefined;
  dynatemp_range?: number | undefined;
  dynatemp_exponent?: number | undefined;

  top_k?: number | undefined;
  top_p?: number | undefined;
  min_p?: number | undefined;
  typical_p?: number | undefined;
  /** Another name for `typical_p`. */
  typ_p?: number | undefined;

  penalty_last_n?: number | undefined;
  penalty_repeat?: number | undefined;
  penalty_freq?: number | undefined;
  penalty_present?: number | undefined;

  mirostat?: number | undefined;
  mirostat_tau?: number | undefined;
  mirostat_eta?: number | undefined;

  /** The samplers to run, in order. */
  samplers_sequence?: string[] | undefined;
  /** No effect. */
  n_prev?: number | undefined;
}

export interface GenerationParams {
  stream?: boolean;
  /** Stops the call, which then rejects with `WllamaAbortError`. */
  abortSignal?: AbortSignal;
  max_tokens?: number;
  temperature?: number;
  logit_bias?: Record<string, number>;
  /** Streams `prompt_progress` while the prompt is read. */
  return_progress?: boolean;
  /** The scales of the adapters, by their places in `lora_adapters`. Those that it leaves out are off. */
  lora?: { id: number; scale: number }[];
  /** The most tokens in a draft; 0 for no drafts. The reply is the same. */
  "speculative.n_max"?: number;
  model?: string;
  user?: string;
}

export interface StreamParams<T> {
  stream: true;
  /** Gets each chunk. The reply does not wait for it, and stops if it throws. */
  onData: (data: T) => void;
}

export type FinishReason = "stop" | "length" | "content_filter" | null;

/** An answer or a chunk of one. */
export interface Envelope<Kind, Choice> {
  id: string;
  object: Kind;
  created: number;
  model: string;
  choices: Choice[];
}

export interface WholeFigures {
  usage: ChatCompletionUsage;
  system_fingerprint?: string;
}

export interface ChunkFigures {
  usage?: ChatCompletionUsage | null;
  timings?: ResultTimings;
  prompt_progress?: ChatMessagePromptProgress;
}

export interface ChatCompletionUsage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_tokens_details?: Record<"cached_tokens" | "audio_tokens", number>;
  completion_tokens_details?: Record<
    `${"reasoning" | "audio" | "accepted_prediction" | "rejected_prediction"}_tokens`,
    number
  >;
}

export interface ChatMessagePromptProgress {
  total: number;
  cache: number;
  processed: number;
  time_ms: number;
}

export interface ResultTimings {
  cache_n: number;
  prompt_n: number;
  prompt_ms: number;
  prompt_per_token_ms: number;
  prompt_per_second: number;
  predicted_n: number;
  predicted_ms: number;
  predicted_per_token_ms: number;
  predicted_per_second: number;
  /** The tokens that were drafted, if any were, and those of them that the reply has kept. */
  draft_n?: number;
  draft_n_accepted?: number;
}
