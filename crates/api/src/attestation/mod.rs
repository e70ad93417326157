//! How an agent proves its TPM: credential activation, in two requests.
//!
//! ```text
//! POST /v1/challenge   the endorsement keys      -> for each, a secret that only that TPM can recover
//! POST /v1/report      the report, and a proof of each secret in the header Nodevouch-Proof
//! ```

mod keys;
pub mod wire;

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::keys::{EndorsementKey, KeyKind, SigningKey};
use crate::boot::QuoteWanted;

pub const CHALLENGE_PATH: &str = "/v1/challenge";
pub const PROOF_HEADER: &str = "nodevouch-proof";
/// A TPM has six keys from the default templates, and can have more in NV and at persistent handles.
pub const MAX_KEYS: usize = 16;

pub fn is_key_hash(text: &str) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    text.strip_prefix("sha256:").is_some_and(|digits| digits.len() == 64 && digits.bytes().all(is_digit))
}

/// Bytes, in base64.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct Bytes(#[cfg_attr(feature = "kubernetes", schemars(with = "String"))] pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ChallengeRequest {
    /// Up to 16, each RSA 2048, RSA 3072, P-256 or P-384 in PKIX DER.
    pub endorsement_keys: Vec<Bytes>,
    /// The TPM name of any object in that TPM, which TPM2_ActivateCredential needs.
    #[serde(default)]
    pub object_name: Bytes,
    /// The TPMT_PUBLIC of nodevouch's signing key in that TPM. With it, objectName is ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object_public: Option<Bytes>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct Challenges {
    /// In the order of the keys.
    pub challenges: Vec<Challenge>,
    /// With --measured-boot, for a node that is enrolled by a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<QuoteWanted>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    /// To be sent back in the proof.
    pub ticket: String,
    /// The contents of a TPM2B_ID_OBJECT.
    pub credential: Bytes,
    /// The contents of a TPM2B_ENCRYPTED_SECRET.
    pub encrypted_seed: Bytes,
}

impl Challenge {
    /// Of the key that it is for. A ticket starts with that.
    pub fn key_hash(&self) -> &str {
        self.ticket.split('.').next().unwrap_or_default()
    }
}

/// The value of one [`PROOF_HEADER`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    pub ticket: String,
    /// HMAC-SHA256 of the request's body, with the recovered secret as its key.
    pub mac: Vec<u8>,
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ticket, BASE64_STANDARD.encode(&self.mac))
    }
}

impl FromStr for Proof {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (ticket, mac) = text.trim().split_once(' ').ok_or("it is not a ticket and a MAC")?;
        Ok(Self { ticket: ticket.to_owned(), mac: BASE64_STANDARD.decode(mac).map_err(|_| "its MAC is not base64")? })
    }
}
