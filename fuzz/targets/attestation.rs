//! What a TPM or an agent sends is read without a panic, and a key has exactly one encoding.

#![no_main]

use nodevouch_agent::attest::templates::{self, DEFAULTS, Range};
use nodevouch_agent::attest::wire::header;
use nodevouch_api::attestation::{ChallengeRequest, EndorsementKey, Proof, SigningKey};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = header(bytes);
    for (kind, range) in DEFAULTS {
        // The bytes take the place of the template's end, which is where a TPM's numbers are.
        let mut public = templates::default(kind, range);
        let zeros = if range == Range::Low { kind.bytes() } else { 0 };
        public.truncate(public.len() - zeros - if kind.is_rsa() { 2 } else { 4 });
        let public = [&public, bytes].concat();
        if let Some((key, _)) = templates::read(&public) {
            assert_eq!(EndorsementKey::from_der(&key.to_der()), Some(key));
        }
        let _ = templates::with_nonce(&public, bytes);
    }
    let template = SigningKey::template();
    let _ = SigningKey::from_public(&[&template[..template.len() - 4], bytes].concat());
    assert!(EndorsementKey::from_der(bytes).is_none_or(|key| key.to_der() == bytes));
    let _ = serde_json::from_slice::<ChallengeRequest>(bytes);
    if let Ok(proof) = String::from_utf8_lossy(bytes).parse::<Proof>() {
        assert_eq!(proof.to_string().parse().map(|read: Proof| read.mac).unwrap_or_default(), proof.mac);
    }
});
