//! The NodeFeatures that other programs write, and the limits on them together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::nfd::object::{Content, FeatureObject, FeatureSets};
use nodevouch_api::nfd::{Config, Owner};
use nodevouch_api::status::NfdProblem;
use nodevouch_api::{Pool, SharedValues};

use super::event::Event;
use crate::digest;

const MAX_PER_NODE: usize = 16;
/// Of [`Listed::bytes`], so that one Node's objects cannot take the room of all.
const MAX_KIB_PER_NODE: usize = 1024;
/// Of [`Listed::bytes`]. That is room for one of NVIDIA's objects on each of 7,000 Nodes.
const MAX_MIB: usize = 40;
/// The pools can keep values that are no longer used, so they start anew after this many bytes.
const MAX_POOLED: usize = 8 * 1024 * 1024;
/// Further new objects that are refused are forgotten, as are those past [`MAX_PER_NODE`] of one Node.
const MAX_REFUSED: usize = 4096;
/// In the leader's status. The others are named in an Event on their Node.
const MAX_PROBLEMS: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// NAMESPACE/NAME.
    pub full_name: String,
    pub content: Content,
    /// It is deleted, and counts until this time so that its program can restart.
    deleted_until: Option<SystemTime>,
    /// An upper estimate of its memory. Zero if it is refused.
    bytes: usize,
}

impl Listed {
    /// The same on every Node, where a program names its objects after their Nodes.
    pub fn name_on_any_node(&self, node: &str) -> String {
        self.full_name.strip_suffix(node).map_or_else(|| self.full_name.clone(), |start| format!("{start}*"))
    }

    /// NFD merges by name, and then by namespace. A deleted object wins against none.
    fn order(&self) -> (bool, Option<(&str, &str)>) {
        (self.deleted_until.is_none(), self.full_name.split_once('/').map(|(namespace, name)| (name, namespace)))
    }
}

/// Whether a Node can have had an object that this replica has never seen, and whose delay still runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Whole,
    /// The first list is younger than the removal delay.
    Recent,
    /// They cannot be listed.
    Unknown,
}

/// One Node's objects. A copy is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeObjects {
    list: Option<Arc<[Listed]>>,
    pub coverage: Coverage,
}

impl NodeObjects {
    /// A later one wins.
    pub fn list(&self) -> &[Listed] {
        self.list.as_deref().unwrap_or_default()
    }

    pub fn digest(&self) -> u64 {
        digest::of(self.list().iter().map(|one| (&one.full_name, &one.content)).collect::<Vec<_>>())
    }
}

#[derive(Debug, Default)]
pub struct FeatureObjects {
    by_node: HashMap<String, Arc<[Listed]>>,
    /// Each object's Node, by the object's full name. It lacks those that are deleted.
    nodes: BTreeMap<String, String>,
    coverage: Coverage,
    recent_until: Option<SystemTime>,
    is_listed: bool,
    /// No delay ends before this.
    next_deadline: Option<SystemTime>,
    bytes: usize,
    refused: usize,
    pooled: usize,
    labels: Pool,
    features: SharedValues<FeatureSets>,
}

/// The Nodes to plan again.
pub enum Affected {
    Nodes(Vec<String>),
    All,
}

impl FeatureObjects {
    pub fn of(&self, node: &str) -> NodeObjects {
        NodeObjects { list: self.by_node.get(node).cloned(), coverage: self.coverage }
    }

    /// Each refused object's full name, with the cause.
    pub fn refusals(&self) -> impl Iterator<Item = (&String, &String)> {
        let all = self.by_node.values().filter(|_| self.refused > 0).flat_map(|list| list.iter());
        all.filter(|one| one.deleted_until.is_none()).filter_map(|one| match &one.content {
            Content::Refused { why, .. } => Some((&one.full_name, why)),
            Content::Spec(_) => None,
        })
    }

    /// For the leader's status.
    pub fn problems(&self) -> Vec<NfdProblem> {
        let problem = |code: &str, message| NfdProblem {
            rule: Owner::OBJECTS.to_owned(),
            code: code.to_owned(),
            message,
            ..NfdProblem::default()
        };
        if self.coverage == Coverage::Unknown {
            let message = "the NodeFeatures cannot be listed: their CRD, or the controller's right to them, is missing";
            return vec![problem("Unreadable", message.to_owned())];
        }
        let refusals = self.refusals().map(|(name, why)| format!("the NodeFeature {name} is refused: {why}"));
        let first = BTreeSet::from_iter(refusals).into_iter().take(MAX_PROBLEMS);
        first.map(|message| problem("LimitExceeded", message)).collect()
    }

    fn next_deadline(&self) -> Option<SystemTime> {
        self.next_deadline.filter(|_| self.coverage != Coverage::Unknown)
    }

    pub fn on_event(
        &mut self,
        event: Event<FeatureObject>,
        config: &Config,
        delay: Duration,
        now: SystemTime,
    ) -> Affected {
        let delay_ends = now + delay;
        Affected::Nodes(match event {
            Event::ListStarted => Vec::new(),
            Event::Listed(object) | Event::Applied(object) => self.put(object, config, delay_ends),
            Event::Deleted(object) => Vec::from_iter(self.delete(&object.full_name(), delay_ends)),
            Event::ListEnded(listed) => {
                let gone = listed.gone(self.nodes.keys());
                let touched = gone.iter().filter_map(|name| self.delete(name, delay_ends)).collect();
                if !std::mem::replace(&mut self.is_listed, true) {
                    (self.coverage, self.recent_until) = (Coverage::Recent, Some(delay_ends));
                    self.next_deadline = Some(delay_ends);
                    return Affected::All;
                }
                touched
            }
        })
    }

    /// Their CRD, or the right to list them, is missing. Deleting the CRD deletes every object first, and no
    /// administrator means that as their deletion. So no delay ends until they can be listed again.
    pub fn lose(&mut self) -> Affected {
        self.is_listed = false;
        if std::mem::replace(&mut self.coverage, Coverage::Unknown) == Coverage::Unknown {
            Affected::Nodes(Vec::new())
        } else {
            Affected::All
        }
    }

    /// Lets go of the deleted objects whose delay has ended.
    pub fn see_time(&mut self, now: SystemTime) -> Affected {
        if self.next_deadline().is_none_or(|deadline| now < deadline) {
            return Affected::Nodes(Vec::new());
        }
        let has_ended = |one: &Listed| one.deleted_until.is_some_and(|until| until <= now);
        let ended = self.by_node.iter().filter(|(_, list)| list.iter().any(has_ended));
        let nodes: Vec<_> = ended.map(|(node, _)| node.clone()).collect();
        for node in &nodes {
            self.edit(node, |list| list.retain(|one| !has_ended(one)));
        }
        self.next_deadline =
            self.by_node.values().flat_map(|list| list.iter()).filter_map(|one| one.deleted_until).min();
        if self.recent_until.take().is_some() {
            self.coverage = Coverage::Whole;
            return Affected::All;
        }
        Affected::Nodes(nodes)
    }

    /// For the plugin, which shows where the objects end up.
    pub fn add(&mut self, object: FeatureObject, config: &Config) {
        self.put(object, config, SystemTime::UNIX_EPOCH);
        self.see_time(SystemTime::UNIX_EPOCH);
    }

    fn put(&mut self, object: FeatureObject, config: &Config, delay_ends: SystemTime) -> Vec<String> {
        let full_name = object.full_name();
        let FeatureObject { namespace, node, content, .. } = object;
        let content = content.filter(|_| config.reads_namespace(&namespace));
        let has_left = content.is_none() || self.nodes.get(&full_name) != Some(&node);
        let mut touched = Vec::from_iter(has_left.then(|| self.delete(&full_name, delay_ends)).flatten());
        let Some(content) = content else { return touched };
        let before = self.of(&node);
        self.edit(&node, |list| list.retain(|one| one.full_name != full_name));
        let new = self.within_limits(&node, full_name.clone(), content);
        let is_known = before.list().iter().any(|one| one.full_name == full_name);
        let refused_here = before.list().iter().filter(|one| one.bytes == 0).count();
        if new.bytes > 0 || is_known || (self.refused < MAX_REFUSED && refused_here < MAX_PER_NODE) {
            self.edit(&node, |list| list.push(new));
            self.nodes.insert(full_name, node.clone());
        }
        if before != self.of(&node) {
            touched.push(node);
        }
        touched
    }

    fn within_limits(&mut self, node: &str, full_name: String, mut content: Content) -> Listed {
        let mut bytes = 0;
        if let Content::Spec(spec) = &mut content {
            let size = spec.bytes() + 3 * full_name.len() + 256;
            let counts = |one: &&Listed| one.bytes > 0 && one.deleted_until.is_none();
            if self.of(node).list().iter().filter(counts).count() >= MAX_PER_NODE {
                content =
                    Content::refused(format!("one Node may have {MAX_PER_NODE} NodeFeatures"), spec.features.names());
            } else if self.of(node).list().iter().map(|one| one.bytes).sum::<usize>() + size > MAX_KIB_PER_NODE * 1024 {
                let why = format!("one Node's NodeFeatures may take {MAX_KIB_PER_NODE} KiB of memory");
                content = Content::refused(why, spec.features.names());
            } else if self.bytes + size > MAX_MIB * 1024 * 1024 {
                content = Content::refused(
                    format!("all NodeFeatures together may take {MAX_MIB} MiB"),
                    spec.features.names(),
                );
            } else {
                self.pooled += size;
                if self.pooled > MAX_POOLED {
                    (self.pooled, self.labels, self.features) = Default::default();
                }
                self.labels.share(&mut spec.labels);
                self.features.share(&mut spec.features);
                bytes = size;
            }
        }
        Listed { full_name, content, deleted_until: None, bytes }
    }

    /// Gives the object's Node, unless the object was unknown.
    fn delete(&mut self, full_name: &str, delay_ends: SystemTime) -> Option<String> {
        let node = self.nodes.remove(full_name)?;
        self.edit(&node, |list| {
            for one in list.iter_mut().filter(|one| one.full_name == full_name) {
                one.deleted_until = Some(delay_ends);
            }
            // A program that makes and deletes objects without end must not make each evaluation longer.
            if list.iter().filter(|one| one.deleted_until.is_some()).count() > MAX_PER_NODE {
                let oldest = list.iter().filter_map(|one| one.deleted_until).min();
                list.retain(|one| one.deleted_until != oldest || one.full_name == full_name);
            }
        });
        self.next_deadline.get_or_insert(delay_ends);
        Some(node)
    }

    /// Keeps the totals and the order right.
    fn edit(&mut self, node: &str, change: impl FnOnce(&mut Vec<Listed>)) {
        let bytes = |list: &[Listed]| list.iter().map(|one| one.bytes).sum::<usize>();
        let refused = |list: &[Listed]| list.iter().filter(|one| one.bytes == 0).count();
        let old = self.by_node.remove(node).unwrap_or_default();
        let mut list = old.to_vec();
        change(&mut list);
        list.sort_by(|a, b| a.order().cmp(&b.order()));
        self.bytes = self.bytes + bytes(&list) - bytes(&old);
        self.refused = self.refused + refused(&list) - refused(&old);
        if !list.is_empty() {
            self.by_node.insert(node.to_owned(), list.into());
        }
    }
}
