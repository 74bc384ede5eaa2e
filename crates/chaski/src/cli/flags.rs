//! The flags that several commands share.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use chaski::LoadOptions;
use chaski_hub::Hub;

use crate::terminal::Bars;

/// llama.cpp's short forms of several letters, which clap would read as several flags.
const SHORT_FORMS: [(&str, &str); 8] = [
    ("-hf", "--model"),
    ("-hfr", "--model"),
    ("-mu", "--model"),
    ("-ngl", "--n-gpu-layers"),
    ("-no-cnv", "--no-conversation"),
    ("-sys", "--system-prompt"),
    ("-sysf", "--system-prompt-file"),
    ("-ub", "--ubatch-size"),
];

pub fn expand_short_forms(args: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut flags_ended = false;
    args.map(move |arg| {
        flags_ended |= arg == "--";
        SHORT_FORMS.iter().find(|(short, _)| !flags_ended && arg == *short).map_or(arg, |(_, long)| long.into())
    })
}

#[derive(clap::Args)]
pub struct ModelFlags {
    /// A GGUF file, a Hugging Face folder, a URL, or owner/repo[:TYPE]
    #[arg(value_name = "MODEL", required_unless_present = "model")]
    positional: Option<OsString>,

    /// MODEL, as a flag [also -hf, -mu]
    #[arg(short, long, aliases = ["hf-repo", "model-url"], help_heading = "Model")]
    model: Option<OsString>,

    /// Use only what is in the cache
    #[arg(long, help_heading = "Model")]
    offline: bool,
}

impl ModelFlags {
    /// With `-m`, the first positional argument is not MODEL but whatever comes after it.
    pub fn take_next_positional(&mut self) -> Option<OsString> {
        self.positional.take_if(|_| self.model.is_some())
    }

    pub fn name(&self) -> Result<&OsStr> {
        if let (Some(model), Some(other)) = (&self.model, &self.positional) {
            bail!("two models were given, {} and {}; leave one out", model.display(), other.display());
        }
        self.model.as_deref().or(self.positional.as_deref()).context("no MODEL was given")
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
#[command(next_help_heading = "Speed (these never change the result)")]
pub struct SpeedFlags {
    /// The number of threads [default: one for each physical core]
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    threads: Option<isize>,

    #[command(flatten)]
    batch: BatchFlags,
}

impl SpeedFlags {
    pub fn options(&self) -> LoadOptions {
        self.batch.options().threads(self.threads.and_then(non_negative).unwrap_or(0))
    }
}

#[derive(clap::Args)]
pub struct BatchFlags {
    /// The most tokens to compute at once [default: 512] [also -ub]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), default_value_t = 512, hide_default_value = true)]
    ubatch_size: u32,

    /// A second limit on the same, as in llama.cpp; the lower one counts
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch_size: Option<u32>,

    /// No effect: all layers run on the CPU [also -ngl]
    #[arg(long, alias = "gpu-layers", value_name = "N", allow_negative_numbers = true)]
    n_gpu_layers: Option<String>,
}

impl BatchFlags {
    pub fn options(&self) -> LoadOptions {
        if self.n_gpu_layers.as_ref().is_some_and(|layers| layers != "0") {
            tracing::warn!("-ngl has no effect: all layers run on the CPU");
        }
        LoadOptions::new().batch_size(self.ubatch_size.min(self.batch_size.unwrap_or(u32::MAX)) as usize)
    }
}

/// llama.cpp's flags take -1 for "no limit" or "automatic".
pub fn non_negative(value: isize) -> Option<usize> {
    value.try_into().ok()
}
