//! The settings of speculative decoding.

use std::ffi::OsStr;

use chaski_devices::Layers;

use super::LoadOptions;

/// Drafts are guesses at a reply's next tokens, which one step checks all at once. On the CPU they never change a reply.
impl LoadOptions {
    /// Drafts what followed the latest tokens earlier in the context, which pays where a reply repeats its prompt.
    pub fn ngram_drafts(mut self, is_on: bool) -> Self {
        self.inner.drafts.ngrams = is_on;
        self
    }

    /// Drafts with a small model, named as the main one is. One with another vocabulary is refused.
    pub fn draft_model(self, model: impl AsRef<OsStr>) -> Self {
        Self { draft_model: Some(model.as_ref().to_owned()), ..self }
    }

    /// The most tokens in a draft, up to 1024. Here zero is not the default, but turns drafts off.
    pub fn draft_max_tokens(mut self, tokens: usize) -> Self {
        self.inner.drafts.max_len = Some(tokens);
        self
    }

    /// A draft with fewer tokens is not checked. Above zero, the draft model drafts whether or not that pays.
    pub fn draft_min_tokens(mut self, tokens: usize) -> Self {
        self.inner.drafts.min_len = tokens;
        self
    }

    /// Ends the draft model's draft before a token that it finds less likely than this.
    pub fn draft_min_probability(mut self, probability: f32) -> Self {
        self.inner.drafts.min_probability = Some(probability);
        self
    }

    /// The draft model's threads. By default it shares those of the main model.
    pub fn draft_threads(mut self, threads: usize) -> Self {
        self.inner.drafts.threads = threads;
        self
    }

    /// What the draft model runs on, if not the main model's [`device`](Self::device).
    pub fn draft_device(self, name: impl Into<String>) -> Self {
        Self { draft_device: Some(name.into()), ..self }
    }

    /// How many of its layers go on the GPU. `None` is as many as fit.
    pub fn draft_gpu_layers(mut self, layers: impl Into<Option<usize>>) -> Self {
        self.inner.drafts.layers = Some(layers.into().map_or(Layers::Fitting, Layers::Count));
        self
    }
}
