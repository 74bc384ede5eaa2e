//! Images and audio in a prompt.

use chaski_engine::Placed;
use chaski_media::{Decoders, Modality};
use chaski_models::{Piece, Placeholder, Projector};
use chaski_text::{Passage, PromptWriter, Slot, Token, Tokenizer};

use crate::Language;

/// What the engine continues.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// All of it, with placeholders where media stand.
    pub tokens: Vec<Token>,
    /// The media, in order.
    pub media: Vec<Placed>,
}

impl From<Vec<Token>> for Prompt {
    fn from(tokens: Vec<Token>) -> Self {
        Self { tokens, media: Vec::new() }
    }
}

/// An image or a recording, decoded and cut up for the model's encoder.
#[derive(Clone, Debug)]
pub struct Attachment {
    pub(crate) slot: Slot<'static>,
    pieces: Vec<Piece>,
}

/// Why a file cannot go into a prompt. The caller adds which file it is.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum MediaError {
    #[error(transparent)]
    Decoding(#[from] chaski_media::Error),
    #[error(
        "{0} input is not supported, since there is no {0} projector; if the model has one, give its mmproj file with --mmproj"
    )]
    NoProjector(Modality),
    #[error("{}", chaski_engine::Error::OnlyTranscribes)]
    OnlyTranscribes,
    #[error("{0} input is not supported, since the projector has no {0} encoder; leave it out, or use another model")]
    NoEncoder(Modality),
    #[error("the audio is too short to make a token; give a longer recording")]
    TooShort,
    #[error(
        "the media up to here make {len} tokens, but the context holds {context_len}; give fewer or smaller ones, \
         lower --image-max-tokens, or raise -c"
    )]
    TooMany { len: usize, context_len: usize },
}

impl Attachment {
    /// How many rows the encoder makes of it.
    pub fn rows(&self) -> usize {
        self.pieces.iter().map(|piece| if let Piece::Media(media) = piece { media.len } else { 0 }).sum()
    }
}

impl Language {
    /// What stands for this kind of media in a prompt's text, if the model takes it.
    pub(crate) fn slot(&self, modality: Modality) -> Result<Slot<'static>, MediaError> {
        if self.transcriber.is_some() {
            return Err(MediaError::OnlyTranscribes);
        }
        let projector = self.projector().ok_or(MediaError::NoProjector(modality))?;
        let Placeholder { token, frame, .. } =
            projector.placeholder(modality).ok_or(MediaError::NoEncoder(modality))?;
        Ok(Slot { token, frame })
    }

    /// Whether the model takes this kind of media.
    pub fn takes(&self, modality: Modality) -> bool {
        self.slot(modality).is_ok()
    }

    /// Decodes a file that comes after the `earlier` ones in a prompt, unless they overflow the context together.
    pub fn attachment(
        &self,
        decoders: &dyn Decoders,
        modality: Modality,
        bytes: &[u8],
        earlier: &[Attachment],
        context_len: usize,
    ) -> Result<Attachment, MediaError> {
        let slot = self.slot(modality)?;
        let projector = self.projector().ok_or(MediaError::NoProjector(modality))?;
        let pieces = match modality {
            Modality::Image => projector.image(&decoders.image(bytes)?),
            Modality::Audio => projector.audio(&decoders.audio(bytes, projector.audio_duration(context_len))?),
        };
        let attachment = Attachment { slot, pieces: pieces.ok_or(MediaError::NoEncoder(modality))? };
        match earlier.iter().chain([&attachment]).map(Attachment::rows).sum() {
            _ if attachment.rows() == 0 => Err(MediaError::TooShort),
            len if len > context_len => Err(MediaError::TooMany { len, context_len }),
            _ => Ok(attachment),
        }
    }

    /// Each attachment comes after the passage of the same index.
    pub(crate) fn interleave(&self, passages: &[Passage], attachments: &[Attachment]) -> Prompt {
        let (mut writer, mut held) = (PromptWriter::new(self.tokenizer()), Vec::new());
        for (index, passage) in passages.iter().enumerate() {
            writer.write(passage);
            let Some(Attachment { slot, pieces }) = attachments.get(index) else { break };
            let token = self.tokenizer().control(slot.token).expect("it was checked at load");
            for piece in pieces {
                match piece {
                    Piece::Text(text) => writer.write(&text.as_str().into()),
                    Piece::Media(media) => {
                        writer.hold(token, media.len);
                        held.push(media.clone());
                    }
                }
            }
        }
        let (mut tokens, starts) = writer.finish();
        self.close_prompt(&mut tokens);
        Prompt { tokens, media: starts.into_iter().zip(held).map(|(start, media)| Placed { start, media }).collect() }
    }
}

fn placeholders(projector: &Projector) -> impl Iterator<Item = Placeholder> {
    [Modality::Image, Modality::Audio].into_iter().filter_map(|kind| projector.placeholder(kind))
}

fn placeholder_tags(projector: &Projector) -> impl Iterator<Item = &'static str> {
    let tags =
        placeholders(projector).flat_map(|Placeholder { token, frame: [before, after], .. }| [token, before, after]);
    tags.filter(|tag| !tag.is_empty())
}

/// How the tokens start that only a template or the projector may write.
pub(crate) fn media_tags(projector: &Projector) -> Vec<&'static str> {
    placeholder_tags(projector)
        .chain(placeholders(projector).flat_map(|placeholder| placeholder.inner).copied())
        .collect()
}

/// The widths alone can agree by chance, as those of a model and of the one that it was tuned from do.
pub(crate) fn check_vocabulary(projector: &Projector, tokenizer: &Tokenizer) -> Result<(), chaski_models::Error> {
    let missing = placeholder_tags(projector).find(|tag| tokenizer.control(tag).is_none());
    missing.map_or(Ok(()), |tag| Err(chaski_models::Error::Misfit(format!("the model has no token {tag}"))))
}
