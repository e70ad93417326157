//! Makes challenges for a verified node, and checks the proofs that come with its report.

use http::HeaderMap;
use nodevouch_api::attestation::{
    Bytes, Challenge, ChallengeRequest, Challenges, EndorsementKey, MAX_KEYS, PROOF_HEADER, Proof, SigningKey,
};
use nodevouch_api::boot::{self, Quote};
use nodevouch_client::Client;
use nodevouch_engine::boot::Shown;
use nodevouch_engine::time::unix;
use ring::hmac;
use ring::rand::{SystemRandom, generate};

use super::credential;
use super::master_key::MasterKey;
use super::ticket::{Purpose, Ticket};
use crate::clock;
use crate::ingest::refusal::{Code, Refusal};
use crate::ingest::verify::VerifiedNode;

/// A TPM name is an algorithm's number and a hash.
const MAX_NAME_BYTES: usize = 2 + 64;

/// The keys whose TPMs have answered a challenge for this very report.
#[derive(Debug, Default)]
pub struct ProvenKeys {
    hashes: Vec<String>,
    /// When the oldest of the challenges was made, in Unix time.
    issued: Option<u64>,
    /// The key that was activated with them, and what a quote by it must be made over. None for an earlier agent.
    signer: Option<(SigningKey, [u8; 32])>,
}

impl ProvenKeys {
    pub fn hashes(&self) -> &[String] {
        &self.hashes
    }

    pub fn issued(&self) -> Option<u64> {
        self.issued
    }

    pub fn check_quote(&self, quote: Option<&Quote>, log: &[u8]) -> Shown {
        quote.zip(self.signer).map(|(quote, (key, nonce))| Shown::check(quote, log, key, &nonce)).unwrap_or_default()
    }
}

pub struct Challenger {
    master_key: MasterKey,
}

impl Challenger {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { master_key: MasterKey::new(client.api(namespace)) }
    }

    pub async fn master_key(&self) -> Result<hmac::Key, Refusal> {
        let refusal =
            |_| Refusal::new(Code::NoChallenge, "its key cannot be read; the controller's log has the details");
        self.master_key.get().await.map_err(refusal)
    }

    pub async fn challenge(&self, verified: &VerifiedNode, body: &[u8]) -> Result<Challenges, Refusal> {
        self.make(Purpose::Report(verified.node()), body, |_| true).await
    }

    /// For the key with this hash, of those in a host's question. `name` is empty for a machine that is not enrolled.
    pub async fn challenge_for_join(
        &self,
        name: &str,
        question: &[u8],
        key: &str,
    ) -> Result<Option<Challenge>, Refusal> {
        Ok(self.make(Purpose::Join(name), question, |offered| offered.hash() == key).await?.challenges.pop())
    }

    /// Gives the hash of the key that has been proven.
    pub async fn check_join(&self, name: &str, (proof, message): (&str, Vec<u8>)) -> Result<String, Refusal> {
        Ok(check_one(&self.master_key().await?, Purpose::Join(name), proof, &message)?.key_hash)
    }

    /// The same with no call, under the key that was last read. A replica that has read none takes every proof as good.
    pub fn may_prove_join(&self, name: &str, (proof, message): (&str, Vec<u8>)) -> bool {
        self.master_key.last().is_none_or(|key| check_one(&key, Purpose::Join(name), proof, &message).is_ok())
    }

    async fn make(
        &self,
        purpose: Purpose<'_>,
        body: &[u8],
        is_wanted: impl Fn(&EndorsementKey) -> bool,
    ) -> Result<Challenges, Refusal> {
        let malformed = || {
            let message = "it takes 1 to 16 endorsementKeys, each RSA 2048, RSA 3072, P-256 or P-384 in PKIX DER, and \
                           the objectPublic of nodevouch's signing key, or an objectName";
            Refusal::new(Code::MalformedChallenge, message)
        };
        let ChallengeRequest { endorsement_keys, object_name, object_public } =
            serde_json::from_slice(body).map_err(|_| malformed())?;
        let (object_name, signing_key) = match object_public {
            Some(Bytes(public)) => {
                (SigningKey::name(&public), Some(SigningKey::from_public(&public).ok_or_else(malformed)?))
            }
            None => (object_name.0, None),
        };
        if !(1..=MAX_KEYS).contains(&endorsement_keys.len()) || !(1..=MAX_NAME_BYTES).contains(&object_name.len()) {
            return Err(malformed());
        }
        let master_key = self.master_key().await?;
        let keys = endorsement_keys.iter().map(|der| EndorsementKey::from_der(&der.0)).collect::<Option<Vec<_>>>();
        let challenge = |key: EndorsementKey| {
            let nonce = u128::from_be_bytes(generate(&SystemRandom::new()).ok()?.expose());
            let ticket = Ticket { key_hash: key.hash(), issued: unix(clock::now()), nonce, signing_key };
            let secret = ticket.secret(&master_key, purpose);
            let (credential, seed) = credential::make(&key, &object_name, secret.as_ref())?;
            Some(Challenge { ticket: ticket.to_string(), credential: Bytes(credential), encrypted_seed: Bytes(seed) })
        };
        let challenges = keys.and_then(|keys| keys.into_iter().filter(is_wanted).map(challenge).collect());
        Ok(Challenges { challenges: challenges.ok_or_else(malformed)?, quote: None })
    }

    /// One proof that does not hold refuses the report.
    pub async fn check(
        &self,
        verified: &VerifiedNode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<ProvenKeys, Refusal> {
        let mut proven = ProvenKeys::default();
        let count = headers.get_all(PROOF_HEADER).iter().count();
        if count > MAX_KEYS {
            let message = format!("the report has {count} proofs of a TPM, and at most {MAX_KEYS} are allowed");
            return Err(Refusal::new(Code::InvalidProof, message));
        }
        let mut signing_key = None;
        for header in headers.get_all(PROOF_HEADER) {
            let ticket = check_one(
                &self.master_key().await?,
                Purpose::Report(verified.node()),
                header.to_str().unwrap_or_default(),
                body,
            )?;
            proven.signer = proven.signer.or_else(|| Some((ticket.signing_key?, boot::nonce(&ticket.to_string()))));
            proven.issued = proven.issued.into_iter().chain([ticket.issued]).min();
            if *signing_key.get_or_insert(ticket.signing_key) != ticket.signing_key {
                return Err(invalid("its tickets are for different signing keys, and so of different TPMs"));
            } else if !proven.hashes.contains(&ticket.key_hash) {
                proven.hashes.push(ticket.key_hash);
            }
        }
        Ok(proven)
    }
}

fn check_one(master_key: &hmac::Key, purpose: Purpose<'_>, proof: &str, body: &[u8]) -> Result<Ticket, Refusal> {
    let Proof { ticket, mac } = proof.parse().map_err(invalid)?;
    let ticket = Ticket::parse(&ticket).ok_or_else(|| invalid("its ticket is malformed"))?;
    ticket.check(master_key, purpose, (body, &mac), unix(clock::now())).map_err(invalid)?;
    Ok(ticket)
}

fn invalid(why: &str) -> Refusal {
    Refusal::new(Code::InvalidProof, format!("the proof of its TPM does not hold: {why}"))
}
