//! Runs cases on devices, and writes a table of how they did.

use std::future::ready;
use std::pin::Pin;

use super::Case;
use super::verdict::Verdict;
use crate::{Backend, CacheTypes, Graph, OpKind, Result};

type Loading = Pin<Box<dyn Future<Output = Result<Box<dyn Backend>>>>>;

/// A back end under test.
pub struct Device {
    /// What the table calls it.
    pub name: String,
    /// Whether it leaves out the logits that do not [matter](crate::Share::best). If not, top-k is not its job.
    selects_best: bool,
    load: Box<dyn Fn(&Case) -> Loading>,
}

impl Device {
    /// One that `load` readies for each case.
    pub fn new(name: String, load: impl Fn(&Graph, CacheTypes) -> Result<Box<dyn Backend>> + 'static) -> Self {
        Self {
            name,
            selects_best: false,
            load: Box::new(move |case| Box::pin(ready(load(&case.graph, case.cache_types)))),
        }
    }

    /// The same, for a `load` that also gets the tokens that the cache must hold.
    pub fn whole(name: String, load: impl Fn(&Graph, CacheTypes, usize) -> Result<Box<dyn Backend>> + 'static) -> Self {
        let load = move |case: &Case| Box::pin(ready(load(&case.graph, case.cache_types, case.cache_len()))) as Loading;
        Self { name, selects_best: false, load: Box::new(load) }
    }

    /// A GPU, which takes its time to load and does select. `load` gets the case's graph, and the case for its sizes.
    pub fn gpu<F>(name: String, load: impl Fn(Graph, &Case) -> F + 'static) -> Self
    where
        F: Future<Output = Result<Box<dyn Backend>>> + 'static,
    {
        let load = move |case: &Case| Box::pin(load(case.graph.clone(), case)) as Loading;
        Self { name, selects_best: true, load: Box::new(load) }
    }
}

/// How many pairs of a case and a device had each outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    /// Those within their bounds.
    pub passed: usize,
    /// Those with a wrong value or an error.
    pub failed: usize,
    /// Those that the device [declined](crate::Error::Unsupported).
    pub unsupported: usize,
}

/// Writes a line for each case on each device as it ends, then lists what is unsupported and what failed.
pub async fn report(cases: &[Case], devices: &[Device], mut write: impl FnMut(&str)) -> Tally {
    let device_width = widest("device", devices.iter().map(|device| device.name.len()));
    let op_width = widest("op", cases.iter().map(|case| case.op.to_string().len()));
    let case_width = widest("case", cases.iter().map(|case| case.name.len()));
    let row = |[device, op, case, error, bound, verdict]: [&str; 6]| {
        format!("{device:device_width$}  {op:op_width$}  {case:case_width$}  {error:>7}  {bound:>7}  {verdict}")
    };
    write(&row(["device", "op", "case", "error", "bound", "verdict"]));

    let (mut passed, mut failed, mut unsupported) = (0, Vec::new(), Vec::new());
    for case in cases {
        let devices = Vec::from_iter(devices.iter().filter(|device| device.selects_best || case.op != OpKind::TopK));
        if devices.is_empty() {
            continue;
        }
        let expected = case.expected().await.expect("the interpreter runs every case");
        for Device { name, load, .. } in devices {
            let note = |cause| format!("  {name}, {}, {}: {cause}", case.op, case.name);
            let (error, verdict) = match case.check(load(case).await, &expected).await {
                Verdict::Passed { error } => {
                    passed += 1;
                    (error, "ok")
                }
                Verdict::Failed { error, cause } => {
                    failed.push(note(cause));
                    (error, "FAILED")
                }
                Verdict::Unsupported(cause) => {
                    unsupported.push(note(cause));
                    continue;
                }
            };
            let [error, bound] = [error, case.tolerance].map(|share| format!("{share:.1e}"));
            write(&row([name, &case.op.to_string(), &case.name, &error, &bound, verdict]));
        }
    }

    for (heading, notes) in [("Unsupported:", &unsupported), ("Failed:", &failed)] {
        if !notes.is_empty() {
            write("");
            write(heading);
            notes.iter().for_each(|note| write(note));
        }
    }
    let (failed, unsupported) = (failed.len(), unsupported.len());
    write("");
    write(&format!("{passed} passed, {failed} failed, {unsupported} unsupported"));
    Tally { passed, failed, unsupported }
}

fn widest(heading: &str, lens: impl Iterator<Item = usize>) -> usize {
    lens.fold(heading.len(), usize::max)
}
