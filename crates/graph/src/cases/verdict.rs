//! Holds a back end's outputs against the interpreter's.

use super::Case;
use crate::{Backend, Error, Output, Result};

/// How a back end did on a case. An `error` is the worst one, measured as [`Case::tolerance`] is.
#[derive(Debug)]
#[allow(missing_docs, reason = "each variant's line describes its fields")]
pub enum Verdict {
    /// Every value is within the tolerance.
    Passed { error: f32 },
    /// A value is not. If there is none to measure, the error is infinite.
    Failed { error: f32, cause: String },
    /// The back end declined the case, and said why.
    Unsupported(String),
}

impl Case {
    /// Runs the case on a back end that was just loaded with it.
    pub(super) async fn check(&self, loaded: Result<Box<dyn Backend>>, expected: &[f32]) -> Verdict {
        let failed = |cause| Verdict::Failed { error: f32::INFINITY, cause };
        match async { self.run(&mut *loaded?).await }.await {
            Ok(found) if found.len() == expected.len() => self.compare(expected, &found),
            Ok(found) => failed(format!("{} values instead of {}", found.len(), expected.len())),
            Err(Error::Unsupported(cause)) => Verdict::Unsupported(cause),
            Err(cause) => failed(cause.to_string()),
        }
    }

    fn compare(&self, expected: &[f32], found: &[f32]) -> Verdict {
        let width = self.graph[self.graph.output(Output::Embeddings).expect("every case has embeddings")].width;
        let errors = expected.chunks(width).zip(found.chunks(width)).flat_map(|(expected, found)| {
            let largest =
                expected.iter().filter(|x| x.is_finite()).fold(f32::MIN_POSITIVE, |largest, x| x.abs().max(largest));
            expected.iter().zip(found).map(move |(expected, found)| {
                let is_same = expected == found || expected.is_nan() && found.is_nan();
                if is_same { 0.0 } else { ((expected - found) / largest).abs() }
            })
        });
        // In this order NaN is the worst of all.
        let (at, error) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).expect("every case has outputs");
        if error <= self.tolerance {
            return Verdict::Passed { error };
        }
        let cause = format!("[{}, {}] is {:?} instead of {:?}", at / width, at % width, found[at], expected[at]);
        Verdict::Failed { error, cause }
    }
}
