//! How many threads are worth starting.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::path::Path;
use std::thread::available_parallelism;

/// One for each physical core that this process may run on, within a container's share of the time. Two threads on one
/// core would share its vector units.
pub fn usable() -> usize {
    let allowed = cfg!(target_os = "linux").then(|| allowed_cores(Path::new("/"))).flatten();
    allowed.unwrap_or_else(num_cpus::get_physical).min(available_parallelism().map_or(1, usize::from))
}

/// The number of cores that have any of the processors in this process's affinity mask, by Linux's files under `root`.
fn allowed_cores(root: &Path) -> Option<usize> {
    let status = read_to_string(root.join("proc/self/status")).ok()?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let mut cores = BTreeSet::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        // A processor that is offline has no topology.
        let siblings = |cpu: u32| root.join(format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
        cores.extend((first.parse().ok()?..=last.parse().ok()?).filter_map(|cpu| read_to_string(siblings(cpu)).ok()));
    }
    (!cores.is_empty()).then_some(cores.len())
}

#[cfg(test)]
mod tests {
    use std::fs::{create_dir_all, write};

    use super::*;

    #[test]
    fn cores_count_once_and_only_if_they_are_allowed() {
        // Two cores with two processors each, and two with one, as on a hybrid chip.
        let root = tempfile::tempdir().unwrap();
        for (cpu, siblings) in ["0-1", "0-1", "2-3", "2-3", "4", "5"].into_iter().enumerate() {
            let topology = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}/topology"));
            create_dir_all(&topology).unwrap();
            write(topology.join("thread_siblings_list"), format!("{siblings}\n")).unwrap();
        }
        assert_eq!(allowed_cores(root.path()), None);
        create_dir_all(root.path().join("proc/self")).unwrap();
        for (list, cores) in [("0-5", Some(4)), ("0-1", Some(1)), ("1-2,5", Some(3)), ("0-63", Some(4)), ("9", None)] {
            write(root.path().join("proc/self/status"), format!("Cpus_allowed:\t3f\nCpus_allowed_list:\t{list}\n"))
                .unwrap();
            assert_eq!(allowed_cores(root.path()), cores, "{list}");
        }
    }
}
