//! The engine's copy of the cluster behind a lock, and the channels that tell of changes to it. The lock stays in here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use futures::channel::mpsc;
use nodevouch_api::Node;
use nodevouch_api::nfd::{self, Selection};
use nodevouch_api::owned_keys::KnownFeatureRules;
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;
use nodevouch_engine::evidence::{Checkpoint, Cluster, CrdCheck, Givers, Heard, NodeRecord};
use nodevouch_engine::nfd::Worker;
use nodevouch_engine::outputs::Changes;
use nodevouch_engine::ownership::{RuleSet, Tombstone};
use nodevouch_engine::rules::Refusal;
use nodevouch_engine::watched_rules::WatchedRules;
use tokio::sync::watch;

use crate::clock;
use crate::lock::lock;

pub struct Index {
    pub settings: Arc<Settings>,
    cluster: Mutex<Cluster>,
    rules: Mutex<WatchedRules>,
    /// None unless NFD mode is on.
    pub nfd_worker: Option<Arc<Worker>>,
    /// By which a Node's keys are stored with its first report.
    rules_in_use: Mutex<Option<Arc<RuleSet>>>,
    /// The leader's queue of Nodes to plan.
    touched: Mutex<Option<mpsc::UnboundedSender<String>>>,
    /// Marked when something that we read of a Node or a report has changed.
    pub nodes_changed: watch::Sender<()>,
    /// Marked when a rule has changed, other than in its status.
    pub rules_changed: watch::Sender<()>,
    /// Marked when a NodeMachine has changed, its status included.
    pub machines_changed: watch::Sender<()>,
    /// What the cache must keep of each report. It only grows, since a write may still be planned by an old rule.
    pub(super) to_keep: watch::Sender<Wanted>,
    /// What the cache has of every report.
    pub(super) kept: watch::Sender<Wanted>,
    /// The same two for the conditions of each Node.
    pub(super) conditions_to_keep: watch::Sender<BTreeSet<String>>,
    pub(super) conditions_kept: watch::Sender<BTreeSet<String>>,
}

impl Index {
    /// It fails if NFD's config cannot be compiled.
    pub fn new(settings: &Arc<Settings>) -> Result<Self, Refusal> {
        let for_labels = Wanted { facts: settings.fact_labels.iter().cloned().collect(), ..Wanted::default() };
        let nfd_worker = settings.nfd.as_ref().map(|nfd| Worker::new(&nfd.config).map(Arc::new)).transpose()?;
        // An agent reports only the features that it is asked for, so all of them are kept.
        let features = nfd::names().filter(|_| nfd_worker.is_some()).map(|name| (name.to_owned(), Selection::all()));
        Ok(Self {
            settings: Arc::clone(settings),
            machines_changed: watch::Sender::default(),
            cluster: Mutex::new(Cluster::new(Arc::clone(settings))),
            rules: Mutex::new(WatchedRules::new(for_labels.clone(), nfd_worker.clone())),
            rules_in_use: Mutex::default(),
            touched: Mutex::default(),
            nodes_changed: watch::Sender::default(),
            rules_changed: watch::Sender::default(),
            to_keep: watch::Sender::new(Wanted { nfd: features.collect(), ..for_labels }),
            kept: watch::Sender::default(),
            conditions_to_keep: watch::Sender::default(),
            conditions_kept: watch::Sender::default(),
            nfd_worker,
        })
    }

    /// Answers a question from the cache.
    pub fn read<T>(&self, question: impl FnOnce(&Cluster) -> T) -> T {
        question(&lock(&self.cluster))
    }

    pub fn record(&self, name: &str) -> Option<NodeRecord> {
        self.read(|cluster| cluster.record(name).cloned())
    }

    pub fn records(&self) -> Vec<Arc<NodeRecord>> {
        self.read(Cluster::snapshot)
    }

    /// Makes a change that gives the Nodes to plan again.
    pub(super) fn update(&self, change: impl FnOnce(&mut Cluster, SystemTime) -> Vec<String>) {
        let touched = change(&mut lock(&self.cluster), clock::now());
        if !touched.is_empty() {
            self.plan_again(touched);
            self.nodes_changed.send_replace(());
        }
    }

    /// Makes a change that tells whether the leader must read the rules again.
    pub(super) fn update_rules(&self, change: impl FnOnce(&mut WatchedRules) -> bool) {
        if change(&mut lock(&self.rules)) {
            self.keep(&self.wanted());
            self.rules_changed.send_replace(());
        }
    }

    pub(super) fn keep_conditions(&self, conditions: BTreeSet<String>) {
        lock(&self.cluster).keep_conditions(conditions);
    }

    /// What agents are asked for.
    pub fn wanted(&self) -> Arc<Wanted> {
        lock(&self.rules).wanted()
    }

    pub(super) fn known_feature_rules(&self) -> KnownFeatureRules {
        lock(&self.rules).known_feature_rules()
    }

    pub fn rules_in_use(&self) -> Option<Arc<RuleSet>> {
        lock(&self.rules_in_use).clone()
    }

    pub fn use_rules(&self, rules: Option<Arc<RuleSet>>) {
        *lock(&self.rules_in_use) = rules;
    }

    /// For the rules that a live list does not have.
    pub fn tombstones(&self, is_listed: impl Fn(&str) -> bool) -> BTreeMap<String, Tombstone> {
        lock(&self.rules).tombstones(is_listed)
    }

    /// The name of every Node now, and then of each Node that changes.
    pub fn nodes_to_plan(&self) -> mpsc::UnboundedReceiver<String> {
        let (sender, receiver) = mpsc::unbounded();
        *lock(&self.touched) = Some(sender);
        self.plan_all_again();
        receiver
    }

    pub fn plan_all_again(&self) {
        self.plan_again(self.read(Cluster::names));
    }

    fn plan_again(&self, names: Vec<String>) {
        if let Some(sender) = &*lock(&self.touched) {
            // It fails once this replica's term is over.
            let _ = names.into_iter().try_for_each(|name| sender.unbounded_send(name));
        }
    }

    /// Takes in a Node from a call's answer, ahead of the watch.
    pub fn saw_node(&self, node: Node) {
        self.update(|cluster, now| cluster.saw_node(node, now));
    }

    pub fn wrote_report(&self, name: &str, version: &str) {
        lock(&self.cluster).wrote_report(name, version);
    }

    pub fn heard_from(&self, node: &Node) {
        lock(&self.cluster).heard_from(node, clock::now());
    }

    pub fn merge_heard(&self, shared: &Heard) -> Heard {
        lock(&self.cluster).merge_heard(shared, clock::now())
    }

    pub fn follow_clock(&self, before: SystemTime) {
        lock(&self.cluster).follow_clock(before, clock::now());
    }

    pub fn begin_term(&self, inherited: Option<Checkpoint>) {
        lock(&self.cluster).begin_term(inherited, clock::now());
    }

    pub fn end_term(&self) {
        lock(&self.cluster).end_term(clock::now());
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.read(|cluster| cluster.checkpoint(clock::now()))
    }

    pub fn settle(&self, node: &Node, copy_checked: bool) {
        lock(&self.cluster).settle(node, copy_checked);
    }

    pub fn note_repairs(&self, node: &Node, changes: &Changes) {
        lock(&self.cluster).note_repairs(node, changes, clock::now());
    }

    pub fn remember_givers(&self, node: &Node, givers: Givers) {
        lock(&self.cluster).remember_givers(node, givers);
    }

    pub fn end_grace(&self, node: &Node) {
        lock(&self.cluster).end_grace(node);
        self.nodes_changed.send_replace(());
    }

    pub fn restart_grace(&self, node: &Node) {
        lock(&self.cluster).restart_grace(node, clock::now());
    }

    pub fn end_deletions(&self, check: &CrdCheck) {
        self.update(|cluster, now| cluster.end_deletions(check, now));
    }

    /// Has the cache keep this of each report and Node from now on, which can take a new list of them.
    fn keep(&self, wanted: &Wanted) {
        self.conditions_to_keep.send_if_modified(|to_keep| {
            let is_more = !to_keep.is_superset(&wanted.conditions);
            to_keep.extend(wanted.conditions.iter().cloned());
            is_more
        });
        self.to_keep.send_if_modified(|to_keep| {
            let is_more = !to_keep.includes(wanted);
            to_keep.add(wanted);
            is_more
        });
    }

    pub async fn wait_until_kept(&self, wanted: &Wanted) {
        self.keep(wanted);
        let _ = self.kept.subscribe().wait_for(|kept| kept.includes(wanted)).await;
        let _ = self.conditions_kept.subscribe().wait_for(|kept| kept.is_superset(&wanted.conditions)).await;
    }
}
