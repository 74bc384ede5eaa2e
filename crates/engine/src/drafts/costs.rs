//! What rows cost, in the time that it takes to read the main model's weights once.
//!
//! A few rows wait for memory and cost little more than one; many wait for arithmetic, and cost in proportion. A
//! hyperbola with one parameter fits both ends and the bend between them.

use std::time::Duration;

/// The rows whose arithmetic takes as long as reading the weights, until a clock says otherwise.
const USUAL_BEND: f32 = if cfg!(target_family = "wasm") { 2.5 } else { 6.0 };
/// What a row costs even while the weights are awaited: its attention, and its logits.
const ROW_COST: f32 = 0.03;
/// The most that one measurement changes an estimate by, since a busy machine stalls any step now and then.
const MAX_CHANGE: f32 = 1.3;

pub struct Costs {
    bend: f32,
    /// The draft model's time for some rows over the main model's.
    draft_share: f32,
    /// The rows and seconds of the latest step that was all replies.
    latest: Option<(usize, f32)>,
}

impl Costs {
    pub fn new(draft_share: f32) -> Self {
        Self { bend: USUAL_BEND, draft_share: draft_share.max(0.001), latest: None }
    }

    /// A step of the main model.
    pub fn step(&self, rows: usize) -> f32 {
        (1.0 + self.load(rows)).sqrt() + ROW_COST * rows as f32
    }

    /// A step of the draft model.
    pub fn pass(&self, rows: usize) -> f32 {
        self.draft_share * self.step(rows)
    }

    /// How many rows the draft model computes in the time that the main model takes for `rows`.
    pub fn draft_rows_like(&self, rows: usize) -> usize {
        (rows as f32 / self.draft_share) as usize
    }

    /// Learns the bend from how a step compares with the one before it, which had about the same contexts and the same
    /// load on the machine.
    pub fn time_step(&mut self, rows: usize, time: Duration) {
        let seconds = time.as_secs_f32();
        if seconds > 0.0
            && let Some((earlier_rows, earlier_seconds)) = self.latest.replace((rows, seconds))
        {
            let surprise = seconds / earlier_seconds * self.step(earlier_rows) / self.step(rows);
            let arithmetic = |rows| self.load(rows) / (1.0 + self.load(rows));
            let change = bounded(surprise).powf(arithmetic(earlier_rows) - arithmetic(rows));
            self.bend = (self.bend * change).clamp(1.0, 32.0);
        }
    }

    /// Learns from a step of the draft model.
    pub fn time_pass(&mut self, rows: usize, time: Duration) {
        if let Some((step_rows, step_seconds)) = self.latest {
            self.draft_share *= bounded(time.as_secs_f32() / step_seconds * self.step(step_rows) / self.pass(rows));
        }
    }

    fn load(&self, rows: usize) -> f32 {
        let share = rows as f32 / self.bend;
        share * share
    }
}

fn bounded(change: f32) -> f32 {
    change.clamp(1.0 / MAX_CHANGE, MAX_CHANGE)
}
