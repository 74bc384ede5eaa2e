//! A back end that cannot trim a sequence or share its start.

use std::collections::HashMap;

use chaski_engine::Limits;
use chaski_graph::{Backend, Batch, Error, Outputs, PageId, PageKind, Part, Reach, Result};

use crate::hashing::*;

struct Unpaged {
    inner: Box<dyn Backend>,
    /// Each sequence's length, by its first page.
    lens: HashMap<PageId, usize>,
    /// After so many steps, one fails when its work is done.
    good_steps: usize,
}

impl Backend for Unpaged {
    fn submit_part(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        for sequence in batch.sequences() {
            let (first, others) = batch.pages(sequence, PageKind::Tokens).split_first().unwrap();
            others.iter().for_each(|page| _ = self.lens.remove(page));
            let start = sequence.past - sequence.entries(Reach::Memory).count();
            let held = self.lens.insert(*first, sequence.index_of(sequence.rows.end));
            assert!(start == 0 || held == Some(start), "it goes on from {start}, and has {held:?}");
        }
        self.inner.submit_part(batch, part)?;
        self.good_steps = self.good_steps.wrapping_sub(1);
        if self.good_steps == usize::MAX { Err(Error::OutOfMemory(1)) } else { Ok(()) }
    }

    fn outputs(&mut self) -> Outputs<'_> {
        self.inner.outputs()
    }

    fn has_pages(&self) -> bool {
        false
    }

    fn copy_page(&mut self, _: PageKind, _: PageId, _: PageId) -> Result<()> {
        panic!("it has no pages to copy")
    }
}

fn failing_after(good_steps: usize, limits: Limits) -> Rig {
    Rig::wrapping(limits, |inner| Box::new(Unpaged { inner, lens: HashMap::new(), good_steps }))
}

pub fn rig(limits: Limits) -> Rig {
    failing_after(usize::MAX, limits)
}

#[test]
fn only_a_prompt_that_starts_with_a_whole_sequence_goes_on_from_it() {
    let (mut rig, first) = (rig(LIMITS), text(50, 1));
    let next = [first.clone(), rig.run(greedy(&first, 10)).tokens, text(5, 2)].concat();
    // The reply's last token has not been computed. The third prompt has lost its end, and the fourth follows it.
    for (prompt, computed) in [(&text(70, 3)[..], 70), (&next, 6), (&next[..64], 64), (&next, 1)] {
        rig.rows_run = 0;
        assert_eq!(rig.run(greedy(prompt, 1)), Rig::new(LIMITS).run(greedy(prompt, 1)));
        assert_eq!(rig.rows_run, computed);
    }
}

#[test]
fn finished_sequences_take_no_more_pages_than_are_spare() {
    let mut rig = rig(Limits { spare_len: 100, ..LIMITS });
    (0..20).for_each(|seed| _ = rig.run(greedy(&text(60, seed), 1)));
    assert_eq!(rig.engine.occupancy().pages_committed, [4, 0, 0]);
}

#[test]
fn after_a_failed_step_its_sequences_are_computed_again() {
    let mut rig = failing_after(3, LIMITS);
    let requests = [1, 2].map(|seed| greedy(&text(40, seed), 10));
    let ids = requests.clone().map(|request| rig.add(request));
    (0..3).for_each(|_| _ = rig.step());
    pollster::block_on(rig.engine.step(|_, event| panic!("{event:?}"))).unwrap_err();
    rig.finish();
    for (id, request) in ids.iter().zip(requests) {
        assert_eq!(rig.outcomes[id], Rig::new(LIMITS).run(request));
    }
}
