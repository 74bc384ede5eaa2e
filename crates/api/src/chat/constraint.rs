//! The engine's constraints, of the grammar crate's.

use std::sync::Arc;

use chaski_engine::Constraint;
use chaski_grammar::{Guide, Matcher};
use chaski_text::Token;

/// What a reply's content must look like.
pub struct Form {
    /// At the start of the content.
    pub matcher: Matcher,
    /// The source, if it is a grammar and not a JSON schema.
    pub grammar: Option<String>,
}

impl Form {
    /// The constraint that holds a whole reply to it.
    pub fn into_constraint(self) -> Box<dyn Constraint> {
        Box::new(Whole(Arc::new(self.matcher)))
    }
}

/// A matcher can take megabytes, so a choice gets its own only when its turn has come.
#[derive(Clone)]
struct Whole(Arc<Matcher>);

impl Constraint for Whole {
    fn mask(&mut self, logits: &mut [f32]) -> Result<(), String> {
        Arc::make_mut(&mut self.0).mask(logits).map_err(|cause| cause.to_string())
    }

    fn accept(&mut self, token: Token) -> Result<(), String> {
        Arc::make_mut(&mut self.0).accept(token).map_err(|cause| cause.to_string())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}

#[derive(Clone)]
pub(super) struct Guided(pub Guide);

impl Constraint for Guided {
    fn mask(&mut self, logits: &mut [f32]) -> Result<(), String> {
        self.0.mask(logits).map_err(|cause| cause.to_string())
    }

    fn accept(&mut self, token: Token) -> Result<(), String> {
        self.0.accept(token).map_err(|cause| cause.to_string())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}
