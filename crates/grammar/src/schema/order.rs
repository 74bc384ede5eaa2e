//! The order of an object's named properties. Any others come after them.

use super::Compiler;
use super::punctuation::Brackets;
use crate::Result;
use crate::regexes::Count;
use crate::rules::Symbol;

/// To take properties once each in any order takes a rule for every subset of them.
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
        let has_room = |count| count <= MOST_IN_ANY_ORDER && self.rules.0.len() < SPARE_RULES;
        // Of too many, the optional ones are loose: they may come anywhere, and nothing stops one from coming twice.
        let (tracked, loose): (Vec<&Property>, Vec<_>) =
            named.iter().partition(|property| property.is_required || has_room(named.len()));
        let places = if has_room(tracked.len()) { in_any_order(&tracked) } else { in_listed_order(&tracked) };

        let any_loose = self.rules.add(loose.iter().map(|property| vec![property.symbol]).collect());
        let another = self.rules.add(vec![brackets.item(1, any_loose, &[])]);
        let some_loose = self.rules.repeat(another, Count { min: 0, max: Some(loose.len() as u32) });
        let endings = [0, 1].map(|written| self.ending(brackets, written, other, Count::default()));
        // Each place has a rule, for when something is written.
        let first = self.rules.0.len();
        let ways_on = |place: &Place, written: u32| {
            let items = place.next.iter().map(|&(item, to)| brackets.item(written, item, &[Symbol::Rule(first + to)]));
            Vec::from_iter(items.chain(place.may_end.then(|| vec![endings[written as usize]])))
        };
        let lead = if loose.is_empty() { &[][..] } else { &[some_loose] };
        for place in &places {
            self.rules.add(ways_on(place, 1).iter().map(|way| [lead, way].concat()).collect());
        }
        let loose_first = brackets.item(0, any_loose, &[Symbol::Rule(first)]);
        self.check_size()?;
        Ok(self.rules.add([ways_on(&places[0], 0), vec![loose_first]].concat()))
    }
}

/// How far an object has come. It starts at the first of a list.
struct Place {
    /// Each property that may come, with the index of the place after it.
    next: Vec<(Symbol, usize)>,
    may_end: bool,
}

/// The bits of a place's index are the properties that are written.
fn in_any_order(properties: &[&Property]) -> Vec<Place> {
    let place = |written: usize| {
        let left = || properties.iter().enumerate().filter(move |(index, _)| written >> index & 1 == 0);
        Place {
            next: left().map(|(index, property)| (property.symbol, written | 1 << index)).collect(),
            may_end: left().all(|(_, property)| !property.is_required),
        }
    };
    (0..1 << properties.len()).map(place).collect()
}

/// They are all required.
fn in_listed_order(properties: &[&Property]) -> Vec<Place> {
    let before = |(property, after): (&&Property, _)| Place { next: vec![(property.symbol, after)], may_end: false };
    properties.iter().zip(1..).map(before).chain([Place { next: Vec::new(), may_end: true }]).collect()
}
