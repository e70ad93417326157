//! Lets kube present a certificate of X.509 version 1, as MicroK8s issues them.
//!
//! rustls parses a client's own certificate only to compare it with the key, and parses only version 3. It leaves that
//! out for a key that does not show its public half. The server still finds a mismatch.

use std::sync::Arc;

use rustls::crypto::KeyProvider;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use rustls_pki_types::PrivateKeyDer;

#[derive(Debug)]
pub struct UncomparedKeys;

#[derive(Debug)]
struct Uncompared(Arc<dyn SigningKey>);

impl KeyProvider for UncomparedKeys {
    #[allow(deprecated, reason = "ring is what kube links")]
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(Uncompared(rustls::crypto::ring::default_provider().key_provider.load_private_key(key)?)))
    }
}

impl SigningKey for Uncompared {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
