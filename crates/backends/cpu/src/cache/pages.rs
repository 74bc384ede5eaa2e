//! The memory of one kind of page.

use std::ops::Range;

use chaski_graph::{PageId, Result};

use crate::memory::{Arena, Line};

/// The size of a slab of pages, where unused memory costs nothing: 64 MiB.
const SLAB_LINES: usize = 1 << 20;

/// Pages of one size. The memory grows to the highest that is used.
#[derive(Default)]
pub struct Pages {
    arena: Arena,
    page_lines: usize,
    slab_pages: usize,
}

impl Pages {
    /// Adds so many lines to every page, before any is used, and says where they start.
    pub fn widen(&mut self, lines: usize) -> usize {
        self.page_lines += lines;
        self.slab_pages = if Arena::IS_LAZY { SLAB_LINES.div_ceil(self.page_lines) } else { 1 };
        self.page_lines - lines
    }

    pub fn page_bytes(&self) -> usize {
        self.page_lines * size_of::<Line>()
    }

    pub fn copy(&mut self, from: PageId, to: PageId) -> Result<()> {
        if let (from, Some(to)) = self.pair(from, to)? {
            to.copy_from_slice(from);
        }
        Ok(())
    }

    pub fn bytes_of(&mut self, page: PageId) -> Result<&mut [u8]> {
        Ok(bytemuck::cast_slice_mut(self.pair(page, page)?.0))
    }

    /// The memory of a page, and of another unless that is the same. It is made if it must be.
    pub fn pair(&mut self, page: PageId, other: PageId) -> Result<(&mut [Line], Option<&mut [Line]>)> {
        // No layer of this back end may have pages of the kind.
        if self.page_lines == 0 {
            return Ok((&mut [], None));
        }
        self.make_room_for(page.max(other))?;
        let [(slab, lines), second] = [page, other].map(|page| self.place(page));
        if page == other {
            return Ok((&mut self.slab_mut(slab)[lines], None));
        }
        let [page, other] = self.arena.pair([(slab, lines), second]);
        Ok((page, Some(other)))
    }

    /// A page, which is empty if it lies past all that were used.
    #[inline]
    pub fn page(&self, page: PageId) -> &[Line] {
        let (slab, lines) = self.place(page);
        if slab < self.arena.slabs() { &self.arena.slab(slab)[lines] } else { &[] }
    }

    pub fn make_room_for(&mut self, page: PageId) -> Result<()> {
        self.arena.extend_to(page / self.slab_pages + 1, self.slab_pages * self.page_lines)
    }

    /// A page's slab, and its lines there.
    #[inline]
    pub fn place(&self, page: PageId) -> (usize, Range<usize>) {
        let start = page % self.slab_pages * self.page_lines;
        (page / self.slab_pages, start..start + self.page_lines)
    }

    pub fn slab_mut(&mut self, slab: usize) -> &mut [Line] {
        self.arena.slab_mut(slab)
    }
}
