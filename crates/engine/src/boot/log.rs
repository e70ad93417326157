//! Reads a firmware's log, in the format of the TCG's PC Client Platform Firmware Profile. Its numbers are little-endian.

use nodevouch_api::attestation::wire::SHA256;
use nodevouch_api::boot::MAX_LOG_BYTES;
use sha2::{Digest, Sha256};

use super::Problem;

/// Such an event was not measured. If its type is a lie, the replay fails.
const NO_ACTION: usize = 3;
/// The first event has the old format, with one SHA-1 digest: its PCR, its type and that.
const FIRST_EVENT_BYTES: usize = 4 + 4 + 20;
/// A TPM has up to five.
const MAX_BANKS: usize = 16;

/// A replay proves its digest, and its place among its PCR's events. It proves neither its data nor its type.
pub struct Event<'a> {
    pub digest: &'a [u8],
    pub data: &'a [u8],
}

#[derive(Default)]
pub struct Log<'a> {
    pub pcr_4: Vec<Event<'a>>,
    pub pcr_7: Vec<Event<'a>>,
}

/// What is left of a structure of UEFI's.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn number(&mut self, bytes: usize) -> Option<usize> {
        self.take(bytes)?.iter().rev().fold(0_u64, |number, byte| number << 8 | u64::from(*byte)).try_into().ok()
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.number(4)?;
        self.take(length)
    }
}

struct Bank {
    algorithm: usize,
    digest_bytes: usize,
}

pub fn read(bytes: &[u8]) -> Result<Log<'_>, Problem> {
    if bytes.len() > MAX_LOG_BYTES {
        return Err(Problem::TooLarge);
    }
    let mut rest = Fields(bytes);
    let first = rest.take(FIRST_EVENT_BYTES).and_then(|_| rest.sized()).ok_or(Problem::Malformed)?;
    let banks = banks(first.strip_prefix(b"Spec ID Event03\0").ok_or(Problem::NoSha256)?).ok_or(Problem::Malformed)?;
    if !banks.iter().any(|bank| bank.algorithm == usize::from(SHA256)) {
        return Err(Problem::NoSha256);
    }
    let mut log = Log::default();
    while !rest.0.is_empty() {
        log.take_event(&mut rest, &banks).ok_or(Problem::Malformed)?;
    }
    Ok(log)
}

fn banks(header: &[u8]) -> Option<Vec<Bank>> {
    let mut header = Fields(header);
    // The platform's class, the format's version, and the size of an integer.
    header.take(8)?;
    let count = header.number(4).filter(|count| *count <= MAX_BANKS)?;
    (0..count).map(|_| Some(Bank { algorithm: header.number(2)?, digest_bytes: header.number(2)? })).collect()
}

impl<'a> Log<'a> {
    fn take_event(&mut self, rest: &mut Fields<'a>, banks: &[Bank]) -> Option<()> {
        let (pcr, kind, mut sha256) = (rest.number(4)?, rest.number(4)?, None);
        for _ in 0..rest.number(4).filter(|count| *count <= MAX_BANKS)? {
            let algorithm = rest.number(2)?;
            let digest = rest.take(banks.iter().find(|bank| bank.algorithm == algorithm)?.digest_bytes)?;
            if algorithm == usize::from(SHA256) {
                sha256 = Some(digest).filter(|digest| digest.len() == 32);
            }
        }
        let data = rest.sized()?;
        match pcr {
            _ if kind == NO_ACTION => {}
            4 => self.pcr_4.push(Event { digest: sha256?, data }),
            7 => self.pcr_7.push(Event { digest: sha256?, data }),
            _ => {}
        }
        Some(())
    }
}

/// The value of a PCR that has had these events.
pub fn replay(events: &[Event<'_>]) -> [u8; 32] {
    events
        .iter()
        .fold([0; 32], |value, event| Sha256::new_with_prefix(value).chain_update(event.digest).finalize().into())
}
