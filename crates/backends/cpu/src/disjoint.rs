//! What lets the tasks of a job write to one slice, and what the kernels' `unsafe` rests on.

use std::marker::PhantomData;
use std::ops::Range;

/// A slice of which several threads each write their own parts.
pub struct Disjoint<'a, T> {
    items: *mut [T],
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: sharing it only lets threads take parts that no other holds, which is like sending them `&mut [T]`.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(items: &'a mut [T]) -> Self {
        Self { items, borrow: PhantomData }
    }

    /// Where an item is, for prefetching.
    pub fn address(&self, index: usize) -> *const T {
        self.items.cast::<T>().wrapping_add(index)
    }

    /// # Safety
    /// No part that overlaps `range` may be in use at the same time.
    #[inline(always)]
    pub unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.items.len());
        // SAFETY: the range is in bounds, the whole is borrowed for `'a`, and the caller rules out overlap.
        unsafe { std::slice::from_raw_parts_mut(self.items.cast::<T>().add(range.start), range.len()) }
    }
}
