//! What can be wrong with a vocabulary, a template or a chat. The caller adds the file's name.

/// The result of building a tokenizer or rendering a chat.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault, worded for the person who has to mend it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Gguf(#[from] chaski_gguf::Error),
    #[error("the tokenizer {0:?} is not supported; use a model whose tokenizer is gpt2, llama, gemma4, t5 or bert")]
    UnknownTokenizer(String),
    #[error(
        "the word splitter {0:?} (tokenizer.ggml.pre) is not supported; use a newer chaski or a model of another family"
    )]
    UnknownSplitter(String),
    #[error("the file does not name its word splitter (tokenizer.ggml.pre); convert the model again")]
    MissingSplitter,
    #[error("the chat template is not valid ({0}); correct it or use another template")]
    InvalidTemplate(String),
    #[error("the chat template refuses these messages: {0}")]
    Refused(String),
    #[error("the chat template failed on these messages ({0}); change them or use another template")]
    Render(String),
    #[error("the chat template does not show each image and recording once; put them in a user's message")]
    HiddenMedia,
    #[error("this model cannot rerank, because {0}; use a reranker, such as cross-encoder/ms-marco-MiniLM-L6-v2")]
    CannotRerank(String),
}

impl Error {
    /// Whether the messages are at fault, and not the model.
    pub fn blames_messages(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Render(_) | Self::HiddenMedia)
    }

    pub(crate) fn damaged(cause: String) -> Self {
        chaski_gguf::Error::Damaged(cause).into()
    }
}
