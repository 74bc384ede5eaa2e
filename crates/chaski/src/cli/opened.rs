//! A model file, for the commands that work below the public API.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use chaski_api::Loaded;
use chaski_engine::{Engine, Event, Request};
use chaski_gguf::Gguf;

pub struct Opened {
    pub path: PathBuf,
    pub gguf: Gguf,
}

impl Opened {
    pub fn new(path: PathBuf) -> Result<Self> {
        let gguf = Gguf::open(&path).map_err(|cause| anyhow!("{}: {cause}", path.display()))?;
        Ok(Self { path, gguf })
    }

    /// Puts the file's name before an error.
    pub fn named<T>(&self, result: Result<T, impl Display>) -> Result<T> {
        result.map_err(|cause| anyhow!("{}: {cause}", self.path.display()))
    }

    /// The same for an error in loading it, unless that names another file.
    pub fn loaded(&self, result: chaski_api::Result<Loaded>) -> Result<Loaded> {
        match result {
            Err(error @ chaski_api::Error::Named { .. }) => Err(error.into()),
            result => self.named(result),
        }
    }

    /// Runs one request to its end, on this model's engine.
    pub fn run(&self, engine: &mut Engine, request: Request) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.named(engine.add(request))?;
        while !engine.is_idle() {
            self.named(pollster::block_on(engine.step(|_, event| events.push(event))))?;
        }
        match events.last() {
            Some(Event::Failed(cause)) => self.named(Err(cause)),
            _ => Ok(events),
        }
    }
}
