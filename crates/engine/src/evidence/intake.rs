//! Whether a verified node's report is taken, what is stored for it, and what its agent is asked for next.

use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::Node;
use nodevouch_api::boot::{Boot, QuoteWanted};
use nodevouch_api::node_report::{NodeReport, NodeReportSpec, OtherTpm};
use nodevouch_api::report::Report;
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;

use super::changes::{Difference, boot_differences, differences, extended, still_lost};
use super::cluster::Cluster;
use super::machine::{Listing, MachineEvidence};
use super::record::NodeRecord;
use super::report::{CachedReport, digest, needs_renewal, next_spec};
use crate::boot::Shown;
use crate::time::unix;

/// The first release's agent refuses an answer of over 16 KiB.
const SHORT_ANSWER_BYTES: usize = 12 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("this replica has not seen the Node yet, and it may be attested")]
    CacheBehind,
    #[error(
        "the Node is attested, and its report came with no proof of its TPM. It keeps its labels; check its TPM and \
         its agent's log"
    )]
    NoProof,
    #[error(
        "the Node is attested, and its report came with no proof of the key that is enrolled. It keeps its labels; \
         check its TPM and its agent's log"
    )]
    OtherKey,
    #[error("the Node is now unproven, because its report came with proof of another TPM, which has the key {0}")]
    OtherTpm(String),
}

/// A report that has come from a node whose credential has been checked.
pub struct Arrival<'a> {
    pub node: &'a Node,
    pub sent: &'a NodeReportSpec,
    pub shown: &'a Shown,
    pub wanted: &'a Wanted,
    pub settings: &'a Settings,
}

pub struct Write {
    pub report: NodeReport,
    pub differences: Vec<Difference>,
    /// The stored report is another Node's. That could be a later Node than ours, so read ours live before writing.
    pub needs_live_node: bool,
    /// The report is not taken, and what is written is the evidence against its sender.
    pub refused: Option<Refused>,
    /// It makes the node unproven, so no limit on writes may hold it back.
    pub is_urgent: bool,
}

impl Arrival<'_> {
    /// Whether storing the report would change nothing. The cache has only a digest of the whole.
    pub fn repeats(&self, cached: &CachedReport, record: Option<&NodeRecord>) -> bool {
        let (sent, proof) = (&self.sent.endorsement_keys, cached.proof.as_deref());
        let stored = proof.map_or(&[][..], |proof| &proof.keys);
        let boot = cached.boot.as_deref();
        let keeps_boot = |record: &NodeRecord| self.next_boot(&record.machine, boot, false).as_ref() == boot;
        cached.digest == digest(self.sent)
            && record.map_or(self.shown.is_nothing(), keeps_boot)
            && record.map_or(sent == stored, |record| record.machine.keys_after(stored, sent) == stored)
            && cached.silent_since.is_none()
            && cached.other_tpm.as_ref().is_none_or(|other| other.until.is_some())
            && !needs_renewal(proof.and_then(|proof| proof.at).map(unix), self.sent, self.settings)
    }

    /// `cached` is the record under the Node's name, and `stored` the report that a live read has found under it.
    /// None if the report says nothing new.
    pub fn take(
        &self,
        cached: Option<NodeRecord>,
        stored: Option<&NodeReport>,
        now: SystemTime,
    ) -> Result<Option<Write>, Refused> {
        let Self { node, sent, wanted, settings, shown } = *self;
        // A report for another UID is replaced, never merged.
        let own = stored.map(|stored| &stored.spec).filter(|spec| spec.belongs_to(node));
        let write = |spec, differences| {
            let mut report = NodeReport::owned_by(node, spec);
            report.metadata.resource_version = stored.map(|stored| stored.version().to_owned());
            let needs_live_node = stored.is_some() && own.is_none();
            Write { report, differences, needs_live_node, refused: None, is_urgent: false }
        };
        let machine = match cached.filter(|record| record.node.uid == node.uid) {
            Some(mut record) => {
                record.see_report(
                    stored.map(|stored| Arc::new(CachedReport::whole(stored))),
                    settings.report_grace,
                    now,
                );
                let former_keys = own.map_or(&[][..], |spec| &spec.former_keys);
                if record.machine.is_other_tpm(&sent.endorsement_keys, former_keys) {
                    let other = OtherTpm { keys: sent.endorsement_keys.clone(), seen_at: unix(now), until: None };
                    let mut spec = own.cloned().unwrap_or_else(|| NodeReportSpec::unreported(node));
                    let is_urgent = spec.other_tpm.replace(other).is_none_or(|old| old.until.is_some());
                    let refused = Some(Refused::OtherTpm(sent.endorsement_keys[0].clone()));
                    return Ok(Some(Write { refused, is_urgent, ..write(spec, Vec::new()) }));
                } else if !record.accepts_report_with(&sent.endorsement_keys) {
                    return Err(if sent.endorsement_keys.is_empty() { Refused::NoProof } else { Refused::OtherKey });
                }
                record.machine
            }
            None if own.is_some_and(has_had_proof) || !shown.is_nothing() => return Err(Refused::CacheBehind),
            None => MachineEvidence::default(),
        };
        let previous = own.filter(|spec| spec.is_for(node));
        let sent = self.with_known_keys(&machine, own, now);
        let mut spec = previous.map_or_else(|| sent.clone(), |old| next_spec(old, &sent, wanted, settings));
        spec.nfd_keys = own.and_then(|own| own.nfd_keys.clone());
        let old_boot = previous.map_or(machine.boot.as_deref(), |old| old.boot.as_ref());
        spec.boot = self.next_boot(&machine, old_boot, previous.is_none_or(|old| old.proven_at != spec.proven_at));
        let mut differences = Vec::new();
        if let Some(old) = previous {
            differences.extend(boot_differences(old_boot, spec.boot.as_ref()));
            differences.extend(self::differences(&old.report, &spec.report));
            spec.lost_devices = still_lost(&old.lost_devices, &differences, &spec.report, now);
        }
        spec.changes = extended(&spec.changes, &differences, now);
        Ok((previous != Some(&spec)).then(|| write(spec, differences)))
    }

    /// A quote's time is stored whenever the proof's is, so that it causes no write of its own.
    fn next_boot(&self, machine: &MachineEvidence, old: Option<&Boot>, renews_proof: bool) -> Option<Boot> {
        if !self.settings.measured_boot {
            return None;
        }
        // While the inventory is unknown, the key that was enrolled at the last quote still counts.
        let was_enrolled =
            |key: &String| machine.entry().is_none() && old.is_some_and(|old| old.endorsement_key == *key);
        let key = self.sent.endorsement_keys.iter().find(|key| machine.lists(key) || was_enrolled(key));
        let (Some(key), Some(time), Some(new)) = (key, self.sent.proven_at, self.shown.after(old)) else {
            return old.cloned();
        };
        let (quoted_at, has_changed) = old.map_or((time, false), |old| (old.quoted_at, old.has_changed));
        let mut new = Boot { endorsement_key: key.clone(), quoted_at, has_changed, ..new };
        let is_due = new.values.is_some() && needs_renewal(Some(new.quoted_at), self.sent, self.settings);
        if renews_proof || is_due || old != Some(&new) {
            (new.quoted_at, new.has_changed) = (time, old.is_some_and(|old| old.values != new.values));
        }
        Some(new)
    }

    /// What was sent, with all that is known of the Node's TPM.
    fn with_known_keys(
        &self,
        machine: &MachineEvidence,
        own: Option<&NodeReportSpec>,
        now: SystemTime,
    ) -> NodeReportSpec {
        let mut spec = self.sent.clone();
        let known = machine.enrolled_tpm(own.map_or(&[], |own| &own.former_keys));
        spec.other_tpm = machine.other_tpm.as_deref().cloned();
        if machine.lists_any(&spec.endorsement_keys) {
            spec.endorsement_keys = machine.keys_after(known, &spec.endorsement_keys);
            if let Some(other) = &mut spec.other_tpm {
                other.until.get_or_insert(unix(now).max(other.seen_at + self.settings.report_grace.as_secs()));
            }
        } else {
            spec.former_keys = known.to_vec();
        }
        spec
    }
}

fn has_had_proof(spec: &NodeReportSpec) -> bool {
    !spec.endorsement_keys.is_empty() || !spec.former_keys.is_empty() || spec.other_tpm.is_some()
}

/// None if no quote by a TPM with the `offered` keys could count.
pub fn quote_wanted(node: &Node, offered: &[&str], cluster: &Cluster, settings: &Settings) -> Option<QuoteWanted> {
    let stored = cluster.record(&node.name).filter(|record| record.node.uid == node.uid).and_then(NodeRecord::stored);
    let known = stored.and_then(|stored| stored.boot.as_ref());
    let is_enrolled = match cluster.inventory().listing(&node.name) {
        Listing::Present(entry) => entry.endorsement_keys.iter().flatten().any(|key| offered.contains(&&**key)),
        Listing::Absent => false,
        Listing::Unknown | Listing::Deleted { .. } => {
            known.is_some_and(|boot| offered.contains(&&*boot.endorsement_key))
        }
    };
    let wanted = known.map(|boot| QuoteWanted { known_pcrs: boot.pcrs.clone(), has_values: boot.values.is_some() });
    (settings.measured_boot && is_enrolled).then(|| wanted.unwrap_or_default())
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
