//! `storage.*`

use std::io;

use super::{Facts, Host, when};

/// These call themselves non-rotational, and are no disks of the node's.
const NOT_DISKS: [&str; 8] = ["loop", "ram", "zram", "dm-", "md", "nbd", "rbd", "sr"];

pub fn disks(host: &Host) -> io::Result<Facts> {
    let mut facts = Facts::new();
    for disk in host.entries("/sys/block")?.iter().filter(|name| !NOT_DISKS.iter().any(|start| name.starts_with(start)))
    {
        facts.extend(when(host.text(&format!("/sys/block/{disk}/queue/rotational"))? == "0", "storage.nonrotational"));
        facts.extend(when(disk.starts_with("nvme"), "storage.nvme"));
    }
    Ok(facts)
}
