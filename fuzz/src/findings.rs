//! Goes on past panics, so that one build serves many findings.

use std::panic::{self, RefUnwindSafe};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

static INPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static GOES_ON: LazyLock<bool> =
    LazyLock::new(|| env::var_os("CHASKI_FUZZ_FINDINGS").map(|folder| keep_findings_in(folder.into())).is_some());

/// Checks an input. A panic ends the process, unless `CHASKI_FUZZ_FINDINGS` names a folder.
pub fn run(input: &[u8], check: impl Fn(&[u8]) + RefUnwindSafe) {
    if !*GOES_ON {
        return check(input);
    }
    *INPUT.lock().unwrap() = input.to_vec();
    _ = panic::catch_unwind(|| check(input));
}

/// Keeps the first input for each line that panics.
fn keep_findings_in(folder: PathBuf) {
    fs::create_dir_all(&folder).unwrap();
    panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let path = folder.join(place.replace(['/', '\\', ':'], "-").trim_start_matches('-'));
        if !path.exists() {
            eprintln!("{}: {panic}", path.display());
            fs::write(path, &*INPUT.lock().unwrap()).unwrap();
        }
    }));
}
