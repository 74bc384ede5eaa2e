//! GBNF's notation, and Lark.

use super::*;

#[track_caller]
fn check(grammar: &str, valid: &[&str], invalid: &[&str]) {
    let matcher = GRAMMARS.gbnf(grammar).unwrap();
    valid.iter().for_each(|text| assert!(matches(&matcher, text), "{text:?} is refused"));
    invalid.iter().for_each(|text| assert!(!matches(&matcher, text), "{text:?} is allowed"));
}

#[test]
fn a_greedy_lexer_changes_nothing() {
    for (body, valid, invalid) in [
        (r#"[a-z]+ inner "a""#, "bana", "ban"),
        (r#""ab" inner | "a" inner "bc""#, "abc", "a"),
        (r#""abcd" | "a" inner "bce""#, "abce", "abc"),
        (r#"[é]+ inner "è""#, "ééè", "éé"),
        (r#"[^\n]* inner "END""#, "an END, THE END", "END."),
    ] {
        for inner in [r#""""#, r#"("(" root ")")?"#] {
            check(&format!("root ::= {body}\ninner ::= {inner}"), &[valid], &[invalid]);
        }
    }
}

#[test]
fn an_alternative_may_be_given_twice_and_a_grammar_may_be_empty() {
    check(r#"root ::= "abc" | "a" "bc" | ("ab" "c" | "x")"#, &["abc", "x"], &["ab"]);
    check("root ::= ()+", &[""], &["x"]);
}

#[test]
fn comments_line_breaks_and_empty_alternatives() {
    let grammar = "# A list\n\nroot ::= # its start\n  item-1 (\n \",\" # comma\n item-1\n )* |\n  \"#\"\nitem-1 ::= | [#x] # last";
    for text in [grammar.to_owned(), format!("\u{feff}{}\r\n", grammar.replace('\n', "\r\n"))] {
        check(&text, &["", "#", "x,,#"], &["xx", " "]);
    }
}

#[test]
fn escapes_and_classes() {
    check(r#"root ::= "\x41\xe9\u20AC\U0001F600\t\r\n\\\"\[\]\-""#, &["Aé€😀\t\r\n\\\"[]-"], &[""]);
    check(r"root ::= [a\-c] [-x] [x-] [\]^&~[] [^\x00-\x7F] .", &["--x]é\n", "cx-[😀😀"], &["bxx]é.", "axx]e."]);
    check(
        r"root ::= [\uD7FF-\uDFFF] | [\U0010FFFF-\UFFFFFFFF] | [z-a]",
        &["\u{d7ff}", "\u{10ffff}"],
        &["\u{e000}", "m"],
    );
}

#[test]
fn counts_are_exact_within_and_between_lexemes() {
    for item in [r#""x""#, r#""x" | "(" item ")""#] {
        for (count, min, max) in
            [("{3}", 3, 3), ("{ 2 , 13 }", 2, 13), ("{0,20}", 0, 20), ("{11,}", 11, 99), ("{2}{3}?", 6, 6)]
        {
            let matcher = GRAMMARS.gbnf(&format!("root ::= item{count}\nitem ::= {item}")).unwrap();
            for length in 1..24 {
                assert_eq!(matches(&matcher, &"x".repeat(length)), (min..=max).contains(&length), "{length} {count}");
            }
        }
    }
}

#[test]
fn tail_recursion_goes_on_for_as_long_as_a_reply() {
    let grammar = "root ::= item (\",\" root)?\nitem ::= \"x\" | \"(\" root \")\"";
    check(grammar, &[&("x,".repeat(2500) + "(x)")], &["x,"]);
}

#[test]
fn token_references_match_whole_tokens() {
    let mut matcher = GRAMMARS.gbnf("root ::= <think> !</think>* </think> .* <s>").unwrap();
    assert_eq!(allowed(&mut matcher).unwrap(), [THINK]);
    for token in [THINK, word("abc"), THINK, word("</think>"), word("ab")] {
        matcher.accept(token).unwrap();
    }
    assert!(!allowed(&mut matcher).unwrap().contains(&THINK));
    matcher.accept(START).unwrap();
    assert_eq!(allowed(&mut matcher).unwrap(), ENDS);
    assert_eq!(allowed(&mut GRAMMARS.gbnf("root ::= <[5,7-9]>").unwrap()).unwrap(), [5, 7, 8, 9]);
    check(r#"root ::= !<think>* "END""#, &["no END until THE END"], &["END."]);
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (grammar, parts) in [
        ("root ::= a\na ::= \"x\" missing", &["line 2", "missing is not defined"][..]),
        ("start ::= \"x\"", &["no rule named root"]),
        ("", &["no rule named root"]),
        ("a ::= \"x\"\nroot = a", &["line 2", "::="]),
        ("root ::= \"x\"\n  | \"y\"", &["line 2", "the name of a rule"]),
        ("\nroot ::= \"x\n\n", &["line 2", "string is not closed"]),
        ("root ::= [a-", &["class is not closed"]),
        ("root ::= (\"x\"", &["`)`"]),
        ("root ::= * \"x\"", &["expected an item"]),
        (r"root ::= [\d]", &[r"`\d` is not an escape"]),
        (r#"root ::= "\u12é""#, &["4 hex digits"]),
        ("root ::= .{3,2}", &["first count is above"]),
        ("root ::= <nothing>", &["<nothing> is not one token"]),
        ("root ::= <[99999999999]>", &["below 274"]),
        ("root ::= . <|im_end|>", &["end tokens"]),
        ("\n\nroot ::= \"x\" root", &["line 3", "no text completes"]),
    ] {
        assert_refused(GRAMMARS.gbnf(grammar), parts);
    }
}

#[test]
fn lark_is_taken_as_it_is() {
    check("%llguidance {}\nstart: WORD (\",\" WORD)*\nWORD: /[a-c]+/", &["ab,c"], &["ab,", "d"]);
    let mut matcher = GRAMMARS.gbnf("%llguidance {}\nstart: <s> \"x\"").unwrap();
    matcher.accept(START).unwrap();
    assert_eq!(allowed(&mut matcher).unwrap(), [Token::from(b'x')]);
    assert_refused(GRAMMARS.gbnf("%llguidance {}\nstart: missing"), &["Lark", "missing"]);
    assert_refused(GRAMMARS.gbnf("%llguidance {}\nstart: %json {}"), &["%json"]);
}
