//! How much memory a model may take.

use anyhow::Result;

/// The machine's.
pub fn total() -> Result<u64> {
    let mut system = sysinfo::System::new()?;
    system.refresh_memory();
    Ok(system.total_memory())
}

/// What a container allows counts too. Its cached files can be dropped, so only its processes' own memory is taken.
pub fn free() -> Result<usize> {
    let mut system = sysinfo::System::new()?;
    system.refresh_memory();
    let in_container = system.cgroup_limits().map_or(u64::MAX, |group| group.total_memory.saturating_sub(group.rss));
    Ok(system.available_memory().min(in_container).try_into().unwrap_or(usize::MAX))
}
