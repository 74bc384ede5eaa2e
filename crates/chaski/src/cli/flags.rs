//! The flags that several commands share.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use chaski_api::LoadOptions;
use chaski_devices::{Layers, Offload};
use chaski_hub::Hub;
use clap::ValueHint;

use crate::gpu_flags::GpuFlags;
use crate::terminal::Bars;

#[derive(clap::Args)]
pub struct ModelFlags {
    /// A GGUF file, a Hugging Face folder, a URL, or owner/repo[:TYPE]
    #[arg(value_name = "MODEL", required_unless_present = "model", value_hint = ValueHint::AnyPath)]
    positional: Option<OsString>,

    /// MODEL, as a flag [also -hf, -mu]
    #[arg(short, long, aliases = ["hf-repo", "model-url"], value_hint = ValueHint::AnyPath, help_heading = "Model")]
    model: Option<OsString>,

    /// The GGUF file to take from a repo, as :TYPE does [also -hff]
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    hf_file: Option<String>,

    /// Use only what is in the cache
    #[arg(long, help_heading = "Model")]
    offline: bool,
}

impl ModelFlags {
    /// With `-m`, the first positional argument is not MODEL but whatever comes after it.
    pub fn take_next_positional(&mut self) -> Option<OsString> {
        self.positional.take_if(|_| self.model.is_some())
    }

    pub fn name(&self) -> Result<OsString> {
        if let (Some(model), Some(other)) = (&self.model, &self.positional) {
            bail!("two models were given, {} and {}; leave one out", model.display(), other.display());
        }
        let mut name = self.model.clone().or(self.positional.clone()).context("no MODEL was given")?;
        name.push(self.hf_file.as_ref().map(|file| format!(":{file}")).unwrap_or_default());
        Ok(name)
    }

    /// A hub that shows its progress.
    pub fn hub(&self) -> Result<Hub> {
        let bars = Bars::default();
        Ok(Hub::from_env()?.offline(self.offline).with_progress(move |progress| bars.show(progress)))
    }

    /// The model's GGUF file, downloaded and imported if need be.
    pub fn resolve(&self) -> Result<PathBuf> {
        let path = self.hub()?.resolve(self.name()?)?;
        tracing::info!(path = %path.display(), "found the model");
        Ok(path)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Images and audio")]
pub struct ProjectorFlags {
    /// The projector: a GGUF file, a URL, a folder or a repo [default: the one with MODEL] [also -mm, -mmu]
    #[arg(long, alias = "mmproj-url", value_name = "PROJECTOR", value_hint = ValueHint::AnyPath)]
    pub mmproj: Option<OsString>,

    /// Load no projector, and take only text
    #[arg(long, alias = "no-mmproj-auto")]
    no_mmproj: bool,

    /// Use the projector that comes with MODEL, as is the default
    // It starts as true, so that LLAMA_ARG_MMPROJ_AUTO=0 can turn it off.
    #[arg(long, overrides_with = "no_mmproj", default_value_t = true)]
    mmproj_auto: bool,

    /// Enlarge an image until it makes this many tokens, where the model allows [default: the model's own]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    image_min_tokens: Option<isize>,

    /// Shrink an image until it makes at most this many, likewise
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    image_max_tokens: Option<isize>,
}

impl ProjectorFlags {
    /// Whether to take only text.
    pub fn is_off(&self) -> bool {
        self.no_mmproj || !self.mmproj_auto && self.mmproj.is_none()
    }

    /// The fewest and the most tokens for an image, or zero for the projector's own bound.
    pub fn image_tokens(&self) -> [usize; 2] {
        [self.image_min_tokens, self.image_max_tokens].map(|count| count.and_then(non_negative).unwrap_or(0))
    }

    /// The projector's GGUF file, downloaded and imported if need be.
    pub fn resolve(&self, model: &ModelFlags) -> Result<Option<PathBuf>> {
        Ok(match &self.mmproj {
            _ if self.is_off() => None,
            Some(name) => Some(model.hub()?.resolve_projector(name)?),
            None => model.hub()?.projector(model.name()?)?,
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Speed (on the CPU these never change the result)")]
pub struct SpeedFlags {
    /// The number of threads [default: one for each physical core]
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    threads: Option<isize>,

    #[command(flatten)]
    batch: BatchFlags,
}

impl SpeedFlags {
    pub fn options(&self) -> LoadOptions {
        LoadOptions { threads: self.threads.and_then(non_negative).unwrap_or(0), ..self.batch.options() }
    }

    /// The same for the public API.
    pub fn public_options(&self) -> chaski::LoadOptions {
        let LoadOptions { threads, batch_size, no_repack, offload, .. } = self.options();
        let mut options = chaski::LoadOptions::new().threads(threads).batch_size(batch_size).repack(!no_repack);
        if let Some(device) = offload.device {
            options = options.device(device.to_string());
        }
        if let Some(layers) = offload.layers {
            options = options.gpu_layers(if let Layers::Count(count) = layers { Some(count) } else { None });
        }
        if let Some(mode) = offload.openvino.mode {
            options = options.openvino_mode(mode.to_string());
        }
        if let Some(requant) = offload.openvino.requant {
            options = options.openvino_requant(requant.to_string());
        }
        if let Some(zero_points) = offload.openvino.zero_points {
            options = options.openvino_zero_points(zero_points.to_string());
        }
        options
            .experts_on_cpu(offload.cpu_expert_layers)
            .cache_on_cpu(offload.keeps_cache)
            .projector_on_cpu(offload.keeps_projector)
    }
}

#[derive(clap::Args)]
pub struct BatchFlags {
    /// The most tokens to compute at once [default: 512] [also -ub]
    #[arg(long, value_name = "N")]
    ubatch_size: Option<NonZeroUsize>,

    /// The same; if both are given, the lower one counts
    #[arg(short, long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,

    /// Compute from the mapped file, which is slower but takes little memory [default: if memory is short] [also -nr]
    #[arg(long)]
    no_repack: bool,

    /// Repack the weights that fit in memory, as is the default
    // It starts as true, so that LLAMA_ARG_REPACK=0 can turn it off.
    #[arg(long, overrides_with = "no_repack", default_value_t = true, hide_short_help = true)]
    repack: bool,

    /// No effect: attention is always fused [also -fa]
    #[arg(long, value_name = "on|off|auto", num_args = 0..=1)]
    flash_attn: Option<String>,

    #[command(flatten)]
    gpu: GpuFlags,
}

impl BatchFlags {
    pub fn options(&self) -> LoadOptions {
        let batch_size = [self.ubatch_size, self.batch_size].into_iter().flatten().min().map_or(0, NonZeroUsize::get);
        let no_repack = self.no_repack || !self.repack;
        LoadOptions { batch_size, no_repack, offload: self.gpu.offload(), ..LoadOptions::default() }
    }

    pub fn offloads(&self) -> Vec<Offload> {
        self.gpu.offloads()
    }
}

/// llama.cpp's flags take -1 for "no limit" or "automatic".
pub fn non_negative(value: isize) -> Option<usize> {
    value.try_into().ok()
}
