//! Folders as users, other processes and failing disks leave them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use chaski_engine::{Archive, PageKey};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use crate::{Files, Setup, page};

/// With its header, a page is one block, as is the ledger.
const PAGE_BYTES: usize = 3900;
const BLOCK: u64 = 4096;

fn open(folder: &Path, pages: u64, setup: u128) -> Files {
    Files::open(folder, (pages + 1) * BLOCK, Setup(setup)).unwrap()
}

fn key(sequence: u8, index: u8) -> PageKey {
    PageKey(std::array::from_fn(|at| [sequence, index, 0xff][at % 3]))
}

fn content(key: PageKey) -> Vec<u8> {
    key.0.iter().cycle().zip(0..PAGE_BYTES).map(|(byte, at)| byte ^ at as u8).collect()
}

fn path(folder: &Path, setup: u128, key: PageKey) -> PathBuf {
    folder.join("chaski-pages").join(page::name(Setup(setup), key))
}

/// Does what an engine does for a sequence of so many pages.
fn run(files: &mut Files, sequence: u8, len: u8) {
    let keys = Vec::from_iter((0..len).map(|index| key(sequence, index)));
    // A sequence's pages are a microsecond apart, and the next sequence is to come after them all.
    std::thread::sleep(Duration::from_micros(len.into()));
    for (index, &key) in keys.iter().enumerate() {
        if !files.contains(key) {
            files.store(key, index.checked_sub(1).map(|before| keys[before]), content(key));
        }
    }
    files.touch(&keys);
    files.flush();
}

fn loads(files: &mut Files, key: PageKey) -> bool {
    let mut bytes = vec![0; PAGE_BYTES];
    let is_found = files.load(key, &mut bytes);
    assert!(!is_found || bytes == content(key));
    is_found
}

fn held(files: &mut Files, sequence: u8) -> Vec<u8> {
    (0..40).filter(|&index| loads(files, key(sequence, index))).collect()
}

fn size(folder: &Path) -> u64 {
    let files = fs::read_dir(folder.join("chaski-pages")).unwrap().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len().next_multiple_of(BLOCK)).sum()
}

#[test]
fn a_page_is_found_at_once_and_after_a_drop_but_only_by_its_own_setup() {
    let (folder, key) = (tempdir().unwrap(), key(1, 0));
    let mut files = open(folder.path(), 9, 1);
    files.store(key, None, content(key));
    assert!(files.contains(key) && loads(&mut files, key));
    drop(files);
    assert!(loads(&mut open(folder.path(), 9, 1), key));
    fs::copy(path(folder.path(), 1, key), path(folder.path(), 2, key)).unwrap();
    assert!(!loads(&mut open(folder.path(), 9, 2), key));
}

#[test]
fn the_file_is_as_the_docs_say() {
    let folder = tempdir().unwrap();
    Files::open(folder.path(), 1 << 20, Setup(0xab)).unwrap().store(
        PageKey([7; 32]),
        Some(PageKey([6; 32])),
        vec![1, 2],
    );
    let name = format!("chaski-pages/{}ab-{}.page", "0".repeat(30), "07".repeat(16));
    let fields =
        [&b"chaski page\n\x01\0\0\0\xab"[..], &[0; 15], &[7; 32], &[6; 32], &[2, 0, 0, 0, 0, 0, 0, 0]].concat();
    // What xxHash's own library gives for the fields and the two bytes.
    let expected = [&fields[..], &0x3aff513fbf3d4e2181fcf71952d0cb5e_u128.to_le_bytes(), &[1, 2]].concat();
    assert_eq!(fs::read(folder.path().join(name)).unwrap(), expected);
}

#[test]
fn the_least_recently_used_goes_first_and_a_tail_before_its_head() {
    let folder = tempdir().unwrap();
    let (mut files, mut other_model) = (open(folder.path(), 8, 1), open(folder.path(), 8, 2));
    run(&mut files, 1, 4);
    run(&mut files, 2, 4);
    run(&mut files, 1, 4);
    run(&mut other_model, 3, 2);
    assert_eq!([held(&mut files, 1), held(&mut files, 2)], [vec![0, 1, 2, 3], vec![0, 1]]);
    run(&mut files, 4, 20);
    assert_eq!([held(&mut files, 4), held(&mut other_model, 3)], [Vec::from_iter(0..8), vec![]]);
}

#[test]
fn a_start_clears_leftovers_and_keeps_to_a_lower_cap_but_spares_what_is_not_ours() {
    let folder = tempdir().unwrap();
    run(&mut open(folder.path(), 9, 1), 1, 9);
    let foreign =
        ["notes.page", "chaski-pages/notes.page", "chaski-pages/a-b.page"].map(|name| folder.path().join(name));
    let (leftover, ledger) = (folder.path().join("chaski-pages/unfinished"), folder.path().join("chaski-pages/ledger"));
    foreign.iter().chain([&leftover, &ledger]).for_each(|path| fs::write(path, [0; 9000]).unwrap());
    let mut files = open(folder.path(), 4, 1);
    files.flush();
    assert_eq!(held(&mut files, 1), [0, 1, 2]);
    assert!(foreign.iter().all(|path| path.exists()) && !leftover.exists());
}

#[test]
fn the_oldest_sequence_can_grow_in_a_full_folder() {
    let folder = tempdir().unwrap();
    let mut files = open(folder.path(), 8, 1);
    [(1, 3), (2, 5), (1, 6)].into_iter().for_each(|(sequence, len)| run(&mut files, sequence, len));
    // An eviction frees a little more than it must, and so here two pages.
    assert_eq!([held(&mut files, 1), held(&mut files, 2)], [vec![0, 1, 2, 3, 4, 5], vec![0]]);
}

#[test]
fn a_page_that_comes_before_its_start_takes_only_free_room_and_goes_first() {
    let folder = tempdir().unwrap();
    let mut files = open(folder.path(), 4, 1);
    run(&mut files, 1, 2);
    for index in [9, 8, 7] {
        files.store(key(2, index), Some(key(2, index - 1)), content(key(2, index)));
    }
    files.flush();
    assert_eq!([held(&mut files, 1), held(&mut files, 2)], [[0, 1], [8, 9]]);
    run(&mut files, 3, 2);
    assert_eq!([held(&mut files, 1), held(&mut files, 2)], [vec![0, 1], vec![]]);
}

#[test]
fn pages_from_the_future_do_not_keep_others_out() {
    let folder = tempdir().unwrap();
    let mut files = open(folder.path(), 1, 1);
    run(&mut files, 1, 1);
    let file = File::options().write(true).open(path(folder.path(), 1, key(1, 0))).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    run(&mut files, 2, 1);
    assert_eq!(held(&mut files, 2), [0]);
}

#[test]
fn while_nothing_can_be_written_pages_are_still_read_and_a_removed_folder_comes_back() {
    let folder = tempdir().unwrap();
    let mut files = open(folder.path(), 9, 1);
    run(&mut files, 1, 2);
    fs::create_dir(folder.path().join("chaski-pages/unfinished")).unwrap();
    run(&mut files, 1, 4);
    assert_eq!(held(&mut files, 1), [0, 1]);
    fs::remove_dir_all(folder.path()).unwrap();
    run(&mut files, 1, 4);
    assert_eq!(held(&mut files, 1), [0, 1, 2, 3]);
}

#[test]
fn the_backlog_is_bounded_while_another_process_has_the_lock() {
    let folder = tempdir().unwrap();
    let mut files = Files::open(folder.path(), 1 << 30, Setup(1)).unwrap();
    files.flush();
    let ledger = File::open(folder.path().join("chaski-pages/ledger")).unwrap();
    ledger.lock().unwrap();
    for key in (0..4).map(|sequence| key(sequence, 0)) {
        assert!(files.has_room());
        files.store(key, None, vec![0; 16 << 20]);
    }
    assert!(!files.has_room());
    drop(ledger);
    files.flush();
    assert!(files.has_room() && (0..4).all(|sequence| files.load(key(sequence, 0), &mut vec![0; 16 << 20])));
}

#[test]
fn writers_at_once_share_the_cap() {
    let folder = tempdir().unwrap();
    std::thread::scope(|scope| {
        for setup in 0..4 {
            let mut files = open(folder.path(), 30, setup);
            scope.spawn(move || (0..8).for_each(|sequence| run(&mut files, sequence, 10)));
        }
    });
    assert!((25 * BLOCK..=31 * BLOCK).contains(&size(folder.path())), "{}", size(folder.path()));
}

#[cfg(unix)]
#[test]
fn a_folder_is_made_private_and_a_link_to_one_is_refused() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, other) = (tempdir().unwrap(), tempdir().unwrap());
    let (pages, mode) =
        (folder.path().join("chaski-pages"), |path: &Path| path.metadata().unwrap().permissions().mode());
    fs::create_dir(&pages).unwrap();
    for path in [folder.path(), &pages] {
        fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
    }
    drop(open(folder.path(), 9, 1));
    assert_eq!([folder.path(), &pages].map(|path| mode(path) & 0o777), [0o777, 0o700]);
    symlink(&pages, other.path().join("chaski-pages")).unwrap();
    assert!(Files::open(other.path(), 1 << 20, Setup(1)).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_damage_is_a_miss_until_the_page_is_stored_again(
        kind in 0..4,
        at in prop_oneof![0..page::HEADER_BYTES, 0..page::HEADER_BYTES + PAGE_BYTES],
        bit in 0..8u8,
    ) {
        let folder = tempdir().unwrap();
        let mut files = open(folder.path(), 9, 1);
        run(&mut files, 1, 3);
        let [head, middle] = [0, 1].map(|index| path(folder.path(), 1, key(1, index)));
        let mut bytes = fs::read(&middle).unwrap();
        match kind {
            0 => bytes[at] ^= 1u8 << bit,
            1 => bytes.truncate(at),
            2 => bytes.push(0),
            _ => bytes = fs::read(head).unwrap(),
        }
        fs::write(middle, bytes).unwrap();
        prop_assert_eq!(held(&mut files, 1), [0, 2]);
        run(&mut files, 1, 3);
        prop_assert_eq!(held(&mut files, 1), [0, 1, 2]);
    }

    #[test]
    fn what_is_kept_is_a_start_of_each_sequence_within_the_cap(
        pages in 0..24u64,
        runs in prop::collection::vec((0..4u8, 1..12u8), 1..10),
    ) {
        let folder = tempdir().unwrap();
        let mut files = open(folder.path(), pages, 1);
        for (sequence, len) in runs {
            run(&mut files, sequence, len);
            prop_assert!(size(folder.path()) <= (pages + 1) * BLOCK);
            prop_assert!(held(&mut files, sequence).len() as u64 >= pages.min(len.into()));
        }
        for kept in (0..4).map(|sequence| held(&mut files, sequence)) {
            prop_assert!(kept.iter().copied().eq(0..kept.len() as u8), "{kept:?}");
        }
    }
}
