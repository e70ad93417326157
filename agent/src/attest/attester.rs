//! The agent's half of the proof. A TPM that hangs holds one thread.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nodevouch_api::attestation::{
    Bytes, Challenge, ChallengeRequest, EndorsementKey, KeyKind, MAX_KEYS, Proof, SigningKey,
};
use nodevouch_api::boot::{self, Quote};
use nodevouch_process::files::FlagFile;
use ring::hmac;
use tracing::warn;

use super::commands::{self, Activation, ENDORSEMENT, NULL, Place, Saved};
use super::refused::Refused;
use super::survey::{Survey, survey};
use super::templates::{self, Range};
use super::tpm::{LONGEST_COMMAND, Tpm};
use crate::blocking::Lane;

/// For all but deriving a key, a chip takes about a second.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Where the first releases looked for each of their two keys, before they derived it.
const FIRST_HANDLES: [(KeyKind, u32); 2] = [(KeyKind::Rsa2048, 0x8101_0001), (KeyKind::P256, 0x8101_0002)];

/// Which keys a proof covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    All,
    /// The one with this hash.
    Enrolled(String),
    /// As a controller of an earlier release takes them.
    OldWay,
}

#[derive(Clone)]
pub struct Key {
    public: EndorsementKey,
    range: Range,
    saved: Saved,
}

/// What the TPM says about itself.
pub struct Identity {
    keys: Vec<Key>,
    object: Saved,
    is_old_way: bool,
}

/// What the TPM has recovered from a challenge.
pub struct Secret {
    ticket: String,
    key: hmac::Key,
}

pub struct Attester {
    path: PathBuf,
    password_file: Option<FlagFile>,
    /// Empty unless the TPM has one.
    password: Vec<u8>,
    /// The hashes of the keys that have a password of their own. Each try would bring the TPM closer to locking.
    with_password: BTreeSet<String>,
    lane: Lane,
    /// By template. None for one that the TPM does not support.
    derived: BTreeMap<Vec<u8>, Option<Saved>>,
    keys: Vec<Key>,
    object: Option<Saved>,
    /// So that a lasting failure is logged once.
    logged: BTreeSet<String>,
}

impl Secret {
    pub fn prove(&self, body: &[u8]) -> Proof {
        Proof { ticket: self.ticket.clone(), mac: hmac::sign(&self.key, body).as_ref().to_vec() }
    }
}

impl Identity {
    /// With only the keys that have these hashes.
    #[must_use]
    pub fn narrowed(&self, hashes: &[String]) -> Self {
        let keys = self.keys.iter().filter(|key| hashes.contains(&key.public.hash())).cloned().collect();
        Self { keys, object: self.object.clone(), ..*self }
    }

    pub fn request(&self) -> ChallengeRequest {
        ChallengeRequest {
            endorsement_keys: self.keys.iter().map(|key| Bytes(key.public.to_der())).collect(),
            object_name: Bytes(SigningKey::name(&self.object.public)),
            object_public: (!self.is_old_way).then(|| Bytes(self.object.public.clone())),
        }
    }
}

impl Attester {
    pub fn new(path: &Path, password_file: Option<&Path>) -> Self {
        let password_file = password_file.map(|path| FlagFile::new("--tpm-password-file", path));
        let (password, with_password, derived, keys, object, logged) = Default::default();
        Self {
            path: path.to_owned(),
            password_file,
            password,
            with_password,
            lane: Lane::new(TIMEOUT),
            derived,
            keys,
            object,
            logged,
        }
    }

    async fn with_tpm<T: Send + 'static>(
        &self,
        timeout: Duration,
        job: impl FnOnce(&mut Tpm) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = self.path.clone();
        let result = self.lane.with_timeout(timeout).run(move || job(&mut Tpm::open(&path)?)).await;
        result.unwrap_or_else(|stuck| Err(io::Error::other(stuck)))
    }

    fn named(&self, error: impl std::fmt::Display) -> String {
        format!("--tpm {}: {error}", self.path.display())
    }

    /// The key that fails may not be the enrolled one, so it is an error only if all fail.
    fn keep_good<T>(&mut self, results: Vec<(String, io::Result<T>)>) -> Result<Vec<T>, String> {
        let (mut good, mut failures) = (Vec::new(), Vec::new());
        for (key, result) in results {
            match result {
                Ok(value) => good.push(value),
                Err(error) => failures.push((key, self.named(error))),
            }
        }
        if good.is_empty() {
            return Err(failures.into_iter().next().map_or_else(|| self.named("it has no usable key"), |(_, why)| why));
        }
        for (key, why) in failures {
            let message = format!("{key} cannot be proven, and will be tried again: {why}");
            if self.logged.insert(message.clone()) {
                warn!(code = "KeyNotProven", "{message}");
            }
        }
        Ok(good)
    }

    pub async fn identify(&mut self, offer: &Offer) -> Result<Identity, String> {
        let enrolled = |keys: &[Key]| keys.iter().find(|key| *offer == Offer::Enrolled(key.public.hash())).cloned();
        if self.object.is_none() || enrolled(&self.keys).is_none() {
            self.find_keys().await?;
        }
        let object = match &self.object {
            Some(object) => object.clone(),
            None => {
                let derive = |tpm: &mut Tpm| commands::derive(tpm, NULL, &[], &SigningKey::template());
                self.with_tpm(LONGEST_COMMAND, derive).await.map_err(|error| self.named(error))?
            }
        };
        self.object = Some(object.clone());
        let as_first_releases = |(kind, handle): (KeyKind, u32)| {
            let mut fitting = self.keys.iter().filter(|key| key.public.kind() == kind && key.range == Range::Low);
            let is_there = |key: &&Key| matches!(key.saved.place, Place::Handle(at) if at == handle);
            fitting.clone().find(is_there).or(fitting.next()).cloned()
        };
        let keys = match enrolled(&self.keys) {
            Some(key) => vec![key],
            None if *offer == Offer::OldWay => FIRST_HANDLES.into_iter().filter_map(as_first_releases).collect(),
            None => self.keys.clone(),
        };
        Ok(Identity { keys, object, is_old_way: *offer == Offer::OldWay })
    }

    /// Derives each key that has not been derived yet.
    async fn find_keys(&mut self) -> Result<(), String> {
        let Survey { has_password, templates, persistent } =
            self.with_tpm(TIMEOUT, survey).await.map_err(|error| self.named(error))?;
        let read = |file: &FlagFile| file.read(|text| Ok(text.trim_end_matches(['\r', '\n']).as_bytes().to_vec()));
        let password = self.password_file.as_ref().filter(|_| has_password).map(read).transpose();
        self.password = password.map_err(|error| error.to_string())?.unwrap_or_default();
        let mut results = Vec::new();
        for (index, template) in templates.into_iter().enumerate() {
            let derived = self.derive(template).await.transpose();
            results.extend(derived.map(|result| (format!("the key of template {}", index + 1), result)));
        }
        results.extend(persistent.into_iter().map(|saved| (String::new(), Ok(saved))));
        results.retain(|(_, result)| result.as_ref().map_or(true, |saved| templates::read(&saved.public).is_some()));
        let found = self.keep_good(results)?;
        self.keys.clear();
        for saved in found {
            let Some((public, range)) = templates::read(&saved.public) else { continue };
            match self.keys.iter_mut().find(|key| key.public == public) {
                // The persistent copy of a key of the high range may have a password of its own.
                Some(_) if range == Range::High => {}
                Some(same) => same.saved = saved,
                None => self.keys.push(Key { public, range, saved }),
            }
        }
        self.keys.truncate(MAX_KEYS);
        Ok(())
    }

    async fn derive(&mut self, template: Vec<u8>) -> io::Result<Option<Saved>> {
        if let Some(derived) = self.derived.get(&template) {
            return Ok(derived.clone());
        }
        let (password, sent) = (self.password.clone(), template.clone());
        let derived =
            match self.with_tpm(LONGEST_COMMAND, move |tpm| commands::derive(tpm, ENDORSEMENT, &password, &sent)).await
            {
                Err(error) if Refused::of(&error).is_some_and(Refused::is_about_parameter) => None,
                result => Some(result?),
            };
        self.derived.insert(template, derived.clone());
        Ok(derived)
    }

    /// With no challenge, the TPM makes its own.
    async fn activate(&mut self, object: &Saved, key: &Key, challenge: Option<Challenge>) -> io::Result<Vec<u8>> {
        let hash = key.public.hash();
        if self.with_password.contains(&hash) {
            return Err(io::Error::other("it has a password of its own"));
        }
        let (saved, Key { range, saved: key, .. }, password) = (object.clone(), key.clone(), self.password.clone());
        let activate = move |tpm: &mut Tpm| {
            let Some((object, key)) = commands::load(tpm, &saved)?.zip(commands::load(tpm, &key)?) else {
                return Ok(None);
            };
            let challenge = match challenge {
                Some(challenge) => challenge,
                None => commands::make_challenge(tpm, key, &SigningKey::name(&saved.public))?,
            };
            commands::activate(tpm, &Activation { object, key, range, password: &password }, &challenge).map(Some)
        };
        let result = self.with_tpm(TIMEOUT, activate).await;
        if result.as_ref().err().and_then(Refused::of).is_some_and(Refused::counts_towards_lockout) {
            self.with_password.insert(hash);
        }
        result?.ok_or_else(|| {
            (self.derived, self.keys, self.object) = Default::default();
            io::Error::other("it has been reset, so its keys must be derived again")
        })
    }

    /// The challenges are in the order of the identity's keys.
    pub async fn answer(&mut self, identity: &Identity, challenges: Vec<Challenge>) -> Result<Vec<Secret>, String> {
        let mut results = Vec::new();
        for (key, challenge) in identity.keys.iter().zip(challenges) {
            let ticket = challenge.ticket.clone();
            let secret = self.activate(&identity.object, key, Some(challenge)).await;
            let secret = secret.map(|secret| Secret { ticket, key: hmac::Key::new(hmac::HMAC_SHA256, &secret) });
            results.push((format!("the key {}", key.public.hash()), secret));
        }
        self.keep_good(results)
    }

    /// `first` is the secret of the report's first proof.
    pub async fn quote(&self, identity: &Identity, first: &Secret) -> Result<Quote, String> {
        let (saved, nonce) = (identity.object.clone(), boot::nonce(&first.ticket));
        let quote = move |tpm: &mut Tpm| {
            let key = commands::load(tpm, &saved)?.ok_or_else(|| io::Error::other("it has been reset"))?;
            commands::quote(tpm, key, &nonce)
        };
        self.with_tpm(TIMEOUT, quote).await.map_err(|error| self.named(error))
    }

    /// The hashes of the keys that can be proven. This needs no controller.
    pub async fn provable(&mut self, offer: &Offer) -> Result<Vec<String>, String> {
        let (identity, mut results) = (self.identify(offer).await?, Vec::new());
        for key in &identity.keys {
            let proven = self.activate(&identity.object, key, None).await.map(|_| key.public.hash());
            results.push((format!("the key {}", key.public.hash()), proven));
        }
        self.keep_good(results)
    }
}
