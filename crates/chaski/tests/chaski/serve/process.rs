//! A server's process.

use std::fs::{self, File};
use std::ops::Deref;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::client::{Client, PATIENCE};
use crate::common::{Sandbox, model, output_of};

/// A context that the tiny models take hours to fill, so that a request runs for as long as a test needs it to.
pub const VAST_CONTEXT: &str = "-c 1000000 --kv-memory 1G";

/// It is asked as its [`Client`], and killed when dropped.
pub struct Server {
    child: Child,
    client: Client,
    sandbox: Sandbox,
}

/// Serves one of the text fixtures.
pub fn serve(fixture: &str, flags: &str) -> Server {
    serve_in(Sandbox::new(), &model(fixture), flags)
}

/// The model and the flags may name the sandbox's files.
pub fn serve_in(sandbox: Sandbox, model: &str, flags: &str) -> Server {
    Server::spawn(command(&sandbox, model, flags), sandbox).loaded()
}

/// Serves a model from the hub, which is kept in the user's Hugging Face cache.
pub fn serve_real(repo: &str) -> Server {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaski"));
    set_up(command.arg("serve"), &["-hf", repo], "");
    Server::spawn(command, Sandbox::new()).loaded()
}

pub fn command(sandbox: &Sandbox, model: &str, flags: &str) -> Command {
    let mut command = sandbox.command(&["serve"]);
    set_up(&mut command, &["-m", model], flags);
    command
}

fn set_up(command: &mut Command, model: &[&str], flags: &str) {
    command.args(model).args(["--port", "0", "-t", "1"]).args(flags.split_whitespace());
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LLAMA_")) {
        command.env_remove(name);
    }
}

/// The server ends by itself with exit code 1, and with one line that has all these words.
#[track_caller]
pub fn assert_does_not_start(sandbox: &Sandbox, model: &str, flags: &str, words: &[&str]) {
    let mut output = output_of(&mut command(sandbox, model, flags), "");
    let is_progress = |line: &str| line.starts_with("Listening on") || line.starts_with("Converting ");
    output.stderr = output.stderr.split_inclusive('\n').filter(|line| !is_progress(line)).collect();
    output.refused(words);
}

#[track_caller]
pub fn wait_until(what: &str, mut has_come: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_come() {
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

impl Server {
    /// Returns as soon as it listens.
    pub fn spawn(mut command: Command, sandbox: Sandbox) -> Self {
        let child = command.stdin(Stdio::null()).stderr(File::create(sandbox.path("log")).unwrap()).spawn().unwrap();
        let mut server = Self { child, client: Client::new(""), sandbox };
        server.client = Client::new(&server.wait_for_log("Listening on "));
        server
    }

    pub fn loaded(mut self) -> Self {
        self.wait_for_log("Context of ");
        self
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.sandbox.path("log")).unwrap()
    }

    #[track_caller]
    pub fn having_logged(self, words: &[String]) -> Self {
        assert!(words.iter().all(|word| self.log().contains(word)), "{words:?}");
        self
    }

    /// Returns the rest of the line.
    pub fn wait_for_log(&mut self, words: &str) -> String {
        let mut rest = None;
        wait_until(words, || {
            let (has_ended, log) = (self.child.try_wait().unwrap().is_some(), self.log());
            rest = log.split_once(words).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(rest.is_some() || !has_ended, "the server has ended:\n{log}");
            rest.is_some()
        });
        rest.unwrap()
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }

    /// Ends it as a service manager does.
    #[cfg(unix)]
    #[track_caller]
    pub fn stop(self) {
        self.signal(nix::sys::signal::Signal::SIGTERM);
        assert_eq!(self.exit_code(), Some(0));
    }

    #[cfg(unix)]
    pub fn exit_code(mut self) -> Option<i32> {
        wait_until("the server's end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The server's log:\n{}", self.log());
        }
    }
}
