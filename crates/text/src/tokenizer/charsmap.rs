//! SentencePiece's normalization rules, which a file carries as a trie from characters to their replacements.

use chaski_gguf::{Array, Metadata, Value};
use unicode_categories::UnicodeCategories;

use crate::{Error, Result};

const KEY: &str = "tokenizer.ggml.precompiled_charsmap";
/// Hugging Face looks a character up together with its marks only if they are no longer than this.
const MAX_CLUSTER_BYTES: usize = 5;
/// Far above the longest that Unicode has. It bounds how much a text can grow.
const MAX_REPLACEMENT_BYTES: usize = 128;

/// Without rules, it changes nothing.
#[derive(Default)]
pub(super) struct Charsmap {
    /// A double array: a node's child for a byte is at its index, XOR its offset, XOR that byte.
    nodes: Vec<Node>,
    /// Each ends in a zero.
    replacements: String,
}

#[derive(Clone, Copy)]
struct Node(u32);

impl Node {
    /// The byte that leads here. For a leaf it is above any byte.
    fn label(self) -> u32 {
        self.0 & 0x8000_00FF
    }

    fn offset(self) -> usize {
        ((self.0 >> 10) << if self.0 & 0x200 == 0 { 0 } else { 8 }) as usize
    }

    /// The leaf is the child for a zero.
    fn has_leaf(self) -> bool {
        self.0 & 0x100 != 0
    }

    /// Where a leaf's replacement starts.
    fn value(self) -> usize {
        (self.0 & 0x7FFF_FFFF) as usize
    }
}

impl Charsmap {
    pub fn read(metadata: &Metadata) -> Result<Self> {
        let rules = match metadata.value(KEY) {
            None => Some(Self::default()),
            Some(Value::Array(Array::U8(bytes))) => Self::parse(bytes),
            Some(Value::Array(Array::I8(bytes))) => Self::parse(&Vec::from_iter(bytes.iter().map(|&byte| byte as u8))),
            Some(_) => None,
        };
        rules.ok_or_else(|| Error::damaged(format!("{KEY} does not hold SentencePiece's rules")))
    }

    /// The trie's size, the trie, and the replacements.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (size, rest) = bytes.split_first_chunk()?;
        let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        let nodes = trie.as_chunks().0.iter().map(|&node| Node(u32::from_le_bytes(node))).collect();
        let are_short = replacements.split(|&byte| byte == 0).all(|text| text.len() <= MAX_REPLACEMENT_BYTES);
        are_short.then_some(Self { nodes, replacements: str::from_utf8(replacements).ok()?.to_owned() })
    }

    pub fn normalize(&self, mut text: &str) -> String {
        let mut normal = String::with_capacity(text.len());
        while let Some((cluster, rest)) = split_cluster(text) {
            if cluster.len() <= MAX_CLUSTER_BYTES
                && let Some(replacement) = self.find(cluster)
            {
                normal += replacement;
            } else {
                for letter in cluster.split_inclusive(|_| true) {
                    normal += self.find(letter).unwrap_or(letter);
                }
            }
            text = rest;
        }
        normal
    }

    /// The replacement of the shortest start of `text` that has one.
    fn find(&self, text: &str) -> Option<&str> {
        let mut at = self.nodes.first()?.offset();
        for byte in text.bytes() {
            at ^= usize::from(byte);
            let node = self.nodes.get(at).filter(|node| byte != 0 && node.label() == u32::from(byte))?;
            at ^= node.offset();
            if node.has_leaf() {
                return self.replacements.get(self.nodes.get(at)?.value()..)?.split('\0').next();
            }
        }
        None
    }
}

/// The first character with the marks on it, and the rest. That is as much of a grapheme as can be short enough to matter.
fn split_cluster(text: &str) -> Option<(&str, &str)> {
    if text.starts_with("\r\n") {
        return Some(text.split_at(2));
    }
    let mut letters = text.char_indices();
    let (_, first) = letters.next()?;
    let joins = |letter: char| {
        !letter.is_ascii()
            && (letter.is_mark_nonspacing() || matches!(letter, '\u{200C}' | '\u{200D}' | '\u{FF9E}' | '\u{FF9F}'))
    };
    let end = letters.find(|&(_, letter)| !joins(letter) || first.is_other() && !joins(first));
    Some(text.split_at(end.map_or(text.len(), |(at, _)| at)))
}
