//! The marks that structure a reply, and finding them while it grows.

use crate::{Token, Tokenizer};

/// The most white space in one place of a marker.
pub const LONGEST_GAP: usize = 10;
/// The most characters in an id that a model writes.
pub const LONGEST_ID: usize = 32;

/// The unit that a reply is read in. Text that only spells a control token is never taken for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// Of text.
    Byte(u8),
    /// A whole control token.
    Control(Token),
}

impl Sign {
    /// What a token is read as.
    pub fn of_token(token: Token, tokenizer: &Tokenizer) -> impl Iterator<Item = Self> {
        let is_control = tokenizer.is_control(token) || tokenizer.end_of_generation().contains(&token);
        let bytes = if is_control { &[] } else { tokenizer.piece(token) };
        is_control.then_some(Self::Control(token)).into_iter().chain(bytes.iter().copied().map(Self::Byte))
    }

    /// What a text that a template has written is read as.
    pub fn of_text(mut text: &str, tokenizer: &Tokenizer) -> Vec<Self> {
        let (mut tokens, mut signs) = (Vec::new(), Vec::new());
        tokenizer.encode_into(text, false, |_| true, &mut tokens);
        for token in tokens.into_iter().filter(|&token| tokenizer.is_control(token)) {
            // The unknown token stands for text that does not spell it.
            if let Some((before, after)) = text.split_once(&*String::from_utf8_lossy(tokenizer.piece(token))) {
                signs.extend(before.bytes().map(Self::Byte).chain([Self::Control(token)]));
                text = after;
            }
        }
        signs.extend(text.bytes().map(Self::Byte));
        signs
    }

    /// Whether it can be part of an [`Item::Gap`].
    pub fn is_space(self) -> bool {
        matches!(self, Self::Byte(b' ' | b'\n' | b'\t'))
    }
}

/// A piece of a [`Marker`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// Just this.
    Sign(Sign),
    /// Up to [`LONGEST_GAP`] spaces, tabs and line breaks, or none.
    Gap,
    /// One to [`LONGEST_ID`] ASCII letters and digits.
    Id,
}

/// A mark in a reply, such as a tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker(pub Vec<Item>);

enum Fit {
    Not,
    /// More signs may complete it.
    SoFar,
    /// So many signs make it.
    Whole(usize),
}

impl Marker {
    /// In a pattern, white space and `~` are a gap, `␣` is exactly one space, and `#` is an id.
    pub fn new(pattern: &str, tokenizer: &Tokenizer) -> Self {
        let mut items = Vec::new();
        for stretch in pattern.split_inclusive([' ', '\n', '~', '#']) {
            let text = stretch.trim_end_matches([' ', '\n', '~', '#']);
            items.extend(Sign::of_text(&text.replace('␣', " "), tokenizer).into_iter().map(Item::Sign));
            match &stretch[text.len()..] {
                "" => {}
                "#" => items.push(Item::Id),
                _ => items.extend((items.last() != Some(&Item::Gap)).then_some(Item::Gap)),
            }
        }
        Self(items)
    }

    /// The usual text of a pattern.
    pub fn written(pattern: &str) -> String {
        pattern.replace('~', "").replace('␣', " ").replace('#', "0")
    }

    /// The control tokens in it.
    pub fn controls(&self) -> impl Iterator<Item = Token> {
        self.0.iter().filter_map(|item| if let Item::Sign(Sign::Control(token)) = item { Some(*token) } else { None })
    }

    /// A gap at the end is left to whatever reads on.
    fn fit(&self, signs: &[Sign]) -> Fit {
        let mut len = 0;
        for item in self.0.strip_suffix(&[Item::Gap]).unwrap_or(&self.0) {
            let rest = &signs[len..];
            let run = |most, belongs: fn(&&Sign) -> bool| rest.iter().take(most).take_while(belongs).count();
            let taken = match item {
                _ if rest.is_empty() => return Fit::SoFar,
                Item::Sign(sign) => usize::from(rest[0] == *sign),
                Item::Gap => run(LONGEST_GAP, |sign| sign.is_space()),
                Item::Id => run(LONGEST_ID, |sign| matches!(sign, Sign::Byte(byte) if byte.is_ascii_alphanumeric())),
            };
            if taken == 0 && *item != Item::Gap {
                return Fit::Not;
            }
            len += taken;
        }
        Fit::Whole(len)
    }
}

/// The markers that end some place in a reply, each with where it leads.
pub(super) type Exits<T> = Vec<(Marker, T)>;

pub(super) fn exits<T: Copy>(
    patterns: impl IntoIterator<Item = impl AsRef<str>>,
    target: T,
    tokenizer: &Tokenizer,
) -> Exits<T> {
    patterns.into_iter().map(|pattern| (Marker::new(pattern.as_ref(), tokenizer), target)).collect()
}

pub(super) enum Scanned<T> {
    Text(Sign),
    Exit(T, Vec<Sign>),
}

/// Takes the start of `unread`, unless that may yet become a marker.
pub(super) fn scan<T: Copy>(unread: &mut Vec<Sign>, exits: &[(Marker, T)]) -> Option<Scanned<T>> {
    let mut must_wait = unread.is_empty();
    for (marker, target) in exits {
        match marker.fit(unread) {
            Fit::Whole(len) => return Some(Scanned::Exit(*target, unread.drain(..len).collect())),
            Fit::SoFar => must_wait = true,
            Fit::Not => {}
        }
    }
    (!must_wait).then(|| Scanned::Text(unread.remove(0)))
}
