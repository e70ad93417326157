//! `cpu.*`

use std::io;

use super::{Facts, Host, fact};

pub fn arch(_: &Host) -> io::Result<Facts> {
    Ok(vec![fact("cpu.arch", nix::sys::utsname::uname()?.machine().to_string_lossy())])
}

/// The host's online CPUs. Neither file heeds a container's quota or affinity.
pub fn count(host: &Host) -> io::Result<Facts> {
    let count = host.parse("/sys/devices/system/cpu/online", count_list).or_else(|error| {
        let mut count = 0;
        host.lines("/proc/cpuinfo", |line| count += u64::from(line.starts_with("processor")))?;
        if count == 0 { Err(error) } else { Ok(count) }
    })?;
    Ok(vec![fact("cpu.count", count)])
}

/// How many a kernel list such as `0-3,8` names.
pub fn count_list(text: &str) -> Option<u64> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(u64::from(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?) + 1)
    };
    text.split(',').map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_with_gaps_are_counted() {
        assert_eq!(["0", "0-3,8,10-11", "", "3-1"].map(count_list), [Some(1), Some(7), None, None]);
    }
}
