//! Random grammars give the masks that a plain recogniser does, which knows nothing of lexemes.

use chaski_grammar::Error;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

const GRAMMAR_COUNT: u64 = 250;
const RULES: usize = 3;
/// The last two start with the same byte.
const LETTERS: [char; 5] = ['a', 'b', 'c', 'é', 'è'];
/// These stand for all the characters that only negated classes match.
const OTHER_LETTERS: [char; 8] = ['ü', '<', 't', 'h', 'i', 'n', 'k', '>'];

enum Item {
    Letters { listed: Vec<char>, negated: bool },
    Token { listed: Token, negated: bool },
    Rule(usize),
    Sequence(Vec<Item>),
    Choice(Vec<Item>),
    Repeat(Box<Item>, usize, Option<usize>),
}

impl Item {
    fn random(random: &mut Pcg64, depth: usize, with_tokens: bool) -> Self {
        let some = |random: &mut Pcg64, least| {
            (0..random.random_range(least..4)).map(|_| Self::random(random, depth - 1, with_tokens)).collect()
        };
        let letter = |random: &mut Pcg64| LETTERS[random.random_range(0..5).min(random.random_range(0..5))];
        match if depth == 0 { random.random_range(0..10) } else { random.random_range(4 * (depth / 2).min(2)..20) } {
            0..4 => Self::Letters { listed: vec![letter(random)], negated: false },
            4..6 => Self::Letters { listed: vec![letter(random), letter(random)], negated: random.random_bool(0.3) },
            6 if with_tokens => {
                Self::Token { listed: *[START, THINK, word("ab")].choose(random).unwrap(), negated: random.random() }
            }
            6..8 => {
                let letters = (0..random.random_range(0..4)).map(|_| vec![letter(random)]);
                Self::Sequence(letters.map(|listed| Self::Letters { listed, negated: false }).collect())
            }
            8..10 => Self::Rule(random.random_range(0..RULES)),
            10..14 => Self::Sequence(some(random, 2)),
            14..17 => Self::Choice(some(random, 2)),
            _ => {
                let counts = [(0, None), (1, None), (0, Some(1)), (2, Some(2)), (1, Some(4)), (2, None), (0, Some(9))];
                let &(min, max) = counts.choose(random).unwrap();
                Self::Repeat(Box::new(Self::random(random, depth - 1, with_tokens)), min, max)
            }
        }
    }

    fn write(&self, named: &mut Vec<Token>) -> String {
        let mut join =
            |items: &[Self], between| Vec::from_iter(items.iter().map(|item| item.write(named))).join(between);
        match self {
            Self::Letters { listed, negated: false } if listed.len() == 1 => format!("\"{}\"", listed[0]),
            Self::Letters { listed, negated } => {
                format!("[{}{}]", if *negated { "^" } else { "" }, String::from_iter(listed))
            }
            Self::Token { listed, negated } => {
                named.push(*listed);
                format!("{}<[{listed}]>", if *negated { "!" } else { "" })
            }
            Self::Rule(rule) => name(*rule),
            Self::Sequence(items) => format!("({})", join(items, " ")),
            Self::Choice(items) => format!("({})", join(items, " | ")),
            Self::Repeat(item, min, max) => {
                format!("{}{{{min},{}}}", item.write(named), max.map_or(String::new(), |max| max.to_string()))
            }
        }
    }
}

fn name(rule: usize) -> String {
    if rule == 0 { "root".into() } else { format!("rule-{rule}") }
}

/// A set of offsets into the bytes of a reply. One past its end stands for anywhere in what is yet to come.
type Offsets = u64;

struct Recogniser {
    /// None for the bytes of a token that is no text.
    bytes: Vec<Option<u8>>,
    /// Each with its start and end.
    tokens: Vec<(Token, usize, usize)>,
    /// For each rule and offset, where the rule can end if it starts there.
    ends: [[Offsets; 64]; RULES],
}

impl Recogniser {
    /// Whether the tokens start a text of the grammar, and whether they are one.
    fn judge(rules: &[Item], named: &[Token], tokens: &[Token]) -> (bool, bool) {
        let mut this = Self { bytes: Vec::new(), tokens: Vec::new(), ends: [[0; 64]; RULES] };
        for &token in tokens {
            let (start, is_text) = (this.bytes.len(), !TOKENIZER.is_control(token) && !named.contains(&token));
            this.bytes.extend(TOKENIZER.piece(token).iter().map(|&byte| is_text.then_some(byte)));
            this.tokens.push((token, start, this.bytes.len()));
        }
        let length = this.bytes.len();
        loop {
            let before = this.ends;
            for start in (0..=length + 1).rev() {
                for (rule, body) in rules.iter().enumerate() {
                    this.ends[rule][start] = this.after(body, 1 << start);
                }
            }
            if before == this.ends {
                return (this.ends[0][0] >> length != 0, this.ends[0][0] >> length & 1 == 1);
            }
        }
    }

    fn after(&self, item: &Item, starts: Offsets) -> Offsets {
        let length = self.bytes.len();
        let from_each = |ends: &dyn Fn(usize) -> Offsets| {
            (0..=length + 1).filter(|start| starts >> start & 1 == 1).fold(0, |all, start| all | ends(start))
        };
        match item {
            _ if starts == 0 => 0,
            Item::Rule(rule) => from_each(&|start| self.ends[*rule][start]),
            Item::Sequence(items) => items.iter().fold(starts, |starts, item| self.after(item, starts)),
            Item::Choice(items) => items.iter().fold(0, |ends, item| ends | self.after(item, starts)),
            Item::Repeat(item, min, max) => {
                let mut ends = (0..*min).fold(starts, |starts, _| self.after(item, starts));
                for _ in *min..max.unwrap_or(usize::MAX) {
                    match self.after(item, ends) & !ends {
                        0 => break,
                        new => ends |= new,
                    }
                }
                ends
            }
            Item::Token { listed, negated } => {
                from_each(&|start| match self.tokens.iter().find(|token| token.1 == start) {
                    Some(&(token, _, end)) => Offsets::from((token == *listed) != *negated) << end,
                    None => Offsets::from(start >= length) << (length + 1),
                })
            }
            Item::Letters { listed, negated } => from_each(&|start| {
                let letters = LETTERS.iter().chain(&OTHER_LETTERS).filter(|letter| listed.contains(letter) != *negated);
                letters.fold(0, |ends, letter| {
                    let mut bytes =
                        self.bytes.iter().skip(start).zip(letter.encode_utf8(&mut [0; 2]).as_bytes().to_vec());
                    let fits = bytes.all(|(&actual, wanted)| actual == Some(wanted));
                    ends | Offsets::from(fits) << (start + letter.len_utf8()).min(length + 1)
                })
            }),
        }
    }
}

#[test]
fn masks_are_those_of_a_plain_recogniser() {
    let mut candidates = vec![Token::from(b'a'), Token::from(b'b'), Token::from(b'c'), 0xa8, 0xa9, 0xc3, START, THINK];
    candidates.extend(["ab", "bc", "aa", "abc", "cab", "é", "aè"].map(word));
    let mut compared = 0;
    for seed in 0..GRAMMAR_COUNT {
        let mut random = Pcg64::seed_from_u64(seed);
        let with_tokens = seed % 5 == 0;
        let rules: Vec<_> = [3, 2, 2].map(|depth| Item::random(&mut random, depth, with_tokens)).into();
        let mut named = Vec::new();
        let text: String =
            (0..RULES).map(|rule| format!("{} ::= {}\n", name(rule), rules[rule].write(&mut named))).collect();
        let matcher = GRAMMARS.gbnf(&text);
        assert_eq!(matcher.is_ok(), Recogniser::judge(&rules, &named, &[]).0, "{text}{:?}", matcher.err());
        for mut matcher in matcher.into_iter().flat_map(|matcher| [matcher.clone(), matcher]) {
            let mut reply = Vec::new();
            // With each token, negated references can double the readings, of which eight are kept.
            for _ in 0..if named.is_empty() { 7 } else { 4 } {
                let starts_text =
                    |&token: &Token| Recogniser::judge(&rules, &named, &[&reply[..], &[token]].concat()).0;
                let expected: Vec<_> = candidates.iter().copied().filter(starts_text).collect();
                let actual = match allowed(&mut matcher) {
                    Err(Error::DeadEnd) => Vec::new(),
                    other => other.unwrap_or_else(|error| panic!("{text}after {reply:?}: {error}")),
                };
                let among_candidates: Vec<_> =
                    candidates.iter().copied().filter(|token| actual.contains(token)).collect();
                let may_end = Recogniser::judge(&rules, &named, &reply).1;
                assert_eq!(
                    (&among_candidates, actual.contains(&ENDS[0])),
                    (&expected, may_end),
                    "{text}after {reply:?}"
                );
                compared += 1;
                let Some(&token) = expected.choose(&mut random) else { break };
                matcher.accept(token).unwrap_or_else(|error| panic!("{text}after {reply:?}: {error}"));
                reply.push(token);
            }
        }
    }
    assert!(compared > 6 * GRAMMAR_COUNT, "only {compared} masks were compared");
}
