//! The flags that say how the server loads its model.

use anyhow::Result;
use chaski_api::{CacheMemory, DraftOptions, LoadOptions, RopeOptions, StateOptions, typed_value};
use chaski_gguf::Value;
use chaski_graph::{CacheType, CacheTypes, Pooling};

use crate::disk_cache::DiskCacheFlags;
use crate::flags::{SpeedFlags, non_negative};
use crate::memory;

/// A CPU is busy with this many, so more would only share its speed.
const DEFAULT_PARALLEL: usize = 8;

#[derive(clap::Args)]
#[group(id = "loading")]
#[command(next_help_heading = "Memory")]
pub struct Flags {
    /// The most tokens in each request's prompt and reply [default: the model's own, as far as memory allows]
    #[arg(short = 'c', long = "ctx-size", value_name = "N", default_value_t = 0, hide_default_value = true)]
    context_size: usize,

    /// How many replies are generated at once [default: 8] [also -np]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    parallel: Option<isize>,

    /// The most that the cache may take, as in 512M or 4G; a bare number is MiB [default: -c times -np, within free memory]
    #[arg(long, value_name = "SIZE", value_parser = memory::size)]
    kv_memory: Option<usize>,

    /// How cached keys are stored: f32, f16, q8_0 or q4_0 [also -ctk]
    #[arg(long, value_name = "TYPE", default_value_t)]
    cache_type_k: CacheType,

    /// The same for values [also -ctv]
    #[arg(long, value_name = "TYPE", default_value_t)]
    cache_type_v: CacheType,

    /// How the draft model's keys are stored [also -ctkd]
    #[arg(long, alias = "cache-type-k-draft", value_name = "TYPE", default_value_t, hide_short_help = true)]
    spec_draft_type_k: CacheType,

    /// The same for its values [also -ctvd]
    #[arg(long, alias = "cache-type-v-draft", value_name = "TYPE", default_value_t, hide_short_help = true)]
    spec_draft_type_v: CacheType,

    /// Let window layers keep every token, as the others do
    #[arg(long)]
    swa_full: bool,

    /// The most snapshots at which a window or recurrent model can take up a prompt [default: 32, or what fits] [also -ctxcp]
    #[arg(long, alias = "swa-checkpoints", value_name = "N", allow_negative_numbers = true)]
    ctx_checkpoints: Option<isize>,

    /// The fewest tokens between two snapshots within a prompt [default: 256] [also -cms]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    checkpoint_min_step: Option<isize>,

    /// Keep the weights from being swapped out
    #[arg(long)]
    mlock: bool,

    /// A mode with mlock in its name is --mlock, and the others have no effect [also -lm]
    #[arg(long, value_name = "MODE", value_parser = ["auto", "none", "mmap", "mlock", "mmap+mlock", "dio"])]
    load_mode: Option<String>,

    #[command(flatten)]
    disk_cache: DiskCacheFlags,

    #[command(flatten)]
    speed: SpeedFlags,

    #[command(flatten)]
    metadata: MetadataFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "In place of the model's own settings", allow_negative_numbers = true)]
struct MetadataFlags {
    /// How tokens make one vector: none, mean, cls, last or rank
    #[arg(long, value_name = "TYPE")]
    pooling: Option<Pooling>,

    /// Set metadata; TYPE is int, float, bool or str, and commas separate several
    #[arg(long, value_name = "KEY=TYPE:VALUE", value_delimiter = ',', value_parser = metadata_override)]
    override_kv: Vec<(String, Value)>,

    /// How RoPE is stretched
    #[arg(long, value_name = "TYPE", value_parser = RopeOptions::SCALINGS)]
    rope_scaling: Option<String>,

    /// Stretch the context by X
    #[arg(long, value_name = "X")]
    rope_scale: Option<f32>,

    /// Stretch the context by 1/X
    #[arg(long, value_name = "X", overrides_with = "rope_scale")]
    rope_freq_scale: Option<f32>,

    /// The base of RoPE's frequencies
    #[arg(long, value_name = "X")]
    rope_freq_base: Option<f32>,

    /// The context that the model was first trained with
    #[arg(long, value_name = "N")]
    yarn_orig_ctx: Option<u32>,

    /// How much extrapolation YaRN mixes in; 0 only interpolates
    #[arg(long, value_name = "X")]
    yarn_ext_factor: Option<f32>,

    /// YaRN's magnitude
    #[arg(long, value_name = "X")]
    yarn_attn_factor: Option<f32>,

    /// Pairs that turn fewer times than this in the first context are slowed down in full
    #[arg(long, value_name = "X")]
    yarn_beta_slow: Option<f32>,

    /// Pairs that turn more times than this are left alone
    #[arg(long, value_name = "X")]
    yarn_beta_fast: Option<f32>,
}

impl Flags {
    pub fn options(&self, drafts: DraftOptions) -> Result<LoadOptions> {
        let parallel = self.parallel.and_then(non_negative).filter(|&count| count > 0);
        Ok(LoadOptions {
            context_size: self.context_size,
            parallel: parallel.unwrap_or(DEFAULT_PARALLEL),
            fits_parallel: parallel.is_none(),
            cache_memory: match self.kv_memory {
                Some(bytes) => CacheMemory::Bytes(bytes),
                None => CacheMemory::Within(memory::free()),
            },
            cache_types: CacheTypes { keys: self.cache_type_k, values: self.cache_type_v },
            states: StateOptions {
                full_windows: self.swa_full,
                max_snapshots: self.ctx_checkpoints.and_then(non_negative),
                min_distance: self.checkpoint_min_step.and_then(non_negative),
            },
            lock_weights: self.mlock || self.load_mode.as_ref().is_some_and(|mode| mode.contains("mlock")),
            pooling: self.metadata.pooling,
            rope: self.metadata.rope(),
            overrides: self.metadata.override_kv.clone(),
            drafts: DraftOptions {
                cache_types: CacheTypes { keys: self.spec_draft_type_k, values: self.spec_draft_type_v },
                ..drafts
            },
            disk_cache: self.disk_cache.options(),
            ..self.speed.options()
        })
    }
}

impl MetadataFlags {
    fn rope(&self) -> RopeOptions {
        let rope = RopeOptions {
            scaling: self.rope_scaling.clone(),
            factor: self.rope_freq_scale.and_then(RopeOptions::factor_of).or(self.rope_scale),
            base: self.rope_freq_base,
            original_context_len: self.yarn_orig_ctx,
            extrapolation_mix: self.yarn_ext_factor,
            attention_factor: self.yarn_attn_factor,
            beta_slow: self.yarn_beta_slow,
            beta_fast: self.yarn_beta_fast,
        };
        rope.without_blanks()
    }
}

fn metadata_override(text: &str) -> Result<(String, Value), &'static str> {
    let parsed = text.split_once('=').and_then(|(key, typed)| Some((key.to_owned(), typed_value(typed)?)));
    parsed.ok_or("write KEY=int:1, KEY=float:0.5, KEY=bool:true or KEY=str:text")
}
