//! The part of a stored report that is kept in memory. A whole report can take 64 KiB, and rules read little of it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Shared;
use nodevouch_api::boot::Boot;
use nodevouch_api::nfd::NodeKeys;
use nodevouch_api::node_report::{NodeReport, NodeReportSpec, OtherTpm};
use nodevouch_api::report::Report;
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;

use super::machine::Proof;
use crate::time::from_unix;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedReport {
    pub node_uid: String,
    pub resource_version: String,
    /// Of all that the agent sent.
    pub digest: u64,
    /// Of all that NFD mode reads.
    pub features_digest: u64,
    pub report: Report,
    pub proof: Option<Arc<Proof>>,
    /// Without its certificates.
    pub boot: Option<Arc<Boot>>,
    pub other_tpm: Option<Arc<OtherTpm>>,
    pub silent_since: Option<SystemTime>,
    pub nfd_keys: Option<Shared<NodeKeys>>,
}

/// Equal for specs in which agents sent the same, whichever keys they proved.
pub(super) fn digest(spec: &NodeReportSpec) -> u64 {
    crate::digest::of((&spec.node_uid, spec.credential, &spec.report))
}

/// Whether the time of a proof must be stored. Doing so at a third of its age leaves room for a report to be missed.
pub(super) fn needs_renewal(stored: Option<u64>, sent: &NodeReportSpec, settings: &Settings) -> bool {
    let is_due =
        |(new, max_age): (u64, Duration)| stored.is_none_or(|old| new > old && 3 * (new - old) >= max_age.as_secs());
    sent.proven_at.zip(settings.attestation_max_age).is_some_and(is_due)
}

/// What to store when `sent` follows `old`, which is of the same Node.
pub fn next_spec(old: &NodeReportSpec, sent: &NodeReportSpec, wanted: &Wanted, settings: &Settings) -> NodeReportSpec {
    let keeps_time = old.endorsement_keys == sent.endorsement_keys && !needs_renewal(old.proven_at, sent, settings);
    // What came with no proof, or from another TPM, must not be stored under this TPM's keys.
    let is_same_machine =
        sent.endorsement_keys.is_empty() || sent.endorsement_keys.iter().any(|key| old.endorsement_keys.contains(key));
    NodeReportSpec {
        report: if is_same_machine { sent.report.following(&old.report, wanted) } else { sent.report.clone() },
        proven_at: if keeps_time { old.proven_at } else { sent.proven_at },
        nfd_keys: old.nfd_keys.clone(),
        changes: old.changes.clone(),
        ..sent.clone()
    }
}

impl CachedReport {
    pub fn new(stored: &NodeReport, wanted: &Wanted) -> Self {
        Self::with(stored, stored.spec.report.narrowed(wanted))
    }

    pub fn whole(stored: &NodeReport) -> Self {
        Self::with(stored, stored.spec.report.clone())
    }

    fn with(stored: &NodeReport, report: Report) -> Self {
        let (node_uid, resource_version) = (stored.spec.node_uid.clone(), stored.version().to_owned());
        let (keys, at) = (stored.spec.endorsement_keys.clone(), stored.spec.proven_at.and_then(from_unix));
        Self {
            proof: (!keys.is_empty()).then(|| Arc::new(Proof { keys, at })),
            boot: stored.spec.boot.clone().map(|boot| Arc::new(Boot { certificates: Default::default(), ..boot })),
            other_tpm: stored.spec.other_tpm.clone().map(Arc::new),
            silent_since: stored.spec.silent_since.as_deref().and_then(|time| humantime::parse_rfc3339(time).ok()),
            node_uid,
            resource_version,
            digest: digest(&stored.spec),
            features_digest: crate::digest::of((&stored.spec.report.nfd, &stored.spec.report.unknown)),
            report,
            nfd_keys: stored.spec.nfd_keys.clone(),
        }
    }
}
