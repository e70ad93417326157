//! Stands in for a TPM where thousands are needed, or a proof that no TPM would give. It opens no challenge: it reads the
//! controller's key, as an administrator can, and derives the secret from the ticket.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::attestation::wire::sized;
use nodevouch_api::attestation::{Bytes, ChallengeRequest, EndorsementKey, KeyKind, PROOF_HEADER, Proof, SigningKey};
use nodevouch_api::boot::{self, QUOTE_HEADER, Quote};
use ring::hmac;
use serde_json::{Value, json};

use crate::boot::{Log, Signer};
use crate::client::Answer;
use crate::{Client, Cluster, NAMESPACE};

pub struct PretendTpm {
    key: EndorsementKey,
    signer: Signer,
    admin: Client,
    /// The controller's, once it has been read.
    master_key: std::sync::Arc<std::sync::OnceLock<hmac::Key>>,
}

impl PretendTpm {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            key: random_key(),
            signer: Signer::default(),
            admin: cluster.admin.clone(),
            master_key: Default::default(),
        }
    }

    /// It spares a read of the controller's key.
    pub fn another(&self) -> Self {
        Self {
            key: random_key(),
            signer: Signer::default(),
            admin: self.admin.clone(),
            master_key: self.master_key.clone(),
        }
    }

    pub fn key_hash(&self) -> String {
        self.key.hash()
    }

    pub fn challenge_request(&self) -> Value {
        let (template, point) = (SigningKey::template(), self.signer.key().0);
        let public = [&template[..template.len() - 4], &sized(&point[..32]), &sized(&point[32..])].concat();
        let (object_name, endorsement_keys) = (Bytes::default(), vec![Bytes(self.key.to_der())]);
        json!(ChallengeRequest { endorsement_keys, object_name, object_public: Some(Bytes(public)) })
    }

    /// `purpose` is as in the controller's tickets.
    pub fn prove(&self, purpose: &str, ticket: &str, message: &[u8]) -> String {
        let master_key = self.master_key.get_or_init(|| {
            let secret = self.admin.get(&format!("/api/v1/namespaces/{NAMESPACE}/secrets/nodevouch-attestation")).ok();
            hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(secret["data"]["key"].as_str().unwrap()).unwrap())
        });
        let secret = hmac::sign(master_key, format!("nodevouch {purpose}\n{ticket}").as_bytes());
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref()), message).as_ref().to_vec();
        Proof { ticket: ticket.to_owned(), mac }.to_string()
    }

    /// Reports as the agent of this Node does, with a quote and a log where they are wanted.
    pub fn report(&self, agent: &Client, node: &Value, report: &Value, log: Option<&Log>) -> Answer {
        let challenges = agent.post("/v1/challenge", &self.challenge_request()).ok();
        let (ticket, mut body) =
            (challenges["challenges"][0]["ticket"].as_str().unwrap(), report.to_string().into_bytes());
        let mut agent = agent.clone();
        if let Some(log) = log.filter(|_| challenges["quote"].is_object()) {
            let is_known = challenges["quote"]["knownPcrs"] == json!(Bytes(log.digest().into()));
            let bytes = if is_known { Vec::new() } else { log.bytes() };
            let quote = Quote { log_bytes: bytes.len(), ..self.signer.sign(log.attest(&boot::nonce(ticket))) };
            agent = agent.with_header(QUOTE_HEADER, &json!(quote).to_string());
            body.extend(bytes);
        }
        let [name, uid] = ["name", "uid"].map(|field| node["metadata"][field].as_str().unwrap());
        let proof = self.prove(&format!("report 2\n{name}\n{uid}"), ticket, &body);
        agent.with_header(PROOF_HEADER, &proof).send("POST", "/v1/report", "application/json", body)
    }
}

/// Any odd number will do as a modulus to encrypt for.
fn random_key() -> EndorsementKey {
    let mut modulus = [0xff; 256];
    fastrand::fill(&mut modulus[1..255]);
    EndorsementKey::new(KeyKind::Rsa2048, modulus.into()).unwrap()
}
