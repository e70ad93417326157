//! Firmware logs and quotes that are made in code, by a writer that shares nothing with the controller's reader.

use nodevouch_api::attestation::wire::sized;
use nodevouch_api::attestation::{Bytes, SigningKey};
use nodevouch_api::boot::{PCRS, Quote};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use sha2::{Digest, Sha256};

/// Under the host's root.
pub const LOG: &str = "sys/kernel/security/tpm0/binary_bios_measurements";
pub const NO_ACTION: u32 = 3;
pub const SEPARATOR: u32 = 4;
pub const VARIABLE: u32 = 0x8000_0001;
pub const APPLICATION: u32 = 0x8000_0003;
pub const ACTION: u32 = 0x8000_0007;

#[derive(Clone)]
pub struct Event {
    pub pcr: u32,
    pub kind: u32,
    pub digest: [u8; 32],
    pub data: Vec<u8>,
}

#[derive(Clone)]
pub struct Log(pub Vec<Event>);

impl Event {
    pub fn new(pcr: u32, kind: u32, data: impl Into<Vec<u8>>) -> Self {
        let data = data.into();
        Self { pcr, kind, digest: Sha256::digest(&data).into(), data }
    }

    pub fn variable(name: &str, value: &[u8]) -> Self {
        let vendor: u128 = if name.starts_with("db") {
            0xcbb219d73a3d9645a3bcdad00e67656f
        } else {
            0x61dfe48bca93d211aa0d00e098032b8c
        };
        let lengths = [name.len(), value.len()].map(|length| (length as u64).to_le_bytes()).concat();
        let name: Vec<_> = name.encode_utf16().flat_map(u16::to_le_bytes).collect();
        Self::new(7, VARIABLE, [&vendor.to_be_bytes()[..], &lengths, &name, value].concat())
    }
}

/// An EFI_SIGNATURE_DATA.
pub fn entry(certificate: &[u8]) -> Vec<u8> {
    [&[9; 16], certificate].concat()
}

/// An EFI_SIGNATURE_LIST of one entry.
pub fn signature_list(certificate: &[u8]) -> Vec<u8> {
    let entry = entry(certificate);
    let sizes = [28 + entry.len(), 0, entry.len()].map(|size| (size as u32).to_le_bytes()).concat();
    [&0xa159c0a5e494a74a87b5ab155c2bf072_u128.to_be_bytes()[..], &sizes, &entry].concat()
}

impl Log {
    /// Its events are SecureBoot, PK, KEK, db, dbx, the two separators and the kernel.
    pub fn of_boot(is_secure: bool, kernel: &str) -> Self {
        let keys = ["PK", "KEK", "db", "dbx"].map(|name| Event::variable(name, &signature_list(name.as_bytes())));
        let rest =
            [Event::new(7, SEPARATOR, [0; 4]), Event::new(4, SEPARATOR, [0; 4]), Event::new(4, APPLICATION, kernel)];
        Self([Event::variable("SecureBoot", &[is_secure.into()])].into_iter().chain(keys).chain(rest).collect())
    }

    pub fn bytes(&self) -> Vec<u8> {
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        // Version 2.0, and two banks: SHA-1 and SHA-256.
        let header = b"Spec ID Event03\0\0\0\0\0\0\x02\0\x02\x02\0\0\0\x04\0\x14\0\x0b\0\x20\0\0";
        let mut bytes = [&words(&[0, NO_ACTION])[..], &[0; 20], &words(&[header.len() as u32]), header].concat();
        for Event { pcr, kind, digest, data } in &self.0 {
            let digests = [&b"\x04\0"[..], &[0; 20], b"\x0b\0", digest].concat();
            bytes.extend([&words(&[*pcr, *kind, 2]), &digests, &words(&[data.len() as u32]), &data[..]].concat());
        }
        bytes
    }

    pub fn pcr(&self, pcr: u32) -> [u8; 32] {
        let events = self.0.iter().filter(|event| event.pcr == pcr && event.kind != NO_ACTION);
        events.fold([0; 32], |value, event| Sha256::digest([value, event.digest].concat()).into())
    }

    /// As a quote has it.
    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest([self.pcr(4), self.pcr(7)].concat()).into()
    }

    /// What a TPM that has had these events signs.
    pub fn attest(&self, nonce: &[u8]) -> Vec<u8> {
        [&b"\xffTCG\x80\x18"[..], &sized(&[1; 34]), &sized(nonce), &[0; 25], PCRS, &sized(&self.digest())].concat()
    }
}

/// Unlike a TPM's, this key signs anything.
pub struct Signer(EcdsaKeyPair);

impl Default for Signer {
    fn default() -> Self {
        let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        let key = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        Self(EcdsaKeyPair::from_pkcs8(algorithm, key.as_ref(), &random).unwrap())
    }
}

impl Signer {
    pub fn key(&self) -> SigningKey {
        SigningKey(self.0.public_key().as_ref()[1..].try_into().unwrap())
    }

    pub fn sign(&self, attest: Vec<u8>) -> Quote {
        let signature = Bytes(self.0.sign(&SystemRandom::new(), &attest).unwrap().as_ref().to_vec());
        Quote { attest: Bytes(attest), signature, ..Quote::default() }
    }
}
