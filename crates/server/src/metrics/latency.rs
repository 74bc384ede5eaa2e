//! How long clients wait for their tokens.

use std::time::Instant;

use chaski_engine::Event;
use prometheus_client::metrics::histogram::Histogram;

// The bounds are vLLM's, so that replicas of both can be added up.
const FIRST_TOKEN_SECONDS: [f64; 22] = [
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0,
    160.0, 640.0, 2560.0,
];
const NEXT_TOKEN_SECONDS: [f64; 19] =
    [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0];
const WHOLE_SECONDS: [f64; 21] = [
    0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0, 120.0, 240.0, 480.0, 960.0,
    1920.0, 7680.0,
];

/// A clone shares its counts.
#[derive(Clone)]
pub struct Latencies {
    pub(super) first_token: Histogram,
    pub(super) next_token: Histogram,
    pub(super) whole: Histogram,
}

impl Default for Latencies {
    fn default() -> Self {
        Self {
            first_token: Histogram::new(FIRST_TOKEN_SECONDS),
            next_token: Histogram::new(NEXT_TOKEN_SECONDS),
            whole: Histogram::new(WHOLE_SECONDS),
        }
    }
}

/// Times the tasks of one request.
pub struct Stopwatch {
    latencies: Latencies,
    arrived: Instant,
    latest_tokens: Vec<Option<Instant>>,
}

impl Stopwatch {
    pub fn new(latencies: Latencies, arrived: Instant, tasks: usize) -> Self {
        Self { latencies, arrived, latest_tokens: vec![None; tasks] }
    }

    pub fn take(&mut self, task: usize, event: &Event, time: Instant) {
        match event {
            Event::Token(..) => match self.latest_tokens[task].replace(time) {
                None => self.latencies.first_token.observe((time - self.arrived).as_secs_f64()),
                Some(latest) => self.latencies.next_token.observe((time - latest).as_secs_f64()),
            },
            Event::Finished(_) | Event::Vector(_) => self.finish_one(time),
            _ => {}
        }
    }

    pub fn finish_one(&self, time: Instant) {
        self.latencies.whole.observe((time - self.arrived).as_secs_f64());
    }
}
