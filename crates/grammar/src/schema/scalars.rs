//! Null, booleans, numbers and strings, each of which is one lexeme.

use super::branch::Branch;
use super::document::{Scalar, Types};
use super::notation::{Notation, Role};
use super::{Compiler, numbers};
use crate::Result;
use crate::regexes::{Count, Regex};

/// One character of a JSON string, in any spelling. A surrogate pair is one.
const CHARACTER: &str = concat!(
    r#"[^"\\\x00-\x1F\x7F]|\\["\\/bfnrt]"#,
    r"|\\u(?i-u:[0-9a-cef][0-9a-f]{3}|d[0-7][0-9a-f]{2}|d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2})",
);

impl<'a> Compiler<'a> {
    pub(super) fn scalars(&mut self, branch: &Branch<'a>) -> Result<Regex> {
        let options = [self.words_and_numbers(branch)?, self.strings(branch, Role::Value)?];
        self.regexes.any_of(&options)
    }

    pub(super) fn words_and_numbers(&mut self, branch: &Branch<'a>) -> Result<Regex> {
        let mut options = vec![self.numbers(branch)?];
        for word in [Scalar::Null, Scalar::Boolean(true), Scalar::Boolean(false)] {
            if branch.types_to_write().has(word.kind())
                && branch.admits(&word)
                && !self.expander.rivals(branch, word.kind())?.iter().any(|(_, rival)| rival.admits(&word))
            {
                options.push(self.spell(&word)?);
            }
        }
        self.regexes.any_of(&options)
    }

    pub(super) fn spell(&mut self, value: &Scalar) -> Result<Regex> {
        match value {
            Scalar::Null => self.word("null", "None"),
            Scalar::Boolean(true) => self.word("true", "True"),
            Scalar::Boolean(false) => self.word("false", "False"),
            Scalar::Number(number) => self.regexes.literal(&number.to_string()),
            Scalar::String(text) => self.regexes.literal(text).and_then(|text| self.quote(text, Role::Value)),
        }
    }

    pub(super) fn strings(&mut self, branch: &Branch<'a>, role: Role) -> Result<Regex> {
        if !branch.types_to_write().has(Types::STRING) {
            return Ok(Regex::NO_MATCH);
        }
        let rivals = self.scalar_rivals(branch, Types::STRING)?;
        let has_no_content = branch.members.iter().all(|member| member.patterns.is_empty() && member.values.is_none());
        // `\u0041` may stand for `A` where only the length matters. Strings that are compared must all be spelled alike.
        let may_escape_all = role == Role::Value && !matches!(self.notation, Notation::Marked(_));
        if may_escape_all && has_no_content && rivals.is_empty() {
            let (mark, character) = (self.regexes.literal("\"")?, self.regexes.parse(CHARACTER)?);
            let content = self.regexes.repeat(character, branch.count(|member| member.length))?;
            return self.regexes.sequence(&[mark, content, mark]);
        }
        let ours = self.valid_strings(branch, role)?;
        let theirs = rivals.iter().map(|rival| self.valid_strings(rival, role)).collect::<Result<Vec<_>>>()?;
        self.regexes.except(ours, &theirs)
    }

    fn valid_strings(&mut self, branch: &Branch<'a>, role: Role) -> Result<Regex> {
        self.expander.visit(branch)?;
        let mut conditions: Vec<_> = branch.members.iter().flat_map(|member| member.patterns.iter().copied()).collect();
        if let Some(values) = branch.values() {
            let texts = values.filter_map(|value| if let Scalar::String(text) = value { Some(text) } else { None });
            let texts = texts.map(|text| self.regexes.literal(text)).collect::<Result<Vec<_>>>()?;
            conditions.push(self.regexes.any_of(&texts)?);
        }
        let length = branch.count(|member| member.length);
        if conditions.is_empty() || length != Count::default() {
            let character = self.regexes.parse("(?s:.)")?;
            conditions.push(self.regexes.repeat(character, length)?);
        }
        let content = self.regexes.all_of(&conditions)?;
        self.quote(content, role)
    }

    fn numbers(&mut self, branch: &Branch<'a>) -> Result<Regex> {
        let types = branch.types_to_write();
        if !types.has(Types::NUMBER) {
            return Ok(Regex::NO_MATCH);
        }
        let rivals = self.scalar_rivals(branch, Types::NUMBER)?;
        let mut conditions = self.bounds(branch)?;
        conditions.extend(branch.members.iter().filter_map(|member| member.multiple_of));
        let written = if let Some(values) = branch.values() {
            let numbers = values.filter(|value| value.kind().has(Types::NUMBER));
            let numbers = numbers.map(|number| self.spell(number)).collect::<Result<Vec<_>>>()?;
            self.regexes.any_of(&numbers)?
        } else if conditions.is_empty() && rivals.is_empty() && types.has(Types::FRACTION) {
            self.regexes.parse(numbers::ANY)?
        } else {
            let bounds = branch.members.iter().flat_map(|member| &member.bounds);
            numbers::plain(self.regexes, bounds, types.has(Types::FRACTION))?
        };
        conditions.push(written);
        let ours = self.regexes.all_of(&conditions)?;
        let theirs = rivals.iter().map(|rival| self.valid_numbers(rival)).collect::<Result<Vec<_>>>()?;
        self.regexes.except(ours, &theirs)
    }

    /// Matches every number without an exponent that is valid, and those that only `multipleOf` forbids.
    fn valid_numbers(&mut self, branch: &Branch<'a>) -> Result<Regex> {
        let mut conditions = self.bounds(branch)?;
        let source = match branch.values() {
            Some(values) => {
                let numbers =
                    values.filter_map(|value| if let Scalar::Number(number) = value { Some(number) } else { None });
                numbers.map(|number| number.spellings()).collect::<Vec<_>>().join("|")
            }
            None if branch.types().has(Types::FRACTION) => "[-.0-9]+".into(),
            None => r"[-0-9]+(\.0+)?".into(),
        };
        conditions.push(self.regexes.parse(&source)?);
        self.regexes.all_of(&conditions)
    }

    fn bounds(&mut self, branch: &Branch<'a>) -> Result<Vec<Regex>> {
        self.expander.visit(branch)?;
        branch.members.iter().flat_map(|member| &member.bounds).map(|bound| bound.regex(self.regexes)).collect()
    }

    /// Leaves out those that share no listed value, so that a `oneOf` of constants is as cheap as an `enum`.
    fn scalar_rivals(&mut self, branch: &Branch<'a>, types: Types) -> Result<Vec<Branch<'a>>> {
        let rivals = self.expander.rivals(branch, types)?.into_iter().map(|(_, rival)| rival);
        Ok(rivals
            .filter(|rival| rival.values().is_none_or(|mut values| values.any(|value| branch.admits(value))))
            .collect())
    }
}
