//! The files of `features.d`. Different programs write them, so one that cannot be read holds back no other.

use std::collections::BTreeMap;
use std::io;

use super::host::{Host, MAX_SOURCE_BYTES};
use super::reading::Reading;

/// The keys and values of all files that are not skipped. Of two files with one key, the later name wins.
/// A missing folder is an error, since its mount may have gone.
pub fn read<Pairs: IntoIterator<Item = (String, String)>>(
    host: &Host,
    is_skipped: impl Fn(&str) -> bool,
    parse: impl Fn(&str) -> Result<Pairs, String>,
) -> io::Result<Reading<Vec<(String, String)>>> {
    let (folder, mut all, mut gap) = (&host.selection.local_facts_dir, BTreeMap::new(), None);
    let read_file = |path: &str| {
        if !host.with(path, |path| path.metadata())?.is_file() {
            return Ok(None);
        }
        parse(&host.text(path)?).map(Some).map_err(|problem| io::Error::other(format!("{path}: {problem}")))
    };
    for name in host.entries(folder)?.iter().filter(|name| !is_skipped(name)) {
        match read_file(&format!("{folder}/{name}")) {
            Ok(pairs) => all.extend(pairs.into_iter().flatten()),
            Err(error) => gap = gap.or(Some(error)),
        }
        if all.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_SOURCE_BYTES {
            return Err(io::Error::other(format!(
                "{folder}: its files are over the limit of {MAX_SOURCE_BYTES} bytes"
            )));
        }
    }
    Ok(Reading { found: all.into_iter().collect(), gap })
}
