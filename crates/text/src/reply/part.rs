//! The pieces that a reply is parsed into.

/// A stretch of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// More of what the model thinks.
    Reasoning(String),
    /// More of what it says.
    Content(String),
    /// A tool call begins.
    Call {
        /// How many came before it in the reply.
        index: usize,
        /// What its result will refer to.
        id: String,
        /// The tool.
        name: String,
    },
    /// More of a call's arguments, which join to a JSON object.
    Arguments {
        /// That of the latest call.
        index: usize,
        /// The next piece.
        json: String,
    },
}

impl Part {
    /// Adds it to `parts`, joined to the last if that is of its kind. An empty part adds nothing.
    pub fn add_to(self, parts: &mut Vec<Self>) {
        match (parts.last_mut(), self) {
            (_, Self::Reasoning(text) | Self::Content(text) | Self::Arguments { json: text, .. })
                if text.is_empty() => {}
            (Some(Self::Reasoning(text)), Self::Reasoning(more))
            | (Some(Self::Content(text)), Self::Content(more))
            | (Some(Self::Arguments { json: text, .. }), Self::Arguments { json: more, .. }) => *text += &more,
            (_, part) => parts.push(part),
        }
    }
}
