//! Raw prompts and inputs, in the shapes that llama-server takes. They are the caller's own, so control tokens count.

use std::sync::Arc;

use chaski_text::{EncodeOptions, Passage, Token, Tokenizer};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::files::MAX_TEXT_BYTES;
use super::{Answer, Body, Decoding, Fault, MAX_TASKS, Result, Service};
use crate::Attachment;

/// One prompt, or a list of them. A list of strings alone is a list of prompts.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a string, a list of token ids and strings, a content of text parts, or a list of such prompts"
)]
pub enum Prompts {
    One(Prompt),
    Many(Vec<Prompt>),
}

/// A text, token ids with any texts between them, or a text with media.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of token ids and strings")]
pub enum Prompt {
    Text(String),
    Parts(Vec<Part>),
    Marked {
        /// A text with the `media_marker` of `/props` where each file goes.
        prompt_string: String,
        /// Images or audio, in base64.
        multimodal_data: Option<Vec<String>>,
    },
    Content {
        /// Parts as in a message, which must all be text.
        #[serde(deserialize_with = "joined")]
        #[schemars(with = "Vec<TextPart>")]
        content: String,
    },
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct TextPart {
    text: String,
}

fn joined<'de, D: Deserializer<'de>>(parts: D) -> Result<String, D::Error> {
    Ok(Vec::<TextPart>::deserialize(parts)?.into_iter().map(|part| part.text).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Part {
    Token(Token),
    Text(String),
}

impl Prompts {
    pub fn into_list(self, field: &str) -> Result<Vec<Prompt>> {
        let list = match self {
            Self::One(Prompt::Parts(parts)) if parts.iter().all(|part| matches!(part, Part::Text(_))) => {
                parts.into_iter().map(|text| Prompt::Parts(vec![text])).collect()
            }
            Self::One(prompt) => vec![prompt],
            Self::Many(prompts) => prompts,
        };
        match list.len() {
            1..=MAX_TASKS => Ok(list),
            count => Err(Fault::field(field, format_args!("the list has {count} items; give 1 to {MAX_TASKS}"))),
        }
    }
}

impl Prompt {
    fn files(&self) -> &[String] {
        if let Self::Marked { multimodal_data: Some(files), .. } = self { files } else { &[] }
    }

    fn text_len(&self) -> usize {
        match self {
            Self::Text(text) | Self::Marked { prompt_string: text, .. } | Self::Content { content: text } => text.len(),
            Self::Parts(parts) => {
                parts.iter().map(|part| if let Part::Text(text) = part { text.len() } else { 0 }).sum()
            }
        }
    }

    /// For the routes that take no media.
    pub fn check_is_text(&self, field: &str) -> Result<()> {
        match self.files() {
            [] => Ok(()),
            _ => Err(Fault::field(field, "this route takes no images or audio; send text alone")),
        }
    }

    /// A text at the start goes through `opening`, which adds what the model expects around it.
    pub fn tokens(
        &self,
        tokenizer: &Tokenizer,
        parse_special: bool,
        opening: impl Fn(&str) -> Vec<Token>,
    ) -> Vec<Token> {
        let parts = match self {
            Self::Text(text) | Self::Marked { prompt_string: text, .. } | Self::Content { content: text } => {
                return opening(text);
            }
            Self::Parts(parts) => parts.iter().enumerate(),
        };
        let tokens = parts.flat_map(|(index, part)| match part {
            Part::Token(token) => vec![*token],
            Part::Text(text) if index == 0 => opening(text),
            Part::Text(text) => tokenizer.encode(text, EncodeOptions { add_special: false, parse_special }),
        });
        tokens.collect()
    }
}

/// Tokenizes each prompt when it is asked for.
pub type Tokenizing<'a> = &'a mut dyn ExactSizeIterator<Item = Result<crate::Prompt>>;

impl Service {
    /// Answers with `then`, once the prompts' files are decoded.
    pub(super) fn with_prompts(
        self: &Arc<Self>,
        body: &Body,
        mut prompts: Vec<Prompt>,
        then: impl FnOnce(&Arc<Self>, Tokenizing) -> Result<Answer> + Send + 'static,
    ) -> Result<Answer> {
        Fault::at_most(prompts.iter().map(Prompt::text_len).sum(), MAX_TEXT_BYTES, "bytes of text")?;
        let (mut files, is_list, marker) = (Vec::new(), prompts.len() > 1, self.media_marker());
        for (index, prompt) in prompts.iter_mut().enumerate() {
            let Prompt::Marked { prompt_string, multimodal_data } = prompt else { continue };
            let name = if is_list { format!("prompt[{index}]") } else { "prompt".to_owned() };
            let (markers, sources) = (prompt_string.matches(marker).count(), multimodal_data.get_or_insert_default());
            if markers != sources.len() {
                let cause =
                    format!("it has {} files and {markers} markers; write {marker} once for each", sources.len());
                return Err(Fault::field(name, cause));
            }
            for (index, source) in sources.iter_mut().enumerate() {
                let field = format!("{name}.multimodal_data[{index}]");
                files.push(self.file(body, field, None, &std::mem::take(source))?);
            }
        }
        let service = self.clone();
        Decoding::start(self, files, move |mut attachments| {
            let mut tokenizing = prompts.iter().map(|prompt| {
                let own = attachments.split_off(..prompt.files().len()).expect("each file is decoded");
                Ok(service.raw_prompt(prompt, own))
            });
            then(&service, &mut tokenizing)
        })
    }

    fn raw_prompt(&self, prompt: &Prompt, attachments: &[Attachment]) -> crate::Prompt {
        let language = &self.language;
        let (Prompt::Marked { prompt_string, .. }, [_, ..]) = (prompt, attachments) else {
            return prompt.tokens(language.tokenizer(), true, |text| language.text_prompt(text)).into();
        };
        let mut passages = Vec::from_iter(prompt_string.split(self.media_marker()).map(Passage::from));
        for (index, [before, after]) in attachments.iter().map(|attachment| attachment.slot.frame).enumerate() {
            passages[index].text.push_str(before);
            passages[index + 1].text.insert_str(0, after);
        }
        language.interleave(&passages, attachments)
    }
}
