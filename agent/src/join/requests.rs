//! Makes and reads CertificateSigningRequests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::attestation::ChallengeRequest;
use nodevouch_api::join::{self, HOSTNAME, KEYS, KUBELET_SIGNER, MAX_SECONDS, OWN_SIGNER, PROOF};
use nodevouch_api::syntax::is_dns_subdomain;
use nodevouch_api::text::excerpt;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};

use super::POLLS;
use crate::attest::Secret;
use crate::flags::JoinFlags;
use crate::send::{SendError, Sender};

const PATH: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
/// They take up to a minute, of the two that a challenge lasts.
const MAX_REPEATS: u32 = 16;

pub struct Requests(Sender);

/// Its key leaves this program only in the kubeconfig.
struct Draft {
    name: String,
    pem: String,
    key: KeyPair,
}

impl Draft {
    /// `node` is None for a request that nothing is to sign.
    fn new(node: Option<&str>) -> Result<Self, String> {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name = DistinguishedName::new();
        if let Some(node) = node {
            parameters.distinguished_name.push(DnType::OrganizationName, "system:nodes");
            parameters.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
        }
        let failed = |error: rcgen::Error| format!("making a key: {error}");
        let key = KeyPair::generate().map_err(failed)?;
        let pem = parameters.serialize_request(&key).and_then(|request| request.pem()).map_err(failed)?;
        // Whoever could guess the name could take it first.
        let random = generate(&SystemRandom::new()).map_err(|_| "there are no random numbers")?.expose();
        Ok(Self { name: format!("nodevouch-join-{:032x}", u128::from_be_bytes(random)), pem, key })
    }

    fn proof(&self, secret: &Secret) -> String {
        secret.prove(&join::message(&self.name, self.pem.as_bytes())).to_string()
    }
}

fn describe(error: SendError) -> String {
    match error {
        SendError::Connect(cause) | SendError::Exchange(cause) => format!("the API server cannot be reached: {cause}"),
        SendError::Refused { status: 401, .. } => {
            "the API server does not know the token, or it has expired".to_owned()
        }
        SendError::Refused { status, message, .. } => format!("the API server answered {status}: {message}"),
        other => other.to_string(),
    }
}

/// A rack shares one token, and the API server sheds that user's load. Starting again would only add to it.
async fn until_taken<F: Future<Output = Result<Value, SendError>>>(
    mut call: impl FnMut() -> F,
) -> Result<Value, SendError> {
    let mut repeats = 1..=MAX_REPEATS;
    loop {
        match (call().await, repeats.next()) {
            (Err(SendError::Refused { status: 429, .. }), Some(count)) => tokio::time::sleep(POLLS.after(count)).await,
            (answer, _) => return answer,
        }
    }
}

pub fn certificate(request: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(request["status"]["certificate"].as_str()?).ok()
}

impl Requests {
    /// A file that is wrong from the start is a mistake to show.
    pub async fn new(flags: &JoinFlags) -> Result<Self, String> {
        let sender = Sender::to_api_server(flags);
        sender.credentials().await.map_err(describe)?;
        Ok(Self(sender))
    }

    pub async fn get(&self, name: &str) -> Result<Value, String> {
        let path = format!("{PATH}/{name}");
        until_taken(|| self.0.call(&path, None)).await.map_err(describe)
    }

    async fn create(&self, draft: &Draft, signer: &str, annotations: Value) -> Result<(), String> {
        let spec = json!({
            "signerName": signer,
            "request": BASE64_STANDARD.encode(&draft.pem),
            "usages": ["digital signature", "client auth"],
            "expirationSeconds": MAX_SECONDS,
        });
        let object = json!({"metadata": {"name": draft.name, "annotations": annotations}, "spec": spec});
        until_taken(|| self.0.call(PATH, Some(&object))).await.map(drop).map_err(describe)
    }

    /// Gives the request's name.
    pub async fn ask(&self, keys: &ChallengeRequest) -> Result<String, String> {
        let draft = Draft::new(None)?;
        self.create(&draft, OWN_SIGNER, json!({KEYS: json!(keys).to_string()})).await.map(|()| draft.name)
    }

    pub async fn introduce(&self, hostname: &str, secret: &Secret) -> Result<(), String> {
        let draft = Draft::new(None)?;
        self.create(&draft, OWN_SIGNER, json!({PROOF: draft.proof(secret), HOSTNAME: excerpt(hostname, 253)})).await
    }

    /// Gives the request's name, and its key in PEM.
    pub async fn answer(&self, node: &str, secret: &Secret) -> Result<(String, String), String> {
        // A script passes the name on to kubeadm.
        if !is_dns_subdomain(node) {
            return Err(format!("the reply has \"{}\", which is no name for a Node", excerpt(node, 80)));
        }
        let draft = Draft::new(Some(node))?;
        self.create(&draft, KUBELET_SIGNER, json!({PROOF: draft.proof(secret)})).await?;
        Ok((draft.name, draft.key.serialize_pem()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_is_made_again_only_while_the_api_server_is_busy() {
        let mut statuses = [429, 403, 429].into_iter();
        let refuse = || {
            let (status, code, message) = (statuses.next().unwrap(), String::new(), String::new());
            std::future::ready(Err(SendError::Refused { status, code, message, retry_after: None }))
        };
        assert!(matches!(until_taken(refuse).await, Err(SendError::Refused { status: 403, .. })));
    }
}
