//! How an agent proves what its machine booted. It adds to the proof of its TPM:
//!
//! ```text
//! the answer to /v1/challenge   asks for a quote, and says which PCR values the controller has a log for
//! POST /v1/report               the quote in the header Nodevouch-Quote, and any log after the report in the body
//! ```
//!
//! So the log comes in the same request as the first quote that needs it, and a new kernel costs no label for a moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::attestation::Bytes;

pub const QUOTE_HEADER: &str = "nodevouch-quote";
/// Real logs reach 73 kB.
pub const MAX_LOG_BYTES: usize = 512 * 1024;
/// As a TPML_PCR_SELECTION: one bank, which is SHA-256, and of its PCRs only 4 and 7.
pub const PCRS: &[u8] = b"\x00\x00\x00\x01\x00\x0b\x03\x90\x00\x00";

/// What a quote is made over. `ticket` is that of the report's first proof.
pub fn nonce(ticket: &str) -> [u8; 32] {
    Sha256::digest(ticket).into()
}

/// The controller asks for a quote of PCRs 4 and 7.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct QuoteWanted {
    /// The digest of the PCRs for which the controller has read a log. A quote with another needs the log.
    pub known_pcrs: Bytes,
    /// Whether that log gave values.
    pub has_values: bool,
}

/// The value of [`QUOTE_HEADER`], as JSON.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Quote {
    /// A TPMS_ATTEST. Empty if the TPM gives none.
    pub attest: Bytes,
    /// Its r and then its s.
    pub signature: Bytes,
    /// How many bytes at the end of the body are the log.
    pub log_bytes: usize,
    /// Why there is no quote, or no log although one is needed.
    pub failure: String,
}

impl Quote {
    /// The digest that it ends with, unchecked. None if that is not of [`PCRS`], as from a TPM that lacks the bank.
    pub fn pcrs(&self) -> Option<&[u8]> {
        let (start, digest) = self.attest.0.split_last_chunk::<32>()?;
        start.strip_suffix(&[0, 32])?.ends_with(PCRS).then_some(digest)
    }
}

/// What a machine has proven about its boot.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct BootValues {
    /// Whether Secure Boot was on.
    pub secure: bool,
    /// A SHA-256 over the measured PK, KEK and db, in hex.
    pub keys: String,
    /// PCR 4, in hex.
    pub image: String,
}

impl BootValues {
    /// Each under the name that `facts` and a node's history give it.
    pub fn named(&self) -> [(&'static str, &str); 3] {
        [("boot.secure", self.secure_text()), ("boot.keys", &self.keys), ("boot.image", &self.image)]
    }

    pub fn secure_text(&self) -> &'static str {
        if self.secure { "true" } else { "false" }
    }
}

/// The last quote of a node's enrolled TPM, and what came of it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Boot {
    /// The hash of the enrolled key that was proven with the quote.
    pub endorsement_key: String,
    /// In Unix time. It is renewed along with provenAt.
    pub quoted_at: u64,
    /// The quote's digest of PCRs 4 and 7. Empty if no log has been read for it.
    pub pcrs: Bytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<BootValues>,
    /// These values took the place of others, and have not been renewed since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_changed: bool,
    /// The subjects of the certificates in PK, KEK and db.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub certificates: BTreeMap<String, Vec<String>>,
    /// Why there are no values.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub problem: String,
}
