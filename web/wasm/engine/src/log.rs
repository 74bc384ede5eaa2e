//! Hands `tracing`'s events to JavaScript.

use std::fmt::{Debug, Write};
use std::sync::Mutex;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::imports;

static SHOWN: Mutex<LevelFilter> = Mutex::new(LevelFilter::INFO);

pub fn install() {
    tracing::subscriber::set_global_default(Forwarder).expect("the engine starts once");
}

pub fn show(level: LevelFilter) {
    *SHOWN.lock().expect("wasm does not unwind") = level;
    tracing::callsite::rebuild_interest_cache();
}

pub fn write(level: Level, line: &str) {
    // The numbers of the package's `LogLevel`.
    let level = match level {
        Level::ERROR => 4,
        Level::WARN => 3,
        Level::INFO => 2,
        _ => 1,
    };
    imports::log(level, line.as_ptr(), line.len());
}

struct Forwarder;

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= *SHOWN.lock().expect("wasm does not unwind")
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            // Writing to a string cannot fail.
            _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        write(*event.metadata().level(), &line);
    }

    // No span is ever enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
