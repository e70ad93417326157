//! What the firmware has measured into PCR 7 before it ran anything else. Root can add any event later, so nothing after
//! the first separator is read.

use std::collections::{BTreeMap, HashSet};

use nodevouch_api::text::{excerpt, hex};
use sha2::{Digest, Sha256};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::Problem;
use super::log::{Event, Fields};

const GLOBAL: &[u8] = b"\x61\xdf\xe4\x8b\xca\x93\xd2\x11\xaa\x0d\x00\xe0\x98\x03\x2b\x8c";
const SECURITY_DATABASE: &[u8] = b"\xcb\xb2\x19\xd7\x3a\x3d\x96\x45\xa3\xbc\xda\xd0\x0e\x67\x65\x6f";
/// Each with its vendor's GUID.
const VARIABLES: [(&str, &[u8]); 4] =
    [(SECURE_BOOT, GLOBAL), ("PK", GLOBAL), ("KEK", GLOBAL), ("db", SECURITY_DATABASE)];
const SECURE_BOOT: &str = "SecureBoot";
const KEY_VARIABLES: [&str; 3] = ["PK", "KEK", "db"];

const SEPARATORS: [[u8; 4]; 2] = [[0; 4], [0xff; 4]];
const SEPARATOR_FOR_ERROR: [u8; 4] = [1, 0, 0, 0];
const DEBUG_MODE: &[u8] = b"UEFI Debug Mode";

const GUID_BYTES: usize = 16;
/// For each variable. A server has about five.
const MAX_SUBJECTS: usize = 32;
const MAX_SUBJECT_CHARACTERS: usize = 200;

struct Variable<'a> {
    digest: &'a [u8],
    value: &'a [u8],
}

pub struct Firmware<'a>(BTreeMap<&'static str, Variable<'a>>);

impl<'a> Firmware<'a> {
    /// `events` are those of PCR 7, and their digests have been proven.
    pub fn read(events: &[Event<'a>]) -> Result<Self, Problem> {
        let (mut variables, mut in_db) = (BTreeMap::new(), HashSet::new());
        for Event { digest, data } in before_separator(events)? {
            // Otherwise root could hide an event by garbling its data.
            if Sha256::digest(data)[..] != **digest {
                return Err(Problem::EditedEvent);
            } else if data.starts_with(DEBUG_MODE) {
                return Err(Problem::DebugMode);
            }
            match variable(data) {
                // Under the same name, firmware measures the entry of db by which it lets an option ROM run.
                Some(("db", value)) if in_db.contains(value) => {}
                Some((name, _)) if variables.contains_key(name) => return Err(Problem::Repeated(name)),
                Some((name, value)) => {
                    in_db.extend(entries(value).into_iter().filter(|_| name == "db"));
                    variables.insert(name, Variable { digest, value });
                }
                None => {}
            }
        }
        Ok(Self(variables))
    }

    pub fn is_secure(&self) -> Result<bool, Problem> {
        let is_missing =
            |name: &&str| self.0.get(*name).is_none_or(|variable| *name == "PK" && variable.value.is_empty());
        match self.0.get(SECURE_BOOT).map(|variable| variable.value) {
            Some([] | [0]) => Ok(false),
            Some([1]) => KEY_VARIABLES.into_iter().find(is_missing).map_or(Ok(true), |name| Err(Problem::Lacks(name))),
            _ => Err(Problem::Lacks(SECURE_BOOT)),
        }
    }

    /// Rules hold this value, so how it is made must never change.
    pub fn keys(&self) -> String {
        let digests = KEY_VARIABLES.iter().filter_map(|name| self.0.get(name)).map(|variable| variable.digest);
        hex(&digests.fold(Sha256::new(), Digest::chain_update).finalize())
    }

    pub fn certificates(&self) -> BTreeMap<String, Vec<String>> {
        let subject = |entry: &[u8]| {
            let (_, certificate) = X509Certificate::from_der(entry.get(GUID_BYTES..)?).ok()?;
            Some(excerpt(&certificate.subject().to_string(), MAX_SUBJECT_CHARACTERS))
        };
        let subjects = |name: &str| {
            let entries = self.0.get(name).map(|variable| entries(variable.value)).unwrap_or_default();
            (name.to_owned(), entries.into_iter().filter_map(subject).take(MAX_SUBJECTS).collect())
        };
        KEY_VARIABLES.map(subjects).into()
    }
}

/// A separator is known by its digest, since its type is not proven.
fn before_separator<'b, 'a>(events: &'b [Event<'a>]) -> Result<&'b [Event<'a>], Problem> {
    let (separators, error) = (SEPARATORS.map(Sha256::digest), Sha256::digest(SEPARATOR_FOR_ERROR));
    for (index, Event { digest, .. }) in events.iter().enumerate() {
        if separators.iter().any(|separator| separator[..] == **digest) {
            return Ok(&events[..index]);
        } else if error[..] == **digest {
            return Err(Problem::FirmwareError);
        }
    }
    Err(Problem::NoSeparator)
}

/// The name and the value, if the data is a UEFI_VARIABLE_DATA of one of [`VARIABLES`].
fn variable(data: &[u8]) -> Option<(&'static str, &[u8])> {
    let mut rest = Fields(data);
    let (vendor, name_length, value_bytes) = (rest.take(GUID_BYTES)?, rest.number(8)?, rest.number(8)?);
    let (name, value) = (rest.take(name_length.checked_mul(2)?)?, rest.take(value_bytes)?);
    let is_named = |known: &str| known.encode_utf16().flat_map(u16::to_le_bytes).eq(name.iter().copied());
    VARIABLES.into_iter().find(|(known, guid)| *guid == vendor && is_named(known)).map(|(known, _)| (known, value))
}

/// Of a variable's EFI_SIGNATURE_LISTs. Each is its owner's GUID, and a certificate or a hash.
fn entries(value: &[u8]) -> Vec<&[u8]> {
    let mut rest = Fields(value);
    let next_list = || {
        rest.take(GUID_BYTES)?;
        let (list_bytes, header_bytes, entry_bytes) = (rest.number(4)?, rest.number(4)?, rest.number(4)?);
        let entries = rest.take(list_bytes.checked_sub(GUID_BYTES + 12)?)?.get(header_bytes..)?;
        (entry_bytes > GUID_BYTES).then(|| entries.chunks_exact(entry_bytes))
    };
    std::iter::from_fn(next_list).flatten().collect()
}
