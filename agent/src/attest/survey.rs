//! Finds where a TPM has the endorsement keys that an owner could have enrolled. This derives none of them.

use std::io;
use std::ops::RangeInclusive;

use nodevouch_api::attestation::KeyKind;

use super::commands::{Saved, handles, has_endorsement_password, read_nv, read_public};
use super::refused::unless_refused;
use super::templates::{self, DEFAULTS, Range};
use super::tpm::Tpm;

const PERSISTENT_KEYS: RangeInclusive<u32> = 0x8101_0000..=0x8101_ffff;
/// The NV index of each kind's nonce in the low range. Its template has the next one.
const NONCES: [(KeyKind, u32); 2] = [(KeyKind::Rsa2048, 0x01c0_0003), (KeyKind::P256, 0x01c0_000b)];
/// In the high range, each odd index has the template for the certificate before it.
const HIGH_RANGE: RangeInclusive<u32> = 0x01c0_0012..=0x01c0_001f;

pub struct Survey {
    pub has_password: bool,
    /// The default ones, and then the maker's.
    pub templates: Vec<Vec<u8>>,
    pub persistent: Vec<Saved>,
}

pub fn survey(tpm: &mut Tpm) -> io::Result<Survey> {
    let has_password = has_endorsement_password(tpm)?;
    let mut found = Vec::from(DEFAULTS.map(|(kind, range)| templates::default(kind, range)));
    let indexes = handles(tpm, NONCES[0].1)?;
    let mut read = |index| if indexes.contains(&index) { unless_refused(read_nv(tpm, index)) } else { Ok(None) };
    for (kind, index) in NONCES {
        let template = read(index + 1)?.unwrap_or_else(|| templates::default(kind, Range::Low));
        found.extend(match read(index)? {
            Some(nonce) => templates::with_nonce(&template, &nonce),
            None => Some(template),
        });
    }
    for index in HIGH_RANGE.filter(|index| index % 2 == 1) {
        found.extend(read(index)?);
    }
    let mut persistent = Vec::new();
    for handle in handles(tpm, *PERSISTENT_KEYS.start())?.into_iter().filter(|handle| PERSISTENT_KEYS.contains(handle))
    {
        persistent.extend(unless_refused(read_public(tpm, handle))?);
    }
    Ok(Survey { has_password, templates: found, persistent })
}
