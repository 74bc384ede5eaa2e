//! The smallest parts of GBNF: space, names, numbers and characters.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::error::excerpt;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    pub fn line(&self) -> usize {
        1 + self.text[..self.text.len() - self.rest.len()].matches('\n').count()
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Grammar { line: self.line(), problem: problem.into() }
    }

    pub fn expected(&self, what: &str) -> Error {
        match self.rest.lines().next().unwrap_or_default() {
            "" => self.error(format!("expected {what} before the end of the line")),
            found => self.error(format!("expected {what} at `{}`", excerpt(found))),
        }
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Result<()> {
        if self.eat(prefix) { Ok(()) } else { Err(self.expected(&format!("`{prefix}`"))) }
    }

    pub fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|next| !belongs(next)).unwrap_or(self.rest.len()));
        taken
    }

    /// Skips blanks and comments, and line breaks if they do not end the rule here.
    pub fn skip_space(&mut self, across_lines: bool) {
        let is_break = |next| matches!(next, '\r' | '\n');
        loop {
            self.take_while(|next| matches!(next, ' ' | '\t') || across_lines && is_break(next));
            if !self.eat("#") {
                return;
            }
            self.take_while(|next| !is_break(next));
        }
    }

    pub fn name(&mut self) -> Option<&'a str> {
        Some(self.take_while(|next| next.is_ascii_alphanumeric() || next == '-' || next == '_'))
            .filter(|name| !name.is_empty())
    }

    /// A number, or the greatest one in place of any greater.
    pub fn number(&mut self) -> Result<u32> {
        match self.take_while(|next| next.is_ascii_digit()) {
            "" => Err(self.expected("a number")),
            digits => Ok(digits.parse().unwrap_or(u32::MAX)),
        }
    }

    /// The code points of a literal whose opening quote has been read.
    pub fn literal(&mut self) -> Result<Vec<u32>> {
        let start = *self;
        let mut code_points = Vec::new();
        while !self.eat("\"") {
            code_points.push(self.code_point()?.ok_or_else(|| start.error("a string is not closed; add a `\"`"))?);
        }
        Ok(code_points)
    }

    /// A class whose opening bracket has been read, or none if it lists nothing.
    pub fn class(&mut self) -> Result<Option<ClassUnicode>> {
        let start = *self;
        let unclosed = || start.error("a character class is not closed; add a `]`");
        let is_negated = self.eat("^");
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let first = self.code_point()?.ok_or_else(unclosed)?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            ranges.push((first, if is_range { self.code_point()?.ok_or_else(unclosed)? } else { first }));
        }
        let mut class = ClassUnicode::new(ranges.iter().filter_map(|&(first, last)| characters(first, last)));
        if is_negated {
            class.negate();
        }
        Ok((!ranges.is_empty()).then_some(class))
    }

    fn code_point(&mut self) -> Result<Option<u32>> {
        let mut next = || self.peek().inspect(|next| self.rest = &self.rest[next.len_utf8()..]);
        let character = match next() {
            Some('\\') => match next() {
                Some('x') => return self.hex(2),
                Some('u') => return self.hex(4),
                Some('U') => return self.hex(8),
                Some('t') => Some('\t'),
                Some('r') => Some('\r'),
                Some('n') => Some('\n'),
                plain @ (None | Some('\\' | '"' | '[' | ']' | '-')) => plain,
                Some(other) => {
                    let problem = format!(
                        "`\\{}` is not an escape of GBNF; list the characters themselves",
                        other.escape_debug()
                    );
                    return Err(self.error(problem));
                }
            },
            plain => plain,
        };
        Ok(character.map(u32::from))
    }

    fn hex(&mut self, count: usize) -> Result<Option<u32>> {
        let digits = self.rest.get(..count).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let digits = digits.ok_or_else(|| self.expected(&format!("{count} hex digits")))?;
        self.rest = &self.rest[count..];
        Ok(u32::from_str_radix(digits, 16).ok())
    }
}

/// The characters in a range of code points, whose ends may be surrogates or lie beyond Unicode.
fn characters(first: u32, last: u32) -> Option<ClassUnicodeRange> {
    let mut characters = (first..=last.min(char::MAX.into())).filter_map(char::from_u32);
    let first = characters.next()?;
    Some(ClassUnicodeRange::new(first, characters.next_back().unwrap_or(first)))
}
