//! All that is known about one Node.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch::Verdict;
use nodevouch_api::labels::{MACHINE, REVOKED, VERIFIED};
use nodevouch_api::nfd::{NodeKeys, Owner};
use nodevouch_api::node_report::owner_uid;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::report::Report;
use nodevouch_api::{Node, Shared};

use super::contests::Contests;
use super::feature_objects::{Coverage, NodeObjects};
use super::givers::Givers;
use super::machine::{Listing, Machine, MachineEvidence, ReportState};
use super::report::CachedReport;
use crate::time::from_unix;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verification {
    Unverified,
    /// The report for this Node's UID is stored.
    Verified(Arc<CachedReport>),
    /// The Node is labelled verified and its report is gone. Its agent has until this time to send the report again.
    InGrace {
        until: SystemTime,
    },
}

/// A copy is cheap, and can be planned on with no lock held.
#[derive(Clone, Debug)]
pub struct NodeRecord {
    pub node: Arc<Node>,
    /// The newest resource version. `node` is replaced only when something that we read of it changes.
    pub version: Arc<str>,
    pub verification: Verification,
    /// The Node had protected labels when it was first seen, and no leader has checked them yet. It can be a
    /// namesake that was made from a copy of a deleted Node.
    pub may_be_copy: bool,
    /// The Node as it was when this leader last found nothing to change.
    pub settled: Option<Arc<Node>>,
    /// When a replica last took a report from it. None until this one has, or has learnt it from the others.
    pub last_heard: Option<SystemTime>,
    pub machine: MachineEvidence,
    /// What NFD mode owns on the Node. It outlasts a report that is deleted, and is stored again with the next.
    pub nfd_keys: Option<Shared<NodeKeys>>,
    /// Whether its NodeReport has those keys now.
    pub are_keys_stored: bool,
    pub objects: NodeObjects,
    pub contests: Contests,
    /// None until this leader has planned the Node.
    pub givers: Option<Shared<Givers>>,
}

impl NodeRecord {
    /// `stored` is the report under this Node's name, whatever its UID.
    pub fn new(node: Arc<Node>, stored: Option<Arc<CachedReport>>, grace: Duration, now: SystemTime) -> Self {
        let version = node.resource_version.as_str().into();
        let verification = Verification::Unverified;
        let mut record = Self {
            node,
            version,
            verification,
            may_be_copy: false,
            settled: None,
            last_heard: None,
            machine: MachineEvidence::default(),
            nfd_keys: None,
            are_keys_stored: false,
            objects: NodeObjects::default(),
            contests: Contests::default(),
            givers: None,
        };
        record.trust_label(stored, grace, now);
        record
    }

    /// Starts again from what is stored. A Node with no report gets the grace only if its label can be believed.
    pub(super) fn trust_label(&mut self, stored: Option<Arc<CachedReport>>, grace: Duration, now: SystemTime) {
        // A report for another UID shows that the name has had an earlier Node, and that this one has never reported.
        let is_believed = self.is_labelled_verified() && !self.may_be_copy && stored.is_none();
        self.verification =
            if is_believed { Verification::InGrace { until: now + grace } } else { Verification::Unverified };
        self.see_report(stored, grace, now);
    }

    /// Takes in the report under this Node's name, whatever its UID.
    pub fn see_report(&mut self, stored: Option<Arc<CachedReport>>, grace: Duration, now: SystemTime) {
        let own = stored.as_ref().filter(|stored| owner_uid(&stored.node_uid) == self.node.uid);
        if let Some(own) = own {
            self.machine.other_tpm.clone_from(&own.other_tpm);
        }
        let keys = own.and_then(|stored| stored.nfd_keys.clone());
        self.are_keys_stored = keys.is_some();
        self.nfd_keys = keys.or(self.nfd_keys.take());
        let stored = stored.filter(|stored| stored.node_uid == self.node.uid);
        if let Some(stored) = &stored {
            self.machine.proof.clone_from(&stored.proof);
            self.machine.boot.clone_from(&stored.boot);
        }
        self.verification = match (stored, &self.verification) {
            (Some(report), _) => Verification::Verified(report),
            (None, _) if !self.is_labelled_verified() => Verification::Unverified,
            (None, Verification::Verified(_)) => Verification::InGrace { until: now + grace },
            (None, unchanged) => unchanged.clone(),
        };
        self.see_time(now);
    }

    /// Notes whether its proof or its quote has passed the maximum age, and whether another TPM has stayed away for long enough.
    pub fn see_time(&mut self, now: SystemTime) {
        self.machine.is_expired = self.proof_ends().is_some_and(|end| end <= now);
        self.machine.is_boot_expired = self.boot_ends().is_some_and(|end| end <= now);
        self.machine.is_other_tpm_gone = self.other_tpm_ends().is_some_and(|end| end <= now);
    }

    fn other_tpm_ends(&self) -> Option<SystemTime> {
        from_unix(self.machine.other_tpm.as_ref()?.until?)
    }

    /// When time alone next changes what the machine is.
    pub fn next_change(&self, now: SystemTime) -> Option<SystemTime> {
        [self.proof_ends(), self.boot_ends(), self.other_tpm_ends()]
            .into_iter()
            .flatten()
            .filter(|end| *end > now)
            .min()
    }

    /// Whether its state is unknown, and it may have a proof to give. A cluster with no inventory at all has none.
    pub fn may_be_unproven(&self) -> bool {
        self.machine() == Machine::Unknown && (self.machine.listing != Listing::Unknown || self.machine.is_required)
    }

    /// Whether it should have the label `revoked`. What is unknown leaves the label as it is.
    pub fn is_revoked(&self) -> bool {
        match self.machine() {
            Machine::Unknown => !self.may_be_copy && self.node.label(REVOKED).is_some(),
            machine => machine.is_revoked(),
        }
    }

    /// Whether this is a resource that the kubelet manages. `wanted` is None if its owners no longer give it.
    pub fn is_kubelets(&self, key: &Key, wanted: Option<&str>) -> bool {
        let is_lost = |current| self.contests.is_lost(&key.name, current, wanted);
        key.output == Output::Resource && self.node.resources.get(&key.name).is_some_and(is_lost)
    }

    pub(super) fn lacks_revoked_label(&self) -> bool {
        // This is asked of every Node at each renewal of the Lease, so the cheap test comes first.
        let may_be_revoked = self.machine.was_revoked || self.machine.entry().is_some_and(|entry| entry.revoked);
        may_be_revoked && self.is_revoked() && self.node.label(REVOKED).is_none()
    }

    pub fn proof_ends(&self) -> Option<SystemTime> {
        self.machine.proof_ends(self.is_labelled_attested())
    }

    /// The Node's own `machine` label, where it can be believed.
    pub fn machine_label(&self) -> Option<&str> {
        self.node.label(MACHINE).filter(|_| !self.may_be_copy)
    }

    pub fn is_labelled_attested(&self) -> bool {
        self.machine_label() == Machine::Attested.value()
    }

    pub fn machine(&self) -> Machine {
        self.judge(&self.machine)
    }

    /// What it would be if no other Node had its key.
    pub(super) fn machine_if_unopposed(&self) -> Machine {
        self.judge(&MachineEvidence { key_holder: None, ..self.machine.clone() })
    }

    fn judge(&self, evidence: &MachineEvidence) -> Machine {
        let report = match self.verification {
            Verification::Unverified => ReportState::None,
            Verification::InGrace { .. } => ReportState::InGrace,
            Verification::Verified(_) => ReportState::Stored,
        };
        evidence.judge(&self.node, Some(&self.node.labels).filter(|_| !self.may_be_copy), report)
    }

    /// The value that its `machine` label should have. What is unknown leaves the label as it is.
    pub fn machine_value(&self) -> Option<&str> {
        match self.machine() {
            Machine::Unknown => self.machine_label(),
            known => known.value(),
        }
    }

    /// Whether a report that came with proof of these keys may follow this record's. Once a Node is attested, whoever
    /// has only its credential must not change what it has reported, nor make it unproven. Where no key is known, any
    /// TPM will do: otherwise the real machine could not report either, and an outage would remove its labels.
    pub fn accepts_report_with(&self, proven: &[String]) -> bool {
        let listed = self.machine.entry().and_then(|entry| entry.endorsement_keys.as_ref());
        let stored = self.machine.proof.as_ref().map(|proof| &proof.keys);
        (self.machine_value() != Machine::Attested.value() && self.machine.present_other_tpm().is_none())
            || proven.iter().any(|key| listed.or(stored).is_none_or(|keys| keys.contains(key)))
    }

    pub fn is_labelled_verified(&self) -> bool {
        self.node.label(VERIFIED) == Some("true")
    }

    pub fn is_verified(&self) -> bool {
        self.verification != Verification::Unverified
    }

    pub fn stored(&self) -> Option<&Arc<CachedReport>> {
        match &self.verification {
            Verification::Verified(stored) => Some(stored),
            Verification::Unverified | Verification::InGrace { .. } => None,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.stored().map(|stored| &stored.report)
    }

    /// Whether NFD mode has anything to go by. As in NFD, NodeFeatures count on a Node that has no agent.
    pub fn has_features(&self) -> bool {
        match self.verification {
            Verification::Verified(_) => true,
            Verification::InGrace { .. } => false,
            Verification::Unverified => {
                !self.objects.list().is_empty() || self.nfd_keys.as_ref().is_some_and(|keys| !keys.is_empty())
            }
        }
    }

    /// Whether its keys may rest on the features of a NodeFeature that this replica has never seen.
    pub fn may_lack_features(&self) -> bool {
        match self.objects.coverage {
            Coverage::Whole => false,
            Coverage::Recent => self.is_labelled_verified() || (!self.is_verified() && self.nfd_keys.is_some()),
            Coverage::Unknown => self.nfd_keys.as_ref().is_some_and(|keys| keys.has_owner(Owner::OBJECTS)),
        }
    }

    /// The verdict for someone who can read reports.
    pub fn verdict(&self) -> Verdict {
        let mut verdict = self.node.classify();
        verdict.verified = Some(self.is_verified());
        verdict.machine = self.machine_value().and_then(|value| serde_json::from_value(value.into()).ok());
        verdict.silent_since = self.stored().and_then(|stored| stored.silent_since).map(crate::time::rfc3339);
        verdict.hostname = self.report().and_then(|report| report.hostname.clone());
        verdict
    }
}
