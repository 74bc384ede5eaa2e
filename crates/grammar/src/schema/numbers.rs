//! Numbers and their bounds, as regular expressions over digits.

use std::fmt;

use llguidance::derivre::RegexAst;
use serde_json::Number;

use crate::Result;
use crate::regexes::{Regex, Regexes};

/// Any number. Its digits are limited so that a model cannot run on, and so that it is finite as a double.
pub const ANY: &str = r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,2})?";

const INTEGER_DIGITS: usize = 19;
/// Decimals with no more digits keep their order as doubles. With more, 0.999…9 would be read as 1.
const SIGNIFICANT_DIGITS: usize = 15;

/// A number's digits, without needless zeros.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal {
    is_negative: bool,
    whole: String,
    pub fraction: String,
}

impl From<&Number> for Decimal {
    fn from(number: &Number) -> Self {
        // Unlike JSON's, Rust's notation for a float never has an exponent.
        let text =
            number.as_f64().filter(|_| number.is_f64()).map_or_else(|| number.to_string(), |float| float.to_string());
        let digits = text.trim_start_matches('-');
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        Self { is_negative: digits != text && digits != "0", whole: whole.into(), fraction: fraction.into() }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (sign, point) = (if self.is_negative { "-" } else { "" }, if self.fraction.is_empty() { "" } else { "." });
        write!(formatter, "{sign}{}{point}{}", self.whole, self.fraction)
    }
}

impl Decimal {
    /// An expression for the number with any zeros after it.
    pub fn spellings(&self) -> String {
        self.to_string().replace('.', r"\.") + if self.fraction.is_empty() { r"(\.0+)?" } else { "0*" }
    }

    /// An expression for the unsigned numbers above this one's magnitude.
    fn greater_magnitudes(&self, or_equal: bool) -> String {
        let Self { whole, fraction, .. } = self;
        // These agree with some digits up to a place, and have a greater digit there.
        let exceeding = |digits: &str| {
            let places = digits.bytes().enumerate().filter(|&(_, digit)| digit < b'9');
            places
                .map(|(at, digit)| (at, format!("{}[{}-9]", &digits[..at], char::from(digit + 1))))
                .collect::<Vec<_>>()
        };
        let mut wholes = vec![format!("[0-9]{{{},}}", whole.len() + 1)];
        wholes.extend(exceeding(whole).iter().map(|(at, start)| format!("{start}[0-9]{{{}}}", whole.len() - at - 1)));
        let mut fractions = vec![if or_equal { fraction.clone() } else { format!("{fraction}0*[1-9]") }];
        fractions.extend(exceeding(fraction).into_iter().map(|(_, start)| start));
        let optional = if or_equal && fraction.is_empty() { "?" } else { "" };
        format!(r"({})(\.[0-9]+)?|{whole}(\.({})[0-9]*){optional}", wholes.join("|"), fractions.join("|"))
    }
}

pub struct Bound {
    pub value: Decimal,
    pub is_lower: bool,
    pub is_exclusive: bool,
}

impl Bound {
    /// Of the numbers without an exponent, and apart from minus zero, matches those within the bound.
    pub fn regex(&self, regexes: &mut Regexes) -> Result<Regex> {
        let sign = if self.value.is_negative { "-" } else { "" };
        // Whether what is allowed is the stretch on the far side of the bound from zero, or all but that.
        let is_outward = self.is_lower != self.value.is_negative;
        let outward =
            regexes.parse(&format!("{sign}({})", self.value.greater_magnitudes(is_outward != self.is_exclusive)))?;
        if is_outward { Ok(outward) } else { regexes.add(&RegexAst::Not(Box::new(RegexAst::ExprRef(outward)))) }
    }
}

/// Numbers with no exponent and no minus before zero, with enough digits to reach within the bounds.
pub fn plain<'a>(
    regexes: &mut Regexes,
    bounds: impl Iterator<Item = &'a Bound>,
    with_fractions: bool,
) -> Result<Regex> {
    let (mut digits, mut zeros) = (INTEGER_DIGITS, 5);
    for Bound { value, is_lower, .. } in bounds {
        digits = digits.max(if *is_lower != value.is_negative { value.whole.len() + 1 } else { 0 });
        zeros = zeros.max(value.fraction.len());
    }
    let mut shapes = vec!["0".to_owned(), format!("[1-9][0-9]{{0,{}}}", digits - 1)];
    if with_fractions {
        shapes.push(format!(r"0\.0{{0,{zeros}}}[0-9]{{1,{SIGNIFICANT_DIGITS}}}"));
        let with_whole =
            |whole: usize| format!(r"[1-9][0-9]{{{}}}\.[0-9]{{1,{}}}", whole - 1, SIGNIFICANT_DIGITS - whole);
        shapes.extend((1..SIGNIFICANT_DIGITS).map(with_whole));
    }
    let (numbers, minus_zero) = (regexes.parse(&format!("-?({})", shapes.join("|")))?, regexes.parse(r"-0(\.0+)?")?);
    regexes.except(numbers, &[minus_zero])
}

/// The multiples of a number, if it is positive and short enough for llguidance to keep remainders in 32 bits.
pub fn multiples(step: &Decimal) -> Option<RegexAst> {
    let digits = format!("{}{}", step.whole.trim_start_matches('0'), step.fraction);
    let divisor = digits.parse().ok().filter(|_| !step.is_negative && digits.len() <= 8)?;
    Some(RegexAst::Concat(vec![
        RegexAst::Regex("-?".into()),
        RegexAst::MultipleOf(divisor, step.fraction.len() as u32),
    ]))
}
