//! Tells what a request is, and checks all of it that does not rest on the cluster or on a proof.

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use nodevouch_api::attestation::{ChallengeRequest, EndorsementKey, MAX_KEYS, SigningKey};
use nodevouch_api::join::{self, GROUP, KEYS, KUBELET_SIGNER, MAX_SECONDS, OWN_SIGNER, PROOF};
use nodevouch_api::settings::Settings;

use crate::signing_request::{contents, has_only_usage, is_in_group, sender};

/// The reason of our approval of a join.
pub const APPROVED: &str = "JoinedByTPM";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// For the guard.
    Guarded { is_renewal: bool },
    /// With the hashes of a TPM's keys, the one to prove first if it is not enrolled.
    Question(Vec<Box<str>>),
    /// The proof that earns a Node's credential.
    Answer,
    /// The proof of a machine that is not enrolled.
    Introduction,
    /// With why it can never be cleared or approved.
    Bad(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub kind: Kind,
    /// The Node whose credential it asks for. Empty if there is none.
    pub node: String,
}

pub fn annotation<'a>(object: &'a CertificateSigningRequest, name: &str) -> Option<&'a str> {
    object.metadata.annotations.as_ref()?.get(name).map(String::as_str)
}

/// An answer's proof, and what that must cover.
pub fn proof(object: &CertificateSigningRequest) -> (&str, Vec<u8>) {
    let name = object.metadata.name.as_deref().unwrap_or_default();
    (annotation(object, PROOF).unwrap_or_default(), join::message(name, &object.spec.request.0))
}

/// None for a request that is no business of ours under these settings.
pub fn read(object: &CertificateSigningRequest, settings: &Settings) -> Option<Request> {
    let spec = &object.spec;
    let is_join = is_in_group(spec, GROUP);
    let kind = match spec.signer_name.as_str() {
        OWN_SIGNER if settings.join && is_join && annotation(object, PROOF).is_some() => Kind::Introduction,
        OWN_SIGNER if settings.join && is_join => question(object).map_or(Kind::Bad(NO_KEYS), Kind::Question),
        KUBELET_SIGNER if settings.join_guard || (settings.join && is_join) => {
            let (kind, node) = match contents(&spec.request.0) {
                Ok(asked) if asked.dns_names.is_empty() && asked.addresses.is_empty() => {
                    (for_kubelet(object, &asked.node, settings), asked.node)
                }
                Ok(asked) => (Kind::Bad("it asks for alternative names"), asked.node),
                Err(why) => (Kind::Bad(why), String::new()),
            };
            return Some(Request { kind, node });
        }
        _ => return None,
    };
    Some(Request { kind, node: String::new() })
}

const NO_KEYS: &str = "it does not have 1 to 16 endorsement keys and nodevouch's signing key";

fn question(object: &CertificateSigningRequest) -> Option<Vec<Box<str>>> {
    let asked: ChallengeRequest = serde_json::from_str(annotation(object, KEYS)?).ok()?;
    SigningKey::from_public(&asked.object_public?.0)
        .filter(|_| (1..=MAX_KEYS).contains(&asked.endorsement_keys.len()))?;
    let mut keys =
        asked.endorsement_keys.iter().map(|der| EndorsementKey::from_der(&der.0)).collect::<Option<Vec<_>>>()?;
    keys.sort_by_key(|key| key.kind() != nodevouch_api::attestation::KeyKind::Rsa2048);
    Some(keys.iter().map(|key| key.hash().into()).collect())
}

fn for_kubelet(object: &CertificateSigningRequest, node: &str, settings: &Settings) -> Kind {
    let spec = &object.spec;
    if !has_only_usage(spec, "client auth") {
        Kind::Bad("its usages are not digital signature and client auth, with or without key encipherment")
    } else if !is_in_group(spec, GROUP) {
        Kind::Guarded { is_renewal: sender(spec) == Some(node) }
    } else if !settings.join || annotation(object, PROOF).is_none() {
        Kind::Bad("the join token sent it, and that earns nothing without --join and the proof of an enrolled TPM")
    } else if spec.expiration_seconds.is_some_and(|seconds| (1..=MAX_SECONDS as i32).contains(&seconds)) {
        Kind::Answer
    } else {
        Kind::Bad("it must ask for a certificate that lasts an hour or less")
    }
}
