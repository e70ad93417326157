//! The public parts of a TPM's keys.

use sha2::{Digest, Sha256};

use super::wire::{Reader, SHA256, sized};
use crate::text::hex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Rsa2048,
    P256,
    Rsa3072,
    P384,
}

impl KeyKind {
    pub const ALL: [Self; 4] = [Self::Rsa2048, Self::P256, Self::Rsa3072, Self::P384];

    pub fn is_rsa(self) -> bool {
        matches!(self, Self::Rsa2048 | Self::Rsa3072)
    }

    /// In the TCG's templates these have SHA-384 and AES-256, and the others have SHA-256 and AES-128.
    pub fn is_large(self) -> bool {
        matches!(self, Self::Rsa3072 | Self::P384)
    }

    /// Of the modulus, or of the point's x and y together.
    pub fn bytes(self) -> usize {
        match self {
            Self::Rsa2048 => 256,
            Self::Rsa3072 => 384,
            Self::P256 => 64,
            Self::P384 => 96,
        }
    }

    /// What comes before the numbers in the PKIX form.
    fn der_start(self) -> &'static [u8] {
        match self {
            Self::Rsa2048 => {
                b"\x30\x82\x01\x22\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00\
                  \x03\x82\x01\x0f\x00\x30\x82\x01\x0a\x02\x82\x01\x01\x00"
            }
            Self::Rsa3072 => {
                b"\x30\x82\x01\xa2\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00\
                  \x03\x82\x01\x8f\x00\x30\x82\x01\x8a\x02\x82\x01\x81\x00"
            }
            Self::P256 => {
                b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\
                  \x03\x42\x00\x04"
            }
            Self::P384 => {
                b"\x30\x76\x30\x10\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x05\x2b\x81\x04\x00\x22\x03\x62\x00\x04"
            }
        }
    }

    /// What comes after them: for RSA, the exponent 65537.
    fn der_end(self) -> &'static [u8] {
        if self.is_rsa() { b"\x02\x03\x01\x00\x01" } else { b"" }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndorsementKey {
    kind: KeyKind,
    numbers: Vec<u8>,
}

impl EndorsementKey {
    /// `numbers` is the modulus, or the point's x and then its y.
    pub fn new(kind: KeyKind, numbers: Vec<u8>) -> Option<Self> {
        let is_whole = numbers.len() == kind.bytes() && (!kind.is_rsa() || numbers[0] >= 0x80);
        is_whole.then_some(Self { kind, numbers })
    }

    pub fn kind(&self) -> KeyKind {
        self.kind
    }

    pub fn numbers(&self) -> &[u8] {
        &self.numbers
    }

    /// It takes only what [`Self::to_der`] writes, so a key has one hash.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        KeyKind::ALL.into_iter().find_map(|kind| {
            Self::new(kind, der.strip_prefix(kind.der_start())?.strip_suffix(kind.der_end())?.to_vec())
        })
    }

    pub fn to_der(&self) -> Vec<u8> {
        [self.kind.der_start(), &self.numbers, self.kind.der_end()].concat()
    }

    /// As a NodeMachine lists it.
    pub fn hash(&self) -> String {
        format!("sha256:{}", hex(&Sha256::digest(self.to_der())))
    }
}

/// The object that a challenge is activated for, as its point's x and y. It is a P-256 key that never leaves its TPM,
/// and that signs only what the TPM itself has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SigningKey(pub [u8; 64]);

impl SigningKey {
    /// A public area up to its numbers.
    fn start() -> Vec<u8> {
        // ECC, named by SHA-256. fixedTPM, fixedParent, sensitiveDataOrigin, userWithAuth, noDA, restricted and sign.
        let kind_and_attributes = b"\x00\x23\x00\x0b\x00\x05\x04\x72";
        // No session can meet this policy. It only tells our key from every other program's.
        let policy = sized(&Sha256::digest("nodevouch signing key 1"));
        // No cipher, ECDSA with SHA-256, P-256, and no key derivation.
        [&kind_and_attributes[..], &policy, b"\x00\x10\x00\x18\x00\x0b\x00\x03\x00\x10"].concat()
    }

    pub fn template() -> Vec<u8> {
        [Self::start(), vec![0; 4]].concat()
    }

    /// None unless the public area is exactly of the template.
    pub fn from_public(public: &[u8]) -> Option<Self> {
        let mut numbers = Reader(public.strip_prefix(Self::start().as_slice())?);
        let key = Self([numbers.padded(32)?, numbers.padded(32)?].concat().try_into().ok()?);
        numbers.0.is_empty().then_some(key)
    }

    /// The TPM name of the object with this public area.
    pub fn name(public: &[u8]) -> Vec<u8> {
        [&SHA256.to_be_bytes()[..], &Sha256::digest(public)].concat()
    }
}
