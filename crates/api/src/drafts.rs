//! The options of speculative decoding, and the checks of a draft model.

use chaski_devices::{DeviceChoice, Layers};
use chaski_engine::{DraftModel, Drafting};
use chaski_graph::CacheTypes;
use chaski_models::{Logits, Model};
use chaski_text::{Token, Tokenizer};

use crate::{Error, NamedFile, Result};

/// How many tokens only one of the two models may have. Those of one family differ in their padding and their last tags.
const MAX_UNSHARED_TOKENS: usize = 128;

/// Where drafts come from, and how long they may be. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct DraftOptions {
    /// Drafts what followed the latest tokens earlier in the context.
    pub ngrams: bool,
    /// A small model that drafts.
    pub model: Option<NamedFile>,
    /// The most tokens in a draft; by default the engine's own bound.
    pub max_len: Option<usize>,
    /// A shorter draft is not checked. Above zero, the model drafts whether or not that pays.
    pub min_len: usize,
    /// The model's draft ends before a token that it finds less likely than this.
    pub min_probability: Option<f32>,
    /// Its threads; with zero it shares those of the main model.
    pub threads: usize,
    /// What it runs on; by default what the main model does.
    pub device: Option<DeviceChoice>,
    /// How many of its layers go on a GPU; by default as many as fit.
    pub layers: Option<Layers>,
    /// How its keys and values are stored.
    pub cache_types: CacheTypes,
}

impl DraftOptions {
    pub(crate) fn drafting(&self, model: Option<DraftModel>) -> Drafting {
        let default = Drafting::default();
        Drafting {
            ngrams: self.ngrams,
            model,
            max_len: self.max_len.unwrap_or(default.max_len.max(self.min_len)),
            min_len: self.min_len,
            min_probability: self.min_probability.unwrap_or(default.min_probability),
        }
    }
}

/// The draft model in `file`, if it can draft for `main`, whose tokenizer is `tokens`.
pub fn draft_model(file: &NamedFile, main: &Model, tokens: &Tokenizer) -> Result<Model> {
    let continues_text = |model: &Model| {
        model.logits == Logits::Vocabulary
            && !model.is_encoder
            && model.speech.is_none()
            && model.prompt_encoder.is_none()
    };
    let model = Model::new(&file.gguf)?;
    if !continues_text(main) || !continues_text(&model) {
        return Err(Error::DraftKind);
    }
    check_vocabulary(tokens, &Tokenizer::new(&file.gguf.metadata)?).map(|()| model)
}

fn check_vocabulary(main: &Tokenizer, draft: &Tokenizer) -> Result<()> {
    let mut unshared = 0;
    for token in 0..main.vocab_size().max(draft.vocab_size()) as Token {
        match [main.piece(token), draft.piece(token)] {
            [ours, theirs] if ours == theirs => {}
            [[], _] | [_, []] => unshared += 1,
            // A tuned model gives new names to tokens that its base has reserved.
            _ if main.is_control(token) && draft.is_control(token) => {}
            pieces => {
                let [ours, theirs] = pieces.map(String::from_utf8_lossy);
                return Err(Error::DraftVocabulary(format!("its token {token} is {theirs:?} instead of {ours:?}")));
            }
        }
    }
    match unshared {
        ..=MAX_UNSHARED_TOKENS => Ok(()),
        _ => Err(Error::DraftVocabulary(format!("{unshared} tokens are in only one of the two"))),
    }
}
