//! Sharpens or flattens the distribution.

use super::Sampling;
use super::candidates::Candidates;
use super::softmax::Softmax;

pub fn fixed(candidates: &mut Candidates, temperature: f32) {
    if temperature > 0.0 { candidates.divide(temperature) } else { candidates.keep_best(1) }
}

/// The temperature follows the entropy: it is lowest when one token is certain, and highest when all are alike.
pub fn dynamic(candidates: &mut Candidates, settings: &Sampling) {
    let list = candidates.list();
    if list.len() > 1 {
        let doubt = Softmax::of(list).entropy(list) / (list.len() as f64).ln();
        let (middle, range) = (f64::from(settings.temperature.max(0.0)), f64::from(settings.dynatemp_range));
        let (lowest, highest) = ((middle - range).max(0.0), middle + range);
        fixed(candidates, (lowest + (highest - lowest) * doubt.powf(settings.dynatemp_exponent.into())) as f32);
    }
}
