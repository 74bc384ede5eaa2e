//! How much memory is free, and how much of it repacked weights may take.

use std::fs::read_to_string;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// What repacking leaves to the activations, the start of the cache and the requests, with a sixteenth of what is free.
const HEADROOM_BYTES: u64 = 160 << 20;

/// The machine's, if the system tells.
pub fn total_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    Some(system.total_memory())
}

/// The bytes that this process can still take, within the limits of its container and those of `ulimit`.
pub fn free_memory() -> u64 {
    let [limits, status] =
        ["/proc/self/limits", "/proc/self/status"].map(|path| read_to_string(path).unwrap_or_default());
    left_by_system().into_iter().chain(left_by_limits(&limits, &status)).min().unwrap_or(u64::MAX)
}

/// How many of so many bytes of weights are repacked, if they are loaded now and so many others are reserved.
pub fn repacked_bytes(weight_bytes: u64, reserved_bytes: u64) -> u64 {
    repacked_within(free_memory().saturating_sub(reserved_bytes), weight_bytes)
}

fn repacked_within(free: u64, weight_bytes: u64) -> u64 {
    let room = (free - free / 16).saturating_sub(HEADROOM_BYTES);
    match weight_bytes.checked_sub(room) {
        // The rest needs memory too while it is read: as much as is lacking, up to half of the room.
        Some(lacking) => room - lacking.min(room / 2),
        None => weight_bytes,
    }
}

fn left_by_system() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let only_itself = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, only_itself);
    let groups = [system.cgroup_limits(), system.process(own).and_then(|process| process.cgroup_limits())];
    // A group's cached files can be dropped, so only its processes' own memory is taken.
    let left = groups.into_iter().flatten().map(|group| group.total_memory.saturating_sub(group.rss));
    // What macOS calls available includes the pages that programs are using.
    let unused = system.total_memory().saturating_sub(system.used_memory());
    left.chain([if cfg!(target_os = "macos") { unused } else { system.available_memory() }]).min()
}

/// What `ulimit -d` and `ulimit -v` leave, by two of Linux's files about a process.
fn left_by_limits(limits: &str, status: &str) -> Option<u64> {
    let number = |text: &str, name: &str| text.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok();
    let left = |(limit, used_kib)| Some(number(limits, limit)?.saturating_sub(number(status, used_kib)? << 10));
    [("Max data size", "VmData:"), ("Max address space", "VmSize:")].into_iter().filter_map(left).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_are_repacked_as_far_as_they_leave_room() {
        // Of 16000 MiB, 14840 are room.
        let repacked = [0, 14_840, 15_000, 22_260, 100_000].map(|mib| repacked_within(16_000 << 20, mib << 20) >> 20);
        assert_eq!(repacked, [0, 14_840, 14_680, 7420, 7420]);
        assert_eq!([100 << 20, u64::MAX].map(|free| repacked_within(free, 5000)), [0, 5000]);
    }

    #[test]
    fn the_soft_limits_count_less_what_is_in_use() {
        let left = |data, all| {
            let limits =
                format!("Max data size  {data}  unlimited  bytes\nMax address space  {all}  unlimited  bytes\n");
            left_by_limits(&limits, "VmSize:\t      30 kB\nVmData:\t      10 kB\n")
        };
        assert_eq!([left("unlimited", "unlimited"), left_by_limits("", "")], [None; 2]);
        assert_eq!([left("10300", "unlimited"), left("10300", "30727"), left("5", "99999")], [60, 7, 0].map(Some));
    }
}
