//! Damage, kills and folders that cannot be used cost time, and never an answer.

use std::fs::{self, File};
use std::time::Duration;

use nix::sys::signal::Signal::{SIGINT, SIGTERM};

use super::{Disk, ask, scored};
use crate::common::{Sandbox, model};
use crate::full_disk::short_of_room;
use crate::serve::process::{Server, VAST_CONTEXT, command, serve, serve_in, wait_until};
use crate::serve::requests::{NATIVE, endless};

#[test]
fn a_damaged_page_is_a_miss_and_is_stored_anew() {
    let (disk, qwen, body) = (Disk::new(), model("qwen3"), scored(1, 4));
    let (cold, _) = disk.ask(&qwen, "", &body);
    let pages = disk.pages();
    let [head, whole] = [0, 2].map(|index| fs::read(&pages[index]).unwrap());
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 0x40], &whole[at + 1..]].concat();
    for damaged in [flipped(12), flipped(whole.len() - 1), whole[..5000].to_vec(), Vec::new(), head] {
        fs::write(&pages[2], damaged).unwrap();
        assert_eq!(disk.ask(&qwen, "", &body), (cold.clone(), 64));
        assert!(fs::read(&pages[2]).unwrap() == whole);
    }
}

#[test]
fn one_run_heals_a_cache_that_is_damaged_throughout() {
    let (disk, qwen, body) = (Disk::new(), model("qwen3"), scored(1, 4));
    let (cold, _) = disk.ask(&qwen, "", &body);
    disk.pages().iter().for_each(|page| fs::write(page, "damaged").unwrap());
    assert_eq!([0, 1].map(|_| disk.ask(&qwen, "", &body)), [(cold.clone(), 0), (cold, 128)]);
}

/// Keeps the folder's writers waiting, as a slow disk does.
fn stall(disk: &Disk) -> File {
    disk.ask(&model("qwen3"), "", &scored(0, 0));
    let ledger = File::open(disk.0.path().join("chaski-pages/ledger")).unwrap();
    ledger.lock().unwrap();
    ledger
}

#[test]
fn a_second_signal_leaves_a_moment_for_the_pages_of_finished_requests() {
    let disk = Disk::new();
    let (stalled, mut server) = (stall(&disk), disk.serve(&model("qwen3"), VAST_CONTEXT));
    ask(&server, &scored(1, 4));
    let _client = server.start(NATIVE, &endless());
    server.wait_for("llamacpp:requests_processing", 1);
    server.signal(SIGINT);
    server.wait_for_log("signal again");
    server.signal(SIGTERM);
    std::thread::sleep(Duration::from_millis(100));
    drop(stalled);
    assert_eq!(server.exit_code(), Some(0));
    assert_eq!(disk.ask(&model("qwen3"), "", &scored(1, 4)).1, 128);
}

#[test]
fn a_second_signal_ends_the_wait_for_the_disk() {
    let (disk, sandbox) = (Disk::new(), Sandbox::new());
    let (_stalled, log) = (stall(&disk), sandbox.path("log"));
    let server = serve_in(sandbox, &model("qwen3"), &format!("--cache-dir {}", disk.folder()));
    let log = File::open(log).unwrap();
    // Signals that arrive together may count as one.
    for signal in [SIGINT, SIGTERM, SIGTERM, SIGTERM] {
        server.signal(signal);
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(server.exit_code(), Some(0));
    // The writer says so when it gives up.
    assert!(!std::io::read_to_string(log).unwrap().contains("keeps it locked"));
}

#[test]
fn a_kill_during_a_write_loses_nothing_but_that_page() {
    let (qwen, earlier, long) = (model("qwen3"), scored(1, 4), scored(2, 60));
    let cold = [&earlier, &long].map(|body| serve("qwen3", "").reply(NATIVE, body));
    for written in [1, 20, 40] {
        let disk = Disk::new();
        disk.ask(&qwen, "", &earlier);
        let server = disk.serve(&qwen, "-b 256");
        let _connection = server.start(NATIVE, &long);
        wait_until("pages on disk", || disk.pages().len() >= 4 + written);
        drop(server);
        // The kill may fall between two files, so here is what it leaves otherwise.
        let (whole, leftover) = (disk.pages().len() as u64 - 4, disk.0.path().join("chaski-pages/unfinished"));
        fs::write(&leftover, &fs::read(&disk.pages()[0]).unwrap()[..5000]).unwrap();

        let server = disk.serve(&qwen, "");
        assert_eq!(
            [&earlier, &long].map(|body| ask(&server, body)),
            [(cold[0].clone(), 128), (cold[1].clone(), 32 * whole)]
        );
        assert!(!server.log().contains("damaged"));
        server.stop();
        assert!(!leftover.exists());
    }
}

#[test]
fn a_disk_that_fills_up_within_a_page_warns_once_and_keeps_none_of_it() {
    let (disk, sandbox, qwen, body) = (Disk::new(), Sandbox::new(), model("qwen3"), scored(1, 4));
    let cramped = short_of_room(command(&sandbox, &qwen, "--cache-dir").arg(disk.folder()));
    let mut server = Server::spawn(cramped, sandbox).loaded();
    let (reply, _) = ask(&server, &body);
    assert!(server.wait_for_log("prompts are not being saved").contains("File too large"));
    assert_eq!(server.log().matches("prompts are not").count(), 1);
    server.stop();
    let left = fs::read_dir(disk.0.path().join("chaski-pages")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(Vec::from_iter(left), ["ledger"]);
    assert_eq!([0, 1].map(|_| disk.ask(&qwen, "", &body)), [(reply.clone(), 0), (reply, 128)]);
}

#[test]
fn a_folder_that_cannot_be_used_only_warns() {
    let cold = serve("qwen3", "").reply(NATIVE, &scored(1, 3));
    for (flags, words) in [
        ("--cache-dir file", "prompts are not kept in file"),
        ("--cache-dir small --cache-dir-size 1K", "one page takes 16384"),
        ("--cache-dir blocked", "prompts are not being saved"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("file", "");
        fs::create_dir_all(sandbox.path("blocked/chaski-pages/unfinished")).unwrap();
        let mut server = serve_in(sandbox, &model("qwen3"), flags);
        assert_eq!(server.reply(NATIVE, &scored(1, 3)), cold);
        server.wait_for_log(words);
        assert_eq!(server.log().matches("prompts are not").count(), 1);
    }
}
