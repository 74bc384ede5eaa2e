//! Arrays.

use std::collections::BTreeMap;

use super::Compiler;
use super::branch::Branch;
use super::document::{Id, Types};
use crate::Result;
use crate::regexes::Count;
use crate::rules::Symbol;

/// `uniqueItems` takes a rule for every subset of the items' values.
const UNIQUE_VALUES: usize = 10;

impl<'a> Compiler<'a> {
    pub(super) fn array(&mut self, branch: &Branch<'a>) -> Result<Symbol> {
        self.expander.visit(branch)?;
        let count = self.item_count(branch)?;
        if count.is_empty() {
            return Ok(self.rules.add(Vec::new()));
        }
        let brackets = self.punctuation.array;
        let rest = match branch.members.iter().find(|member| member.unique_items) {
            Some(member) if count.reaches(2) => self.unique_items(branch, count, member.id)?,
            _ => {
                let prefix = prefix_length(branch).min(count.max.unwrap_or(u32::MAX));
                let item = self.value(schemas_of_item(branch, prefix));
                let mut rest = self.ending(brackets, prefix, Some(item), count);
                for written in (0..prefix).rev() {
                    let mut alternatives =
                        vec![brackets.item(written, self.value(schemas_of_item(branch, written)), &[rest])];
                    alternatives.extend((written >= count.min).then(|| brackets.close(written)));
                    rest = self.rules.add(alternatives);
                }
                rest
            }
        };
        Ok(self.rules.add(vec![vec![brackets.open, rest]]))
    }

    /// How many items to write. They must reach one that tells the array from each of its rivals.
    fn item_count(&mut self, branch: &Branch<'a>) -> Result<Count> {
        let mut count = branch.count(|member| member.item_count);
        // A tuple is written whole and no further, unless the schema speaks of other lengths.
        let prefix = prefix_length(branch);
        if prefix > 0 && branch.members.iter().all(|member| member.items.is_none()) {
            count.max = count.max.or(Some(prefix.max(count.min)));
        }
        if !branch.members.iter().any(|member| member.has_min_items) {
            count.min = count.min.max(prefix.min(count.max.unwrap_or(prefix)));
        }
        'rivals: for (excluded, rival) in self.expander.rivals(branch, Types::ARRAY)? {
            if count.and(rival.count(|member| member.item_count)).is_empty() {
                continue;
            }
            for index in (0..=prefix.max(prefix_length(&rival))).take_while(|index| count.reaches(index + 1)) {
                if self.are_apart(&schemas_of_item(branch, index), &schemas_of_item(&rival, index), 1)? {
                    count.min = count.min.max(index + 1);
                    continue 'rivals;
                }
            }
            self.overlap(excluded)?;
        }
        Ok(count)
    }

    fn unique_items(&mut self, branch: &Branch<'a>, count: Count, place: Id) -> Result<Symbol> {
        let problem = format!(
            "uniqueItems can be enforced only on an enum of up to {UNIQUE_VALUES} values; remove it or set \"strict\": false"
        );
        let refusal = || self.document.error(place, &problem);
        let mut lexemes = BTreeMap::<_, Vec<_>>::new();
        for option in self.expander.expand(&schemas_of_item(branch, 0))?.iter() {
            let valid = self.scalars(option)?;
            for value in option.values().filter(|_| prefix_length(branch) == 0).ok_or_else(refusal)? {
                let spelled = self.spell(value)?;
                lexemes.entry(value).or_default().push(self.regexes.all_of(&[valid, spelled])?);
            }
            if lexemes.len() > UNIQUE_VALUES {
                return Err(refusal());
            }
        }
        let items = lexemes.values().map(|lexemes| self.regexes.any_of(lexemes).map(Symbol::Lexeme));
        let items = items.collect::<Result<Vec<_>>>()?;
        // The rule for what may follow each set of used values, with the set's bits as its offset.
        let (brackets, first) = (self.punctuation.array, self.rules.0.len());
        for used in 0..1_usize << items.len() {
            let written = used.count_ones();
            let unused = (0..items.len()).filter(|index| used >> index & 1 == 0 && count.reaches(written + 1));
            let more =
                unused.map(|index| brackets.item(written, items[index], &[Symbol::Rule(first + (used | 1 << index))]));
            self.rules.add(more.chain((written >= count.min).then(|| brackets.close(written))).collect());
        }
        Ok(Symbol::Rule(first))
    }
}

fn prefix_length(branch: &Branch) -> u32 {
    branch.members.iter().map(|member| member.prefix_items.len() as u32).max().unwrap_or(0)
}

fn schemas_of_item(branch: &Branch, index: u32) -> Vec<Id> {
    branch
        .members
        .iter()
        .filter_map(|member| member.prefix_items.get(index as usize).copied().or(member.items))
        .collect()
}
