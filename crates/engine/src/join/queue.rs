//! The requests that are neither approved nor denied. Anyone with a token can send any number, so they wait in lanes
//! that take turns, and in each lane the newest goes first.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use nodevouch_api::join::{CLEARED, KUBELET_SIGNER, MAX_SECONDS, OWN_SIGNER, REFUSED, REPLY};
use nodevouch_api::settings::Settings;
use nodevouch_api::status::PendingRequest;
use nodevouch_api::text::excerpt;

use super::admission::{Admission, question};
use super::guard::{Clearance, clearance};
use super::request::{APPROVED, Kind, Request, annotation, read};
use crate::evidence::{Cluster, Event};
use crate::signing_request::{conditions, created, is_pending, name};
use crate::time::unix;

/// Each takes up to 2 kB. Past this, the longest lane loses its oldest. Its sender then asks again.
const MAX_REQUESTS: usize = 8192;
/// A host asks again every ten minutes, so an older question has nobody who waits for its reply.
const QUESTION_SECONDS: i64 = 15 * 60;
/// kube-controller-manager looks at 20 requests a second, in order.
const FLOOD: usize = 200;
/// In the leader's status.
const MAX_PUBLISHED: usize = 200;

/// What is to be done with a request, as far as the cache tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Guard(Clearance),
    Reply(Admission),
    /// Its proof must be checked.
    Check,
}

struct Entry {
    uid: String,
    signer: &'static str,
    created: i64,
    request: Request,
    lane: String,
    /// What has been done with it.
    done: Option<Verdict>,
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<String, Entry>,
    /// Each lane's requests, by age and name.
    lanes: HashMap<String, BTreeSet<(i64, String)>>,
    /// Those of them that have something to be done.
    due: HashMap<String, BTreeSet<(i64, String)>>,
    /// When we last approved each name's join. The approved requests stay for an hour, so a new leader sees that too.
    joined: HashMap<String, i64>,
    /// When a request for each name was last approved, by anyone.
    approved: HashMap<String, i64>,
    listed: BTreeSet<&'static str>,
}

impl Queue {
    /// `signer` is the one whose requests the event is of. `has_proof` tells whether a request proves a challenge for
    /// this Node's name. Gives the lanes that have something to be done.
    pub fn on_event(
        &mut self,
        (signer, event): (&'static str, Event<CertificateSigningRequest>),
        has_proof: impl Fn(&CertificateSigningRequest, &str) -> bool,
        cluster: &Cluster,
        settings: &Settings,
        now: SystemTime,
    ) -> Vec<String> {
        match event {
            Event::ListStarted => drop(self.listed.remove(signer)),
            Event::ListEnded(listed) => {
                let ours = self.entries.iter().filter(|(_, entry)| entry.signer == signer).map(|(name, _)| name);
                for name in listed.gone(ours) {
                    self.remove(&name);
                }
                self.listed.insert(signer);
                return self.due.keys().cloned().collect();
            }
            Event::Listed(object) | Event::Applied(object) => {
                return Vec::from_iter(self.put(&object, signer, has_proof, cluster, settings, now));
            }
            Event::Deleted(object) => self.remove(object.metadata.name.as_deref().unwrap_or_default()),
        }
        Vec::new()
    }

    fn put(
        &mut self,
        object: &CertificateSigningRequest,
        signer: &'static str,
        has_proof: impl Fn(&CertificateSigningRequest, &str) -> bool,
        cluster: &Cluster,
        settings: &Settings,
        now: SystemTime,
    ) -> Option<String> {
        let (name, uid, created) = (name(object)?.clone(), object.metadata.uid.clone()?, created(object));
        let known = self.entries.get(&name).filter(|known| known.uid == uid).map(|known| known.done.clone());
        self.remove(&name);
        let request = read(object, settings)?;
        // A token can have any number of other names approved.
        let is_noted = is_known(&request.node, cluster);
        for approval in conditions(object).filter(|condition| is_noted && condition.type_ == "Approved") {
            let time = approval.last_update_time.as_ref().map_or(created, |time| time.0.as_second());
            self.note_approval(&request.node, time, approval.reason.as_deref() == Some(APPROVED), now);
        }
        let has_reply = request.kind == Kind::Introduction && annotation(object, REPLY).is_some();
        if !is_pending(object) || annotation(object, CLEARED) == Some(&uid) || has_reply {
            return None;
        }
        let refused = annotation(object, REFUSED).map(|why| Verdict::Guard(Clearance::Refused(excerpt(why, 600))));
        let lane = lane(object, &request, has_proof, cluster);
        let entry = Entry { uid, signer, created, request, lane: lane.clone(), done: refused.or(known.flatten()) };
        self.lanes.entry(lane.clone()).or_default().insert((created, name.clone()));
        let is_due = self.verdict(&entry, cluster, settings, now).is_some();
        if is_due {
            self.due.entry(lane.clone()).or_default().insert((created, name.clone()));
        }
        self.entries.insert(name, entry);
        if self.entries.len() > MAX_REQUESTS {
            let (_, oldest) = self.lanes.values().max_by_key(|lane| lane.len())?.first()?.clone();
            self.remove(&oldest);
        }
        is_due.then_some(lane)
    }

    /// `time` is in Unix time.
    pub fn note_approval(&mut self, node: &str, time: i64, is_join: bool, now: SystemTime) {
        for times in [Some(&mut self.approved), is_join.then_some(&mut self.joined)].into_iter().flatten() {
            if times.len() == times.capacity() {
                // Kubernetes keeps a pending request for a day.
                times.retain(|_, time| *time + 24 * 3600 > unix(now) as i64);
            }
            let last = times.entry(node.to_owned()).or_default();
            *last = time.max(*last);
        }
    }

    fn remove(&mut self, name: &str) {
        let Some(Entry { lane, created, .. }) = self.entries.remove(name) else { return };
        for lanes in [&mut self.lanes, &mut self.due] {
            if lanes.get_mut(&lane).is_some_and(|names| names.remove(&(created, name.to_owned())) && names.is_empty()) {
                lanes.remove(&lane);
            }
        }
    }

    /// None if nothing is to be done.
    fn verdict(&self, entry: &Entry, cluster: &Cluster, settings: &Settings, now: SystemTime) -> Option<Verdict> {
        let (Request { kind, node }, second) = (&entry.request, unix(now) as i64);
        let verdict = match kind {
            _ if matches!(entry.done, Some(Verdict::Guard(Clearance::Refused(_) | Clearance::Cleared))) => return None,
            Kind::Question(_) if entry.created + QUESTION_SECONDS < second => return None,
            Kind::Question(keys) => Verdict::Reply(question(keys, cluster)),
            Kind::Answer | Kind::Introduction => Verdict::Check,
            Kind::Bad(why) => Verdict::Guard(Clearance::Refused((*why).to_owned())),
            Kind::Guarded { is_renewal } => {
                let has_just_joined = self.joined.get(node).is_some_and(|time| second < time + MAX_SECONDS as i64);
                match clearance(node, *is_renewal, has_just_joined, cluster, settings, now) {
                    // That takes a moment, and is worth no Event.
                    Clearance::Waits(_) if cluster.inventory().is_crd_unread() => return None,
                    clearance => Verdict::Guard(clearance),
                }
            }
        };
        Some(verdict).filter(|verdict| entry.done.as_ref() != Some(verdict))
    }

    /// After a change to the Nodes or the inventory. Gives the lanes that have something to be done.
    pub fn review(&mut self, cluster: &Cluster, settings: &Settings, now: SystemTime) -> Vec<String> {
        let due = self.entries.iter().filter(|(_, entry)| self.verdict(entry, cluster, settings, now).is_some());
        for (name, lane, created) in
            Vec::from_iter(due.map(|(name, entry)| (name.clone(), entry.lane.clone(), entry.created)))
        {
            self.due.entry(lane).or_default().insert((created, name));
        }
        self.due.keys().cloned().collect()
    }

    /// The name of the lane's next request, and what to do with it. It stays the next until it is [done](Self::done).
    pub fn next(
        &mut self,
        lane: &str,
        cluster: &Cluster,
        settings: &Settings,
        now: SystemTime,
    ) -> Option<(String, Verdict)> {
        // Until the list is whole, a join that we have approved could be missing.
        while self.listed.contains(KUBELET_SIGNER) {
            let (_, name) = self.due.get(lane)?.last()?.clone();
            match self.verdict(&self.entries[&name], cluster, settings, now) {
                Some(verdict) => return Some((name, verdict)),
                None => self.leave_due(&name),
            }
        }
        None
    }

    /// What the guard says of this request now.
    pub fn clearance(&self, name: &str, cluster: &Cluster, settings: &Settings, now: SystemTime) -> Option<Clearance> {
        match self.verdict(self.entries.get(name)?, cluster, settings, now)? {
            Verdict::Guard(clearance) => Some(clearance),
            Verdict::Reply(_) | Verdict::Check => None,
        }
    }

    /// None unless the request that the cache has under this name has this UID.
    pub fn request(&self, name: &str, uid: Option<&str>) -> Option<Request> {
        self.entries.get(name).filter(|entry| Some(&*entry.uid) == uid).map(|entry| entry.request.clone())
    }

    pub fn done(&mut self, name: &str, verdict: Verdict) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.done = Some(verdict);
            self.leave_due(name);
        }
    }

    /// A request that fails must not hold up its lane. The next review brings it back.
    pub fn leave_due(&mut self, name: &str) {
        let Some(Entry { lane, created, .. }) = self.entries.get(name) else { return };
        if self.due.get_mut(lane).is_some_and(|names| names.remove(&(*created, name.to_owned())) && names.is_empty()) {
            self.due.remove(lane);
        }
    }

    /// For the leader's status: the newest request for each name that waits or is refused, unless a later one has been
    /// approved. Names that we know come first, so that junk hides none of them.
    pub fn pending(&self, cluster: &Cluster) -> Vec<PendingRequest> {
        let mut newest = BTreeMap::<&str, (i64, &String, &Clearance)>::new();
        for (name, Entry { signer, created, request, done, .. }) in &self.entries {
            let is_given_up = self.approved.get(&request.node).is_some_and(|time| time > created);
            if let Some(Verdict::Guard(clearance)) = done
                && *signer != OWN_SIGNER
                && !is_given_up
                && newest.get(&*request.node).is_none_or(|(time, other, _)| (time, *other) < (created, name))
            {
                newest.insert(&request.node, (*created, name, clearance));
            }
        }
        let pending = newest.into_iter().filter_map(|(node, (_, name, clearance))| {
            let (cause, fix) = match clearance {
                Clearance::Cleared => return None,
                Clearance::Waits(why) => ((*why).to_owned(), "apply the NodeMachines and their CRD"),
                Clearance::Refused(why) => (format!("it is refused, because {why}"), REFUSED_FIX),
            };
            Some(PendingRequest { name: name.clone(), node: node.to_owned(), cause, fix: fix.to_owned() })
        });
        let (known, others): (Vec<_>, Vec<_>) = pending.partition(|request| is_known(&request.node, cluster));
        known.into_iter().chain(others).take(MAX_PUBLISHED).collect()
    }

    /// Whether so many requests are pending that kube-controller-manager is far behind with its own.
    pub fn is_flooded(&self) -> bool {
        self.entries.len() > FLOOD
    }
}

const REFUSED_FIX: &str = "if the machine is yours, see \"If a node cannot renew\" in docs/joining.md; if not, delete the \
                           request and the token that sent it";

fn is_known(node: &str, cluster: &Cluster) -> bool {
    cluster.record(node).is_some() || cluster.inventory().entries().contains_key(node)
}

/// An enrolled machine has a lane of its own, and so has each other sender.
fn lane(
    object: &CertificateSigningRequest,
    Request { kind, node }: &Request,
    has_proof: impl Fn(&CertificateSigningRequest, &str) -> bool,
    cluster: &Cluster,
) -> String {
    let inventory = cluster.inventory();
    let machine = match kind {
        Kind::Question(keys) => keys.iter().find_map(|key| inventory.holders_of(key).next()),
        Kind::Answer => Some(node).filter(|node| inventory.entries().contains_key(*node) && has_proof(object, node)),
        Kind::Guarded { .. } | Kind::Introduction | Kind::Bad(_) => None,
    };
    let step = if *kind == Kind::Answer { "answer" } else { "question" };
    machine.map_or_else(
        || excerpt(object.spec.username.as_deref().unwrap_or_default(), 300),
        |name| format!("{step} {name}"),
    )
}
