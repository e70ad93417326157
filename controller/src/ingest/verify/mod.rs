//! From a credential to the Node that it proves. Nothing outside this module can make a [`VerifiedNode`].

mod certificate;
mod lookup;
mod rate_limits;
mod reader;
mod review;
mod signature;
mod user;

use std::sync::Arc;

pub use certificate::ClientCa;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use nodevouch_api::Node;
use nodevouch_api::node_report::Credential;
use nodevouch_client::Client;
pub use reader::Listed;

use self::lookup::NodeLookup;
use self::rate_limits::InHand;
use self::reader::Readers;
use self::review::Reviewer;
use super::refusal::{Code, Refusal};
use super::serve::Peer;
use crate::index::Index;
use crate::telemetry::Telemetry;

const AGENT_ACCOUNT: &str = "nodevouch-agent";

/// A live Node whose credential the caller holds.
#[derive(Debug)]
pub struct VerifiedNode {
    node: Arc<Node>,
    credential: Credential,
    _in_hand: InHand,
}

impl VerifiedNode {
    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn credential(&self) -> Credential {
        self.credential
    }
}

pub struct Verifier {
    namespace: String,
    reviewer: Reviewer,
    nodes: NodeLookup,
    readers: Readers,
    /// None unless kubelet certificates are accepted.
    client_ca: Option<ClientCa>,
}

impl Verifier {
    pub fn start(
        client: &Client,
        namespace: &str,
        index: &Arc<Index>,
        telemetry: &Telemetry,
        client_ca: Option<ClientCa>,
    ) -> Self {
        Self {
            namespace: namespace.to_owned(),
            reviewer: Reviewer::start(client, &telemetry.metrics.token_reviews),
            nodes: NodeLookup {
                client: client.clone(),
                index: Arc::clone(index),
                events: Arc::clone(&telemetry.events),
            },
            readers: Readers::new(client),
            client_ca,
        }
    }

    /// A token counts if there is one, and a certificate otherwise.
    pub async fn agent(&self, headers: &HeaderMap, peer: &Peer) -> Result<VerifiedNode, Refusal> {
        let (node, credential) = if headers.contains_key(AUTHORIZATION) || peer.certificates.is_empty() {
            (self.by_token(bearer(headers)?, peer).await?, Credential::ServiceAccountToken)
        } else {
            (self.by_certificate(peer).await?, Credential::KubeletCertificate)
        };
        Ok(VerifiedNode { _in_hand: self.reviewer.limits.take_in_hand(&node.name)?, node, credential })
    }

    async fn by_token(&self, token: &str, peer: &Peer) -> Result<Arc<Node>, Refusal> {
        let user = self.reviewer.review(token, peer.address).await?;
        let agent = format!("system:serviceaccount:{}:{AGENT_ACCOUNT}", self.namespace);
        if user.username != agent {
            let refusal =
                Refusal::new(Code::WrongAccount, format!("the token is of {}, not of {agent}", user.username));
            return Err(match self.nodes.named_by_token(&user).await {
                Ok(Some(node)) => self.nodes.announce(&node, refusal),
                _ => refusal,
            });
        }
        match self.nodes.named_by_token(&user).await? {
            Some(node) => Ok(node),
            None => self.nodes.of_pod(&self.namespace, &user, token).await,
        }
    }

    async fn by_certificate(&self, peer: &Peer) -> Result<Arc<Node>, Refusal> {
        let off = || Refusal::new(Code::CertificatesOff, "the controller runs without --accept-kubelet-certificates");
        let name = self.client_ca.as_ref().ok_or_else(off)?.node_name(&peer.certificates)?;
        self.reviewer.limits.for_holder("system:node", &name)?;
        // A certificate has no UID that would show the cache to be behind.
        self.nodes.live(&name).await
    }

    pub async fn reader(&self, headers: &HeaderMap, peer: &Peer, listed: Listed) -> Result<(), Refusal> {
        let caller = self.readers.caller(&self.reviewer, bearer(headers)?, peer.address).await?;
        self.readers.check_may_list(&caller, listed).await
    }

    /// The Node that the caller's pod is on, whatever its account.
    pub async fn own_node(&self, headers: &HeaderMap, peer: &Peer) -> Result<Arc<Node>, Refusal> {
        let user = &self.readers.caller(&self.reviewer, bearer(headers)?, peer.address).await?.user;
        // Any pod may ask, and a remembered token has met no limit. This limit is separate from that on its reviews.
        self.reviewer.limits.for_holder(&format!("{} asking", user.username), user.place())?;
        let unbound =
            || Refusal::new(Code::UnboundToken, "the token names no node, as none does before Kubernetes 1.30");
        self.nodes.named_by_token(user).await?.ok_or_else(unbound)
    }
}

fn bearer(headers: &HeaderMap) -> Result<&str, Refusal> {
    let missing = || Refusal::new(Code::NoCredential, "there is no Authorization header");
    match headers.get(AUTHORIZATION).ok_or_else(missing)?.to_str().ok().and_then(|header| header.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") && !token.trim().is_empty() => Ok(token.trim()),
        _ => Err(Refusal::new(Code::InvalidToken, "the Authorization header is not \"Bearer TOKEN\"")),
    }
}
