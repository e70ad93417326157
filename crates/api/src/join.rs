//! How a machine joins by its TPM. It can reach only the API server, so each message is a CertificateSigningRequest or
//! an annotation on one.
//!
//! ```text
//! the host        a question: a request for our own signer, with the TPM's public keys
//! the controller  a reply on it: the machine's name and a challenge, or why it must wait
//! the host        an answer: a request for the kubelet's signer, with proof of the challenge
//! the controller  approves that, and kube-controller-manager signs it
//! ```
//!
//! A machine that is not enrolled gets no name. It sends its answer to our own signer, which lists it as waiting.

use serde::{Deserialize, Serialize};

use crate::attestation::Challenge;

/// Of the bootstrap token with which machines join.
pub const GROUP: &str = "system:bootstrappers:nodevouch";
/// Nothing is ever signed for it.
pub const OWN_SIGNER: &str = "nodevouch.io/join";
pub const KUBELET_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// The longest life of the certificate that a join earns. The kubelet then renews it as usual.
pub const MAX_SECONDS: u64 = 3600;

/// A question's [`crate::attestation::ChallengeRequest`].
pub const KEYS: &str = "nodevouch.io/keys";
/// An answer's [`crate::attestation::Proof`] of its [`message`].
pub const PROOF: &str = "nodevouch.io/proof";
/// What a machine that is not enrolled calls itself.
pub const HOSTNAME: &str = "nodevouch.io/hostname";

/// Only the controller can set this and the next two. This has a [`Reply`].
pub const REPLY: &str = "nodevouch.io/reply";
/// With the request's own UID, which nobody knows before the request is made, it lets kube-controller-manager approve.
pub const CLEARED: &str = "nodevouch.io/cleared";
/// Why the request will never be cleared or approved.
pub const REFUSED: &str = "nodevouch.io/refused";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Reply {
    /// Empty unless the machine may join now.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The hash of the key that the challenge is for. On an answer, of the key that has been proven.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub challenge: Option<Challenge>,
    /// Why the machine must wait.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub waits: String,
}

/// What an answer's proof covers. With the object's name in it, the proof is of no use on a copy.
pub fn message(object_name: &str, request_pem: &[u8]) -> Vec<u8> {
    [object_name.as_bytes(), b"\n", request_pem].concat()
}
