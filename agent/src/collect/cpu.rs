//! `cpu.*`

use std::io::{self, Read};

use nodevouch_api::allow_lists::allows;

use super::facts::{Facts, fact, when};
use super::host::Host;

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

/// The first processor's entry in `cpuinfo`. Reading them all would wake every CPU.
pub struct FirstProcessor(String);

impl FirstProcessor {
    pub fn read(host: &Host) -> io::Result<Self> {
        /// An entry takes about 3 kB.
        const MAX_BYTES: usize = 8 * 1024;
        let mut start = Vec::new();
        host.with("/proc/cpuinfo", |path| std::fs::File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut start))?;
        let text = String::from_utf8_lossy(&start);
        match text.split_once("\n\n") {
            Some((first, _)) => Ok(Self(first.to_owned())),
            None if start.len() < MAX_BYTES => Ok(Self(text.into_owned())),
            None => Err(io::Error::other(format!("/proc/cpuinfo: an entry is over the limit of {MAX_BYTES} bytes"))),
        }
    }

    /// The first of these fields that it has: x86 and Arm name them differently.
    pub fn field(&self, names: &[&str]) -> Option<&str> {
        let fields = || self.0.lines().filter_map(|line| line.split_once(':'));
        names.iter().find_map(|name| fields().find(|(key, _)| key.trim() == *name)).map(|(_, value)| value.trim())
    }
}

fn unexpected() -> io::Error {
    io::Error::other("/proc/cpuinfo: it is not in the format of x86 or Arm")
}

pub fn model(host: &Host) -> io::Result<Facts> {
    let cpu = FirstProcessor::read(host)?;
    // On POWER, `model` is the machine's.
    if cpu.field(&["model"]).is_some() && cpu.field(&["vendor_id"]).is_none() {
        return Err(unexpected());
    }
    let fields: [(_, &[_]); 4] = [
        ("cpu.vendor", &["vendor_id", "CPU implementer"]),
        ("cpu.family", &["cpu family", "CPU architecture"]),
        ("cpu.model", &["model", "CPU part"]),
        ("cpu.name", &["model name"]),
    ];
    let facts: Facts = fields.iter().filter_map(|(name, fields)| Some(fact(*name, cpu.field(fields)?))).collect();
    if facts.is_empty() { Err(unexpected()) } else { Ok(facts) }
}

pub fn flags(host: &Host) -> io::Result<Facts> {
    let cpu = FirstProcessor::read(host)?;
    let flags = cpu.field(&["flags", "Features"]).ok_or_else(unexpected)?.split_whitespace();
    Ok(flags
        .filter(|flag| allows(&host.selection.cpu_flags, flag))
        .map(|flag| fact(format!("cpu.flag.{flag}"), true))
        .collect())
}

pub fn smt(host: &Host) -> io::Result<Facts> {
    let active = match host.optional("/sys/devices/system/cpu/smt/active")? {
        Some(active) => active == "1",
        None => host.parse("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list", count_list)? > 1,
    };
    Ok(when(active, "cpu.smt"))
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
