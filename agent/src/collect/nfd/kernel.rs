//! `kernel.*`

use std::io;

use nodevouch_api::nfd::Feature;

use super::filter::Filter;
use crate::collect::facts::{Facts, fact};
use crate::collect::host::{Host, MAX_SOURCE_BYTES};
use crate::collect::kernel::{each_option, release};

/// Where a kernel's config can be, in the order in which NFD looks. `@` stands for the kernel's release.
const CONFIG_FILES: [&str; 11] = [
    "/proc/config.gz",
    "/usr/src/linux-@/.config",
    "/usr/src/linux-rt-@/.config",
    "/usr/src/linux/.config",
    "/usr/lib/modules/@/config",
    "/usr/lib/ostree-boot/config-@",
    "/usr/lib/kernel/config-@",
    "/usr/src/linux-headers-@/.config",
    "/usr/src/linux-rt-headers-@/.config",
    "/boot/config-@",
    // Where /lib is a link to /usr/lib, a mount of /lib/modules shows the fifth here.
    "/lib/modules/@/config",
];

pub fn version(_: &Host, _: &Filter) -> io::Result<Feature> {
    Ok(Feature::of_attributes(from_release(&release()?)))
}

/// A release has numbers only if a dash or nothing follows them. A number that is left out is empty.
fn from_release(release: &str) -> Facts {
    let full = release.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    let full = full.trim_matches(['-', '_', '.']);
    let numbers: Vec<_> = full.split('-').next().unwrap_or_default().split('.').collect();
    let mut facts = vec![fact("full", full)];
    if numbers.len() <= 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok()) {
        let padded = numbers.into_iter().chain(["", ""]);
        facts.extend(["major", "minor", "revision"].into_iter().zip(padded).map(|(name, number)| fact(name, number)));
    }
    facts
}

pub fn config(host: &Host, filter: &Filter) -> io::Result<Feature> {
    let (release, mut kind) = (release()?, io::ErrorKind::NotFound);
    for path in CONFIG_FILES.map(|path| path.replace('@', &release)) {
        let (mut options, mut bytes) = (Facts::new(), 0);
        let read = each_option(host, &path, |name, value| {
            if bytes <= MAX_SOURCE_BYTES && filter.passes(name) {
                bytes += name.len() + value.len();
                options.push(fact(name, value));
            }
        });
        if bytes > MAX_SOURCE_BYTES {
            return Err(io::Error::other(format!("{path}: it is over the limit of {MAX_SOURCE_BYTES} bytes")));
        }
        match read {
            Ok(()) => return Ok(filter.mark(Feature::of_attributes(options))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(_) => kind = io::ErrorKind::Other,
        }
    }
    Err(io::Error::new(kind, "the kernel's config cannot be read in /proc, /boot, /lib/modules or /usr"))
}

fn loaded(host: &Host, filter: &Filter) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    host.lines("/proc/modules", |line| {
        names.extend(line.split_whitespace().next().filter(|name| filter.passes(name)).map(str::to_owned));
    })?;
    Ok(names)
}

pub fn loaded_modules(host: &Host, filter: &Filter) -> io::Result<Feature> {
    Ok(filter.mark(Feature::default().with_flags(loaded(host, filter)?)))
}

/// A module that is built in has its file's name, so `vfio-pci` where a loaded one has `vfio_pci`.
pub fn enabled_modules(host: &Host, filter: &Filter) -> io::Result<Feature> {
    // A kernel that cannot load modules has no /proc/modules. Only a whole /proc shows that.
    let loads_none = !host.exists("/proc/modules")? && host.exists("/proc/cpuinfo")?;
    let mut names = if loads_none { Vec::new() } else { loaded(host, filter)? };
    host.lines(&format!("/lib/modules/{}/modules.builtin", release()?), |line| {
        let name = line.rsplit('/').next().and_then(|file| file.strip_suffix(".ko"));
        names.extend(name.filter(|name| filter.passes(name)).map(str::to_owned));
    })?;
    Ok(filter.mark(Feature::default().with_flags(names)))
}

pub fn selinux(host: &Host, _: &Filter) -> io::Result<Feature> {
    host.check_folder("/sys/fs")?;
    let is_enforcing = host.optional("/sys/fs/selinux/enforce")?.is_some_and(|text| text.starts_with('1'));
    Ok(Feature::of_attributes([fact("enabled", is_enforcing)]))
}

pub fn kvm(host: &Host, _: &Filter) -> io::Result<Feature> {
    host.check_folder("/sys/devices")?;
    Ok(Feature::of_attributes([fact("enabled", host.exists("/sys/devices/virtual/misc/kvm")?)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_split_as_nfd_splits_it() {
        let values = |release| from_release(release).into_iter().map(|(_, value)| value).collect::<Vec<_>>();
        assert_eq!(values("5.4.51-v8+"), ["5.4.51-v8", "5", "4", "51"]);
        assert_eq!(values("6.10-rc1"), ["6.10-rc1", "6", "10", ""]);
        assert_eq!(values("6.6.47+rpt-rpi"), ["6.6.47_rpt-rpi"]);
        assert_eq!(values("5.15.167.4-microsoft"), ["5.15.167.4-microsoft"]);
    }
}
