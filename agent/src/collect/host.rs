//! The host's files, as seen through `--host-root`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nodevouch_api::report::LATER_SOURCES;
use nodevouch_process::files::read_text;

/// A host with thousands of virtual functions or pod interfaces stays far below this.
const MAX_ENTRIES: usize = 16_384;
/// Any file that is read whole is a few kB.
const MAX_FILE_BYTES: usize = 64 * 1024;
/// What is held of one source before it is cut to fit a report. A whole kernel config takes half of this.
pub const MAX_SOURCE_BYTES: usize = 512 * 1024;
/// The kernel's own limit for one path.
const MAX_SYMLINKS: u32 = 40;

/// What to read of the sources that have more than a report can hold: names, and prefixes that end in `*`.
#[derive(Default)]
pub struct Selection {
    pub cpu_flags: Vec<String>,
    pub kernel_modules: Vec<String>,
    pub built_in_modules: Vec<String>,
    pub kernel_configs: Vec<String>,
    pub local_facts_dir: String,
}

impl Selection {
    /// The same as names of facts, by which the controller tells what is absent from what was not looked for.
    pub fn looked(&self) -> BTreeSet<String> {
        let lists = [
            ("cpu.flag", &self.cpu_flags),
            ("kernel.module", &self.kernel_modules),
            ("kernel.builtin", &self.built_in_modules),
            ("kernel.config", &self.kernel_configs),
        ];
        let listed = lists.iter().flat_map(|(source, names)| names.iter().map(move |name| format!("{source}.{name}")));
        listed.chain(LATER_SOURCES.map(str::to_owned)).collect()
    }
}

pub struct Host {
    root: PathBuf,
    pub selection: Selection,
}

impl Host {
    pub fn new(root: &Path, selection: Selection) -> Self {
        Self { root: root.to_owned(), selection }
    }

    /// Where a path of the host is for us. Symlinks, and `..`, stay inside the root.
    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        // A container's own /proc shows the host's CPUs, memory and modules, so the chart mounts none.
        let own_proc =
            path.starts_with("/proc/") && unless_absent(self.root.join("proc").symlink_metadata())?.is_none();
        let root = if own_proc { Path::new("/") } else { &self.root };
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut resolved, mut pending, mut links) = (root.to_owned(), parts(Path::new(path)), 0);
        while let Some(part) = pending.pop() {
            match part.to_str() {
                Some("/") => resolved = root.to_owned(),
                Some(".") => {}
                Some("..") => drop(resolved != root && resolved.pop()),
                _ => {
                    resolved.push(part);
                    if let Ok(target) = resolved.read_link() {
                        links += 1;
                        if links > MAX_SYMLINKS {
                            return Err(io::Error::other("too many levels of symbolic links"));
                        }
                        resolved.pop();
                        pending.extend(parts(&target));
                    }
                }
            }
        }
        Ok(resolved)
    }

    /// Does something with a path of the host, and names that path in any error.
    pub fn with<T>(&self, path: &str, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let result = self.resolve(path).and_then(|resolved| action(&resolved));
        result.map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))
    }

    /// A small file's text, trimmed.
    pub fn text(&self, path: &str) -> io::Result<String> {
        self.with(path, |path| Ok(read_text(path, MAX_FILE_BYTES)?.trim().to_owned()))
    }

    /// A small file's text, parsed.
    pub fn parse<T>(&self, path: &str, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
        parse(&self.text(path)?).ok_or_else(|| io::Error::other(format!("{path}: it is not in the expected format")))
    }

    /// A small file's text, or None if there is no such file. Any other failure is still an error.
    pub fn optional(&self, path: &str) -> io::Result<Option<String>> {
        unless_absent(self.text(path))
    }

    /// The number in a file, or None if there is no such file.
    pub fn optional_number(&self, path: &str) -> io::Result<Option<u64>> {
        unless_absent(self.parse(path, |text| text.parse().ok()))
    }

    pub fn exists(&self, path: &str) -> io::Result<bool> {
        Ok(unless_absent(self.with(path, Path::metadata))?.is_some())
    }

    /// Fails unless there is such a folder. Only then does a missing file in it tell anything about the host.
    pub fn check_folder(&self, path: &str) -> io::Result<()> {
        self.with(path, |path| path.read_dir().map(drop))
    }

    /// Fails for a folder of sysfs that is empty, since another file system belongs there.
    pub fn check_mounted(&self, path: &str) -> io::Result<()> {
        self.with(path, |path| {
            path.read_dir()?.next().map(drop).ok_or_else(|| io::Error::other("nothing is mounted there"))
        })
    }

    /// The names in a folder, sorted.
    pub fn entries(&self, path: &str) -> io::Result<Vec<String>> {
        self.with(path, |path| {
            let names =
                path.read_dir()?.take(MAX_ENTRIES + 1).map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
            let mut names = names.collect::<io::Result<Vec<String>>>()?;
            names.sort();
            if names.len() > MAX_ENTRIES {
                Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries")))
            } else if names.is_empty() && path.metadata()?.nlink() == 0 {
                // A mount goes on showing a folder that the host has deleted or replaced, as an empty one.
                Err(io::Error::other("the host has deleted the folder that is mounted there"))
            } else {
                Ok(names)
            }
        })
    }

    /// The names in a folder of sysfs. In a whole sysfs, a missing folder means that the kernel has no such devices.
    pub fn devices(&self, path: &str) -> io::Result<Vec<String>> {
        match self.entries(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.exists("/sys/bus/cpu")? => Ok(Vec::new()),
            result => result,
        }
    }

    /// Visits each line of a file that can be long, in constant memory.
    pub fn lines(&self, path: &str, visit: impl FnMut(&str)) -> io::Result<()> {
        self.with(path, |path| each_line(std::fs::File::open(path)?, visit))
    }
}

/// None if the error is that there is no such file. No other error says anything about the host.
pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

/// `cpuinfo` on a thousand CPUs is 2 MB.
const MAX_STREAM_BYTES: u64 = 16 * 1024 * 1024;

pub fn each_line(reader: impl io::Read, mut visit: impl FnMut(&str)) -> io::Result<()> {
    use io::{BufRead, Read};
    let mut reader = io::BufReader::new(reader.take(MAX_STREAM_BYTES));
    let mut line = Vec::new();
    while reader.by_ref().take(MAX_FILE_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
        if line.len() == MAX_FILE_BYTES || reader.get_ref().limit() == 0 {
            return Err(io::Error::other("it is over the limit of 16 MiB, or of 64 KiB a line"));
        }
        visit(String::from_utf8_lossy(&line).trim());
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn symlinks_stay_inside_the_root() {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        std::fs::create_dir(at("etc")).unwrap();
        std::fs::write(at("etc/passwd"), "inside\n").unwrap();
        symlink("/etc/passwd", at("etc/absolute")).unwrap();
        symlink("../../../../../etc/./absolute", at("etc/relative")).unwrap();
        symlink("loop", at("loop")).unwrap();
        let host = Host::new(root.path(), Selection::default());
        assert_eq!(host.text("/etc/relative").unwrap(), "inside");
        assert_eq!(host.text("/loop").unwrap_err().to_string(), "/loop: too many levels of symbolic links");
    }

    #[test]
    fn a_folder_that_was_deleted_under_its_mount_is_not_taken_for_empty() {
        let folder = tempfile::tempdir().unwrap();
        // An open file keeps a folder as a mount does.
        let open = std::fs::File::open(folder.path()).unwrap();
        let host = Host::new(Path::new(&format!("/proc/self/fd/{}", open.as_raw_fd())), Selection::default());
        assert_eq!(host.entries("/").unwrap(), [""; 0]);
        folder.close().unwrap();
        assert!(host.entries("/").is_err());
    }

    #[test]
    fn an_endless_file_is_an_error_with_or_without_line_breaks() {
        assert!(each_line(io::repeat(b'x'), |_| ()).is_err());
        let lines = format!("{}\n", "x".repeat(60_000)).repeat(300);
        assert!(each_line(lines.as_bytes(), |_| ()).is_err());
    }
}
