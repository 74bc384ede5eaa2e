//! Where a sequence is worth a snapshot, and how much.

use std::ops::Range;

use chaski_graph::PAGE_LEN;

use crate::Limits;
use crate::content::Content;

/// A prompt that leaves a cached one fewer tokens than this after a snapshot gets no other there.
const LEAST_FORK_GAIN: usize = PAGE_LEN / 2;
/// Minor marks are at least this many windows apart, or together they would keep all that windows are to give back.
const WINDOWS_APART: usize = 8;

/// What a page is worth to a snapshot; by default nothing.
#[derive(Clone, Copy, Default)]
pub struct Worth {
    pub value: u32,
    /// Whether prompts were seen to part there.
    is_fork: bool,
}

impl Worth {
    /// Of a state that its sequence has gone past.
    pub const PASSED: Self = Self { value: 1, is_fork: false };
    /// Of a place that a prompt may come back to, with nothing to say that it will.
    const MINOR: Self = Self { value: 2, is_fork: false };

    /// Of a place that the next prompt is likely to need, so many tokens after another such. The root keeps long
    /// conversations that are over from shutting out new ones.
    fn major(gap: usize, is_fork: bool) -> Self {
        Self { value: 16 + gap.isqrt() as u32, is_fork }
    }

    pub fn is_major(self) -> bool {
        self.value > Self::MINOR.value
    }

    /// The latest sequence through a place decides, so that a conversation's last turn displaces its own earlier ones
    /// and not those of others. But a fork also serves others, and is only ever renewed.
    pub fn replacing(self, old: Self) -> Option<Self> {
        let is_news = self.value >= Self::MINOR.value || self.value < old.value;
        (self.is_major() || is_news && !old.is_fork).then_some(Self { is_fork: self.is_fork || old.is_fork, ..self })
    }
}

#[derive(Clone, Copy)]
pub struct Mark {
    /// The tokens before it.
    pub len: usize,
    pub worth: Worth,
}

/// In order.
#[derive(Default)]
pub struct Marks(Vec<Mark>);

impl Marks {
    /// For a sequence that goes on from `start`, and has its first `shared` tokens in common with a cached one. A start that
    /// no major mark has foreseen is a fork.
    pub fn plan(content: &Content, start: usize, is_foreseen: bool, shared: usize, limits: &Limits) -> Self {
        let (mut marks, states, boundaries) = (Self::default(), limits.states, &content.boundaries[..]);
        if !states.needs_snapshots() || states.snapshots == 0 {
            return marks;
        }
        // Other chats share the first message. An edit changes the last, the next turn may render the reply's opening
        // anew, and a repeat computes the last token.
        let mut majors =
            [&boundaries[..boundaries.len().min(1)], &boundaries[boundaries.len().saturating_sub(3)..]].concat();
        majors.insert(majors.partition_point(|&len| len < start), start);
        majors.into_iter().for_each(|len| marks.add(len));
        if shared >= start + LEAST_FORK_GAIN {
            marks.add_fork(shared);
        } else if let Some(mark) = marks.0.iter_mut().find(|mark| mark.len == start) {
            mark.worth.is_fork = !is_foreseen;
        }

        let distance = states.min_distance.max(states.window.saturating_mul(WINDOWS_APART)).max(1);
        marks.add_minors(0..content.len(), distance, &boundaries[..boundaries.len().saturating_sub(1)]);
        marks.add_minors(content.len()..limits.context_len, distance, &[]);
        marks
    }

    /// They grow apart with their length, so that they are few and the same for every turn of a chat. Each is at a
    /// boundary, if one is near.
    fn add_minors(&mut self, lens: Range<usize>, distance: usize, boundaries: &[usize]) {
        let mut len = lens.start;
        while let least = distance.max((len - lens.start) / 4)
            && least < lens.end.saturating_sub(len)
        {
            let next = boundaries.get(boundaries.partition_point(|&boundary| boundary < len + least));
            len = next.copied().filter(|&boundary| boundary - len < 2 * least).unwrap_or(len + least);
            if self.at(len).is_none() {
                self.insert(Mark { len, worth: Worth::MINOR });
            }
        }
    }

    /// Adds a major mark.
    pub fn add(&mut self, len: usize) {
        if len > 0 && !self.at(len).is_some_and(Worth::is_major) {
            self.insert(Mark { len, worth: Worth::major(self.gap_before(len), false) });
        }
    }

    /// Adds one where another sequence leaves this one, unless one is just before.
    pub fn add_fork(&mut self, len: usize) {
        if let gap @ LEAST_FORK_GAIN.. = self.gap_before(len) {
            self.insert(Mark { len, worth: Worth::major(gap, true) });
        }
    }

    /// Those after the first `lens.start` tokens, up to and with `lens.end`.
    pub fn after(&self, lens: Range<usize>) -> &[Mark] {
        let [start, end] = [lens.start, lens.end].map(|len| self.0.partition_point(|mark| mark.len <= len));
        &self.0[start..end.max(start)]
    }

    pub fn at(&self, len: usize) -> Option<Worth> {
        self.after(len.saturating_sub(1)..len).first().map(|mark| mark.worth)
    }

    /// The most that a window's page is worth to any of them.
    pub fn window_worth(&self, page: usize, window: usize) -> Worth {
        let readers = self.after(page * PAGE_LEN..((page + 1) * PAGE_LEN - 2).saturating_add(window.max(2)));
        readers.iter().map(|mark| mark.worth).max_by_key(|worth| (worth.is_fork, worth.value)).unwrap_or_default()
    }

    /// The tokens since the last major mark.
    fn gap_before(&self, len: usize) -> usize {
        len - self.after(0..len).iter().rfind(|mark| mark.worth.is_major()).map_or(0, |mark| mark.len)
    }

    fn insert(&mut self, mark: Mark) {
        match self.0.binary_search_by_key(&mark.len, |mark| mark.len) {
            Ok(index) => self.0[index] = mark,
            Err(index) => self.0.insert(index, mark),
        }
    }
}
