//! Arguments between tags, where a string has no quotes. Whatever the parser reads back must be what was meant.

use chaski_text::reply::{Kinds, Signature};

use super::Compiler;
use super::branch::Branch;
use super::document::{Id, Types};
use super::notation::{ANYTHING, PairTags, Role};
use crate::Result;
use crate::regexes::Regex;
use crate::rules::Symbol;

impl<'a> Compiler<'a> {
    /// The types that each argument has in any of the ways to write the arguments.
    pub(super) fn signature(&mut self, branches: &[&Branch<'a>]) -> Result<Signature> {
        let members = || branches.iter().flat_map(|branch| &branch.members);
        let mut signature = Signature::default();
        for name in members().flat_map(|member| member.names.iter().chain(&member.required)) {
            let mut types = Types::NONE;
            for branch in branches {
                let schemas = self.schemas_of_property(branch, name)?;
                types = types | self.types_of(&schemas)?;
            }
            signature.named.insert((*name).to_owned(), kinds(types));
        }
        let mut others = Types::NONE;
        for branch in branches {
            let additional = Vec::from_iter(branch.members.iter().filter_map(|member| member.additional_properties));
            others = others | self.types_of(&additional)?;
        }
        for &(_, schema) in members().flat_map(|member| &member.pattern_properties) {
            others = others | self.types_of(&[schema])?;
        }
        Ok(Signature { others: kinds(others), ..signature })
    }

    /// One argument, whose value the parser will take for one of `kinds`.
    pub(super) fn pair(&mut self, tags: PairTags, key: Regex, schemas: &[Id], kinds: Kinds) -> Result<Symbol> {
        let (mut strings, mut scalars, mut containers) = (Vec::new(), Vec::new(), Vec::new());
        for branch in self.expander.expand(schemas)?.iter() {
            strings.push(self.strings(branch, Role::PairValue)?);
            scalars.push(self.words_and_numbers(branch)?);
            containers.extend(self.compiled(branch)?.1);
        }
        let (strings, scalars) = (self.regexes.any_of(&strings)?, self.regexes.any_of(&scalars)?);
        let mut strings = self.without(strings, tags.after_value)?;
        if tags.before_json == tags.before_string {
            let lookalikes = self.lookalikes(kinds)?;
            strings = self.regexes.except(strings, &lookalikes)?;
        }
        let (strings, pad) = match tags.is_padded {
            true => (self.padded(strings)?, self.regexes.parse(r"\n?")?),
            false => (strings, Regex::EMPTY_STRING),
        };
        // The lexer takes the longest match, so a string would swallow the tag after a number that was a lexeme of its own.
        let string = self.regexes.sequence(&[tags.before_string, strings, tags.after_value])?;
        let before = self.regexes.sequence(&[tags.before_json, pad])?;
        let after = self.regexes.sequence(&[pad, tags.after_value])?;
        let scalar = self.regexes.sequence(&[before, scalars, after])?;
        let values = containers.into_iter().map(|inner| vec![Symbol::Lexeme(before), inner, Symbol::Lexeme(after)]);
        let values = values.chain([string, scalar].map(|whole| vec![Symbol::Lexeme(whole)])).collect();
        let value = self.rules.add(values);
        Ok(self.rules.add(vec![vec![Symbol::Lexeme(tags.before_key), Symbol::Lexeme(key), value]]))
    }

    fn types_of(&mut self, schemas: &[Id]) -> Result<Types> {
        Ok(self.expander.expand(schemas)?.iter().fold(Types::NONE, |all, branch| all | branch.types_to_write()))
    }

    /// The texts that the parser takes for something other than a string.
    fn lookalikes(&mut self, kinds: Kinds) -> Result<Vec<Regex>> {
        let all = [
            (kinds.null, "null|None"),
            (kinds.boolean, "true|false|True|False"),
            (kinds.integer, "-?(0|[1-9][0-9]*)"),
            (kinds.fraction, r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"),
        ];
        let mut lookalikes = Vec::new();
        for (_, source) in all.into_iter().filter(|(is_possible, _)| *is_possible) {
            lookalikes.push(self.regexes.parse(source)?);
        }
        for (_, bracket) in
            [(kinds.array, "["), (kinds.object, "{")].into_iter().filter(|(is_possible, _)| *is_possible)
        {
            let bracket = self.regexes.literal(bracket)?;
            lookalikes.push(self.regexes.sequence(&[bracket, ANYTHING])?);
        }
        Ok(lookalikes)
    }

    /// The parser drops a line break on either side, so a text that has one there needs another.
    fn padded(&mut self, texts: Regex) -> Result<Regex> {
        let line_break = self.regexes.literal("\n")?;
        let ending = self.regexes.sequence(&[ANYTHING, line_break])?;
        let starting = self.regexes.sequence(&[line_break, ANYTHING])?;
        let ends = [self.regexes.sequence(&[texts, line_break])?, self.regexes.except(texts, &[ending])?];
        let texts = self.regexes.any_of(&ends)?;
        let starts = [self.regexes.sequence(&[line_break, texts])?, self.regexes.except(texts, &[starting])?];
        self.regexes.any_of(&starts)
    }
}

fn kinds(types: Types) -> Kinds {
    Kinds {
        null: types.has(Types::NULL),
        boolean: types.has(Types::BOOLEAN),
        integer: types.has(Types::INTEGER),
        fraction: types.has(Types::FRACTION),
        string: types.has(Types::STRING),
        array: types.has(Types::ARRAY),
        object: types.has(Types::OBJECT),
    }
}
