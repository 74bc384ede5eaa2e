//! Gzip finds only the repeats within its last 32 KB. So each next function is the one that shares the most runs of
//! bytes with those just before it. The constants are those that packed the engine best.

use std::collections::BTreeMap;

const RUN_LEN: usize = 7;
/// A run that more functions have is near enough wherever they go.
const MOST_HOLDERS: usize = 300;
/// After so many bytes, a function counts half.
const HALF_LIFE: f32 = 10_000.0;
/// A shared run counts for less if many functions have it, and in a long function, by this power of either number.
const DILUTION: f32 = -0.7;

/// The indices of the bodies, in the order to write them in.
pub fn by_likeness(bodies: &[&[u8]]) -> Vec<usize> {
    let holders = holders(bodies);
    let mut runs = vec![Vec::new(); bodies.len()];
    for holders in &holders {
        holders.iter().for_each(|&function| runs[function].push(holders));
    }
    let weights = Vec::from_iter(bodies.iter().map(|body| (body.len() as f32).powf(DILUTION)));
    let (mut left, mut order, mut scores) = (Vec::from_iter(0..bodies.len()), Vec::new(), vec![0f32; bodies.len()]);
    while let Some(best) = (0..left.len()).max_by(|&a, &b| scores[left[a]].total_cmp(&scores[left[b]])) {
        let function = left.swap_remove(best);
        order.push(function);
        let fading = 0.5f32.powf(bodies[function].len() as f32 / HALF_LIFE);
        scores.iter_mut().for_each(|score| *score *= fading);
        for holders in &runs[function] {
            let rarity = (holders.len() as f32).powf(DILUTION);
            holders.iter().for_each(|&other| scores[other] += rarity * weights[other]);
        }
    }
    order
}

/// For each run that some functions share, which those are.
fn holders(bodies: &[&[u8]]) -> Vec<Vec<usize>> {
    let mut by_run: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
    for (function, body) in bodies.iter().enumerate() {
        for run in body.windows(RUN_LEN) {
            let holders = by_run.entry(run).or_default();
            if holders.last() != Some(&function) {
                holders.push(function);
            }
        }
    }
    by_run.into_values().filter(|holders| (2..=MOST_HOLDERS).contains(&holders.len())).collect()
}

#[test]
fn alike_functions_become_neighbours() {
    let bodies: [&[u8]; 5] = [b"the quick fox", b"0123456789", b"x", b"a quick fox ran", b"--0123456789--"];
    let order = by_likeness(&bodies);
    let places = [0, 1, 2, 3, 4].map(|function| order.iter().position(|&placed| placed == function).unwrap());
    assert_eq!([order.len(), places[0].abs_diff(places[3]), places[1].abs_diff(places[4])], [5, 1, 1]);
}
