// Generated from crates/glue/src/messages.rs by `CHASKI_REWRITE=1 cargo test -p chaski-glue typescript`.

/** Answers a message that cannot be decoded or is out of place, or a load that failed. */
export interface GlueErrorEvent {
  _name: 'erro_evt';
  message: string;
}

/** Loads a model, in place of any earlier one. */
export interface GlueLoadRequest {
  _name: 'load_req';
  model_paths: string[];
  mmproj_path?: string | null | undefined;
  n_ctx_auto: boolean;
  use_mmap: boolean;
  use_mlock: boolean;
  n_gpu_layers: number;
  n_ctx: number;
  n_threads: number;
  model_alias?: string | null | undefined;
  log_level?: number | null | undefined;
  embeddings?: boolean | null | undefined;
  offload_kqv?: boolean | null | undefined;
  n_batch?: number | null | undefined;
  n_ubatch?: number | null | undefined;
  n_parallel?: number | null | undefined;
  pooling_type?: string | null | undefined;
  rope_scaling_type?: string | null | undefined;
  rope_freq_base?: number | null | undefined;
  rope_freq_scale?: number | null | undefined;
  yarn_ext_factor?: number | null | undefined;
  yarn_attn_factor?: number | null | undefined;
  yarn_beta_fast?: number | null | undefined;
  yarn_beta_slow?: number | null | undefined;
  yarn_orig_ctx?: number | null | undefined;
  cache_type_k?: string | null | undefined;
  cache_type_v?: string | null | undefined;
  kv_unified?: boolean | null | undefined;
  flash_attn?: boolean | null | undefined;
  swa_full?: boolean | null | undefined;
  n_ctx_checkpoints?: number | null | undefined;
  checkpoint_min_step?: number | null | undefined;
  chat_template?: string | null | undefined;
  jinja?: boolean | null | undefined;
  default_template_kwargs_keys?: string[] | null | undefined;
  default_template_kwargs_vals?: string[] | null | undefined;
  reasoning?: boolean | null | undefined;
  image_min_tokens?: number | null | undefined;
  image_max_tokens?: number | null | undefined;
  warmup?: boolean | null | undefined;
  no_kv_offload?: boolean | null | undefined;
  mmproj_offload?: boolean | null | undefined;
  cont_batching?: boolean | null | undefined;
  n_keep?: number | null | undefined;
  ctx_shift?: boolean | null | undefined;
  cache_idle_slots?: boolean | null | undefined;
  n_cache_reuse?: number | null | undefined;
  lora_paths?: string[] | null | undefined;
  lora_scales?: number[] | null | undefined;
  lora_init_without_apply?: boolean | null | undefined;
  spec_draft_model?: string | null | undefined;
  spec_draft_ngl?: number | null | undefined;
  spec_draft_n_max?: number | null | undefined;
  spec_draft_n_min?: number | null | undefined;
  spec_draft_p_min?: number | null | undefined;
  spec_draft_threads?: number | null | undefined;
  spec_draft_threads_batch?: number | null | undefined;
  kv_overrides_keys?: string[] | null | undefined;
  kv_overrides_vals?: string[] | null | undefined;
  reasoning_budget_tokens?: number | null | undefined;
  reasoning_budget_message?: string | null | undefined;
  reasoning_format?: string | null | undefined;
  skip_chat_parsing?: boolean | null | undefined;
  prefill_assistant?: boolean | null | undefined;
}

/** Describes the loaded model. A token that it lacks is -1. */
export interface GlueLoadResponse {
  _name: 'load_res';
  success: boolean;
  n_ctx: number;
  n_batch: number;
  n_ubatch: number;
  n_vocab: number;
  n_ctx_train: number;
  n_embd: number;
  n_layer: number;
  metadata_key: string[];
  metadata_val: string[];
  token_bos: number;
  token_eos: number;
  token_eot: number;
  list_tokens_eog: number[];
  add_bos_token: boolean;
  add_eos_token: boolean;
  has_encoder: boolean;
  token_decoder_start: number;
  media_marker: string;
  has_image_input: boolean;
  has_audio_input: boolean;
}

/** Starts a chat or a text completion, with a file for each `media_marker` in it. */
export interface GlueCompletionRequest {
  _name: 'cmpl_req';
  is_chat: boolean;
  data_json: string;
  files: Uint8Array[];
}

/** The completion is the job now. */
export interface GlueCompletionResponse {
  _name: 'cmpl_res';
  success: boolean;
}

/** Starts to embed `{"input": …}`. */
export interface GlueEmbeddingRequest {
  _name: 'embd_req';
  data_json: string;
  files: Uint8Array[];
}

/** The embedding is the job now. */
export interface GlueEmbeddingResponse {
  _name: 'embd_res';
  success: boolean;
}

/** Starts to score `{"query": …, "document": …}`. */
export interface GlueRerankRequest {
  _name: 'rrnk_req';
  data_json: string;
}

/** The scoring is the job now. */
export interface GlueRerankResponse {
  _name: 'rrnk_res';
  success: boolean;
}

/** Advances the job by a step. */
export interface GlueResultRequest {
  _name: 'gres_req';
}

/** What the step gave: nothing, the result, a chunk, an array of chunks, or an error. */
export interface GlueResultResponse {
  _name: 'gres_res';
  success: boolean;
  has_more: boolean;
  is_error: boolean;
  data_json: string;
}

/** Runs the op tests, with the arguments of `chaski test-backend-ops`. */
export interface GlueOpTestRequest {
  _name: 'tbop_req';
  args: string[];
}

/** The exit code of the op tests. */
export interface GlueOpTestResponse {
  _name: 'tbop_res';
  retcode: number;
  success: boolean;
}

export type GlueMessage =
  | GlueErrorEvent
  | GlueLoadRequest
  | GlueLoadResponse
  | GlueCompletionRequest
  | GlueCompletionResponse
  | GlueEmbeddingRequest
  | GlueEmbeddingResponse
  | GlueRerankRequest
  | GlueRerankResponse
  | GlueResultRequest
  | GlueResultResponse
  | GlueOpTestRequest
  | GlueOpTestResponse;

/** Each message's fields in order: the name, the type, and whether it may be null. */
export const MESSAGES = {
  erro_evt: [['message', 'str', false]],
  load_req: [
    ['model_paths', 'arr_str', false],
    ['mmproj_path', 'str', true],
    ['n_ctx_auto', 'bool', false],
    ['use_mmap', 'bool', false],
    ['use_mlock', 'bool', false],
    ['n_gpu_layers', 'int', false],
    ['n_ctx', 'int', false],
    ['n_threads', 'int', false],
    ['model_alias', 'str', true],
    ['log_level', 'int', true],
    ['embeddings', 'bool', true],
    ['offload_kqv', 'bool', true],
    ['n_batch', 'int', true],
    ['n_ubatch', 'int', true],
    ['n_parallel', 'int', true],
    ['pooling_type', 'str', true],
    ['rope_scaling_type', 'str', true],
    ['rope_freq_base', 'float', true],
    ['rope_freq_scale', 'float', true],
    ['yarn_ext_factor', 'float', true],
    ['yarn_attn_factor', 'float', true],
    ['yarn_beta_fast', 'float', true],
    ['yarn_beta_slow', 'float', true],
    ['yarn_orig_ctx', 'int', true],
    ['cache_type_k', 'str', true],
    ['cache_type_v', 'str', true],
    ['kv_unified', 'bool', true],
    ['flash_attn', 'bool', true],
    ['swa_full', 'bool', true],
    ['n_ctx_checkpoints', 'int', true],
    ['checkpoint_min_step', 'int', true],
    ['chat_template', 'str', true],
    ['jinja', 'bool', true],
    ['default_template_kwargs_keys', 'arr_str', true],
    ['default_template_kwargs_vals', 'arr_str', true],
    ['reasoning', 'bool', true],
    ['image_min_tokens', 'int', true],
    ['image_max_tokens', 'int', true],
    ['warmup', 'bool', true],
    ['no_kv_offload', 'bool', true],
    ['mmproj_offload', 'bool', true],
    ['cont_batching', 'bool', true],
    ['n_keep', 'int', true],
    ['ctx_shift', 'bool', true],
    ['cache_idle_slots', 'bool', true],
    ['n_cache_reuse', 'int', true],
    ['lora_paths', 'arr_str', true],
    ['lora_scales', 'arr_float', true],
    ['lora_init_without_apply', 'bool', true],
    ['spec_draft_model', 'str', true],
    ['spec_draft_ngl', 'int', true],
    ['spec_draft_n_max', 'int', true],
    ['spec_draft_n_min', 'int', true],
    ['spec_draft_p_min', 'float', true],
    ['spec_draft_threads', 'int', true],
    ['spec_draft_threads_batch', 'int', true],
    ['kv_overrides_keys', 'arr_str', true],
    ['kv_overrides_vals', 'arr_str', true],
    ['reasoning_budget_tokens', 'int', true],
    ['reasoning_budget_message', 'str', true],
    ['reasoning_format', 'str', true],
    ['skip_chat_parsing', 'bool', true],
    ['prefill_assistant', 'bool', true],
  ],
  load_res: [
    ['success', 'bool', false],
    ['n_ctx', 'int', false],
    ['n_batch', 'int', false],
    ['n_ubatch', 'int', false],
    ['n_vocab', 'int', false],
    ['n_ctx_train', 'int', false],
    ['n_embd', 'int', false],
    ['n_layer', 'int', false],
    ['metadata_key', 'arr_str', false],
    ['metadata_val', 'arr_str', false],
    ['token_bos', 'int', false],
    ['token_eos', 'int', false],
    ['token_eot', 'int', false],
    ['list_tokens_eog', 'arr_int', false],
    ['add_bos_token', 'bool', false],
    ['add_eos_token', 'bool', false],
    ['has_encoder', 'bool', false],
    ['token_decoder_start', 'int', false],
    ['media_marker', 'str', false],
    ['has_image_input', 'bool', false],
    ['has_audio_input', 'bool', false],
  ],
  cmpl_req: [
    ['is_chat', 'bool', false],
    ['data_json', 'str', false],
    ['files', 'arr_raw', false],
  ],
  cmpl_res: [['success', 'bool', false]],
  embd_req: [
    ['data_json', 'str', false],
    ['files', 'arr_raw', false],
  ],
  embd_res: [['success', 'bool', false]],
  rrnk_req: [['data_json', 'str', false]],
  rrnk_res: [['success', 'bool', false]],
  gres_req: [],
  gres_res: [
    ['success', 'bool', false],
    ['has_more', 'bool', false],
    ['is_error', 'bool', false],
    ['data_json', 'str', false],
  ],
  tbop_req: [['args', 'arr_str', false]],
  tbop_res: [
    ['retcode', 'int', false],
    ['success', 'bool', false],
  ],
} as const;
