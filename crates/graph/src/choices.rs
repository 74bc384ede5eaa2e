//! What a user chooses by name.

/// A name that is none of the choices.
#[derive(Debug, thiserror::Error)]
#[error("{name:?} is no {what}; choose from {known}")]
pub struct UnknownChoice {
    name: String,
    what: &'static str,
    known: String,
}

impl UnknownChoice {
    /// `what` is the kind of thing that the `known` names name.
    pub fn new(name: &str, what: &'static str, known: &[&str]) -> Self {
        Self { name: name.to_owned(), what, known: known.join(", ") }
    }
}

/// Gives an enum's variants the names that they are written as, and read from in any case.
#[macro_export]
macro_rules! named {
    ($type:ident, $what:literal: $($variant:ident = $name:literal),*) => {
        impl $type {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $name),* })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::UnknownChoice;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                let found = Self::ALL.iter().copied().find(|choice| choice.to_string().eq_ignore_ascii_case(name));
                found.ok_or_else(|| $crate::UnknownChoice::new(name, $what, &[$($name),*]))
            }
        }
    };
}

/// How the rows of a text become its result. The order is that of GGUF's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Every row's embedding.
    None,
    /// The mean of the embeddings.
    Mean,
    /// The first row's embedding.
    Cls,
    /// The last row's embedding.
    Last,
    /// A classifier's logits: at the first row of an encoder, and at the last of a decoder.
    Rank,
}
named!(Pooling, "pooling type": None = "none", Mean = "mean", Cls = "cls", Last = "last", Rank = "rank");
