//! What a matcher does with each kind of token.

use chaski_grammar::{Error, Grammars, Matcher};
use serde_json::json;

use super::*;

#[test]
fn it_can_be_shared_as_the_server_needs() {
    fn is_shared<T: Send + Sync>() {}
    fn is_sent<T: Send + Clone>() {}
    is_shared::<Grammars>();
    is_sent::<Matcher>();
}

#[test]
fn every_end_token_is_allowed_exactly_where_the_grammar_may_end() {
    let mut matcher = GRAMMARS.gbnf(r#"root ::= "x" "y"?"#).unwrap();
    assert_eq!(allowed(&mut matcher).unwrap(), [Token::from(b'x')]);
    assert!(matches!(matcher.accept(ENDS[1]), Err(Error::Forbidden(_))));
    matcher.accept(Token::from(b'x')).unwrap();
    assert_eq!(allowed(&mut matcher).unwrap(), [Token::from(b'y'), ENDS[0], ENDS[1]]);
    matcher.accept(Token::from(b'y')).unwrap();
    for end in ENDS {
        assert_eq!(allowed(&mut matcher).unwrap(), ENDS);
        matcher.accept(end).unwrap();
    }
}

#[test]
fn every_tokenization_is_allowed() {
    let mut matcher = GRAMMARS.gbnf(r#"root ::= "abc""#).unwrap();
    assert_eq!(allowed(&mut matcher).unwrap(), [Token::from(b'a'), word("a"), word("ab"), word("abc")]);
}

#[test]
fn control_tokens_are_never_text_and_user_defined_ones_are() {
    let mut in_string = GRAMMARS.json_schema(&json!({"type": "string"})).unwrap();
    in_string.accept(Token::from(b'"')).unwrap();
    for mut matcher in [
        in_string,
        GRAMMARS.gbnf("root ::= .+").unwrap(),
        GRAMMARS.gbnf(r#"root ::= "<s>" | "</s>" | "<think>""#).unwrap(),
    ] {
        let tokens = allowed(&mut matcher).unwrap();
        assert!(tokens.contains(&THINK));
        for token in [START, ENDS[0], ENDS[1], word("<unused>"), 0xfe, 0xff, 0x80, SIZE as Token, Token::MAX] {
            assert!(!tokens.contains(&token) && matcher.accept(token).is_err(), "{token}");
        }
    }
}

#[test]
fn allowed_logits_are_kept_and_those_beyond_the_vocabulary_are_masked() {
    let mut matcher = GRAMMARS.gbnf("root ::= [x-y]").unwrap();
    for length in [121, SIZE + 100] {
        let mut logits: Vec<_> = (0..length).map(|token| token as f32).collect();
        matcher.mask(&mut logits).unwrap();
        logits.retain(|&logit| logit != f32::NEG_INFINITY);
        assert_eq!(logits, [120.0, 121.0][..if length > 121 { 2 } else { 1 }]);
    }
}

#[test]
fn clones_go_their_own_ways() {
    let mut first = GRAMMARS.gbnf(r#"root ::= "x" ("y" root | "z")"#).unwrap();
    first.accept(Token::from(b'x')).unwrap();
    let mut second = first.clone();
    first.accept(Token::from(b'y')).unwrap();
    second.accept(Token::from(b'z')).unwrap();
    assert_eq!(allowed(&mut first).unwrap(), [Token::from(b'x')]);
    assert_eq!(allowed(&mut second).unwrap(), ENDS);
}
