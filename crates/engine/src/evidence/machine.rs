//! Whether a Node is the machine that its NodeMachine names.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;
use nodevouch_api::labels::MACHINE;
use nodevouch_api::machine::NodeMachineSpec;

/// What the inventory says under a Node's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Listing {
    /// NodeMachines cannot be listed, as where their CRD is missing.
    Unknown,
    #[default]
    Absent,
    Present(Arc<NodeMachineSpec>),
    /// Its entry has been deleted, or the Node is labelled as having one and has none. That is no revocation, so
    /// nothing changes until the delay has ended and a leader has seen that the CRD is still there.
    Deleted {
        last: Option<Arc<NodeMachineSpec>>,
        until: SystemTime,
    },
}

/// The keys that a report came with proof of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    pub keys: Vec<String>,
    /// Only where proofs have a maximum age.
    pub at: Option<SystemTime>,
}

#[derive(Clone, Debug, Default)]
pub struct MachineEvidence {
    pub listing: Listing,
    /// Of the Node's last report. It outlasts a report that is deleted.
    pub proof: Option<Arc<Proof>>,
    /// The other Node that has the key which this Node has proven.
    pub key_holder: Option<Arc<str>>,
    pub max_age: Option<Duration>,
    /// When this replica became the leader. Only a leader ends a proof that a Node is labelled for.
    pub term_began: Option<SystemTime>,
    pub is_expired: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReportState {
    None,
    InGrace,
    Stored,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Machine {
    /// The Node has no NodeMachine.
    NotListed,
    Unknown,
    Attested,
    Pinned,
    Listed,
    Unproven(Reason),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Revoked,
    OtherNode,
    NotVerified,
    NoProof,
    OtherKey,
    ProofExpired,
    KeyInUse(Arc<str>),
}

impl Machine {
    pub const VALUES: [&str; 4] = ["attested", "pinned", "listed", Self::UNPROVEN];
    pub const UNPROVEN: &str = "unproven";

    /// Of the label and the field.
    pub fn value(&self) -> Option<&'static str> {
        match self {
            Self::NotListed | Self::Unknown => None,
            Self::Attested => Some("attested"),
            Self::Pinned => Some("pinned"),
            Self::Listed => Some("listed"),
            Self::Unproven(_) => Some(Self::UNPROVEN),
        }
    }

    pub fn is_unproven(&self) -> bool {
        matches!(self, Self::Unproven(_))
    }

    /// Whether it is unproven by its entry alone, whatever its report says.
    pub fn is_refused_by_entry(&self) -> bool {
        matches!(self, Self::Unproven(Reason::Revoked | Reason::OtherNode))
    }
}

impl Reason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Revoked => "Revoked",
            Self::OtherNode => "OtherNode",
            Self::NotVerified => "NotVerified",
            Self::NoProof => "NoProof",
            Self::OtherKey => "OtherKey",
            Self::ProofExpired => "ProofExpired",
            Self::KeyInUse(_) => "KeyInUse",
        }
    }
}

/// Why, and what to do.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Revoked => "its NodeMachine is revoked. To trust the machine again, set spec.revoked to false",
            Self::OtherNode => {
                "its UID is not the nodeUID in its NodeMachine, so the Node has been made again. If this is the right \
                 machine, enroll it again"
            }
            Self::NotVerified => "no report of its agent has been accepted. Check the agent's log",
            Self::NoProof => {
                "its NodeMachine lists a TPM key, and its report came with no proof. Run its agent with --tpm, and check \
                 the agent's log"
            }
            Self::OtherKey => {
                "it has proven another TPM than the one in its NodeMachine. If its board was replaced, enroll it again; \
                 if not, another machine has taken its name"
            }
            Self::ProofExpired => "its last proof is older than --attestation-max-age. Check its agent's log and its TPM",
            Self::KeyInUse(other) => {
                return write!(f, "its TPM already proves the Node {other}. Take the key out of one of the two NodeMachines");
            }
        })
    }
}

impl MachineEvidence {
    /// The entry that is there, or that was a moment ago.
    pub fn entry(&self) -> Option<&NodeMachineSpec> {
        match &self.listing {
            Listing::Present(entry) | Listing::Deleted { last: Some(entry), .. } => Some(entry),
            _ => None,
        }
    }

    /// Those of the entry's keys that the Node has proven.
    pub fn matched_keys(&self) -> impl Iterator<Item = &String> {
        let listed = self.entry().into_iter().flat_map(|entry| entry.endorsement_keys.iter().flatten());
        listed.filter(|key| self.proof.as_ref().is_some_and(|proof| proof.keys.contains(key)))
    }

    /// None unless the entry is there.
    pub fn present_entry(&self) -> Option<&NodeMachineSpec> {
        if let Listing::Present(entry) = &self.listing { Some(entry) } else { None }
    }

    /// Like the grace, a proof's time starts again with each leader, unless the last leader had ended it.
    pub fn proof_ends(&self, is_labelled_attested: bool) -> Option<SystemTime> {
        let (max_age, proven) = (self.max_age?, self.proof.as_ref()?.at.unwrap_or(SystemTime::UNIX_EPOCH));
        if is_labelled_attested { proven.max(self.term_began?) } else { proven }.checked_add(max_age)
    }

    /// `label` is the Node's own, where it can be believed.
    pub(super) fn judge(&self, node: &Node, label: Option<&str>, report: ReportState) -> Machine {
        let Some(entry) = self.entry() else {
            return if self.listing == Listing::Absent { Machine::NotListed } else { Machine::Unknown };
        };
        let reason = match (&entry.endorsement_keys, &self.proof, &self.key_holder) {
            _ if entry.revoked => Reason::Revoked,
            _ if entry.node_uid.as_ref().is_some_and(|uid| *uid != node.uid) => Reason::OtherNode,
            _ if report == ReportState::None => Reason::NotVerified,
            // The report went before this replica could read its proof.
            (Some(_), None, _) if report == ReportState::InGrace && label == Machine::Attested.value() => {
                return Machine::Unknown;
            }
            (Some(_), None, _) => Reason::NoProof,
            (Some(_), ..) if self.matched_keys().next().is_none() => Reason::OtherKey,
            (Some(_), ..) if self.is_expired => Reason::ProofExpired,
            (Some(_), _, Some(other)) => Reason::KeyInUse(Arc::clone(other)),
            _ if matches!(self.listing, Listing::Deleted { .. }) => return Machine::Unknown,
            (Some(_), ..) => return Machine::Attested,
            (None, ..) => return if entry.node_uid.is_some() { Machine::Pinned } else { Machine::Listed },
        };
        Machine::Unproven(reason)
    }
}

pub(super) fn has_label(node: &Node) -> bool {
    node.label(MACHINE).is_some()
}
