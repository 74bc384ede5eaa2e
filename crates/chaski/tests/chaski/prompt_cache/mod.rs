//! The prompt cache's files. Servers are stopped by a signal.
#![cfg(unix)]

mod faults;
mod keys;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use chaski::{LoadOptions, Message, Model, ReplyOptions};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{FIXTURES, Sandbox, TEMPLATE, model};
use crate::glue::client::{Glue, completion, loading};
use crate::serve::client::Client;
use crate::serve::process::{Server, command, serve};
use crate::serve::requests::{NATIVE, Reply, prompt, replies, request};
use crate::serve::snapshots::{STATEFUL, Step, cached_tokens, conversation};

/// A `--cache-dir`, which outlasts the servers that use it.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn folder(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn serve(&self, model: &str, flags: &str) -> Server {
        let sandbox = Sandbox::new();
        let mut command = command(&sandbox, model, flags);
        command.args(["--cache-dir", self.folder()]);
        Server::spawn(command, sandbox).loaded()
    }

    /// Starts a server, asks it, and stops it as a user would.
    #[track_caller]
    fn ask(&self, model: &str, flags: &str, body: &Value) -> (Reply, u64) {
        let server = self.serve(model, flags);
        let answer = ask(&server, body);
        server.stop();
        answer
    }

    /// The pages' files, of which those of one sequence come in its order.
    fn pages(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.0.path().join("chaski-pages")).unwrap().map(|entry| entry.unwrap().path());
        let mut pages = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|kind| kind == "page")));
        pages.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().unwrap().modified().unwrap()));
        pages
    }
}

/// With its reply it fills `pages` pages, and no more.
fn scored(kind: usize, pages: usize) -> Value {
    request(json!({"prompt": prompt(kind, 32 * pages + 5), "n_probs": 3, "return_tokens": true}))
}

/// The reply, and how many of the prompt's tokens were cached.
#[track_caller]
fn ask(server: &Client, body: &Value) -> (Reply, u64) {
    let answer = server.post(NATIVE, body).json();
    let cached = answer["timings"]["cache_n"].as_u64().unwrap();
    (replies([answer]).remove(0), cached)
}

#[test]
fn a_restart_finds_the_prompt_and_gives_the_bits_of_a_cold_run() {
    let (disk, body) = (Disk::new(), scored(1, 5));
    for fixture in FIXTURES {
        let cold = serve(fixture, "").reply(NATIVE, &body);
        assert_eq!(disk.ask(&model(fixture), "", &body), (cold.clone(), 0), "{fixture}");
        // Plain layers go on from a whole page, and the others from a snapshot.
        let (reply, cached) = disk.ask(&model(fixture), "-t 2 -b 24 -c 512", &body);
        assert!(reply == cold && [160, 164].contains(&cached), "{fixture}: {cached}");
    }
}

#[test]
fn after_a_restart_a_chat_with_windows_or_a_recurrent_state_costs_only_its_new_tokens() {
    for fixture in STATEFUL {
        let (disk, cold) = (Disk::new(), serve(fixture, ""));
        for Step { name, body, known } in conversation(&cold) {
            let server = disk.serve(&model(fixture), "");
            let cached = cached_tokens(&server, &cold, &body);
            server.stop();
            // No snapshot is stored within a page's length after another.
            assert!(cached + 31 >= known, "{fixture}, {name}: {cached} of {known}");
        }
    }
}

#[test]
fn a_prompt_that_shares_a_start_or_continues_a_reply_finds_that_much() {
    let (disk, qwen, cold) = (Disk::new(), model("qwen3"), serve("qwen3", ""));
    let asking =
        |prompt: Value| request(json!({"prompt": prompt, "max_tokens": 40, "n_probs": 3, "return_tokens": true}));
    let (reply, _) = disk.ask(&qwen, "", &asking(json!(prompt(1, 96))));
    let continued = prompt(1, 96).into_iter().map(Value::from).chain(reply.tokens).collect();
    for (prompt, cached) in
        [(json!([prompt(1, 70), prompt(2, 40)].concat()), 64), (continued, 128), (json!(prompt(1, 96)), 95)]
    {
        let body = asking(prompt);
        assert_eq!(disk.ask(&qwen, "", &body), (cold.reply(NATIVE, &body), cached));
    }
}

#[test]
fn what_memory_has_evicted_comes_back_from_disk() {
    let disk = Disk::new();
    let server = disk.serve(&model("qwen3"), "-c 192 -np 1");
    let first = [1, 2, 3].map(|kind| ask(&server, &scored(kind, 5)));
    assert_eq!([1, 2, 3].map(|kind| ask(&server, &scored(kind, 5))), first.map(|(reply, _)| (reply, 160)));
}

#[test]
fn two_models_share_the_cap_and_the_oldest_tail_goes_first() {
    // Ten pages of 16 KiB, each with a block for its header, and the ledger.
    let (disk, cap) = (Disk::new(), "--cache-dir-size 204K");
    for flags in ["", "--rope-freq-base 5000"] {
        disk.ask(&model("qwen3"), &format!("{cap} {flags}"), &scored(1, 6));
    }
    let sizes = Vec::from_iter(disk.pages().iter().map(|path| path.metadata().unwrap().len()));
    assert!(sizes.len() == 10 && sizes.iter().sum::<u64>() <= 204 << 10, "{sizes:?}");
    assert_eq!(disk.ask(&model("qwen3"), cap, &scored(1, 6)).1, 4 * 32);
    disk.ask(&model("qwen3"), cap, &scored(2, 14));
    assert_eq!(disk.ask(&model("qwen3"), cap, &scored(2, 14)).1, 10 * 32);
}

#[test]
fn glue_finds_what_the_server_stored_and_stores_at_its_end() {
    let disk = Disk::new();
    disk.ask(&model("qwen3"), "", &scored(1, 2));
    let [first, second] = [(); 2].map(|()| {
        let mut glue = Glue::start_with(&["--cache-dir", disk.folder()]);
        glue.load(loading(&model("qwen3")));
        let result = glue.result(completion(&scored(1, 4)));
        assert_eq!(glue.end().0, Some(0));
        result
    });
    assert_eq!([&first, &second].map(|result| &result["timings"]["cache_n"]), [64, 128]);
    assert_eq!(first["choices"], second["choices"]);
}

#[test]
fn the_rust_api_and_run_store_when_they_end() {
    let (disk, text) = (Disk::new(), "When does the ferry leave the harbour? ".repeat(8));
    let options = LoadOptions::new().chat_template(TEMPLATE).cache_dir(disk.folder());
    let [cold, warm] = [(); 2].map(|()| {
        let model = Model::load(model("qwen3"), &options).unwrap();
        model.chat(&[Message::user(&text)], &ReplyOptions::new().max_tokens(4)).unwrap()
    });
    assert!(cold.usage.cached_tokens == 0 && warm.usage.cached_tokens >= cold.usage.prompt_tokens - 32, "{warm:?}");
    assert_eq!(cold.text, warm.text);

    let sandbox = Sandbox::new();
    let [cold, warm] = [(); 2].map(|()| sandbox.run(&["run", &model("llama"), &text, "-n", "4", "--cache-dir", "a/b"]));
    assert!(cold.stderr.contains("(0 cached)") && !warm.stderr.contains("(0 cached)"), "{warm:?}");
    assert_eq!(cold.text(), warm.text());
}

#[test]
fn only_the_user_can_read_the_files() {
    let disk = Disk::new();
    disk.ask(&model("qwen3"), "", &scored(1, 2));
    let (folder, mode) =
        (disk.0.path().join("chaski-pages"), |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(Vec::from_iter(fs::read_dir(&folder).unwrap().map(|entry| mode(entry.unwrap().path()))), [0o600; 3]);
    assert_eq!(mode(folder), 0o700);
}
