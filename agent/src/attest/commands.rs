//! The TPM commands that the agent sends, as in part 3 of the TPM 2.0 specification.

use std::io;

use nodevouch_api::attestation::wire::{Reader, SHA256, sized};
use nodevouch_api::attestation::{Bytes, Challenge};
use nodevouch_api::boot::{PCRS, Quote};

use super::refused::unless_refused;
use super::templates::Range;
use super::tpm::Tpm;
use super::wire::{Auth, NO_PASSWORD};

const CREATE_PRIMARY: u32 = 0x131;
const ACTIVATE_CREDENTIAL: u32 = 0x147;
const NV_READ: u32 = 0x14e;
const POLICY_SECRET: u32 = 0x151;
const QUOTE: u32 = 0x158;
const CONTEXT_LOAD: u32 = 0x161;
const CONTEXT_SAVE: u32 = 0x162;
const MAKE_CREDENTIAL: u32 = 0x168;
const NV_READ_PUBLIC: u32 = 0x169;
const READ_PUBLIC: u32 = 0x173;
const START_AUTH_SESSION: u32 = 0x176;
const GET_CAPABILITY: u32 = 0x17a;

const OWNER: u32 = 0x4000_0001;
pub const NULL: u32 = 0x4000_0007;
pub const ENDORSEMENT: u32 = 0x4000_000b;

/// A key that can be loaded again at little cost, until the TPM is reset. Deriving one takes a chip seconds.
#[derive(Clone)]
pub struct Saved {
    pub public: Vec<u8>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    Handle(u32),
    Context(Vec<u8>),
}

/// In the answer to a command with sessions, the parameters come after their length.
fn parameters(answer: &[u8]) -> io::Result<Reader<'_>> {
    let mut answer = Reader(answer);
    answer.word()?;
    Ok(answer)
}

/// Up to `count` entries of one of the TPM's lists, as words.
fn capability(tpm: &mut Tpm, list: u32, first: u32, count: u32) -> io::Result<Vec<u32>> {
    let answer = tpm.call(GET_CAPABILITY, &[], &[], &[list, first, count].map(u32::to_be_bytes).concat())?;
    // Whether there are more, the list's number, and the number of entries.
    let mut words = Reader(&answer);
    words.take(9)?;
    Ok(std::iter::from_fn(|| words.word().ok()).collect())
}

/// The first handles that are in use from this one on, of its type.
pub fn handles(tpm: &mut Tpm, first: u32) -> io::Result<Vec<u32>> {
    capability(tpm, 1, first, 32)
}

pub fn has_endorsement_password(tpm: &mut Tpm) -> io::Result<bool> {
    // The property TPM_PT_PERMANENT, and its bit endorsementAuthSet.
    Ok(matches!(capability(tpm, 6, 0x200, 1)?[..], [0x200, bits] if bits & 2 != 0))
}

pub fn read_public(tpm: &mut Tpm, handle: u32) -> io::Result<Saved> {
    let answer = tpm.call(READ_PUBLIC, &[handle], &[], &[])?;
    Ok(Saved { public: Reader(&answer).sized()?.to_vec(), place: Place::Handle(handle) })
}

pub fn read_nv(tpm: &mut Tpm, index: u32) -> io::Result<Vec<u8>> {
    let answer = tpm.call(NV_READ_PUBLIC, &[index], &[], &[])?;
    // The index's public area ends with its size. The offset is 0.
    let public = Reader(&answer).sized()?;
    let size = public.last_chunk::<2>().copied().unwrap_or_default();
    // Without the attribute NO_DA, a wrong password for the index would bring the TPM closer to locking.
    let is_safe_to_try = public.get(6).is_some_and(|attributes| attributes & 2 != 0);
    let mut read_as = |reader| tpm.call(NV_READ, &[reader, index], &[NO_PASSWORD], &[size, [0; 2]].concat());
    let as_itself = if is_safe_to_try { unless_refused(read_as(index))? } else { None };
    let answer = as_itself.map_or_else(|| read_as(OWNER), Ok)?;
    Ok(parameters(&answer)?.sized()?.to_vec())
}

pub fn derive(tpm: &mut Tpm, hierarchy: u32, password: &[u8], template: &[u8]) -> io::Result<Saved> {
    // No password and no data, the template, no outside information, and no PCR.
    let request = [&sized(&[0; 4])[..], &sized(template), &[0; 6]].concat();
    let (handle, answer) = tpm.load(CREATE_PRIMARY, &[hierarchy], &[Auth::Password(password)], &request)?;
    let place = Place::Context(tpm.call(CONTEXT_SAVE, &[handle], &[], &[])?);
    Ok(Saved { public: parameters(&answer)?.sized()?.to_vec(), place })
}

/// None if the TPM has been reset since it was saved.
pub fn load(tpm: &mut Tpm, saved: &Saved) -> io::Result<Option<u32>> {
    match &saved.place {
        Place::Handle(handle) => Ok(Some(*handle)),
        Place::Context(context) => match tpm.load(CONTEXT_LOAD, &[], &[], context) {
            Err(error) if super::refused::Refused::of(&error).is_some_and(|refused| refused.is_about_parameter()) => {
                Ok(None)
            }
            result => result.map(|(handle, _)| Some(handle)),
        },
    }
}

/// A challenge as a controller would make it.
pub fn make_challenge(tpm: &mut Tpm, key: u32, object_name: &[u8]) -> io::Result<Challenge> {
    let answer = tpm.call(MAKE_CREDENTIAL, &[key], &[], &[sized(&[1; 32]), sized(object_name)].concat())?;
    let mut answer = Reader(&answer);
    let (credential, encrypted_seed) = (Bytes(answer.sized()?.to_vec()), Bytes(answer.sized()?.to_vec()));
    Ok(Challenge { ticket: String::new(), credential, encrypted_seed })
}

/// The handles of the two keys that an activation takes, and what it takes to use the endorsement key.
pub struct Activation<'a> {
    pub object: u32,
    pub key: u32,
    pub range: Range,
    pub password: &'a [u8],
}

/// Gives the secret.
pub fn activate(tpm: &mut Tpm, activation: &Activation<'_>, challenge: &Challenge) -> io::Result<Vec<u8>> {
    let Activation { object, key, range, password } = *activation;
    let mut auth = NO_PASSWORD;
    if range == Range::Low {
        // A nonce, no salt, a policy session, and no cipher. Nothing rests on the nonce, since no HMAC is made.
        let request = [&sized(&[0; 32])[..], b"\x00\x00\x01\x00\x10", &SHA256.to_be_bytes()].concat();
        let (session, _) = tpm.load(START_AUTH_SESSION, &[NULL, NULL], &[], &request)?;
        // No nonce, no command, no reference and no expiry.
        tpm.call(POLICY_SECRET, &[ENDORSEMENT, session], &[Auth::Password(password)], &[0; 10])?;
        auth = Auth::Policy(session);
    }
    let request = [sized(&challenge.credential.0), sized(&challenge.encrypted_seed.0)].concat();
    let answer = tpm.call(ACTIVATE_CREDENTIAL, &[object, key], &[NO_PASSWORD, auth], &request)?;
    if let Auth::Policy(session) = auth {
        tpm.forget(session);
    }
    Ok(parameters(&answer)?.sized()?.to_vec())
}

pub fn quote(tpm: &mut Tpm, key: u32, nonce: &[u8]) -> io::Result<Quote> {
    // With no scheme, the key's own is used.
    let answer = tpm.call(QUOTE, &[key], &[NO_PASSWORD], &[&sized(nonce)[..], b"\x00\x10", PCRS].concat())?;
    let mut answer = parameters(&answer)?;
    let (attest, _scheme_and_hash) = (Bytes(answer.sized()?.to_vec()), answer.word()?);
    let numbers =
        answer.padded(32).zip(answer.padded(32)).ok_or_else(|| io::Error::other("its signature is malformed"))?;
    Ok(Quote { attest, signature: Bytes([numbers.0, numbers.1].concat()), ..Quote::default() })
}
