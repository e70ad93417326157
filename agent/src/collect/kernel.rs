//! `kernel.*`

use std::collections::BTreeSet;
use std::io;

use nodevouch_api::allow_lists::allows;

use super::facts::{Facts, fact, leading_numbers};
use super::host::{Host, each_line, unless_absent};
use super::reading::Reading;

pub fn version(_: &Host) -> io::Result<Facts> {
    Ok(from_release(&release()?))
}

pub fn release() -> io::Result<String> {
    Ok(nix::sys::utsname::uname()?.release().to_string_lossy().into_owned())
}

fn from_release(release: &str) -> Facts {
    let mut facts = leading_numbers(&["kernel.major", "kernel.minor", "kernel.patch"], release);
    facts.push(fact("kernel.version", release));
    facts
}

pub fn modules(host: &Host) -> io::Result<Facts> {
    let mut facts = Facts::new();
    host.lines("/proc/modules", |line| {
        let name = line.split_whitespace().next().filter(|name| allows(&host.selection.kernel_modules, name));
        facts.extend(name.map(|name| fact(format!("kernel.module.{name}"), true)));
    })?;
    Ok(facts)
}

/// Few modules have one, but vendors' drivers do.
pub fn module_versions(host: &Host) -> io::Result<Facts> {
    let mut facts = Facts::new();
    for name in host.devices("/sys/module")?.into_iter().filter(|name| allows(&host.selection.kernel_modules, name)) {
        let version = host.optional(&format!("/sys/module/{name}/version"))?;
        facts.extend(version.map(|version| fact(format!("kernel.moduleversion.{name}"), version)));
    }
    Ok(facts)
}

/// A kernel that cannot be locked down has no such file.
pub fn lockdown(host: &Host) -> io::Result<Facts> {
    let chosen = |modes: &str| Some(modes.split_once('[')?.1.split_once(']')?.0.to_owned());
    let mode = match unless_absent(host.parse("/sys/kernel/security/lockdown", chosen))? {
        Some(mode) => mode,
        None => host.check_mounted("/sys/kernel/security").map(|()| "none".to_owned())?,
    };
    Ok(vec![fact("kernel.lockdown", mode)])
}

/// `modules.builtin` names them all, but needs a mount. sysfs shows those that have a parameter or a version.
pub fn built_in_modules(host: &Host) -> io::Result<Reading<Facts>> {
    let (mut names, is_allowed) = (BTreeSet::new(), |name: &String| allows(&host.selection.built_in_modules, name));
    let listed = host.lines(&format!("/lib/modules/{}/modules.builtin", release()?), |line| {
        let name = line.rsplit('/').next().unwrap_or_default().trim_end_matches(".ko").replace('-', "_");
        names.extend(Some(name).filter(is_allowed));
    });
    let mut gap = None;
    if let Err(error) = listed {
        for name in host.devices("/sys/module")?.into_iter().filter(is_allowed) {
            // Only a module that was loaded has this file.
            if !host.exists(&format!("/sys/module/{name}/initstate"))? {
                names.insert(name);
            }
        }
        // With the mount, the list has been lost, as when an upgrade removes the running kernel's files.
        let is_mounted = unless_absent(host.entries("/lib/modules"))?.is_some_and(|kernels| !kernels.is_empty());
        gap = is_mounted.then_some(error);
    }
    Ok(Reading { found: names.into_iter().map(|name| fact(format!("kernel.builtin.{name}"), true)).collect(), gap })
}

/// Visits the name and the value of each option that is set in a kernel's config.
pub fn each_option(host: &Host, path: &str, mut visit: impl FnMut(&str, &str)) -> io::Result<()> {
    let mut is_config = false;
    let visit = |line: &str| {
        if let Some((name, value)) = line.strip_prefix("CONFIG_").and_then(|line| line.split_once('=')) {
            is_config = true;
            visit(name, value.trim_matches('"'));
        }
    };
    host.with(path, |file| {
        let file = std::fs::File::open(file)?;
        if path.ends_with(".gz") {
            each_line(flate2::read::GzDecoder::new(file), visit)
        } else {
            each_line(file, visit)
        }
    })?;
    if is_config { Ok(()) } else { Err(io::Error::other(format!("{path}: it sets no option"))) }
}

pub fn config(host: &Host) -> io::Result<Facts> {
    let read = |path: &str| {
        let mut facts = Facts::new();
        each_option(host, path, |name, value| {
            // The allow-list bounds what is kept, unless it is `*`. One past the report's limit is enough to be refused.
            if allows(&host.selection.kernel_configs, name) && facts.len() <= nodevouch_api::report::MAX_FACTS {
                facts.push(fact(format!("kernel.config.{name}"), value));
            }
        })?;
        Ok::<_, io::Error>(facts)
    };
    read("/proc/config.gz").or_else(|first| {
        read(&format!("/boot/config-{}", release()?)).map_err(|second| io::Error::other(format!("{first}; {second}")))
    })
}

pub fn selinux(host: &Host) -> io::Result<Facts> {
    let state = match host.optional("/sys/fs/selinux/enforce")?.as_deref() {
        Some("1") => "enforcing",
        Some(_) => "permissive",
        None => host.entries("/sys/fs").map(|_| "disabled")?,
    };
    Ok(vec![fact("kernel.selinux", state)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_kept_whole_and_its_numbers_are_split_off() {
        let values = |release| from_release(release).into_iter().map(|(_, value)| value).collect::<Vec<_>>();
        assert_eq!(values("5.4.51-v8+"), ["5", "4", "51", "5.4.51-v8+"]);
        assert_eq!(values("6.10-rc1"), ["6", "10", "6.10-rc1"]);
    }
}
