//! The engine's pages, as a model's inputs.
//!
//! The planes hold the pages that a run reads, each in a slot, and a mask says which of them a row sees. Other pages are
//! parked once their slot is needed, so a step with the pages of the one before copies nothing.

use std::collections::HashSet;

use chaski_graph::{Error, PAGE_LEN, PageId, PageKind, Result};

use super::pass::Pass;
use crate::runtime::Request;
use crate::translate::{Feed, Plane, Sizes};

#[derive(Default)]
pub struct Window {
    /// With their bytes, which are kept as words for the alignment.
    planes: Vec<(Plane, Vec<u32>)>,
    /// The first stays empty: padding is written to it.
    slots: Vec<Option<PageId>>,
    /// By [`PageId`].
    pages: Vec<Page>,
    is_fixed: bool,
}

#[derive(Clone, Default)]
enum Page {
    #[default]
    Unwritten,
    InSlot(usize),
    Parked(Vec<u32>),
}

impl Window {
    /// One that is as long as each run needs.
    pub fn growing() -> Self {
        Self { slots: vec![None], ..Self::default() }
    }

    /// One that always has room for so many tokens.
    pub fn fixed(len: usize) -> Self {
        Self { slots: vec![None; 1 + len.div_ceil(PAGE_LEN)], is_fixed: true, ..Self::default() }
    }

    /// Makes the planes that are among a model's inputs.
    pub fn hold(&mut self, feeds: &[Feed]) -> Result<()> {
        let planes = feeds.iter().filter_map(|feed| if let Feed::Plane(plane) = feed { Some(*plane) } else { None });
        let held = |plane: Plane| Ok((plane, zeros(plane.heads * self.slots.len() * run_len(&plane))?));
        self.planes = planes.map(held).collect::<Result<_>>()?;
        Ok(())
    }

    /// `sizes` with those of the cache.
    pub fn sized(&self, sizes: Sizes) -> Sizes {
        Sizes { past: self.slots.len() * PAGE_LEN, memory: self.slots.len() * PAGE_LEN, ..sizes }
    }

    pub fn planes(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.planes.iter_mut().map(|(_, words)| bytemuck::cast_slice_mut(words))
    }

    /// Where a sequence with these pages, which are shown, has its token `index`.
    pub fn place(&self, pages: &[PageId], index: usize) -> usize {
        let Page::InSlot(slot) = self.pages[pages[index / PAGE_LEN]] else { unreachable!("the page is shown") };
        slot * PAGE_LEN + index % PAGE_LEN
    }

    /// Gives each of `pages` a slot. They keep their order, so that a sum's order does not depend on earlier requests.
    pub fn show(&mut self, pages: impl Iterator<Item = PageId>) -> Result<()> {
        let mut seen = HashSet::new();
        let pages = Vec::from_iter(pages.filter(|&page| seen.insert(page)));
        if !self.is_fixed {
            self.resize(1 + pages.len())?;
        }
        for (slot, page) in (1..).zip(pages) {
            if self.slots[slot] == Some(page) {
                continue;
            }
            self.vacate(slot)?;
            self.park(page)?;
            self.slots[slot] = Some(page);
            if let Page::Parked(words) = std::mem::replace(&mut self.pages[page], Page::InSlot(slot)) {
                let mut rest = &words[..];
                self.runs(slot)
                    .for_each(|run| run.copy_from_slice(rest.split_off(..run.len()).expect("it has every run")));
            }
        }
        Ok(())
    }

    /// Takes a run's new keys and values, and says how many results those were.
    pub fn store(&mut self, request: &Request, pass: &Pass) -> Result<usize> {
        for index in 0..self.planes.len() {
            let Plane { reach, element, heads, width, .. } = self.planes[index].0;
            let place = |(row, sequence, index)| (row, self.place(pass.batch.pages(sequence, PageKind::Tokens), index));
            let (places, len) = (Vec::from_iter(pass.entries(reach).map(place)), element.bytes_for(width));
            let stored: &mut [u8] = bytemuck::cast_slice_mut(&mut self.planes[index].1);
            request.read_result(index, |new| {
                for (stored, new) in stored.chunks_mut(stored.len() / heads).zip(new.chunks(new.len() / heads)) {
                    places.iter().for_each(|(row, place)| {
                        stored[place * len..][..len].copy_from_slice(&new[row * len..][..len])
                    });
                }
            })?;
        }
        Ok(self.planes.len())
    }

    pub fn copy(&mut self, from: PageId, to: PageId) -> Result<()> {
        [from, to].into_iter().try_for_each(|page| self.park(page))?;
        self.pages[to] = self.pages[from].clone();
        Ok(())
    }

    pub fn page_bytes(&self) -> usize {
        self.planes.iter().map(|(plane, _)| plane.heads * run_len(plane) * size_of::<u32>()).sum()
    }

    pub fn export(&mut self, page: PageId, mut bytes: &mut [u8]) {
        match self.pages.get(page) {
            None | Some(Page::Unwritten) => bytes.fill(0),
            Some(Page::Parked(words)) => bytes.copy_from_slice(bytemuck::cast_slice(words)),
            Some(&Page::InSlot(slot)) => self.runs(slot).for_each(|run| {
                let part = bytes.split_off_mut(..size_of_val(run)).expect("it is a whole page");
                part.copy_from_slice(bytemuck::cast_slice(run));
            }),
        }
    }

    pub fn import(&mut self, page: PageId, bytes: &[u8]) -> Result<()> {
        let mut words = zeros(self.page_bytes() / size_of::<u32>())?;
        bytemuck::cast_slice_mut(&mut words).copy_from_slice(bytes);
        self.park(page)?;
        self.pages[page] = Page::Parked(words);
        Ok(())
    }

    /// A slot's words: those of each head in each plane.
    fn runs(&mut self, slot: usize) -> impl Iterator<Item = &mut [u32]> {
        self.planes.iter_mut().flat_map(move |(plane, words)| {
            let (head_len, len) = (words.len() / plane.heads, run_len(plane));
            words.chunks_mut(head_len).map(move |head| &mut head[slot * len..][..len])
        })
    }

    /// Takes a page out of its slot, if it has one.
    fn park(&mut self, page: PageId) -> Result<()> {
        self.pages.resize(self.pages.len().max(page + 1), Page::Unwritten);
        if let Page::InSlot(slot) = self.pages[page] { self.vacate(slot) } else { Ok(()) }
    }

    fn vacate(&mut self, slot: usize) -> Result<()> {
        let Some(page) = self.slots[slot] else { return Ok(()) };
        let mut words = zeros(self.runs(slot).map(|run| run.len()).sum())?;
        let mut rest = &mut words[..];
        self.runs(slot)
            .for_each(|run| rest.split_off_mut(..run.len()).expect("it is as long as all").copy_from_slice(run));
        (self.slots[slot], self.pages[page]) = (None, Page::Parked(words));
        Ok(())
    }

    /// Plane by plane, so that the cache is never held twice. If one fails, the next call goes on from there.
    fn resize(&mut self, slots: usize) -> Result<()> {
        (slots..self.slots.len()).try_for_each(|slot| self.vacate(slot))?;
        self.slots.truncate(slots);
        for (plane, words) in &mut self.planes {
            let (old_len, new_len) = (words.len() / plane.heads, slots * run_len(plane));
            if old_len != new_len {
                let (mut resized, kept) = (zeros(plane.heads * new_len)?, old_len.min(new_len));
                resized
                    .chunks_mut(new_len)
                    .zip(words.chunks(old_len))
                    .for_each(|(new, old)| new[..kept].copy_from_slice(&old[..kept]));
                *words = resized;
            }
        }
        self.slots.resize(slots, None);
        Ok(())
    }
}

/// The words of one head in one page.
fn run_len(plane: &Plane) -> usize {
    plane.element.bytes_for(PAGE_LEN * plane.width) / size_of::<u32>()
}

fn zeros(len: usize) -> Result<Vec<u32>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory((len * size_of::<u32>()) as u64))
}
