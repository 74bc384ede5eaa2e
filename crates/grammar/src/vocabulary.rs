//! A tokenizer's tokens, as llguidance walks them.

use std::sync::Arc;

use chaski_text::{Token, Tokenizer};
use llguidance::ParserFactory;
use llguidance::toktrie::{ApproximateTokEnv, INVALID_TOKEN, SimpleVob, TokEnv, TokRxInfo, TokTrie};

use crate::references;

/// The trie counts the levels of a token in ten bits.
const LONGEST_TOKEN: usize = 1000;

pub struct Vocabulary {
    pub tokenizer: Arc<Tokenizer>,
    pub factory: ParserFactory,
    /// The tokens that a grammar can match, as text or by reference.
    pub matchable: SimpleVob,
}

impl Vocabulary {
    pub fn new(tokenizer: Arc<Tokenizer>) -> Self {
        let size = tokenizer.vocab_size() as Token;
        let words: Vec<_> = (0..size).map(|token| word(&tokenizer, token)).collect();
        // The matcher deals with the end itself, as there may be several tokens for it, or none.
        let trie = TokTrie::from(&TokRxInfo::new(size, INVALID_TOKEN), &words);
        let mut matchable = trie.alloc_token_set();
        (0..size).filter(|&token| !trie.token(token).is_empty()).for_each(|token| matchable.allow_token(token));
        // This environment claims no canonical tokenization, so none is forced.
        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let factory = ParserFactory::new_simple(&environment).expect("llguidance's own slices are valid");
        Self { tokenizer, factory, matchable }
    }

    pub fn trie(&self) -> &TokTrie {
        self.factory.tok_env().tok_trie()
    }

    pub fn is_matchable(&self, token: Token) -> bool {
        (token as usize) < self.tokenizer.vocab_size() && self.matchable.is_allowed(token)
    }
}

/// A token's bytes in the trie. The two marker bytes are in no UTF-8, so no text can be taken for a marked token.
fn word(tokenizer: &Tokenizer, token: Token) -> Vec<u8> {
    let piece = tokenizer.piece(token);
    let has_marker = piece.iter().any(|&byte| byte == TokTrie::SPECIAL_TOKEN_MARKER || byte == references::MARKER);
    if has_marker || piece.len() > LONGEST_TOKEN || tokenizer.end_of_generation().contains(&token) {
        Vec::new()
    } else if tokenizer.is_control(token) {
        [&[TokTrie::SPECIAL_TOKEN_MARKER], piece].concat()
    } else {
        piece.to_vec()
    }
}
