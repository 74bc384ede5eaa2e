//! The signals that ask a server to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

#[cfg(unix)]
pub struct StopSignals(Signal, Signal);
#[cfg(windows)]
pub struct StopSignals(CtrlC, CtrlBreak);

impl StopSignals {
    /// From now on they no longer end the process.
    pub fn new() -> io::Result<Self> {
        #[cfg(unix)]
        return Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?));
        #[cfg(windows)]
        return Ok(Self(ctrl_c()?, ctrl_break()?));
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
