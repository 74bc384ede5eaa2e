//! A session whose host has as little memory as the test says, and a clock that ticks when it is read.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use chaski_api::{Arrival, BuiltInDecoders, Decoders};
use chaski_devices::DeviceChoice;
use chaski_gguf::{Gguf, Source};
use chaski_glue::{Host, LoadRequest, Message, ResultRequest, Session};
use serde_json::json;
use tracing::level_filters::LevelFilter;

use super::client::{assert_says, completion, loading};
use crate::common::model;
use crate::serve::requests::request;

struct Cramped(usize, Arc<AtomicU64>);

impl Host for Cramped {
    fn open(&self, name: &str) -> io::Result<Arc<dyn Source>> {
        Ok(Arc::new(std::fs::read(name)?))
    }

    fn arrival(&self) -> Arrival {
        Arrival::default()
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn step_clock(&self) -> Option<Box<dyn Fn() -> Duration + Send>> {
        let ticks = self.1.clone();
        Some(Box::new(move || Duration::from_micros(ticks.fetch_add(1, Relaxed))))
    }

    fn free_memory(&self) -> usize {
        self.0
    }

    fn device(&self) -> Option<DeviceChoice> {
        Some(DeviceChoice::Cpu)
    }

    fn decoders(&self) -> &dyn Decoders {
        &BuiltInDecoders
    }

    fn set_log_level(&self, _: LevelFilter) {}

    fn print(&self, _: &str) {}
}

fn weight_bytes() -> usize {
    Gguf::open(model("qwen3").as_ref()).unwrap().size().1 as usize
}

fn context(free: usize, n_ctx_auto: bool, n_ctx: i32) -> Result<i32, String> {
    let request = Message::from(LoadRequest { n_ctx_auto, n_ctx, ..loading(&model("qwen3")) });
    match Message::decode(&pollster::block_on(Session::new(Cramped(free, Arc::default())).handle(&request.encode())))
        .unwrap()
    {
        Message::LoadResponse(response) => Ok(response.n_ctx),
        Message::ErrorEvent(error) => Err(error.message),
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_a_context_that_was_not_chosen_is_fitted() {
    // A token takes 512 bytes, and the cache may take three quarters of what the weights leave.
    let (tight, ample) = (weight_bytes() + 512 * 512, 1 << 30);
    assert_eq!([0, 100, 1000].map(|n_ctx| context(tight, true, n_ctx)), [Ok(384), Ok(100), Ok(384)]);
    assert_eq!([0, 1000, i32::MAX].map(|n_ctx| context(ample, true, n_ctx)), [Ok(4096), Ok(1000), Ok(4096)]);
    assert_eq!([context(tight, false, 0), context(ample, false, 5000)], [Ok(384), Ok(5000)]);
    assert_says(&context(tight, false, 1000).unwrap_err(), &["1000 tokens needs 0.5 MiB", "lower n_ctx"]);
}

#[test]
fn weights_that_do_not_fit_are_refused_with_their_bytes() {
    assert_says(&context(1000, true, 0).unwrap_err(), &["out of memory", &format!("{} bytes", weight_bytes())]);
}

#[test]
fn steps_are_timed_by_the_hosts_clock() {
    let ticks = Arc::<AtomicU64>::default();
    let mut session = Session::new(Cramped(1 << 30, ticks.clone()));
    let messages: [Message; 3] =
        [loading(&model("qwen3")).into(), completion(&request(json!({}))).into(), ResultRequest::default().into()];
    messages.iter().for_each(|message| _ = pollster::block_on(session.handle(&message.encode())));
    assert!(ticks.load(Relaxed) > 0);
}
