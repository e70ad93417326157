//! TPM2_MakeCredential with no TPM, as "Credential Protection" in part 1 of the TPM 2.0 specification has it.
//!
//! A key's kind decides its hash and its cipher, so a caller chooses no algorithm.

use aes::cipher::KeyIvInit;
use nodevouch_api::attestation::EndorsementKey;
use nodevouch_api::attestation::wire::sized;
use ring::agreement::{self, ECDH_P256, ECDH_P384, EphemeralPrivateKey, UnparsedPublicKey};
use ring::digest::digest;
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use rsa::{BoxedUint, Oaep, PublicKey};

const LABEL: &[u8] = b"IDENTITY\0";
const FIRST_BLOCK: [u8; 4] = 1_u32.to_be_bytes();

struct Seed {
    plain: Vec<u8>,
    encrypted: Vec<u8>,
}

/// Gives the credential and the encrypted seed, from which only the key's TPM can recover `secret`. None for numbers
/// that are no key.
pub fn make(key: &EndorsementKey, object_name: &[u8], secret: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let is_large = key.kind().is_large();
    let hash = if is_large { hmac::HMAC_SHA384 } else { hmac::HMAC_SHA256 };
    let seed = if key.kind().is_rsa() { seed_for_rsa(key, hash)? } else { seed_for_ecc(key, hash)? };
    // KDFa, for up to one block.
    let derive = |label: &[u8], context: &[u8], bytes: usize| {
        let input = [&FIRST_BLOCK, label, context, &(8 * bytes as u32).to_be_bytes()].concat();
        hmac::sign(&hmac::Key::new(hash, &seed.plain), &input).as_ref()[..bytes].to_vec()
    };
    let (mut encrypted, cipher_key) =
        (sized(secret), derive(b"STORAGE\0", object_name, if is_large { 32 } else { 16 }));
    if is_large {
        cfb_mode::Encryptor::<aes::Aes256>::new_from_slices(&cipher_key, &[0; 16]).ok()?.encrypt(&mut encrypted);
    } else {
        cfb_mode::Encryptor::<aes::Aes128>::new_from_slices(&cipher_key, &[0; 16]).ok()?.encrypt(&mut encrypted);
    }
    let mac_key = hmac::Key::new(hash, &derive(b"INTEGRITY\0", &[], seed.plain.len()));
    let mac = hmac::sign(&mac_key, &[&encrypted, object_name].concat());
    Some(([sized(mac.as_ref()), encrypted].concat(), seed.encrypted))
}

fn seed_for_rsa(key: &EndorsementKey, hash: hmac::Algorithm) -> Option<Seed> {
    let mut plain = vec![0; hash.digest_algorithm().output_len()];
    SystemRandom::new().fill(&mut plain).ok()?;
    let modulus = BoxedUint::from_be_slice(key.numbers(), 8 * key.numbers().len() as u32).ok()?;
    let (public, random) = (PublicKey::new(modulus, 65_537_u32.into()).ok()?, &mut getrandom::SysRng);
    let encrypted = if key.kind().is_large() {
        public.encrypt(random, Oaep::<rsa::sha2::Sha384>::new_with_label(LABEL), &plain)
    } else {
        public.encrypt(random, Oaep::<rsa::sha2::Sha256>::new_with_label(LABEL), &plain)
    };
    Some(Seed { plain, encrypted: encrypted.ok()? })
}

/// One-pass Diffie-Hellman, and KDFe. ring refuses a point that is not on the curve.
fn seed_for_ecc(key: &EndorsementKey, hash: hmac::Algorithm) -> Option<Seed> {
    let (curve, point) = (if key.kind().is_large() { &ECDH_P384 } else { &ECDH_P256 }, key.numbers());
    let private = EphemeralPrivateKey::generate(curve, &SystemRandom::new()).ok()?;
    let public = private.compute_public_key().ok()?;
    let (x, y) = public.as_ref()[1..].split_at(point.len() / 2);
    let derive =
        |shared: &[u8]| digest(hash.digest_algorithm(), &[&FIRST_BLOCK, shared, LABEL, x, &point[..x.len()]].concat());
    let seed = agreement::agree_ephemeral(private, &UnparsedPublicKey::new(curve, [&[4], point].concat()), derive);
    Some(Seed { plain: seed.ok()?.as_ref().to_vec(), encrypted: [sized(x), sized(y)].concat() })
}
