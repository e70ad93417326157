//! Whether a Node is the machine that its NodeMachine names.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::attestation::MAX_KEYS;
use nodevouch_api::boot::Boot;
use nodevouch_api::labels::{MACHINE, REVOKED};
use nodevouch_api::machine::NodeMachineSpec;
use nodevouch_api::node_report::OtherTpm;
use nodevouch_api::settings::Settings;
use nodevouch_api::{Node, Pairs};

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
    /// A Node with no entry is unproven.
    pub is_required: bool,
    /// When this replica became the leader. Only a leader ends a proof that a Node is labelled for.
    pub term_began: Option<SystemTime>,
    pub is_expired: bool,
    /// Of the Node's last report, without its certificates. It outlasts a report that is deleted.
    pub boot: Option<Arc<Boot>>,
    pub is_boot_expired: bool,
    /// Measured boot is off.
    pub ignores_boot: bool,
    /// It outlasts a report that is deleted.
    pub other_tpm: Option<Arc<OtherTpm>>,
    /// The right TPM has proven itself since, and the grace has passed with no other.
    pub is_other_tpm_gone: bool,
    /// The last leader knew the node as revoked, and could not put the label on it. A NodeMachine ends this.
    pub was_revoked: bool,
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
    /// And its NodeMachine has been deleted since.
    WasRevoked,
    NoEntry,
    OtherNode,
    NotVerified,
    NoProof,
    /// With a key that it has proven.
    OtherKey(Arc<str>),
    /// It was attested, and then a report came with proof of this key.
    OtherTpm(Arc<str>),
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
        matches!(self, Self::Unproven(Reason::NoEntry | Reason::OtherNode)) || self.is_revoked()
    }

    pub fn is_revoked(&self) -> bool {
        matches!(self, Self::Unproven(Reason::Revoked | Reason::WasRevoked))
    }
}

impl Reason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Revoked | Self::WasRevoked => "Revoked",
            Self::NoEntry => "NoNodeMachine",
            Self::OtherNode => "OtherNode",
            Self::NotVerified => "NotVerified",
            Self::NoProof => "NoProof",
            Self::OtherKey(_) => "OtherKey",
            Self::OtherTpm(_) => "OtherTPM",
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
            Self::WasRevoked => {
                "it was revoked, and its NodeMachine has been deleted. To trust the machine again, apply a new NodeMachine"
            }
            Self::NoEntry => "it has no NodeMachine, and --require-machines is on. If it is one of yours, enroll it",
            Self::OtherNode => {
                "its UID is not the nodeUID in its NodeMachine, so the Node has been made again. If this is the right \
                 machine, enroll it again"
            }
            Self::NotVerified => "no report of its agent has been accepted. Check the agent's log",
            Self::NoProof => {
                "its NodeMachine lists a TPM key, and its report came with no proof. Run its agent with --tpm, and check \
                 the agent's log"
            }
            Self::OtherKey(key) => {
                return write!(
                    f,
                    "it has proven another TPM than the one in its NodeMachine, with the key {key}. If its board was \
                     replaced, enroll it again; if not, another machine may have taken its name, or its agent's log \
                     names a key that cannot be proven"
                );
            }
            Self::OtherTpm(key) => {
                return write!(
                    f,
                    "another machine has used its credential, and has proven the TPM key {key}. If its board was \
                     replaced, list that key in its NodeMachine; if not, stop that machine. The node is attested again \
                     once its own TPM has proven itself and --report-grace has passed with no other"
                );
            }
            Self::ProofExpired => "its last proof is older than --attestation-max-age. Check its agent's log and its TPM",
            Self::KeyInUse(other) => {
                return write!(f, "its TPM already proves the Node {other}. Take the key out of one of the two NodeMachines");
            }
        })
    }
}

impl MachineEvidence {
    pub(super) fn follow(&mut self, settings: &Settings) {
        self.max_age = settings.attestation_max_age;
        self.is_required = settings.require_machines;
        self.ignores_boot = !settings.measured_boot;
    }

    /// The entry that is there, or that was a moment ago.
    pub fn entry(&self) -> Option<&NodeMachineSpec> {
        match &self.listing {
            Listing::Present(entry) | Listing::Deleted { last: Some(entry), .. } => Some(entry),
            _ => None,
        }
    }

    pub fn lists(&self, key: &String) -> bool {
        self.entry().and_then(|entry| entry.endorsement_keys.as_ref()).is_some_and(|listed| listed.contains(key))
    }

    pub fn lists_any(&self, keys: &[String]) -> bool {
        keys.iter().any(|key| self.lists(key))
    }

    /// The keys that this Node has proven together with an enrolled one. `former_keys` are those of its NodeReport.
    pub(super) fn enrolled_tpm<'a>(&'a self, former_keys: &'a [String]) -> &'a [String] {
        let last = self.proof.as_ref().map_or(&[][..], |proof| &proof.keys);
        [last, former_keys].into_iter().find(|keys| self.lists_any(keys)).unwrap_or_default()
    }

    /// Whether a proof of these keys shows that another machine has the credential of a Node that has been attested.
    pub(super) fn is_other_tpm(&self, proven: &[String], former_keys: &[String]) -> bool {
        let known = self.enrolled_tpm(former_keys);
        let is_foreign = |key: &String| !self.lists(key) && !known.contains(key);
        let was_attested = !known.is_empty() || (self.entry().is_some() && self.unlisted_tpm().is_some());
        was_attested && !proven.is_empty() && proven.iter().all(is_foreign)
    }

    /// The keys to store. An agent proves only the enrolled key once it knows which that is, so the others are kept.
    pub(super) fn keys_after(&self, known: &[String], proven: &[String]) -> Vec<String> {
        if !self.lists_any(proven) || !known.iter().any(|key| proven.contains(key)) {
            return proven.to_vec();
        }
        let keys: Vec<_> = known.iter().chain(proven.iter().filter(|key| !known.contains(key))).cloned().collect();
        if keys.len() <= 2 * MAX_KEYS { keys } else { proven.to_vec() }
    }

    /// Another TPM that has been seen, unless the administrator has listed it since, or demands no key any more.
    /// Deleting the entry does neither.
    pub fn unlisted_tpm(&self) -> Option<&OtherTpm> {
        let demands_key =
            self.entry().map_or(self.listing != Listing::Unknown, |entry| entry.endorsement_keys.is_some());
        self.other_tpm.as_deref().filter(|other| demands_key && !self.lists_any(&other.keys))
    }

    /// The same, while it keeps the node unproven.
    pub fn present_other_tpm(&self) -> Option<&OtherTpm> {
        self.unlisted_tpm().filter(|_| !self.is_other_tpm_gone)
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

    pub fn proof_ends(&self, is_labelled_attested: bool) -> Option<SystemTime> {
        self.lasts_until(self.proof.as_ref()?.at.unwrap_or(SystemTime::UNIX_EPOCH), is_labelled_attested)
    }

    /// Like the grace, a proof's time starts again with each leader, unless the last leader had taken its label away.
    pub(super) fn lasts_until(&self, proven: SystemTime, has_label: bool) -> Option<SystemTime> {
        if has_label { proven.max(self.term_began?) } else { proven }.checked_add(self.max_age?)
    }

    /// `labels` are the Node's own, where they can be believed.
    pub(super) fn judge(&self, node: &Node, labels: Option<&Pairs>, report: ReportState) -> Machine {
        let label = labels.and_then(|labels| labels.get(MACHINE));
        let first = |keys: &[String]| keys.first().map_or("", String::as_str).into();
        let other_tpm = self.present_other_tpm().map(|other| Reason::OtherTpm(first(&other.keys)));
        let Some(entry) = self.entry() else {
            return match self.listing {
                _ if self.was_revoked || labels.is_some_and(|labels| labels.get(REVOKED).is_some()) => {
                    Machine::Unproven(Reason::WasRevoked)
                }
                Listing::Absent if self.is_required => Machine::Unproven(Reason::NoEntry),
                Listing::Absent => other_tpm.map_or(Machine::NotListed, Machine::Unproven),
                _ => other_tpm.map_or(Machine::Unknown, Machine::Unproven),
            };
        };
        let is_other_node = entry.node_uid.as_ref().is_some_and(|uid| *uid != node.uid);
        let refusal = entry.revoked.then_some(Reason::Revoked).or(is_other_node.then_some(Reason::OtherNode));
        if let Some(reason) = refusal.or(other_tpm) {
            return Machine::Unproven(reason);
        }
        let reason = match (&entry.endorsement_keys, &self.proof, &self.key_holder) {
            _ if report == ReportState::None => Reason::NotVerified,
            // The report went before this replica could read its proof.
            (Some(_), None, _) if report == ReportState::InGrace && label == Machine::Attested.value() => {
                return Machine::Unknown;
            }
            (Some(_), None, _) => Reason::NoProof,
            (Some(_), Some(proof), _) if !self.lists_any(&proof.keys) => Reason::OtherKey(first(&proof.keys)),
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
