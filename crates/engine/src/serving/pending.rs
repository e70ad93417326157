//! The requests that are neither approved nor denied. A kubelet can send any number, so few are kept for each sender.

use std::collections::{BTreeMap, VecDeque};

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use nodevouch_api::status::PendingRequest;

use super::policy::Obstacle;
use super::request::{Request, read};
use crate::evidence::{Cluster, Event};
use crate::signing_request::{created, is_pending, name, sender};

/// A kubelet waits for its newest request only, and makes another every 15 minutes.
const PER_SENDER: usize = 16;
/// In the leader's status. Each can take 1 kB.
const MAX_PUBLISHED: usize = 200;

#[derive(Clone)]
pub struct Waiting {
    pub uid: String,
    /// Empty if no kubelet sent it.
    pub node: String,
    created: i64,
    /// A later request of its sender has been approved or denied.
    is_given_up: bool,
    /// Or why it can never be approved.
    pub request: Result<Request, &'static str>,
    /// What an Event last gave as the reason.
    pub told: Option<Obstacle>,
}

#[derive(Default)]
pub struct Pending {
    by_name: BTreeMap<String, Waiting>,
    /// The oldest first.
    by_sender: BTreeMap<String, VecDeque<String>>,
}

impl Pending {
    /// Gives the name of a request that is new.
    pub fn on_event(&mut self, event: Event<CertificateSigningRequest>, cluster: &Cluster) -> Option<String> {
        match event {
            Event::ListStarted => {}
            Event::ListEnded(listed) => {
                for name in listed.gone(self.by_name.keys()) {
                    self.remove(&name);
                }
            }
            Event::Listed(object) | Event::Applied(object) if is_pending(&object) => return self.put(&object, cluster),
            Event::Listed(object) | Event::Applied(object) | Event::Deleted(object) => {
                let is_answered = !is_pending(&object);
                // The kubelet has given up its earlier requests, so they are no longer worth a finding.
                for name in sender(&object.spec)
                    .filter(|_| is_answered)
                    .and_then(|node| self.by_sender.get(node))
                    .into_iter()
                    .flatten()
                {
                    self.by_name
                        .entry(name.clone())
                        .and_modify(|earlier| earlier.is_given_up |= earlier.created <= created(&object));
                }
                self.remove(&object.metadata.name?)
            }
        }
        None
    }

    fn put(&mut self, object: &CertificateSigningRequest, cluster: &Cluster) -> Option<String> {
        let (name, uid) = (name(object)?.clone(), object.metadata.uid.clone()?);
        if self.by_name.get(&name).is_some_and(|known| known.uid == uid) {
            return None;
        }
        self.remove(&name);
        let node = sender(&object.spec).unwrap_or_default().to_owned();
        let node_uid = cluster.record(&node).map(|record| record.node.uid.clone());
        let request = read(object).map(|request| Request { node_uid, ..request });
        let created = created(object);
        let names = self.by_sender.entry(node.clone()).or_default();
        names.insert(names.partition_point(|other| self.by_name[other].created <= created), name.clone());
        self.by_name.insert(name.clone(), Waiting { uid, node, created, is_given_up: false, request, told: None });
        if names.len() > PER_SENDER {
            self.by_name.remove(&names.pop_front()?);
        }
        Some(name)
    }

    fn remove(&mut self, name: &str) {
        let Some(old) = self.by_name.remove(name) else { return };
        let names = self.by_sender.entry(old.node.clone()).or_default();
        names.retain(|other| other != name);
        if names.is_empty() {
            self.by_sender.remove(&old.node);
        }
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Waiting> {
        self.by_name.get_mut(name)
    }

    /// For the leader's status.
    pub fn newest_of_each_node(&self) -> Vec<PendingRequest> {
        let newest = self.by_sender.iter().filter(|(node, _)| !node.is_empty()).filter_map(|(node, names)| {
            let name = names.back().filter(|name| !self.by_name[*name].is_given_up)?;
            let Obstacle { cause, fix } = self.by_name[name].told.clone()?;
            Some(PendingRequest { name: name.clone(), node: node.clone(), cause, fix: fix.to_owned() })
        });
        newest.take(MAX_PUBLISHED).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }
}
