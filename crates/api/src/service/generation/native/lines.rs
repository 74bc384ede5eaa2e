//! The limits by which an editor keeps a completion short. They end it at the start of a line.

use std::sync::Arc;
use std::time::Duration;

use chaski_engine::Event;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Integer;
use crate::service::{Report, Service};

/// Limits that end a reply at the start of a line.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub struct LineLimits {
    /// End before a line after the first that starts with fewer spaces and tabs than this.
    n_indent: Option<Integer>,
    /// End at the first line break that comes this many milliseconds after the first token; 0 for no limit.
    t_max_predict_ms: Option<Integer>,
}

impl LineLimits {
    pub fn indentation(self) -> Indentation {
        Indentation { least: self.n_indent.and_then(Integer::count).unwrap_or(0), blanks: None }
    }

    /// Tells of each report whether it has the last token that these limits allow to one of `tasks` replies.
    pub fn watch(self, service: Arc<Service>, tasks: usize) -> impl FnMut(&Report) -> bool + Send {
        let milliseconds = self.t_max_predict_ms.and_then(Integer::count).filter(|&count| count > 0);
        let patience = milliseconds.map_or(Duration::MAX, |count| Duration::from_millis(count as u64));
        let mut replies = vec![(self.indentation(), None); tasks];
        move |report| {
            let Event::Token(token, _) = report.event else { return false };
            let ((indentation, first_token), bytes) = (&mut replies[report.task], service.language.reply_bytes(token));
            let is_late = report.time - *first_token.get_or_insert(report.time) > patience;
            indentation.end_in(bytes).is_some() || is_late && bytes.contains(&b'\n')
        }
    }
}

/// Follows a reply until a line is indented too little.
#[derive(Clone, Copy)]
pub struct Indentation {
    least: usize,
    /// The blanks since the last line break, while nothing else has come.
    blanks: Option<usize>,
}

impl Indentation {
    /// Where in its next bytes the reply ends: after that line's blanks, as in llama-server.
    pub fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        bytes.iter().position(|byte| {
            self.blanks = match (byte, self.blanks) {
                (b' ' | b'\t', blanks) => blanks.map(|count| count + 1),
                (_, Some(count)) if count < self.least => return true,
                (b'\n', _) => Some(0),
                _ => None,
            };
            false
        })
    }

    /// What the client gets of the next text.
    pub fn kept<'a>(&mut self, text: &'a str) -> &'a str {
        &text[..self.end_in(text.as_bytes()).unwrap_or(text.len())]
    }
}
