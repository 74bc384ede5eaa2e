//! The order of an object's named properties. Any others come after them.

use super::Compiler;
use super::punctuation::Brackets;
use crate::Result;
use crate::regexes::Count;
use crate::rules::Symbol;

/// Any order takes a rule for every subset of the properties.
const MOST_IN_ANY_ORDER: usize = 6;
/// A grammar with more rules cannot spare those.
const SPARE_RULES: usize = 6000;

#[derive(Clone, Copy)]
pub struct Property {
    pub symbol: Symbol,
    pub is_required: bool,
}

impl Compiler<'_> {
    /// What follows the opening bracket, if the properties come as they are listed.
    pub(super) fn in_order(
        &mut self,
        brackets: Brackets,
        named: &[Property],
        other: Option<Symbol>,
        count: Count,
    ) -> Result<Symbol> {
        // The rules go backwards from the end: one for each number of properties written before, up to the number
        // beyond which it makes no difference.
        let counted = count.max.unwrap_or(count.min).min(named.len() as u32).max(1);
        let ending = |written| self.ending(brackets, written, other.filter(|_| written + 1 >= count.min), count);
        let mut rests: Vec<_> = (0..=counted).map(ending).collect();
        for &Property { symbol, is_required } in named.iter().rev() {
            self.check_size()?;
            let rest_after = |written: u32| {
                let with = brackets.item(written, symbol, &[rests[counted.min(written + 1) as usize]]);
                let with = count.reaches(written + 1).then_some(with);
                self.rules.add(with.into_iter().chain((!is_required).then(|| vec![rests[written as usize]])).collect())
            };
            rests = (0..=counted).map(rest_after).collect();
        }
        Ok(rests[0])
    }

    /// The same for a call's arguments, which models give in an order of their own. Holding them to another would lose
    /// every optional one that comes too late.
    pub(super) fn in_free_order(
        &mut self,
        brackets: Brackets,
        named: &[Property],
        other: Option<Symbol>,
    ) -> Result<Symbol> {
        let endings = [0, 1].map(|written| self.ending(brackets, written, other, Count::default()));
        if named.len() <= MOST_IN_ANY_ORDER && self.rules.0.len() < SPARE_RULES {
            return Ok(self.in_any_order(brackets, named, endings));
        }
        let listed = self.in_order(brackets, named, other, Count::default())?;
        let (required, optional): (Vec<&Property>, Vec<_>) = named.iter().partition(|property| property.is_required);
        let any = self.rules.add(optional.iter().map(|property| vec![property.symbol]).collect());
        let another = self.rules.add(vec![brackets.item(1, any, &[])]);
        let first = Vec::from_iter(required.iter().map(|property| property.symbol));
        let first = if first.is_empty() { vec![any] } else { first };
        let more = self
            .rules
            .repeat(another, Count { min: 0, max: Some((named.len() - first.len().min(named.len())) as u32) });
        let first = (0..).zip(first).flat_map(|(written, symbol)| brackets.item(written, symbol, &[]));
        Ok(self.rules.add(vec![vec![listed], first.chain([more, endings[1]]).collect()]))
    }

    fn in_any_order(&mut self, brackets: Brackets, named: &[Property], endings: [Symbol; 2]) -> Symbol {
        // The rule for what may follow each set of written properties, with the set's bits as its offset.
        let first = self.rules.0.len();
        for written in 0..1_usize << named.len() {
            let left = || named.iter().enumerate().filter(|(index, _)| written >> index & 1 == 0);
            let more = left().map(|(index, property)| {
                brackets.item(written.count_ones(), property.symbol, &[Symbol::Rule(first + (written | 1 << index))])
            });
            let may_end = left().all(|(_, property)| !property.is_required);
            self.rules.add(more.chain(may_end.then(|| vec![endings[written.min(1)]])).collect());
        }
        Symbol::Rule(first)
    }
}
