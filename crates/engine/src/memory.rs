//! The prompt of a model such as T5, which an encoder reads whole before the decoder starts.

use std::mem::replace;
use std::sync::Arc;

use chaski_graph::{Batch, Layout, Media, Pass, Share, Token};

use crate::{Placed, Request};

impl Request {
    /// Makes the prompt the memory that the first encoder gives, and puts the decoder's `start` after it.
    pub(crate) fn move_prompt_to_memory(&mut self, start: Token) {
        let len = self.prompt.len();
        // The same token holds the memory's places, so that penalties and drafts go by the reply alone.
        let tokens = replace(&mut self.prompt, vec![start; len + 1]);
        let (mut hasher, mut digest) = (blake3::Hasher::new(), [0; 16]);
        tokens.iter().for_each(|token| _ = hasher.update(&token.to_le_bytes()));
        hasher.finalize_xof().fill(&mut digest);
        let pass = Box::new(move || {
            let mut batch = Batch::default();
            batch.push(Share { tokens: &tokens, ..Share::default() });
            Pass { batch, order: None }
        });
        let media = Media { digest: u128::from_le_bytes(digest), encoder: 0, len, layout: Layout::Memory, pass };
        self.media = vec![Placed { start: 0, media: Arc::new(media) }];
        // It would drop the memory first.
        self.shift = None;
    }
}
