//! Reads a user's file, or standard input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use nodevouch_api::text::excerpt;
use nodevouch_process::files::decode;

use crate::error::Error;

/// `-` is standard input. An error names the file.
pub fn read_text<T>(path: &Path, max_bytes: u64, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Error> {
    let name = if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
    let bytes = read_bytes(path, max_bytes).map_err(|error| error.to_string());
    let parsed = bytes.and_then(|bytes| parse(&decode(&bytes)));
    parsed.map_err(|problem| Error::Input(format!("{name}: {}", excerpt(&problem, 400))))
}

pub fn read_bytes(path: &Path, max_bytes: u64) -> std::io::Result<Vec<u8>> {
    let too_large = || std::io::Error::other(format!("it is over the limit of {} MiB", max_bytes >> 20));
    let reader: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else if path.metadata()?.len() > max_bytes {
        return Err(too_large());
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    reader.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok(bytes) }
}
