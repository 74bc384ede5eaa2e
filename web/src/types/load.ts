// Loading a model, and what is known of it afterwards.

import type { LogLevel } from "../logger.js";
import type { Loose } from "./loose.js";

type CacheType = "f32" | "f16" | "q8_0" | "q5_1" | "q5_0" | "q4_1" | "q4_0";
type Pooling = "unspecified" | "none" | "mean" | "cls" | "last" | "rank";
type OldPooling = `LLAMA_POOLING_TYPE_${"UNSPECIFIED" | "NONE" | "MEAN" | "CLS"}`;

/** `docs/glue.md` says what each field does. A value that cannot be used is refused by name. */
export interface LoadModelParams {
  /** The tokens that a prompt and its reply may have together; 1024 by default. */
  n_ctx?: number;
  /** Half of the logical cores by default. A page that is not cross-origin isolated has one thread. */
  n_threads?: number;
  /** The seed of every reply. It goes before a request's own. */
  seed?: number;
  /** `LogLevel.INFO` by default. */
  log_level?: LogLevel;

  /** Needed for `createEmbedding` and `createRerank`. */
  embeddings?: boolean;
  /** `"rank"` is needed for `createRerank`. */
  pooling_type?: Pooling | OldPooling;

  /** A Jinja template in place of the model's. */
  chat_template?: string;
  /** Variables for the template, under those of a request's `chat_template_kwargs`. */
  default_template_kwargs?: Record<string, Loose>;
  jinja?: boolean;
  prefill_assistant?: boolean;
  skip_chat_parsing?: boolean;
  reasoning?: boolean;
  reasoning_format?: "none" | "deepseek" | "deepseek-legacy";
  reasoning_budget_tokens?: number;
  reasoning_budget_message?: string;

  image_min_tokens?: number;
  image_max_tokens?: number;

  n_batch?: number;
  n_ubatch?: number;
  n_parallel?: number;
  cont_batching?: boolean;
  flash_attn?: boolean;
  warmup?: boolean;

  cache_type_k?: CacheType;
  cache_type_v?: CacheType;
  cache_idle_slots?: boolean;
  n_cache_reuse?: number;
  kv_unified?: boolean;
  swa_full?: boolean;
  n_ctx_checkpoints?: number;
  checkpoint_min_step?: number;
  ctx_shift?: boolean;
  n_keep?: number;

  kv_overrides?: Record<string, string>;
  rope_scaling_type?: `LLAMA_ROPE_SCALING_TYPE_${"UNSPECIFIED" | "NONE" | "LINEAR" | "YARN"}`;
  rope_freq_base?: number;
  rope_freq_scale?: number;
  yarn_orig_ctx?: number;
  yarn_ext_factor?: number;
  yarn_attn_factor?: number;
  yarn_beta_fast?: number;
  yarn_beta_slow?: number;

  /** How many layers go on the GPU; 0 for none. By default as many as fit, if there is a real GPU. */
  n_gpu_layers?: number;
  offload_kqv?: boolean;
  no_kv_offload?: boolean;
  mmproj_offload?: boolean;

  /**
   * Each `path` is the name of a File that is loaded with the model, or a URL, which goes through the cache.
   * An adapter that is loaded with the model and not listed here comes after these, with the scale 1.
   */
  lora_adapters?: { path: string; scale?: number }[];
  lora_init_without_apply?: boolean;

  /** A small model that drafts, given as an adapter's `path` is; or `"ngram"`, for drafts from the context. */
  spec_draft_model?: string;
  spec_draft_n_min?: number;
  spec_draft_n_max?: number;
  spec_draft_p_min?: number;
  spec_draft_ngl?: number;
  spec_draft_threads?: number;
  spec_draft_threads_batch?: number;
}

/** The same, but an adapter or a draft model may also be a Blob, which wllama's type does not allow. */
export interface LoadParams extends Omit<LoadModelParams, "lora_adapters" | "spec_draft_model"> {
  lora_adapters?: { path: string | Blob; scale?: number }[];
  spec_draft_model?: string | Blob;
}

/** A token that the model does not have is -1. */
export interface LoadedContextInfo {
  metadata: Record<string, string>;
  n_ctx: number;
  n_ctx_train: number;
  n_batch: number;
  n_ubatch: number;
  n_vocab: number;
  n_embd: number;
  n_layer: number;

  token_bos: number;
  token_eos: number;
  token_eot: number;
  token_decoder_start: number;
  list_tokens_eog: number[];
  add_bos_token: boolean;
  add_eos_token: boolean;

  has_encoder: boolean;
  has_chat: boolean;
  has_image_input: boolean;
  has_audio_input: boolean;
  /** In hertz; 0 without audio input. Recordings of other rates are resampled. */
  audio_input_rate: number;

  // chaski runs no model that speaks or that listens live, so these are false, 0 and empty.
  has_audio_output: boolean;
  has_audio_stream: boolean;
  has_live_asr: boolean;
  audio_output_rate: number;
  audio_voices: string[];
}

export interface ModelMetadata {
  hparams: { nVocab: number; nCtxTrain: number; nEmbd: number; nLayer: number };
  /** The GGUF file's keys and values. */
  meta: Record<string, string>;
}
