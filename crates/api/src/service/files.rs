//! The images and audio of a request. Decoding one can take seconds and much memory, so the caller says when.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use chaski_media::{Decoders, Modality};
use chaski_text::Slot;
use percent_encoding::percent_decode_str;

use super::{Answer, Body, Fault, FaultKind, Result, Service};
use crate::{Attachment, MediaError};

/// llama-server's.
const MARKER: &str = "<__media__>";
/// Only files may fill the larger body that a request with media is allowed, since text takes far more memory.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_FILES: usize = 256;
const MAX_LINKS: usize = 32;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A file that a request has or links to.
pub struct File {
    /// Where in the request it is.
    field: String,
    modality: Modality,
    pub slot: Slot<'static>,
    source: Source,
}

enum Source {
    Bytes(Vec<u8>),
    Link(String),
}

impl Service {
    /// The kinds of media that the model takes.
    pub fn modalities(&self) -> Vec<Modality> {
        [Modality::Image, Modality::Audio].into_iter().filter(|&modality| self.language.takes(modality)).collect()
    }

    /// Where a file goes in a raw prompt.
    pub fn media_marker(&self) -> &str {
        self.options.media_marker.as_deref().unwrap_or(MARKER)
    }

    /// Reads base64, a `data:` URL, a link or an enclosed file's name. Without a `modality`, the bytes tell.
    pub(super) fn file(&self, body: &Body, field: String, modality: Option<Modality>, text: &str) -> Result<File> {
        let (source, field) = match body.take_file(text) {
            Some(bytes) => (Source::Bytes(bytes), text.to_owned()),
            None => (Source::parse(text.trim()).map_err(|cause| Fault::field(&field, cause))?, field),
        };
        let found = if let Source::Bytes(bytes) = &source { Modality::of(bytes) } else { None };
        let modality = modality.or(found).unwrap_or(Modality::Image);
        let slot = self.language.slot(modality).map_err(|cause| Fault::field(&field, cause))?;
        let file = File { field, modality, slot, source };
        if file.link().is_some() && !self.options.fetches_media {
            let advice = "send the file as a data: URL, or start the server with --media-urls";
            return Err(Fault::field(file.field, format_args!("this server fetches no URLs; {advice}")));
        }
        Ok(file)
    }
}

impl Source {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let starts = |scheme: &str| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
        if starts("http://") || starts("https://") {
            return Ok(Self::Link(text.to_owned()));
        }
        let (digits, complaint) = if starts("data:") {
            let digits = text.split_once(',').map_or("", |(_, digits)| digits);
            (digits, "the data: URL is not valid; write data:TYPE;base64, and then the whole file in base64")
        } else {
            (text, "it is neither a data: URL nor base64; send the file's content, since paths are never read")
        };
        let digits = Vec::from_iter(percent_decode_str(digits).filter(|digit| !digit.is_ascii_whitespace()));
        BASE64.decode(digits).ok().filter(|bytes| !bytes.is_empty()).map(Self::Bytes).ok_or(complaint)
    }
}

impl File {
    fn link(&self) -> Option<&str> {
        if let Source::Link(url) = &self.source { Some(url) } else { None }
    }

    fn fault(&self, cause: MediaError) -> Fault {
        let mut fault = Fault::field(&self.field, &cause);
        if let MediaError::TooMany { len, context_len } = cause {
            fault.kind = FaultKind::ContextExceeded { prompt_len: len, context_len };
        }
        fault
    }
}

type Sequel = Box<dyn FnOnce(&[Attachment]) -> Result<Answer> + Send>;

/// A request with at least one file left to decode.
pub struct Decoding {
    service: Arc<Service>,
    files: VecDeque<File>,
    decoded: Vec<Attachment>,
    then: Sequel,
}

impl Decoding {
    /// Answers with `then`, once the files are decoded.
    pub(super) fn start(
        service: &Arc<Service>,
        files: Vec<File>,
        then: impl FnOnce(&[Attachment]) -> Result<Answer> + Send + 'static,
    ) -> Result<Answer> {
        Fault::at_most(files.len(), MAX_FILES, "images and recordings")?;
        Fault::at_most(files.iter().filter_map(File::link).count(), MAX_LINKS, "links to media")?;
        Self { service: service.clone(), files: files.into(), decoded: Vec::new(), then: Box::new(then) }.go_on()
    }

    /// The URL of the next file, if that is still to be fetched.
    pub fn link(&self) -> Option<&str> {
        self.files[0].link()
    }

    /// Takes what came of fetching the [`link`](Self::link).
    pub fn fetched(&mut self, outcome: Result<Vec<u8>, impl Display>) -> Result<()> {
        let file = &mut self.files[0];
        file.source = Source::Bytes(outcome.map_err(|cause| Fault::field(&file.field, cause))?);
        Ok(())
    }

    /// Decodes the next file, and tells how many rows it makes.
    pub fn step(mut self, decoders: &dyn Decoders) -> Result<(usize, Answer)> {
        let file = self.files.pop_front().expect("a file is left");
        let Source::Bytes(bytes) = &file.source else { return Err(Fault::field(file.field, "it was not fetched")) };
        let Service { language, limits, .. } = &*self.service;
        let attachment = language.attachment(decoders, file.modality, bytes, &self.decoded, limits.context_len);
        let attachment = attachment.map_err(|cause| file.fault(cause))?;
        let rows = attachment.rows();
        self.decoded.push(attachment);
        Ok((rows, self.go_on()?))
    }

    fn go_on(self) -> Result<Answer> {
        if self.files.is_empty() { (self.then)(&self.decoded) } else { Ok(Answer::Decoding(self)) }
    }
}
