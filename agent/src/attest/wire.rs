//! The TPM's encoding of commands and answers, as in part 1 of the TPM 2.0 specification.

use std::io;

use nodevouch_api::attestation::wire::{Reader, sized};

const NO_SESSIONS: u16 = 0x8001;
const SESSIONS: u16 = 0x8002;
const PASSWORD: u32 = 0x4000_0009;
pub const HEADER_BYTES: usize = 10;
/// The kernel's own limit.
pub const MAX_BYTES: usize = 4096;

/// How a command shows its right to one handle.
#[derive(Clone, Copy)]
pub enum Auth<'a> {
    Password(&'a [u8]),
    /// The session ends with the command, if that succeeds.
    Policy(u32),
}

pub const NO_PASSWORD: Auth<'_> = Auth::Password(&[]);

pub fn command(code: u32, handles: &[u32], auths: &[Auth<'_>], parameters: &[u8]) -> Vec<u8> {
    // A handle, no nonce, no attributes, and the password.
    let session = |auth: &Auth<'_>| match auth {
        Auth::Password(password) => [&PASSWORD.to_be_bytes()[..], &[0; 3], &sized(password)].concat(),
        Auth::Policy(handle) => [&handle.to_be_bytes()[..], &[0; 5]].concat(),
    };
    let mut body: Vec<u8> = handles.iter().flat_map(|handle| handle.to_be_bytes()).collect();
    let area: Vec<_> = auths.iter().flat_map(session).collect();
    if !area.is_empty() {
        body.extend((area.len() as u32).to_be_bytes().into_iter().chain(area));
    }
    let tag = if auths.is_empty() { NO_SESSIONS } else { SESSIONS };
    let length = (HEADER_BYTES + body.len() + parameters.len()) as u32;
    [&tag.to_be_bytes()[..], &length.to_be_bytes(), &code.to_be_bytes(), &body, parameters].concat()
}

pub struct Header {
    /// Of the whole answer.
    pub length: usize,
    pub code: u32,
}

pub fn header(answer: &[u8]) -> io::Result<Header> {
    let mut answer = Reader(answer);
    let (tag, length, code) = (answer.short()?, answer.word()? as usize, answer.word()?);
    if [NO_SESSIONS, SESSIONS].contains(&tag) && (HEADER_BYTES..=MAX_BYTES).contains(&length) {
        Ok(Header { length, code })
    } else {
        Err(io::Error::other("it does not answer as a TPM 2.0 does. If it is a TPM 1.2, run the agent without --tpm"))
    }
}
