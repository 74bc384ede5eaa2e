//! Finds OpenVINO's C library, and loads it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const VARIABLE: &str = "CHASKI_OPENVINO";
/// Where the library is within the folder that a user may name: its own, a wheel's, an archive's or an environment's.
const PLACES: [&str; 8] = [
    ".",
    "libs",
    "openvino/libs",
    "lib",
    "runtime/lib/*",
    "runtime/*/*/Release",
    "lib/python*/site-packages/openvino/libs",
    "Lib/site-packages/openvino/libs",
];
/// A wheel's library has only a name with a version.
const NAMES: [&str; 3] = ["libopenvino_c.so*", "libopenvino_c.*dylib", "openvino_c.dll"];
/// The working folder is taken off Python's path, so that no library is loaded from wherever chaski is started.
const FIND_WHEEL: &str = "import sys; sys.path = [folder for folder in sys.path if folder]; import importlib.util; \
    sys.stdout.buffer.write(importlib.util.find_spec('openvino').submodule_search_locations[0].encode())";

/// An error says what to do.
pub fn load() -> Result<(), String> {
    // Variadic functions are called in another way there, which the bindings do not follow.
    if cfg!(all(target_vendor = "apple", target_arch = "aarch64")) {
        return Err("chaski cannot use OpenVINO on Apple's processors".to_owned());
    }
    let path = match std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from) {
        Some(folder) => within(&folder).ok_or_else(|| {
            format!("{VARIABLE} is {}, which has no openvino_c library; name OpenVINO's folder", folder.display())
        })?,
        None => openvino_sys::library::find().or_else(wheel).ok_or_else(|| {
            format!("OpenVINO is not installed; run `pip install openvino`, or name its folder in {VARIABLE}")
        })?,
    };
    #[cfg(windows)]
    let _held = load_with_neighbours(&path);
    openvino_sys::library::load_from(path).map_err(|cause| format!("{cause}; install OpenVINO 2025.1 or newer"))
}

/// Unasked, Windows does not look beside a library for those that it needs, and a wheel's folder is not on the `PATH`.
/// Loading it again then finds it loaded, or reports the failure.
#[cfg(windows)]
fn load_with_neighbours(path: &Path) -> Option<libloading::os::windows::Library> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    // SAFETY: this is OpenVINO's library, which asks nothing of whoever loads it.
    unsafe { Library::load_with_flags(std::path::absolute(path).ok()?, LOAD_WITH_ALTERED_SEARCH_PATH) }.ok()
}

fn within(folder: &Path) -> Option<PathBuf> {
    let folder = glob::Pattern::escape(folder.to_str()?);
    let mut patterns = PLACES.iter().flat_map(|place| NAMES.map(|name| format!("{folder}/{place}/{name}")));
    patterns.find_map(|pattern| glob::glob(&pattern).ok()?.flatten().next())
}

fn wheel() -> Option<PathBuf> {
    ["python3", "python"].into_iter().find_map(|python| {
        let output = Command::new(python).args(["-c", FIND_WHEEL]).stdin(Stdio::null()).output().ok()?;
        within(Path::new(str::from_utf8(&output.stdout).ok().filter(|_| output.status.success())?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_is_found_from_any_folder_that_a_user_would_name() {
        let root = tempfile::Builder::new().prefix("[x] ").tempdir().unwrap();
        let wheel = "venv/lib/python3.12/site-packages/openvino/libs/libopenvino_c.so.2651";
        for (file, depths) in [(wheel, &[1, 2, 3, 6][..]), ("archive/runtime/lib/intel64/libopenvino_c.so", &[1, 4])] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, "").unwrap();
            for &depth in depths {
                assert_eq!(within(path.ancestors().nth(depth).unwrap()), Some(path.clone()));
            }
        }
        assert_eq!(within(root.path()), None);
    }
}
