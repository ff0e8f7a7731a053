//! What a process and all below it have used.

use std::fs::{read_dir, read_to_string};

/// The sum of their peaks.
pub fn peak_mib(pid: u32) -> f64 {
    family(pid).into_iter().filter_map(|pid| status_field(pid, "VmHWM:")).sum::<u64>() as f64 / 1024.0
}

/// The time that their present threads have spent on a processor.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = family(pid).into_iter().filter_map(|pid| read_dir(format!("/proc/{pid}/task")).ok());
    let nanoseconds = threads.flatten().filter_map(|thread| {
        read_to_string(thread.ok()?.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    });
    nanoseconds.sum::<u64>() as f64 / 1e9
}

fn family(pid: u32) -> Vec<u32> {
    let parent_of = |pid: &u32| status_field(*pid, "PPid:").map(|parent| parent as u32);
    let all = read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&other| std::iter::successors(Some(other), parent_of).any(|above| above == pid)).collect()
}

fn status_field(pid: u32, name: &str) -> Option<u64> {
    let status = read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
