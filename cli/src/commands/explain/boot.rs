//! What a node has proven about its boot, or why it has no boot values.

use std::collections::BTreeMap;

use nodevouch_api::boot::{Boot, BootValues};
use nodevouch_engine::evidence::{NoBoot, NodeRecord};
use nodevouch_engine::time::{from_unix, rfc3339};
use serde::Serialize;

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum BootResult {
    Proven {
        #[serde(flatten)]
        values: BootValues,
        proven_at: String,
        certificates: BTreeMap<String, Vec<String>>,
    },
    Absent {
        absent_because: String,
    },
}

impl BootResult {
    /// `stored` is as the node's report has it. None where boot values are no matter for this node.
    pub fn new(record: &NodeRecord, stored: Option<Boot>) -> Option<Self> {
        match (record.boot(), stored) {
            (Ok(values), Some(Boot { quoted_at, certificates, .. })) => {
                let proven_at = from_unix(quoted_at).map(rfc3339).unwrap_or_default();
                Some(Self::Proven { values: values.clone(), proven_at, certificates })
            }
            (Err(why), _) if why != NoBoot::Off && record.machine.max_age.is_some() => {
                Some(Self::Absent { absent_because: why.to_string() })
            }
            _ => None,
        }
    }

    pub fn entries(&self) -> Vec<Vec<String>> {
        match self {
            Self::Absent { absent_because } => vec![vec![format!("It has no boot values: {absent_because}")]],
            Self::Proven { values: BootValues { secure, keys, image }, proven_at, certificates } => {
                let values = [
                    format!("secure: {secure}"),
                    format!("keys: {keys}"),
                    format!("image: {image}"),
                    format!("proven at: {proven_at}"),
                ];
                let subjects = certificates.iter().map(|(name, subjects)| {
                    [format!("certificates in {name}:{}", if subjects.is_empty() { " none" } else { "" })]
                        .into_iter()
                        .chain(subjects.clone())
                        .collect()
                });
                values.map(|line| vec![line]).into_iter().chain(subjects).collect()
            }
        }
    }
}
