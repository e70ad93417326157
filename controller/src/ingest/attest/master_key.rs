//! The key from which every challenge's secret is derived. It is made when the first agent asks for a challenge.

use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use nodevouch_client::{Api, ApiError};
use ring::hmac;
use ring::rand::{SystemRandom, generate};
use tokio::sync::Mutex;

use crate::lock::lock;
use crate::objects::blank;

const NAME: &str = "nodevouch-attestation";
const ENTRY: &str = "key";
const KEY_BYTES: usize = 32;
/// Deleting the Secret replaces the key, and the replicas agree on the new one within this time.
const REREAD: Duration = Duration::from_secs(5);

pub struct MasterKey {
    secrets: Api<Secret>,
    /// A failure is remembered too, so that callers cannot make a call each.
    last: Mutex<Option<(Instant, Result<hmac::Key, ApiError>)>>,
    /// For a caller that cannot wait.
    last_good: std::sync::Mutex<Option<hmac::Key>>,
}

impl MasterKey {
    pub fn new(secrets: Api<Secret>) -> Self {
        Self { secrets, last: Mutex::default(), last_good: None.into() }
    }

    pub fn last(&self) -> Option<hmac::Key> {
        lock(&self.last_good).clone()
    }

    pub async fn get(&self) -> Result<hmac::Key, ApiError> {
        let mut last = self.last.lock().await;
        if let Some((_, key)) = last.as_ref().filter(|(time, _)| time.elapsed() < REREAD) {
            return key.clone();
        }
        let key = self.read_or_make().await;
        match &key {
            Ok(key) => *lock(&self.last_good) = Some(key.clone()),
            Err(error) => {
                tracing::warn!(code = "NoChallenge", "no TPM can be proven without the Secret {NAME}: {error}")
            }
        }
        *last = Some((Instant::now(), key.clone()));
        key
    }

    async fn read_or_make(&self) -> Result<hmac::Key, ApiError> {
        let key_in = |secret: Secret| {
            let bytes = secret.data?.remove(ENTRY).filter(|bytes| bytes.0.len() >= KEY_BYTES)?;
            Some(hmac::Key::new(hmac::HMAC_SHA256, &bytes.0))
        };
        if let Some(key) = self.secrets.find(NAME).await?.and_then(key_in) {
            return Ok(key);
        }
        let failed = || ApiError::Refused("no key could be made".to_owned());
        let bytes: [u8; KEY_BYTES] = generate(&SystemRandom::new()).map_err(|_| failed())?.expose();
        let new = Secret { data: Some([(ENTRY.to_owned(), ByteString(bytes.to_vec()))].into()), ..blank(NAME) };
        key_in(self.secrets.apply(&new).await?).ok_or_else(failed)
    }
}
