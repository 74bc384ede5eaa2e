//! How a family of models writes its reasoning and its tool calls.

use super::Marker;

/// The tags around reasoning, with the white space that is usual beside them.
#[derive(Debug, PartialEq)]
pub struct ReasoningTags {
    /// Before it.
    pub open: &'static str,
    /// After it.
    pub close: &'static str,
    /// The headers of content, of which one must come. In most families content has none.
    pub content_open: &'static [&'static str],
    /// Where the template looks for the reasoning of an earlier message.
    pub field: ReasoningField,
}

/// Where a message holds its reasoning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReasoningField {
    /// In `reasoning_content`.
    ReasoningContent,
    /// In `thinking`.
    Thinking,
    /// In a part of the content.
    Part,
}

/// Calls are written `opening NAME after_name ARGUMENTS after_arguments`, then any number of times `between NAME …`, and
/// then `close`.
///
/// Each text is a [`Marker`]'s pattern. A list holds alternatives, the usual one first.
#[derive(Debug, PartialEq)]
#[allow(missing_docs, reason = "the type's description shows their places")]
pub struct CallFormat {
    /// The family, for logs.
    pub name: &'static str,
    /// Each in two halves. Once the first is written, a call has begun.
    pub openings: &'static [[&'static str; 2]],
    pub after_name: &'static [&'static str],
    pub arguments: Arguments,
    pub after_arguments: &'static [&'static str],
    /// If there is none, each call opens as the first does.
    pub between: &'static [&'static str],
    pub close: &'static str,
    /// Whether a call may begin in the middle of content, and not only in place of it.
    pub follows_content: bool,
    /// Whether the usual opening ends reasoning too. Models of other families draft calls while they think.
    pub ends_reasoning: bool,
    /// A text that the template may end a prompt with, and the header of the reply that it has then left out.
    pub lost_header: Option<[&'static str; 2]>,
}

/// How the arguments of a call are written.
#[derive(Debug, PartialEq)]
pub enum Arguments {
    /// As a JSON object.
    Json,
    /// As JSON, but with bare keys in sorted order, and with strings unescaped between two of this mark.
    Marked(&'static str),
    /// One by one, between tags.
    Pairs(Pairs),
}

/// An argument is `before_key KEY after_key VALUE after_value`. A string is written as it is, and all else as JSON.
#[derive(Debug, PartialEq)]
#[allow(missing_docs, reason = "the type's description shows their places")]
pub struct Pairs {
    pub before_key: &'static str,
    pub after_key: &'static str,
    /// In place of `after_key` if the value is no string. Without it, only the schema tells `1` from `"1"`.
    pub after_key_of_json: Option<&'static str>,
    pub after_value: &'static str,
    /// Whether a line break on either side of a value is layout.
    pub is_padded: bool,
}

impl CallFormat {
    /// The ways from the start of the calls to the first name.
    pub fn before_first_name(&self) -> impl Iterator<Item = String> {
        self.openings.iter().map(|halves| halves.concat())
    }

    /// The ways from the end of a call to the next name.
    pub fn before_next_name(&self) -> Vec<String> {
        match self.between {
            [] => self.before_first_name().map(|opening| format!("\n{opening}")).collect(),
            between => between.iter().map(|&pattern| pattern.to_owned()).collect(),
        }
    }

    /// Calls as a model would write them, from their names and their arguments' JSON.
    pub(crate) fn write<'a>(&self, calls: impl IntoIterator<Item = (&'a str, String)>) -> String {
        let [after_name, end] = [self.after_name[0], self.after_arguments[0]].map(Marker::written);
        let calls = Vec::from_iter(calls.into_iter().map(|(name, json)| format!("{name}{after_name}{json}{end}")));
        let [opening, between] = [&self.openings[0].concat(), &self.before_next_name()[0]].map(|p| Marker::written(p));
        opening + &calls.join(&between) + &Marker::written(self.close)
    }
}
