//! The templates of the TCG's EK Credential Profile, from which a TPM derives its endorsement keys.

use nodevouch_api::attestation::wire::{Reader, SHA256, SHA384, sized};
use nodevouch_api::attestation::{EndorsementKey, KeyKind};

const RSA: u16 = 0x0001;
const ECC: u16 = 0x0023;
/// fixedTPM, fixedParent, sensitiveDataOrigin, restricted and decrypt: the key cannot leave its TPM.
const NEEDED: u32 = 0x0003_0032;
const USER_WITH_AUTH: u32 = 0x40;
const ADMIN_WITH_POLICY: u32 = 0x80;
/// It is met by whoever has the endorsement hierarchy's password, which is empty by default.
const POLICY_A: &[u8] = b"\x83\x71\x97\x67\x44\x84\xb3\xf8\x1a\x90\xcc\x8d\x46\xa5\xd7\x24\
                          \xfd\x52\xd7\x6e\x06\x52\x0b\x64\xf2\xa1\xda\x1b\x33\x14\x69\xaa";
const POLICY_B: &[u8] = b"\xca\x3d\x0a\x99\xa2\xb9\x39\x06\xf7\xa3\x34\x24\x14\xef\xcf\xb3\
                          \xa3\x85\xd4\x4c\xd1\xfd\x45\x90\x89\xd1\x9b\x50\x71\xc0\xb7\xa0";
const LARGE_POLICY_B: &[u8] = b"\xb2\x6e\x7d\x28\xd1\x1a\x50\xbc\x53\xd8\x82\xbc\xf5\xfd\x3a\x1a\
                                \x07\x41\x48\xbb\x35\xd3\xb4\xe4\xcb\x1c\x0a\xd9\xbd\xe4\x19\xca\
                                \xcb\x47\xba\x09\x69\x96\x46\x15\x0f\x9f\xc0\x00\xf3\xf8\x0e\x12";

/// The profile has two ranges of templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Range {
    /// Its keys are used with a policy session.
    Low,
    /// Its keys are used with an empty password.
    High,
}

/// In the order in which the keys are offered. The first two are those of the first releases.
pub const DEFAULTS: [(KeyKind, Range); 6] = [
    (KeyKind::Rsa2048, Range::Low),
    (KeyKind::P256, Range::Low),
    (KeyKind::Rsa2048, Range::High),
    (KeyKind::P256, Range::High),
    (KeyKind::Rsa3072, Range::High),
    (KeyKind::P384, Range::High),
];

fn kind_and_hash(kind: KeyKind) -> Vec<u8> {
    let numbers = [if kind.is_rsa() { RSA } else { ECC }, if kind.is_large() { SHA384 } else { SHA256 }];
    numbers.map(u16::to_be_bytes).concat()
}

fn policy(kind: KeyKind, range: Range) -> &'static [u8] {
    match range {
        Range::Low => POLICY_A,
        Range::High if kind.is_large() => LARGE_POLICY_B,
        Range::High => POLICY_B,
    }
}

/// AES in CFB mode and no signing scheme. Then the key's size, or its curve and no key derivation.
fn parameters(kind: KeyKind) -> &'static [u8] {
    match kind {
        KeyKind::Rsa2048 => b"\x00\x06\x00\x80\x00\x43\x00\x10\x08\x00",
        KeyKind::Rsa3072 => b"\x00\x06\x01\x00\x00\x43\x00\x10\x0c\x00",
        KeyKind::P256 => b"\x00\x06\x00\x80\x00\x43\x00\x10\x00\x03\x00\x10",
        KeyKind::P384 => b"\x00\x06\x01\x00\x00\x43\x00\x10\x00\x04\x00\x10",
    }
}

/// In the low range, the numbers are zeros of their full length. Empty ones would give another key than other tools'.
pub fn default(kind: KeyKind, range: Range) -> Vec<u8> {
    let attributes = NEEDED | ADMIN_WITH_POLICY | if range == Range::High { USER_WITH_AUTH } else { 0 };
    let length = if range == Range::Low { kind.bytes() } else { 0 };
    // An exponent of 0 stands for 65537.
    let end = if kind.is_rsa() {
        [vec![0; 4], sized(&vec![0; length])]
    } else {
        [(); 2].map(|()| sized(&vec![0; length / 2]))
    };
    [&kind_and_hash(kind)[..], &attributes.to_be_bytes(), &sized(policy(kind, range)), parameters(kind), &end.concat()]
        .concat()
}

/// A public area whose kind we can prove.
struct Public<'a> {
    kind: KeyKind,
    range: Range,
    numbers: Reader<'a>,
}

/// Another policy could mean a key with a password of its own, and trying that could lock the TPM.
fn parse(public: &[u8]) -> Option<Public<'_>> {
    DEFAULTS.into_iter().find_map(|(kind, range)| {
        let mut rest = Reader(public.strip_prefix(kind_and_hash(kind).as_slice())?);
        let needed = NEEDED | if range == Range::High { USER_WITH_AUTH } else { 0 };
        let fits = rest.word().ok()? & needed == needed && rest.sized().ok()? == policy(kind, range);
        let mut numbers = Reader(rest.0.strip_prefix(parameters(kind)).filter(|_| fits)?);
        let has_usual_exponent = !kind.is_rsa() || [0, 65_537].contains(&numbers.word().ok()?);
        has_usual_exponent.then_some(Public { kind, range, numbers })
    })
}

/// The template with a maker's nonce at the start of its numbers.
pub fn with_nonce(template: &[u8], nonce: &[u8]) -> Option<Vec<u8>> {
    let Public { kind, numbers, .. } = parse(template)?;
    let length = if kind.is_rsa() { kind.bytes() } else { kind.bytes() / 2 };
    let first = sized(&[nonce, &vec![0; length.checked_sub(nonce.len())?]].concat());
    let second = if kind.is_rsa() { Vec::new() } else { sized(&vec![0; length]) };
    Some([&template[..template.len() - numbers.0.len()], &first, &second].concat())
}

/// None unless the public area is an endorsement key's.
pub fn read(public: &[u8]) -> Option<(EndorsementKey, Range)> {
    let Public { kind, range, mut numbers } = parse(public)?;
    let numbers = if kind.is_rsa() {
        numbers.padded(kind.bytes())?
    } else {
        [numbers.padded(kind.bytes() / 2)?, numbers.padded(kind.bytes() / 2)?].concat()
    };
    Some((EndorsementKey::new(kind, numbers)?, range))
}
