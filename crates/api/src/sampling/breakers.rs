//! Finds DRY's sequence breakers in a vocabulary.

use std::collections::{BTreeMap, BTreeSet};

use chaski_engine::Breakers;
use chaski_text::{EncodeOptions, Token, Tokenizer};

use super::{InvalidField, at_most};

pub const DEFAULT_BREAKERS: [&str; 4] = ["\n", ":", "\"", "*"];
const MAX_BREAKERS: usize = 64;
/// The rest of a longer breaker is dropped, as in llama.cpp.
const MAX_BYTES: usize = 40;

/// The breakers that count, each once.
pub fn distinct(texts: &[String]) -> Result<BTreeSet<&str>, InvalidField> {
    let mut distinct = BTreeSet::new();
    for text in texts.iter().filter(|text| !text.is_empty()) {
        distinct.insert(&text[..text.floor_char_boundary(MAX_BYTES)]);
        at_most(MAX_BREAKERS, "dry_sequence_breakers", distinct.len(), "or more different entries")?;
    }
    Ok(distinct)
}

/// A breaker may lie inside a token, or start at the end of one and go on in the tokens of its remaining text.
pub fn find(texts: &BTreeSet<&str>, tokenizer: &Tokenizer) -> Breakers {
    let mut by_first_byte = vec![Vec::new(); 256];
    texts.iter().for_each(|&text| by_first_byte[usize::from(text.as_bytes()[0])].push(text));
    let mut heads_by_rest = BTreeMap::<&str, Vec<Token>>::new();
    for token in 0..tokenizer.vocab_size() as Token {
        let piece = tokenizer.piece(token);
        for end in (0..piece.len()).map(|start| &piece[start..]) {
            let met =
                by_first_byte[usize::from(end[0])].iter().filter(|text| text.bytes().zip(end).all(|(a, &b)| a == b));
            // Half a character has no tokens of its own.
            for rest in met.filter_map(|text| text.get(end.len().min(text.len())..)) {
                heads_by_rest.entry(rest).or_default().push(token);
            }
        }
    }
    let mut breakers = Breakers::default();
    for (rest, heads) in heads_by_rest {
        breakers.add(heads, &tokenizer.encode(rest, EncodeOptions::default()));
    }
    breakers
}
