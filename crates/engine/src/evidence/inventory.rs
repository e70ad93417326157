//! Every NodeMachine, as the watch has shown them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::Pool;
use nodevouch_api::machine::{MachineStatus, NodeMachine, NodeMachineSpec};
use nodevouch_api::settings::Settings;

use super::event::ListedNames;
use super::machine::{Listing, Machine};
use super::record::NodeRecord;

#[derive(Clone, Debug)]
pub struct Entry {
    pub generation: i64,
    pub spec: Arc<NodeMachineSpec>,
    /// With no conditions, and only the last change of its history.
    pub status: MachineStatus,
}

#[derive(Debug, Default)]
pub struct Inventory {
    entries: BTreeMap<String, Entry>,
    /// Each is a [`Listing::Deleted`].
    deleted: HashMap<String, Listing>,
    /// The names of the entries that list each key.
    holders: HashMap<String, BTreeSet<String>>,
    is_unknown: bool,
    /// The UID that the CRD had when a leader last saw it with an entry.
    crd: Option<String>,
    /// That UID has been read since the inventory was last empty or listed.
    is_crd_current: bool,
    /// The CRD has been read since the last list.
    is_crd_read: bool,
    /// Until then, the entries of a new CRD are still being applied.
    refilled_at: Option<SystemTime>,
    /// The CRD is there under another UID, and has had no entry yet.
    is_lost: bool,
    pool: Pool,
}

/// A live read of the NodeMachines' CRD.
#[derive(Clone, Debug)]
pub struct CrdCheck {
    /// None if the CRD is missing or is being deleted.
    pub uid: Option<String>,
    /// The cache could still have the entries of an earlier CRD, so this is read live too.
    pub has_entry: bool,
}

impl Inventory {
    pub fn entries(&self) -> &BTreeMap<String, Entry> {
        &self.entries
    }

    /// With those that were deleted a moment ago, whose names and addresses are not free yet.
    pub fn recent_entries(&self) -> impl Iterator<Item = (&String, &NodeMachineSpec)> + Clone {
        let deleted = self.deleted.iter().filter_map(|(name, listing)| match listing {
            Listing::Deleted { last: Some(last), .. } => Some((name, &**last)),
            _ => None,
        });
        self.entries.iter().map(|(name, entry)| (name, &*entry.spec)).chain(deleted)
    }

    pub fn listing(&self, name: &str) -> Listing {
        match (self.entries.get(name), self.deleted.get(name)) {
            (Some(entry), _) => Listing::Present(Arc::clone(&entry.spec)),
            (None, Some(deleted)) => deleted.clone(),
            (None, None) if self.is_unknown => Listing::Unknown,
            (None, None) => Listing::Absent,
        }
    }

    pub(super) fn crd(&self) -> Option<&String> {
        self.crd.as_ref()
    }

    pub(super) fn inherit_crd(&mut self, uid: Option<String>) {
        self.crd = uid.or(self.crd.take());
        (self.is_crd_current, self.is_crd_read) = (false, false);
    }

    /// There have been entries, and nobody has looked whether the last list was of the same CRD.
    pub fn is_crd_unread(&self) -> bool {
        self.crd.is_some() && !self.is_crd_read && !self.is_unknown
    }

    /// Whether a name that has no entry may have had one that went with the CRD, and is still to be applied again.
    pub fn may_be_incomplete(&self, now: SystemTime) -> bool {
        self.is_crd_unread() || self.is_lost || self.refilled_at.is_some_and(|time| now < time)
    }

    /// Whether the leader must read the CRD, to end a deletion or to know later which CRD these entries were of.
    pub fn needs_crd_check(&self, now: SystemTime) -> bool {
        self.next_deletion().is_some_and(|until| until <= now)
            || self.is_crd_unread()
            || !(self.entries.is_empty() || self.is_crd_current)
    }

    /// When the next delay ends.
    pub fn next_deletion(&self) -> Option<SystemTime> {
        self.deletions().map(|(_, until)| until).min().filter(|_| !self.is_lost)
    }

    /// Tells whether the entries that have gone were deleted on purpose.
    ///
    /// Deleting the CRD deletes every entry first. That must not count as the administrator deleting them. So under
    /// a new CRD, their delay starts only with the first new entry.
    pub(super) fn see_crd(&mut self, check: &CrdCheck, delay_ends: SystemTime) -> bool {
        let Some(uid) = &check.uid else { return false };
        let is_new_crd = self.crd.as_ref().is_some_and(|old| old != uid);
        if check.has_entry {
            if is_new_crd {
                self.extend_deletions(delay_ends);
                self.refilled_at = Some(delay_ends);
            }
            self.crd = Some(uid.clone());
        }
        (self.is_crd_current, self.is_crd_read) = (check.has_entry, true);
        self.is_lost = is_new_crd && !check.has_entry;
        !self.is_lost
    }

    /// Whether the entries went with their CRD, and Nodes wait for them to be applied again.
    pub fn is_lost(&self) -> bool {
        self.is_lost && !self.deleted.is_empty()
    }

    /// Gives the names whose listings change with the entry's spec, if that has changed.
    pub fn put(&mut self, object: NodeMachine) -> Vec<String> {
        let (name, mut spec) = (object.name().to_owned(), object.spec);
        let (generation, mut status) =
            (object.metadata.generation.unwrap_or_default(), object.status.unwrap_or_default());
        (status.conditions, status.history) = (Vec::new(), status.history.last().cloned().as_slice().to_vec());
        if let Some(old) = self.entries.get_mut(&name).filter(|old| *old.spec == spec) {
            (old.generation, old.status) = (generation, status);
            return Vec::new();
        }
        let mut touched = self.neighbours(&name);
        self.end_deletion(&name);
        if let Some(old) = self.entries.remove(&name) {
            self.release_keys(&name, &old.spec);
        }
        self.pool.share(&mut spec.attributes);
        for key in spec.endorsement_keys.iter().flatten() {
            self.holders.entry(key.clone()).or_default().insert(name.clone());
        }
        self.entries.insert(name.clone(), Entry { generation, spec: Arc::new(spec), status });
        touched.extend(self.neighbours(&name));
        touched
    }

    /// Its keys stay taken until the deletion ends, or `kubectl replace --force` would hand them to another Node.
    pub(super) fn delete(&mut self, name: &str, until: SystemTime) {
        if let Some(old) = self.entries.remove(name) {
            self.deleted.insert(name.to_owned(), Listing::Deleted { last: Some(old.spec), until });
        }
        self.is_crd_current &= !self.entries.is_empty();
    }

    fn release_keys(&mut self, name: &str, spec: &NodeMachineSpec) {
        for key in spec.endorsement_keys.iter().flatten() {
            if self.holders.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
                self.holders.remove(key);
            }
        }
    }

    /// With None, there can be no list. Gives the names that have gone.
    pub(super) fn end_list(&mut self, listed: Option<&ListedNames>, until: SystemTime) -> Vec<String> {
        if self.is_unknown && listed.is_some() {
            self.extend_deletions(until);
        }
        self.is_unknown = listed.is_none();
        (self.is_crd_current, self.is_crd_read) = (false, false);
        let gone = listed.unwrap_or(&ListedNames::default()).gone(self.entries.keys());
        for name in &gone {
            self.delete(name, until);
        }
        gone
    }

    pub fn is_unknown(&self) -> bool {
        self.is_unknown
    }

    /// For a Node that is labelled as having an entry.
    pub(super) fn expect(&mut self, name: &str, until: SystemTime) {
        if !self.entries.contains_key(name) {
            self.deleted.entry(name.to_owned()).or_insert(Listing::Deleted { last: None, until });
        }
    }

    pub(super) fn extend_deletions(&mut self, to: SystemTime) {
        for listing in self.deleted.values_mut() {
            if let Listing::Deleted { until, .. } = listing {
                *until = to.max(*until);
            }
        }
    }

    /// Each deleted entry's name, with the end of its delay. None ends while the inventory is unknown.
    pub(super) fn deletions(&self) -> impl Iterator<Item = (&String, SystemTime)> {
        self.deleted.iter().filter(|_| !self.is_unknown).filter_map(|(name, listing)| match listing {
            Listing::Deleted { until, .. } => Some((name, *until)),
            _ => None,
        })
    }

    pub(super) fn end_deletion(&mut self, name: &str) {
        if let Some(Listing::Deleted { last: Some(last), .. }) = self.deleted.remove(name) {
            self.release_keys(name, &last);
        }
    }

    /// The name, and those of the entries that list one of its entry's keys.
    pub fn neighbours(&self, name: &str) -> Vec<String> {
        let spec = match self.listing(name) {
            Listing::Present(spec) | Listing::Deleted { last: Some(spec), .. } => spec,
            _ => return vec![name.to_owned()],
        };
        let others = spec.endorsement_keys.iter().flatten().filter_map(|key| self.holders.get(key)).flatten();
        others.map(String::as_str).chain([name]).collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    }

    /// The names of the entries that list this key, or did a moment ago.
    pub fn holders_of(&self, key: &str) -> impl Iterator<Item = &String> {
        self.holders.get(key).into_iter().flatten()
    }

    /// Each key that several entries list, with their names.
    pub fn shared_keys(&self) -> BTreeMap<&String, &BTreeSet<String>> {
        self.holders.iter().filter(|(_, names)| names.len() > 1).collect()
    }

    /// Gives each record its entry and the holder of its key, for a reader that has listed everything once and watches nothing.
    pub fn join(&self, records: &mut [NodeRecord], settings: &Settings, now: SystemTime) {
        for record in &mut *records {
            record.machine.listing = self.listing(record.node.name());
            record.machine.follow(settings);
            record.see_time(now);
        }
        let by_name: HashMap<_, _> = records.iter().map(|record| (record.node.name(), record)).collect();
        let holders: Vec<_> =
            records.iter().map(|record| self.key_holder(record, |name| by_name.get(name).copied())).collect();
        for (record, holder) in records.iter_mut().zip(holders) {
            record.machine.key_holder = holder;
        }
    }

    /// The Node that keeps a key from this one. `record_of` gives the other Nodes.
    ///
    /// A TPM has several keys, so two Nodes share a TPM if each has proven some key that both entries list. The Node
    /// that is labelled as attested keeps it, and of two that are alike, the older.
    pub fn key_holder<'a>(
        &self,
        record: &NodeRecord,
        record_of: impl Fn(&str) -> Option<&'a NodeRecord>,
    ) -> Option<Arc<str>> {
        let proves_key_of = |prover: &NodeRecord, other: &NodeRecord| {
            let is_listed = |key: &String| self.holders.get(key).is_some_and(|names| names.contains(other.node.name()));
            let unopposed = prover.machine_if_unopposed();
            let is_unread = unopposed == Machine::Unknown && prover.machine.proof.is_none();
            !unopposed.is_unproven() && (is_unread || prover.machine.matched_keys().any(is_listed))
        };
        let rank =
            |record: &NodeRecord| (!record.is_labelled_attested(), record.node.created, record.node.name.clone());
        let others = self.neighbours(record.node.name()).into_iter().filter_map(|name| record_of(&name));
        let sharing = others
            .filter(|other| rank(other) < rank(record) && proves_key_of(other, record) && proves_key_of(record, other));
        sharing.min_by_key(|other| rank(other)).map(|other| other.node.name().into())
    }
}
