//! `pattern`: ECMAScript's regular expressions, which may match anywhere in a string.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind, Look};

use crate::Error;
use crate::regexes::{Regex, Regexes};

const DIGIT: &str = "0-9";
const WORD: &str = "0-9A-Za-z_";
const SPACE: &str = r"\t-\r\x20\xA0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000\uFEFF";

pub enum Failure {
    Pattern(String),
    Limit(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Limit(error)
    }
}

/// An estimate of the work in compiling. Unicode's tables are large, and folding case walks through a whole class.
pub fn work(source: &str) -> usize {
    let tables = source.matches(r"\p").count() + source.matches(r"\P").count();
    let may_fold =
        source.split("(?").skip(1).any(|group| group.starts_with(char::is_alphabetic) && !group.starts_with('P'));
    8 * source.len() + 2000 * tables + if may_fold { 20_000 * (tables + source.matches('[').count()) } else { 0 }
}

/// The strings in which a pattern finds a match.
pub fn compile(source: &str, regexes: &mut Regexes) -> Result<Regex, Failure> {
    let hir = ParserBuilder::new().nest_limit(100).build().parse(&translate(source)).map_err(|error| {
        Failure::Pattern(match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            _ => "it is not a regular expression".into(),
        })
    })?;
    let (any_text, some_text) = (regexes.any_text()?, regexes.parse("(?s:.+)")?);
    let (at_start, later) = (before(&hir, true, any_text, regexes)?, before(&hir, false, any_text, regexes)?);
    let later = regexes.sequence(&[some_text, later])?;
    Ok(regexes.any_of(&[at_start, later])?)
}

/// Matches a part of a pattern and then `rest`, which reaches the end of the string. Anchors and lookaheads are
/// conditions on that rest.
fn before(part: &Hir, at_start: bool, rest: Regex, regexes: &mut Regexes) -> Result<Regex, Failure> {
    if part.properties().look_set().is_empty() && part.properties().explicit_captures_len() == 0 {
        let plain = regexes.parse(&part.to_string())?;
        return Ok(regexes.sequence(&[plain, rest])?);
    }
    Ok(match part.kind() {
        HirKind::Look(Look::Start) if at_start => rest,
        HirKind::Look(Look::Start) => Regex::NO_MATCH,
        HirKind::Look(Look::End) => regexes.all_of(&[rest, Regex::EMPTY_STRING])?,
        HirKind::Capture(lookahead) => {
            let ahead = before(&lookahead.sub, at_start, regexes.any_text()?, regexes)?;
            let is_negative = lookahead.name.as_ref().is_some_and(|name| name.starts_with("not"));
            if is_negative { regexes.except(rest, &[ahead])? } else { regexes.all_of(&[rest, ahead])? }
        }
        HirKind::Concat(parts) => {
            let takes_nothing = |part: &&Hir| matches!(part.kind(), HirKind::Look(_) | HirKind::Capture(_));
            let leading = parts.iter().take_while(takes_nothing).count();
            let mut parts = parts.iter().enumerate();
            parts.try_rfold(rest, |rest, (index, part)| before(part, at_start && index <= leading, rest, regexes))?
        }
        HirKind::Alternation(options) => {
            let options = options.iter().map(|option| before(option, at_start, rest, regexes));
            let options = options.collect::<Result<Vec<_>, _>>()?;
            regexes.any_of(&options)?
        }
        HirKind::Repetition(optional) if optional.max == Some(1) => {
            let present = before(&optional.sub, at_start, rest, regexes)?;
            regexes.any_of(&[present, rest])?
        }
        HirKind::Look(_) => return Err(Failure::Pattern("word and line boundaries are not supported".into())),
        _ => return Err(Failure::Pattern("an anchor or lookahead cannot be repeated".into())),
    })
}

/// ECMAScript's syntax to the `regex` crate's. That has no lookaheads, so they become the only capturing groups.
fn translate(source: &str) -> String {
    let mut output = String::new();
    let mut rest = source;
    let mut in_class = false;
    // Within a class, whether a dash here can make a range from the item before it.
    let mut can_start_range = false;
    let mut in_range = false;
    while let Some(next) = rest.chars().next() {
        let at = source.len() - rest.len();
        rest = &rest[next.len_utf8()..];
        let piece = match next {
            '\\' => escape(&mut rest, in_class),
            ']' if in_class => "]".into(),
            '-' if in_class && can_start_range && !rest.starts_with(']') && !starts_with_class(rest) => "-".into(),
            _ if in_class => literal(next.into()),
            '[' if eat(&mut rest, "]") => r"[^\x00-\u{10FFFF}]".into(),
            '[' if eat(&mut rest, "^]") => "(?s:.)".into(),
            '[' => if eat(&mut rest, "^") { "[^" } else { "[" }.into(),
            '.' => r"[^\n\r\u2028\u2029]".into(),
            '(' if eat(&mut rest, "?=") => format!("(?<ahead{at}>"),
            '(' if eat(&mut rest, "?!") => format!("(?<not{at}>"),
            '(' => group(&mut rest).into(),
            '{' if !starts_with_count(rest) => literal(next.into()),
            _ => next.into(),
        };
        let opens_class = !in_class && matches!(&*piece, "[" | "[^");
        can_start_range = in_class && !in_range && piece.starts_with(r"\x{");
        in_range = piece == "-";
        in_class = opens_class || in_class && piece != "]";
        output += &piece;
    }
    output
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

/// Opens a group without capturing. Lookbehinds and flags are left as they are, for the parser to judge.
fn group(rest: &mut &str) -> &'static str {
    let named = rest.strip_prefix("?<").or_else(|| rest.strip_prefix("?P<"));
    match named.map(|name| name.trim_start_matches(|next: char| next.is_alphanumeric() || next == '_')) {
        Some(after) if after.starts_with('>') => *rest = &after[1..],
        _ if rest.starts_with('?') => return "(",
        _ => {}
    }
    "(?:"
}

/// Translates what follows a backslash.
fn escape(rest: &mut &str, in_class: bool) -> String {
    let Some(letter) = rest.chars().next() else { return r"\".into() };
    *rest = &rest[letter.len_utf8()..];
    let mut hex = |prefix: &str, digits: usize| {
        let (number, after) = rest.strip_prefix(prefix)?.split_at_checked(digits)?;
        u32::from_str_radix(number, 16).ok().inspect(|_| *rest = after)
    };
    let class = |members| format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" });
    let code_point = match letter {
        'd' | 'D' => return class(DIGIT),
        'w' | 'W' => return class(WORD),
        's' | 'S' => return class(SPACE),
        'Z' => return "$".into(),
        'b' if in_class => Some(8),
        '0' => Some(0),
        't' => Some(9),
        'n' => Some(10),
        'v' => Some(11),
        'f' => Some(12),
        'r' => Some(13),
        'x' => hex("", 2),
        'u' => match hex("", 4) {
            Some(high @ 0xd800..0xdc00) => hex(r"\u", 4).map(|low| 0x1_0000 + ((high & 0x3ff) << 10 | low & 0x3ff)),
            other => other,
        },
        _ if letter.is_ascii_alphanumeric() => None,
        _ => Some(letter.into()),
    };
    code_point.map(literal).unwrap_or_else(|| {
        // Such as \p{L} and \u{1F600}, which both syntaxes write alike.
        let braces = if rest.starts_with('{') { rest.find('}').map_or(rest.len(), |end| end + 1) } else { 0 };
        let argument;
        (argument, *rest) = rest.split_at(braces);
        format!(r"\{}{argument}", if letter == 'u' { 'x' } else { letter })
    })
}

fn literal(code_point: u32) -> String {
    format!(r"\x{{{code_point:X}}}")
}

fn starts_with_class(text: &str) -> bool {
    text.strip_prefix('\\').is_some_and(|escaped| escaped.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P']))
}

/// Whether a brace before the text opens a count, and so is not itself.
fn starts_with_count(text: &str) -> bool {
    let is_digit = |next: char| next.is_ascii_digit();
    let after_min = text.trim_start_matches(is_digit);
    let after_max = after_min.strip_prefix(',').map_or(after_min, |max| max.trim_start_matches(is_digit));
    text.starts_with(is_digit) && after_max.starts_with('}')
}
