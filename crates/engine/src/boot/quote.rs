//! Checks a quote. Its key is restricted, so it signs something that starts with the TPM's magic number only if the
//! TPM itself has made that.

use std::io;

use nodevouch_api::attestation::SigningKey;
use nodevouch_api::attestation::wire::Reader;
use nodevouch_api::boot::{PCRS, Quote};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};

use super::Problem;

/// TPM_GENERATED_VALUE, and TPM_ST_ATTEST_QUOTE.
const START: &[u8] = b"\xffTCG\x80\x18";
/// The clock, two counters, a flag and the firmware's version.
const CLOCK_AND_VERSION_BYTES: usize = 8 + 4 + 4 + 1 + 8;

/// Gives the digest of the two PCRs.
pub fn check(quote: &Quote, key: SigningKey, nonce: &[u8]) -> Result<Vec<u8>, Problem> {
    let point = [&[4], &key.0[..]].concat();
    let signed = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).verify(&quote.attest.0, &quote.signature.0);
    signed.map_err(|_| Problem::OtherSigner)?;
    let mut rest = Reader(quote.attest.0.strip_prefix(START).ok_or(Problem::NotAQuote)?);
    if take_nonce(&mut rest).map_err(|_| Problem::NotAQuote)? != nonce {
        return Err(Problem::OldQuote);
    }
    let mut rest = Reader(rest.0.strip_prefix(PCRS).ok_or(Problem::OtherPcrs)?);
    let digest = rest.sized().ok().filter(|digest| digest.len() == 32 && rest.0.is_empty());
    digest.map(<[u8]>::to_vec).ok_or(Problem::NotAQuote)
}

/// Takes all that comes before the choice of PCRs.
fn take_nonce<'a>(attest: &mut Reader<'a>) -> io::Result<&'a [u8]> {
    let (_signer, nonce) = (attest.sized()?, attest.sized()?);
    attest.take(CLOCK_AND_VERSION_BYTES).map(|_| nonce)
}
