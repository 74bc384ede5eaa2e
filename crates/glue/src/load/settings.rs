//! What each field of `load_req` does.

use std::fmt::Display;
use std::str::FromStr;

use chaski_api::{
    ChatOptions, DraftOptions, LoadOptions, RopeOptions, ServiceOptions, StateOptions, given_template, typed_value,
};
use chaski_devices::{Layers, Offload};
use chaski_graph::CacheTypes;
use serde_json::{Map, Value};
use tracing::level_filters::LevelFilter;

use super::{Error, blame};
use crate::LoadRequest;

/// What wllama's client sends for `n_gpu_layers` if its user gave none.
const UNSPECIFIED_LAYERS: usize = 99999;

/// The `spec_draft_model` that asks for drafts from n-grams, for which GLUE has no field.
const NGRAMS: &str = "ngram";

/// A request in the terms of the other crates.
pub struct Settings {
    pub model_paths: Vec<String>,
    pub mmproj_path: Option<String>,
    pub adapters: Vec<(String, f32)>,
    pub draft_path: Option<String>,
    pub log_level: Option<LevelFilter>,
    pub loading: LoadOptions,
    pub service: ServiceOptions,
}

impl Settings {
    pub fn new(request: LoadRequest) -> Result<Self, Error> {
        #[rustfmt::skip]
        let LoadRequest {
            model_paths, mmproj_path, n_ctx_auto, use_mlock, n_ctx, n_threads, model_alias, log_level, embeddings,
            n_batch, n_ubatch, n_parallel, pooling_type, rope_scaling_type, rope_freq_base, rope_freq_scale,
            yarn_ext_factor, yarn_attn_factor, yarn_beta_fast, yarn_beta_slow, yarn_orig_ctx, cache_type_k,
            cache_type_v, chat_template, default_template_kwargs_keys, default_template_kwargs_vals, reasoning,
            image_min_tokens, image_max_tokens, n_keep, ctx_shift, lora_paths, lora_scales, lora_init_without_apply,
            spec_draft_model, spec_draft_ngl, spec_draft_n_max, spec_draft_n_min, spec_draft_p_min, spec_draft_threads,
            kv_overrides_keys, kv_overrides_vals, reasoning_budget_tokens,
            reasoning_budget_message, reasoning_format, prefill_assistant, n_gpu_layers, offload_kqv, no_kv_offload,
            mmproj_offload, skip_chat_parsing, swa_full, n_ctx_checkpoints, checkpoint_min_step,
            // These have no effect, for the reasons in docs/glue.md.
            use_mmap: _, kv_unified: _, flash_attn: _, jinja: _, warmup: _, cont_batching: _, cache_idle_slots: _,
            n_cache_reuse: _, spec_draft_threads_batch: _,
        } = request;

        let adapters = adapters(lora_paths, lora_scales, lora_init_without_apply == Some(true))?;
        let ngrams = spec_draft_model.as_deref() == Some(NGRAMS);
        let rope = RopeOptions {
            scaling: rope_scaling(rope_scaling_type)?,
            factor: rope_freq_scale.and_then(RopeOptions::factor_of),
            base: rope_freq_base,
            original_context_len: yarn_orig_ctx.and_then(|tokens| tokens.try_into().ok()),
            extrapolation_mix: yarn_ext_factor,
            attention_factor: yarn_attn_factor,
            beta_slow: yarn_beta_slow,
            beta_fast: yarn_beta_fast,
        };
        let loading = LoadOptions {
            context_size: count(Some(n_ctx)).unwrap_or(0),
            fits_context: n_ctx_auto,
            batch_size: [n_batch, n_ubatch].into_iter().filter_map(count).min().unwrap_or(0),
            threads: count(Some(n_threads)).unwrap_or(0),
            offload: Offload {
                layers: layers(n_gpu_layers),
                keeps_cache: offload_kqv == Some(false) || no_kv_offload == Some(true),
                keeps_projector: mmproj_offload == Some(false),
                ..Offload::default()
            },
            chat_template: text(chat_template).as_deref().map(template).transpose()?,
            // The cache grows to a context for each.
            parallel: count(n_parallel).unwrap_or(1),
            cache_types: CacheTypes {
                keys: choice("cache_type_k", text(cache_type_k))?.unwrap_or_default(),
                values: choice("cache_type_v", text(cache_type_v))?.unwrap_or_default(),
            },
            states: StateOptions {
                full_windows: swa_full == Some(true),
                max_snapshots: n_ctx_checkpoints.and_then(|count| count.try_into().ok()),
                min_distance: checkpoint_min_step.and_then(|tokens| tokens.try_into().ok()),
            },
            lock_weights: use_mlock,
            pooling: choice("pooling_type", constant(pooling_type, "llama_pooling_type_"))?,
            rope: rope.without_blanks(),
            overrides: overrides(pairs("kv_overrides", kv_overrides_keys, kv_overrides_vals)?)?,
            image_min_tokens: count(image_min_tokens).unwrap_or(0),
            image_max_tokens: count(image_max_tokens).unwrap_or(0),
            drafts: DraftOptions {
                ngrams,
                max_len: spec_draft_n_max.and_then(|tokens| tokens.try_into().ok()),
                min_len: count(spec_draft_n_min).unwrap_or(0),
                min_probability: spec_draft_p_min.filter(|probability| !probability.is_sign_negative()),
                threads: count(spec_draft_threads).unwrap_or(0),
                layers: spec_draft_ngl.and_then(layers),
                ..DraftOptions::default()
            },
            ..LoadOptions::default()
        };
        loading.check().map_err(|cause| blame("load_req", cause))?;
        let variables = pairs("default_template_kwargs", default_template_kwargs_keys, default_template_kwargs_vals)?;
        let service = ServiceOptions {
            names: Vec::from_iter(text(model_alias)),
            path: model_paths.first().cloned().unwrap_or_default(),
            checks_template: loading.chat_template.is_some(),
            template_variables: template_variables(reasoning, variables),
            chat: ChatOptions {
                reasoning_format: choice("reasoning_format", text(reasoning_format))?.unwrap_or_default(),
                reasoning_budget: reasoning_budget_tokens.and_then(|tokens| tokens.try_into().ok()),
                reasoning_budget_message: reasoning_budget_message.unwrap_or_default(),
                no_prefill: prefill_assistant == Some(false),
                skips_parsing: skip_chat_parsing == Some(true),
            },
            context_shift: ctx_shift == Some(true),
            keep: n_keep.unwrap_or(0).into(),
            embeddings: embeddings == Some(true),
            ..ServiceOptions::default()
        };
        let (mmproj_path, draft_path) = (text(mmproj_path), text(spec_draft_model).filter(|_| !ngrams));
        Ok(Self { model_paths, mmproj_path, adapters, draft_path, log_level: log_level.map(level), loading, service })
    }
}

/// Each one's name and scale.
fn adapters(paths: Option<Vec<String>>, scales: Option<Vec<f32>>, is_off: bool) -> Result<Vec<(String, f32)>, Error> {
    let paths = paths.unwrap_or_default();
    let scales = scales.filter(|scales| !scales.is_empty()).unwrap_or_else(|| vec![1.0; paths.len()]);
    if scales.len() != paths.len() {
        let cause = format!("it has {} items and lora_paths has {}; give one for each", scales.len(), paths.len());
        return Err(blame("lora_scales", cause));
    }
    if !scales.iter().all(|scale| scale.is_finite()) {
        return Err(blame("lora_scales", "each must be finite"));
    }
    Ok(paths.into_iter().zip(scales).map(|(path, scale)| (path, if is_off { 0.0 } else { scale })).collect())
}

/// 0 and -1 ask for the default.
fn count(field: Option<i32>) -> Option<usize> {
    field?.try_into().ok().filter(|&count| count > 0)
}

fn layers(field: i32) -> Option<Layers> {
    field.try_into().ok().filter(|&count| count < UNSPECIFIED_LAYERS).map(Layers::Count)
}

/// An empty text asks for the default.
fn text(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.is_empty())
}

/// A name that may be spelled as llama.cpp's constant.
fn constant(field: Option<String>, prefix: &str) -> Option<String> {
    let name = text(field)?.to_ascii_lowercase();
    Some(name.strip_prefix(prefix).unwrap_or(&name).to_owned()).filter(|name| name != "unspecified")
}

fn choice<T: FromStr<Err: Display>>(field: &str, name: Option<String>) -> Result<Option<T>, Error> {
    name.map(|name| name.parse().map_err(|cause| blame(field, cause))).transpose()
}

fn rope_scaling(field: Option<String>) -> Result<Option<String>, Error> {
    match constant(field, "llama_rope_scaling_type_") {
        Some(name) if !RopeOptions::SCALINGS.contains(&&*name) => {
            let known = RopeOptions::SCALINGS.join(", ");
            Err(blame("rope_scaling_type", format_args!("{name:?} is unknown; choose from {known}")))
        }
        name => Ok(name),
    }
}

fn template(text: &str) -> Result<String, Error> {
    let advice = "give Jinja source, or leave the field out to use the model's own";
    let unknown = || blame("chat_template", format_args!("the only built-in one is chatml, not {text:?}; {advice}"));
    given_template(text).map(str::to_owned).ok_or_else(unknown)
}

/// A map, which comes as the two lists `NAME_keys` and `NAME_vals`.
fn pairs(name: &str, keys: Option<Vec<String>>, values: Option<Vec<String>>) -> Result<Vec<(String, String)>, Error> {
    let (keys, values) = (keys.unwrap_or_default(), values.unwrap_or_default());
    if keys.len() != values.len() {
        let cause = format!("it has {} items and {name}_keys has {}; give one for each", values.len(), keys.len());
        return Err(blame(&format!("{name}_vals"), cause));
    }
    Ok(keys.into_iter().zip(values).collect())
}

fn overrides(pairs: Vec<(String, String)>) -> Result<Vec<(String, chaski_gguf::Value)>, Error> {
    let advice = "write int:1, float:0.5, bool:true or str:text";
    let typed = |(key, text): (String, String)| match typed_value(&text) {
        Some(value) => Ok((key, value)),
        None => Err(blame("kv_overrides_vals", format_args!("{text:?}, for {key}, cannot be read; {advice}"))),
    };
    pairs.into_iter().map(typed).collect()
}

/// A value is JSON, or else it is a string as it stands.
fn template_variables(reasoning: Option<bool>, pairs: Vec<(String, String)>) -> Map<String, Value> {
    let thinking = reasoning.map(|is_on| ("enable_thinking".to_owned(), is_on.into()));
    let value = |text: String| serde_json::from_slice(text.as_bytes()).unwrap_or(Value::String(text));
    thinking.into_iter().chain(pairs.into_iter().map(|(name, text)| (name, value(text)))).collect()
}

/// wllama's `LogLevel`. Its client sends 9999 for silence.
fn level(number: i32) -> LevelFilter {
    match number {
        ..=1 => LevelFilter::DEBUG,
        2 => LevelFilter::INFO,
        3 => LevelFilter::WARN,
        4 => LevelFilter::ERROR,
        5.. => LevelFilter::OFF,
    }
}
