//! Why a file does not make a model. The caller adds the file's name.

/// The result of building a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a model file, worded for the person who has to mend it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Gguf(#[from] chaski_gguf::Error),
    #[error("the architecture {name:?} is not supported; use a model of one of these: {known}")]
    Architecture { name: String, known: String },
    #[error("{0} is not supported; use another model")]
    Unsupported(String),
    #[error("it is not a projector; give the model's mmproj file")]
    NoProjector,
    #[error("it is a projector, not a model; give it with --mmproj, beside its model")]
    OnlyProjector,
    #[error("projectors of the type {name:?} are not supported; use one of these: {known}")]
    ProjectorType { name: String, known: String },
    #[error("the projector does not fit the model: {0}; use the projector that was published with the model")]
    Misfit(String),
    /// The fault is in the `index`th adapter, so the caller adds the name of that file.
    #[error("{cause}")]
    Adapter { index: usize, cause: Box<Error> },
    #[error("it is not an adapter; give a LoRA adapter, as a GGUF file or a PEFT folder")]
    NoAdapter,
    #[error("it is an adapter, not a model; give it with --lora, beside its base model")]
    OnlyAdapter,
    #[error("the adapter cannot be used: {0}; use another adapter, or merge this one into its model")]
    BadAdapter(String),
    #[error("the adapter does not fit the model: {0}; use the base model that it was trained on")]
    AdapterMisfit(String),
    #[error("it holds no weights; a vocabulary-only file can tokenize, but running needs the whole model")]
    NoWeights,
    #[error("tensor {0:?} is missing; download or convert the model again")]
    MissingTensor(String),
    #[error("tensor {name:?} has the shape {found:?} instead of {expected:?}; download or convert the model again")]
    Shape { name: String, expected: Vec<usize>, found: Vec<usize> },
    #[error("tensor {name:?} must hold {rule}; download or convert the model again")]
    Values { name: String, rule: &'static str },
    #[error("metadata key {key:?} is {value}, but must be {rule}; download or convert the model again")]
    Setting { key: String, value: String, rule: String },
}
