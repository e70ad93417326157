//! Certificates and keys in PEM. Errors never quote the text, which may hold a key.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, RootCertStore};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use crate::client_keys::UncomparedKeys;
use crate::files::{FileError, FlagFile};

/// The cryptography behind every certificate and connection.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube links, and is small")]
pub fn provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
    // By default P-384 comes first, which costs ten times as much, and each report takes a handshake.
    CryptoProvider { kx_groups: vec![X25519, SECP256R1, SECP384R1], ..rustls::crypto::ring::default_provider() }.into()
}

/// kube takes the process's default, and rustls picks none by itself.
pub fn make_provider_the_default() {
    let _ = CryptoProvider { key_provider: &UncomparedKeys, ..Arc::unwrap_or_clone(provider()) }.install_default();
}

/// Without the indentation and trailing spaces that a copy out of YAML or a terminal brings.
fn tidy(text: &str) -> Vec<u8> {
    text.split(['\r', '\n']).flat_map(|line| line.trim().bytes().chain([b'\n'])).collect()
}

/// Every certificate in the text. Keys among them are passed over.
pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&tidy(text)).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => Err("it holds no PEM certificate".to_owned()),
        Ok(certificates) => Ok(certificates),
        Err(_) => Err("a PEM block in it is damaged or cut short".to_owned()),
    }
}

/// The certificates in the text, as the ones to trust.
pub fn roots(text: &str) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(text)?);
    if roots.is_empty() { Err("none of its certificates is valid X.509".to_owned()) } else { Ok(roots) }
}

/// A certificate chain with its key. The two may be one file, as a kubelet keeps them.
pub fn certified_key(certificate: &FlagFile, key: &FlagFile) -> Result<CertifiedKey, FileError> {
    let chain = certificate.read(certificates)?;
    let private = key.read(|text| {
        PrivateKeyDer::from_pem_slice(&tidy(text)).map_err(|_| "it holds no unencrypted PEM private key".to_owned())
    })?;
    CertifiedKey::from_der(chain, private, &provider()).map_err(|error| {
        if is_old_version(&error) {
            let why = "it is X.509 version 1, as MicroK8s issues them, and only version 3 can be verified";
            return certificate.error(format!("{why}. Have it issued again, or run the agent as a pod, with a token"));
        }
        key.error(format!("it is not a usable key for the certificate: {error}"))
    })
}

fn is_old_version(error: &rustls::Error) -> bool {
    let rustls::Error::InvalidCertificate(CertificateError::Other(cause)) = error else { return false };
    cause.0.downcast_ref() == Some(&webpki::Error::UnsupportedCertVersion)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_combined_file_is_read_however_it_was_saved_and_a_strangers_key_is_refused() {
        let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap());
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: String| {
            std::fs::write(&file, text).unwrap();
            let file = FlagFile::new("--client-cert-file", file.path());
            certified_key(&file, &file).map(|key| key.cert).map_err(|error| error.to_string())
        };
        let clean = ours.cert.pem() + &ours.signing_key.serialize_pem();
        for text in [clean.replace('\n', " \r\n  "), format!("\u{feff}{clean}"), clean.trim().to_owned()] {
            assert_eq!(read(text), Ok(vec![ours.cert.der().clone()]));
        }
        assert!(read(ours.cert.pem() + &other.signing_key.serialize_pem()).unwrap_err().contains("not a usable key"));
        assert!(read(clean[..100].to_owned()).unwrap_err().contains("cut short"));
    }
}
