//! Text from files and pipes.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::terminal::note;

/// A file's text, without the byte-order mark that some editors add.
pub fn read_file(path: &Path) -> Result<String> {
    text_of(&path.display().to_string(), std::fs::read_to_string(path))
}

/// All of standard input.
pub fn read_stdin() -> Result<String> {
    const PATIENCE: Duration = Duration::from_secs(3);
    let (reading, done) = mpsc::channel::<()>();
    // A caller that leaves a pipe open by accident would otherwise see nothing but a hang.
    std::thread::spawn(move || {
        if done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) && !io::stdin().is_terminal() {
            note!("Waiting for standard input to end. If none is coming, add </dev/null to the command.");
        }
    });
    let text = io::read_to_string(io::stdin());
    drop(reading);
    text_of("standard input", text)
}

/// Prose is the same whichever system's line ends it has, and with or without one at its end.
pub fn prose(text: &str) -> String {
    Vec::from_iter(text.lines()).join("\n")
}

fn text_of(name: &str, read: io::Result<String>) -> Result<String> {
    match read {
        Ok(text) => Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(anyhow!("{name}: not UTF-8 text; save it as UTF-8"))
        }
        Err(error) => Err(anyhow!("{name}: {error}; give a text file that you can read")),
    }
}
