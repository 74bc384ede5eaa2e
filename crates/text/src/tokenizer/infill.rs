//! The tokens with which a code model fills in the middle of a file.

use crate::Token;

#[rustfmt::skip]
const SPELLINGS: [[&str; 3]; 9] = [
    ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"],
    ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"],
    ["<fim-prefix>", "<fim-suffix>", "<fim-middle>"],
    ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"],
    ["<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"],
    ["<|prefix|>", "<|suffix|>", "<|middle|>"],
    ["<|plamo:fim_prefix|>", "<|plamo:fim_suffix|>", "<|plamo:fim_middle|>"],
    ["▁<PRE>", "▁<SUF>", "▁<MID>"],
    HTML_LIKE,
];

/// These count only if the file marks them as control tokens.
const HTML_LIKE: [&str; 3] = ["<PRE>", "<SUF>", "<MID>"];

const REPOSITORIES: &[&str] = &["<|repo_name|>", "<|fim_repo|>", "<fim-repo>", "<reponame>", "<REPO>"];
const FILE_SEPARATORS: &[&str] = &["<|file_sep|>", "<|plamo:file_separator|>"];

/// The tokens that a model has for filling in the middle. Each is a control token.
#[derive(Clone, Copy, Debug, Default)]
pub struct InfillTokens {
    /// Begins the text before the gap.
    pub prefix: Option<Token>,
    /// Begins the text after it.
    pub suffix: Option<Token>,
    /// Begins the gap's text.
    pub middle: Option<Token>,
    /// Comes before the name of the project.
    pub repository: Option<Token>,
    /// Comes before the name of each file.
    pub file_separator: Option<Token>,
}

impl InfillTokens {
    /// Adds those that the file does not name, and that are known by their spelling.
    pub(super) fn or_well_known(self, control_named: impl Fn(&str) -> Option<Token>) -> Self {
        let mark = |place: usize| SPELLINGS.iter().find_map(|names| control_named(names[place]));
        let any_of = |names: &[&str]| names.iter().find_map(|name| control_named(name));
        Self {
            prefix: self.prefix.or_else(|| mark(0)),
            suffix: self.suffix.or_else(|| mark(1)),
            middle: self.middle.or_else(|| mark(2)),
            repository: self.repository.or_else(|| any_of(REPOSITORIES)),
            file_separator: self.file_separator.or_else(|| any_of(FILE_SEPARATORS)),
        }
    }

    /// Whether a token is one of these, or is spelled like one.
    pub(super) fn includes(&self, token: Token, text: &str) -> bool {
        let is_known = || SPELLINGS.as_flattened().contains(&text) || FILE_SEPARATORS.contains(&text);
        [self.prefix, self.suffix, self.middle, self.repository, self.file_separator].contains(&Some(token))
            || text.ends_with('>') && is_known() && !HTML_LIKE.contains(&text)
    }
}
