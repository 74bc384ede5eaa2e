//! The flags of speculative decoding, by llama.cpp's present names and its older ones.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, ensure};
use chaski_api::{DraftOptions, NamedFile};
use chaski_devices::{DeviceChoice, Layers};
use chaski_hub::Hub;

use crate::flags::non_negative;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Source {
    None,
    #[value(aliases = ["ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"])]
    Ngram,
    #[value(alias = "draft-simple")]
    Draft,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Drafts (on the CPU these never change the result)")]
pub struct DraftFlags {
    /// Where drafts come from: ngram for the context, draft for the draft model, or both with a comma
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    spec_type: Vec<Source>,

    /// The same as --spec-type ngram
    #[arg(long, hide_short_help = true)]
    spec_default: bool,

    /// Draft with a small model that has the same vocabulary, named as MODEL is [also -md, -hfd]
    #[arg(long, aliases = ["model-draft", "spec-draft-hf", "hf-repo-draft"], value_name = "MODEL")]
    spec_draft_model: Option<OsString>,

    /// The most tokens in a draft; within that its length adapts
    #[arg(long, aliases = ["draft", "draft-n", "draft-max"], value_name = "N")]
    spec_draft_n_max: Option<usize>,

    /// Check no draft that has fewer; above 0, the draft model drafts whether or not that pays
    #[arg(long, aliases = ["draft-min", "draft-n-min"], value_name = "N")]
    spec_draft_n_min: Option<usize>,

    /// End the draft model's draft before a token that it finds less likely than this
    #[arg(long, alias = "draft-p-min", value_name = "P")]
    spec_draft_p_min: Option<f32>,

    /// The draft model's threads [default: it shares those of MODEL] [also -td]
    #[arg(long, alias = "threads-draft", value_name = "N", allow_negative_numbers = true)]
    spec_draft_threads: Option<isize>,

    /// What it runs on [default: --device] [also -devd]
    #[arg(long, alias = "device-draft", value_name = "DEVICE")]
    spec_draft_device: Option<DeviceChoice>,

    /// How many of its layers go on the GPU [default: as many as fit] [also -ngld]
    #[arg(long, aliases = ["gpu-layers-draft", "n-gpu-layers-draft"], value_name = "N", allow_negative_numbers = true)]
    spec_draft_ngl: Option<Layers>,
}

impl DraftFlags {
    /// Without the draft model, which [`open`](Self::open) gives.
    pub fn options(&self) -> Result<DraftOptions> {
        ensure!(
            self.spec_draft_model.is_some() || !self.spec_type.contains(&Source::Draft),
            "--spec-type draft needs a draft model; give one with -md, or use --spec-type ngram"
        );
        Ok(DraftOptions {
            ngrams: self.spec_default || self.spec_type.contains(&Source::Ngram),
            max_len: self.spec_draft_n_max,
            min_len: self.spec_draft_n_min.unwrap_or(0),
            min_probability: self.spec_draft_p_min,
            threads: self.spec_draft_threads.and_then(non_negative).unwrap_or(0),
            device: self.spec_draft_device,
            layers: self.spec_draft_ngl,
            ..DraftOptions::default()
        })
    }

    /// The draft model, downloaded and imported if need be.
    pub fn open(&self, hub: &Hub) -> Result<Option<NamedFile>> {
        self.model().map(|name| Ok(NamedFile::open(name, &hub.resolve(name)?)?)).transpose()
    }

    /// Both, for the public API.
    pub fn add_to(&self, options: chaski::LoadOptions, hub: &Hub) -> Result<chaski::LoadOptions> {
        let DraftOptions { ngrams, max_len, min_len, min_probability, threads, device, layers, .. } = self.options()?;
        let mut options = options.ngram_drafts(ngrams).draft_min_tokens(min_len).draft_threads(threads);
        if let Some(name) = self.model() {
            options = options.draft_model(hub.resolve(name)?);
        }
        if let Some(tokens) = max_len {
            options = options.draft_max_tokens(tokens);
        }
        if let Some(probability) = min_probability {
            options = options.draft_min_probability(probability);
        }
        if let Some(device) = device {
            options = options.draft_device(device.to_string());
        }
        if let Some(layers) = layers {
            options = options.draft_gpu_layers(if let Layers::Count(count) = layers { Some(count) } else { None });
        }
        Ok(options)
    }

    /// To name one turns it on, unless the only type is `none`.
    fn model(&self) -> Option<&OsStr> {
        self.spec_draft_model.as_deref().filter(|_| self.spec_type != [Source::None])
    }
}
