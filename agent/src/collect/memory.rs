//! `memory.*`

use std::io;

use super::{Facts, Host, fact};

pub fn bytes(host: &Host) -> io::Result<Facts> {
    Ok(vec![fact("memory.bytes", host.parse("/proc/meminfo", |text| meminfo_bytes(text, "MemTotal:"))?)])
}

fn meminfo_bytes(text: &str, key: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    value.trim().strip_suffix("kB")?.trim().parse::<u64>().ok()?.checked_mul(1024)
}
