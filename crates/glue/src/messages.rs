//! The messages of wllama 3.5.1. `docs/glue.md` says what their fields mean.

use crate::codec::{DecodeError, Field, Kind, Reader, header};

/// A message's declaration as data, for generating other languages' types.
#[derive(Clone, Copy, Debug)]
pub struct Schema {
    /// The eight bytes in the header.
    pub id: &'static str,
    /// The name of the Rust type.
    pub name: &'static str,
    /// What it is for.
    pub doc: &'static str,
    /// In order, each field's name, its type, and whether it may be null.
    pub fields: &'static [(&'static str, Kind, bool)],
}

macro_rules! messages {
    ($(#[doc = $doc:literal] $id:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[doc = $doc]
            #[derive(Clone, Debug, Default, PartialEq)]
            #[cfg_attr(test, derive(serde::Deserialize), serde(deny_unknown_fields))]
            #[allow(missing_docs, reason = "the fields are described in docs/glue.md")]
            pub struct $name { $(pub $field: $type),* }

            impl From<$name> for Message {
                fn from(message: $name) -> Self { Self::$name(message) }
            }
        )*

        /// Any message.
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(test, derive(serde::Deserialize), serde(tag = "name", content = "fields"))]
        #[allow(clippy::large_enum_variant, reason = "there is only ever one")]
        pub enum Message {
            $(#[doc = $doc] #[cfg_attr(test, serde(rename = $id))] $name($name),)*
        }

        impl Message {
            /// Every message's declaration.
            pub const SCHEMAS: &[Schema] = &[$(Schema {
                id: $id,
                name: stringify!($name),
                doc: $doc.trim_ascii(),
                fields: &[$((stringify!($field), <$type>::KIND, <$type>::IS_NULLABLE)),*],
            }),*];

            /// Such as `load_req`.
            pub fn id(&self) -> &'static str {
                match self { $(Self::$name(_) => $id,)* }
            }

            /// Its bytes.
            pub fn encode(&self) -> Vec<u8> {
                let mut out = header(self.id());
                match self { $(Self::$name($name { $($field),* }) => { $($field.write_tagged(&mut out);)* })* }
                out
            }

            /// Reads exactly one message.
            pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
                let (id, mut reader) = Reader::start(bytes)?;
                let message = match str::from_utf8(&id) {
                    $(Ok($id) => Self::$name($name { $($field: reader.field($id, stringify!($field))?),* }),)*
                    _ => return Err(DecodeError::Id(id)),
                };
                reader.end(message.id()).map(|()| message)
            }
        }
    };
}

messages! {
    /// Answers a message that cannot be decoded or is out of place, or a load that failed.
    "erro_evt" ErrorEvent { message: String }

    /// Loads a model, in place of any earlier one.
    "load_req" LoadRequest {
        model_paths: Vec<String>,
        mmproj_path: Option<String>,
        n_ctx_auto: bool,
        use_mmap: bool,
        use_mlock: bool,
        n_gpu_layers: i32,
        n_ctx: i32,
        n_threads: i32,
        model_alias: Option<String>,
        log_level: Option<i32>,
        embeddings: Option<bool>,
        offload_kqv: Option<bool>,
        n_batch: Option<i32>,
        n_ubatch: Option<i32>,
        n_parallel: Option<i32>,
        pooling_type: Option<String>,
        rope_scaling_type: Option<String>,
        rope_freq_base: Option<f32>,
        rope_freq_scale: Option<f32>,
        yarn_ext_factor: Option<f32>,
        yarn_attn_factor: Option<f32>,
        yarn_beta_fast: Option<f32>,
        yarn_beta_slow: Option<f32>,
        yarn_orig_ctx: Option<i32>,
        cache_type_k: Option<String>,
        cache_type_v: Option<String>,
        kv_unified: Option<bool>,
        flash_attn: Option<bool>,
        swa_full: Option<bool>,
        n_ctx_checkpoints: Option<i32>,
        checkpoint_min_step: Option<i32>,
        chat_template: Option<String>,
        jinja: Option<bool>,
        default_template_kwargs_keys: Option<Vec<String>>,
        default_template_kwargs_vals: Option<Vec<String>>,
        reasoning: Option<bool>,
        image_min_tokens: Option<i32>,
        image_max_tokens: Option<i32>,
        warmup: Option<bool>,
        no_kv_offload: Option<bool>,
        mmproj_offload: Option<bool>,
        cont_batching: Option<bool>,
        n_keep: Option<i32>,
        ctx_shift: Option<bool>,
        cache_idle_slots: Option<bool>,
        n_cache_reuse: Option<i32>,
        lora_paths: Option<Vec<String>>,
        lora_scales: Option<Vec<f32>>,
        lora_init_without_apply: Option<bool>,
        spec_draft_model: Option<String>,
        spec_draft_ngl: Option<i32>,
        spec_draft_n_max: Option<i32>,
        spec_draft_n_min: Option<i32>,
        spec_draft_p_min: Option<f32>,
        spec_draft_threads: Option<i32>,
        spec_draft_threads_batch: Option<i32>,
        kv_overrides_keys: Option<Vec<String>>,
        kv_overrides_vals: Option<Vec<String>>,
        reasoning_budget_tokens: Option<i32>,
        reasoning_budget_message: Option<String>,
        reasoning_format: Option<String>,
        skip_chat_parsing: Option<bool>,
        prefill_assistant: Option<bool>,
    }

    /// Describes the loaded model. A token that it lacks is -1.
    "load_res" LoadResponse {
        success: bool,
        n_ctx: i32,
        n_batch: i32,
        n_ubatch: i32,
        n_vocab: i32,
        n_ctx_train: i32,
        n_embd: i32,
        n_layer: i32,
        metadata_key: Vec<String>,
        metadata_val: Vec<String>,
        token_bos: i32,
        token_eos: i32,
        token_eot: i32,
        list_tokens_eog: Vec<i32>,
        add_bos_token: bool,
        add_eos_token: bool,
        has_encoder: bool,
        token_decoder_start: i32,
        media_marker: String,
        has_image_input: bool,
        has_audio_input: bool,
    }

    /// Starts a chat or a text completion, with a file for each `media_marker` in it.
    "cmpl_req" CompletionRequest { is_chat: bool, data_json: String, files: Vec<Vec<u8>> }

    /// The completion is the job now.
    "cmpl_res" CompletionResponse { success: bool }

    /// Starts to embed `{"input": …}`.
    "embd_req" EmbeddingRequest { data_json: String, files: Vec<Vec<u8>> }

    /// The embedding is the job now.
    "embd_res" EmbeddingResponse { success: bool }

    /// Starts to score `{"query": …, "document": …}`.
    "rrnk_req" RerankRequest { data_json: String }

    /// The scoring is the job now.
    "rrnk_res" RerankResponse { success: bool }

    /// Advances the job by a step.
    "gres_req" ResultRequest {}

    /// What the step gave: nothing, the result, a chunk, an array of chunks, or an error.
    "gres_res" ResultResponse { success: bool, has_more: bool, is_error: bool, data_json: String }

    /// Runs the op tests, with the arguments of `chaski test-backend-ops`.
    "tbop_req" OpTestRequest { args: Vec<String> }

    /// The exit code of the op tests.
    "tbop_res" OpTestResponse { retcode: i32, success: bool }
}
