//! A request for each sequence, in whose variables OpenVINO keeps that sequence's cache. It can only be added to.

use std::collections::HashMap;
use std::sync::Arc;

use chaski_graph::{CacheTypes, Error, PageId, Reach, Result};

use super::pass::Pass;
use crate::runtime::{Compiled, Request};
use crate::translate::Sizes;

/// By the first of a sequence's pages, which hold nothing and only tell sequences apart.
pub struct States(HashMap<PageId, State>);

struct State {
    request: Request,
    /// How many of the sequence's places it holds.
    len: usize,
    /// Those of its latest run, which count the padding too.
    sizes: Sizes,
}

impl States {
    pub fn new(CacheTypes { keys, values }: CacheTypes) -> Result<Self> {
        if keys != values || keys.is_quantized() {
            let cause =
                format!("a stateful model keeps both keys and values in f16 or f32, not in {keys} and {values}");
            return Err(Error::Unsupported(format!("{cause}; use --openvino-mode dynamic")));
        }
        Ok(Self(HashMap::new()))
    }

    /// Calls `run` with the request of the pass's one sequence, and with `sizes` and those of its cache. If that fails,
    /// the sequence's cache is gone.
    pub fn advance(
        &mut self,
        compiled: &Arc<Compiled>,
        pass: &Pass,
        sizes: Sizes,
        run: impl FnOnce(&mut Request, Sizes) -> Result<()>,
    ) -> Result<()> {
        let (sequence, mut pages) = (&pass.sequences[0], pass.pages());
        let (first_page, past) =
            (pages.next().expect("a sequence has a page"), sequence.past - pass.entries(Reach::Memory).count());
        // A page that began another sequence says that the engine has forgotten that one.
        pages.for_each(|page| _ = self.0.remove(&page));
        let (mut request, held) = match self.0.remove(&first_page) {
            _ if past == 0 => (compiled.request()?, Sizes::default()),
            Some(State { request, len, sizes }) if len == past => (request, sizes),
            _ => return Err(Error::Unsupported("a stateful model cannot go back in a sequence".to_owned())),
        };
        let sizes = Sizes { past: held.past + sizes.rows, memory: held.memory + sizes.given, ..sizes };
        run(&mut request, sizes)?;
        self.0.insert(first_page, State { request, len: sequence.index_of(sequence.rows.end), sizes });
        Ok(())
    }
}
