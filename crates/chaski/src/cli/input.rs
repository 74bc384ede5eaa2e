//! Text and media from files and pipes.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use chaski_text::ChatTemplate;

use crate::terminal::note;

/// The largest prompt or template, in MiB: some millions of tokens.
pub const PROMPT_LIMIT: u64 = 16;
/// The largest text to tokenize or score, in MiB.
pub const CORPUS_LIMIT: u64 = 1024;

/// A file's text, without the byte-order mark that some editors add.
pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    read(&path.display().to_string(), File::open(path), limit)
}

/// All of standard input.
pub fn read_stdin(limit: u64) -> Result<String> {
    const PATIENCE: Duration = Duration::from_secs(3);
    const NOTHING: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };
    let (_reading, done) = mpsc::channel::<()>();
    // A caller that leaves a pipe open by accident would otherwise see nothing but a hang.
    std::thread::spawn(move || {
        if done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) && !io::stdin().is_terminal() {
            note!("Waiting for standard input to end. If none is coming, add <{NOTHING} to the command.");
        }
    });
    read("standard input", Ok(io::stdin()), limit)
}

/// Prose is the same whichever system's line ends it has, and with or without one at its end.
pub fn prose(text: &str) -> String {
    Vec::from_iter(text.lines()).join("\n")
}

/// The prose in a file, if one was given.
pub fn read_prose(path: Option<&Path>) -> Result<Option<String>> {
    path.map(|path| Ok(prose(&read_file(path, PROMPT_LIMIT)?))).transpose()
}

/// The chat template in a file, if one was given. Its line ends are left to Jinja, which drops the last.
pub fn read_template(path: Option<&Path>) -> Result<Option<String>> {
    let Some(path) = path else { return Ok(None) };
    let source = read_file(path, PROMPT_LIMIT)?;
    ensure!(!source.trim().is_empty(), "{}: is empty; give a file with a Jinja template", path.display());
    ChatTemplate::check(&source).with_context(|| path.display().to_string())?;
    Ok(Some(source))
}

/// All of a source, unless it has more than `limit` MiB. `kind` is what it should hold, as in "a text".
pub fn read_bytes(name: &str, source: io::Result<impl Read>, kind: &str, limit: u64) -> Result<Vec<u8>> {
    let (mut bytes, max_len) = (Vec::new(), limit << 20);
    let len = source.and_then(|source| source.take(max_len + 1).read_to_end(&mut bytes));
    let len = len.map_err(|error| anyhow!("{name}: {error}; give {kind} file that you can read"))?;
    ensure!(len as u64 <= max_len, "{name}: larger than the limit of {limit} MiB; give a smaller file");
    Ok(bytes)
}

fn read(name: &str, source: io::Result<impl Read>, limit: u64) -> Result<String> {
    let bytes = read_bytes(name, source, "a text", limit)?;
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("{name}: not UTF-8 text; save it as UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
