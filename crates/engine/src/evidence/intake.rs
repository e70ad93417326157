//! Whether a verified node's report is taken, what is stored for it, and what its agent is asked for next.

use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::Node;
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::report::Report;
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;

use super::changes::{Difference, differences, extended};
use super::record::NodeRecord;
use super::report::{CachedReport, next_spec};

/// The first release's agent refuses an answer of over 16 KiB.
const SHORT_ANSWER_BYTES: usize = 12 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("this replica has not seen the Node yet, and it may be attested")]
    CacheBehind,
    #[error(
        "the Node is attested, and its report came with no proof of its TPM. It keeps its labels; check its TPM and \
         its agent's log"
    )]
    NoProof,
    #[error(
        "the Node is attested, and its report came with proof of another TPM. It keeps its labels; check its TPM and \
         its agent's log"
    )]
    OtherTpm,
}

/// A report that has come from a node whose credential has been checked.
pub struct Arrival<'a> {
    pub node: &'a Node,
    pub sent: &'a NodeReportSpec,
    pub wanted: &'a Wanted,
    pub settings: &'a Settings,
}

pub struct Write {
    pub report: NodeReport,
    pub differences: Vec<Difference>,
    /// The stored report is another Node's. That could be a later Node than ours, so read ours live before writing.
    pub needs_live_node: bool,
}

impl Arrival<'_> {
    /// `cached` is the record under the Node's name, and `stored` the report that a live read has found under it.
    /// None if the report says nothing new.
    pub fn take(
        &self,
        cached: Option<NodeRecord>,
        stored: Option<&NodeReport>,
        now: SystemTime,
    ) -> Result<Option<Write>, Refused> {
        let Self { node, sent, wanted, settings } = *self;
        self.check_proof(cached, stored, now)?;
        // A report for another UID is replaced, never merged.
        let previous = stored.map(|stored| &stored.spec).filter(|spec| spec.is_for(node));
        let mut spec = previous.map_or_else(|| sent.clone(), |old| next_spec(old, sent, wanted, settings));
        let own = stored.filter(|stored| stored.spec.belongs_to(node));
        spec.nfd_keys = own.and_then(|stored| stored.spec.nfd_keys.clone());
        let differences = previous.map(|old| differences(&old.report, &spec.report)).unwrap_or_default();
        spec.changes = extended(&spec.changes, &differences, now);
        if previous == Some(&spec) {
            return Ok(None);
        }
        let mut report = NodeReport::owned_by(node, spec);
        report.metadata.resource_version = stored.map(|stored| stored.version().to_owned());
        Ok(Some(Write { report, differences, needs_live_node: stored.is_some() && own.is_none() }))
    }

    fn check_proof(
        &self,
        cached: Option<NodeRecord>,
        stored: Option<&NodeReport>,
        now: SystemTime,
    ) -> Result<(), Refused> {
        let Some(mut record) = cached.filter(|record| record.node.uid == self.node.uid) else {
            let has_proof =
                |stored: &NodeReport| stored.spec.is_for(self.node) && !stored.spec.endorsement_keys.is_empty();
            return if stored.is_some_and(has_proof) { Err(Refused::CacheBehind) } else { Ok(()) };
        };
        record.see_report(stored.map(|stored| Arc::new(CachedReport::whole(stored))), self.settings.report_grace, now);
        match &self.sent.endorsement_keys[..] {
            proven if record.accepts_report_with(proven) => Ok(()),
            [] => Err(Refused::NoProof),
            _ => Err(Refused::OtherTpm),
        }
    }
}

/// Where all of it would make a long answer, an agent is told only what it does not report by itself, and an agent
/// that cannot be asked is told nothing.
pub fn to_ask(wanted: &Wanted, report: &Report) -> Option<Wanted> {
    let can_be_asked = report.looked.is_some();
    let mut wanted = wanted.clone();
    wanted.nfd.retain(|_, _| can_be_asked);
    if wanted.facts.iter().map(|name| name.len() + 8).sum::<usize>() < SHORT_ANSWER_BYTES {
        return Some(wanted);
    }
    wanted.facts.retain(|name| Report::is_listed(name));
    can_be_asked.then_some(wanted)
}
