//! A controller's I/O, which decides nothing: it feeds the engine, and writes what the engine says.

use std::sync::Arc;

use nodevouch_api::Node;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::nfd::{self, Selection};
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::owned_keys::StoredKeys;
use nodevouch_api::settings::Settings;
use nodevouch_api::status::NfdProblem;
use nodevouch_api::wanted::Wanted;
use nodevouch_engine::boot::Shown;
use nodevouch_engine::denial::Search;
use nodevouch_engine::evidence::intake::Arrival;
use nodevouch_engine::evidence::{CachedReport, Cluster, CrdCheck, Event, ListedNames, NodeRecord};
use nodevouch_engine::leader::{Leader, Stored};
use nodevouch_engine::nfd::{RuleSet, Worker};
use nodevouch_engine::outputs::Changes;
use nodevouch_engine::plan::{Inputs, LiveRead, Plan, Step, plan, rule_status};
use nodevouch_engine::rules::Loader;
use nodevouch_engine::watched_rules::WatchedRules;

use crate::world::World;

/// A number for each of the watches on Nodes, reports, rules and NodeMachines.
pub type Counts = [usize; 4];
pub const EVERYTHING: Counts = [usize::MAX; 4];

pub struct Replica {
    settings: Arc<Settings>,
    pub cluster: Cluster,
    watched: WatchedRules,
    delivered: Counts,
    pub leader: Leader,
    pub nfd_problems: Vec<NfdProblem>,
}

fn wanted() -> Wanted {
    let nfd = nfd::names().map(|name| (name.to_owned(), Selection::all())).collect();
    Wanted { facts: ["gpu", "vendor"].map(str::to_owned).into(), nfd, ..Wanted::default() }
}

fn leader(settings: &Arc<Settings>) -> Leader {
    Leader::new(settings, settings.nfd.as_ref().map(|nfd| Worker::new(&nfd.config).unwrap().into()))
}

/// Up to `count` of the events that have not been delivered.
fn next<T: Clone>(events: &[Event<T>], delivered: &mut usize, count: usize) -> Vec<Event<T>> {
    let next: Vec<_> = events[*delivered..].iter().take(count).cloned().collect();
    *delivered += next.len();
    next
}

impl Replica {
    pub fn start(settings: &Arc<Settings>, world: &World) -> Self {
        let (mut cluster, mut watched) =
            (Cluster::new(Arc::clone(settings)), WatchedRules::new(Wanted::default(), None));
        for event in Event::list(world.nodes.values().cloned(), Node::name) {
            cluster.on_node(event, world.now);
        }
        for event in Event::list(world.reports.values().cloned(), NodeReport::name) {
            cluster.on_report(event, &wanted(), world.now);
        }
        for event in Event::list(world.machines.values().cloned(), NodeMachine::name) {
            cluster.on_machine(event, world.now);
        }
        for event in Event::list(world.rules.values().map(|(_, object)| object.clone()), |rule| &rule.metadata.name) {
            watched.on_event(event);
        }
        let delivered =
            [world.node_events.len(), world.report_events.len(), world.rule_events.len(), world.machine_events.len()];
        Self {
            settings: Arc::clone(settings),
            cluster,
            watched,
            delivered,
            leader: leader(settings),
            nfd_problems: Vec::new(),
        }
    }

    pub fn deliver(&mut self, world: &World, [nodes, reports, rules, machines]: Counts) {
        for event in next(&world.node_events, &mut self.delivered[0], nodes) {
            self.cluster.on_node(event, world.now);
        }
        for event in next(&world.report_events, &mut self.delivered[1], reports) {
            self.cluster.on_report(event, &wanted(), world.now);
        }
        for event in next(&world.rule_events, &mut self.delivered[2], rules) {
            self.watched.on_event(event);
        }
        for event in next(&world.machine_events, &mut self.delivered[3], machines) {
            self.cluster.on_machine(event, world.now);
        }
    }

    /// Lists the NodeFeatures again.
    pub fn list_objects(&mut self, world: &World) {
        if let Some(objects) = &world.objects {
            let mut names = ListedNames::default();
            for (name, object) in objects {
                names.add(&name.clone());
                self.cluster.on_feature_object(Event::Listed(object.clone()), world.now);
            }
            self.cluster.on_feature_object(Event::ListEnded(names), world.now);
        } else {
            self.cluster.lose_feature_objects();
        }
        self.cluster.end_object_delays(world.now);
    }

    pub fn take_over(&mut self, world: &World) {
        self.cluster.begin_term(world.checkpoint.clone(), world.now);
        self.leader = leader(&self.settings);
    }

    /// Tells whether the report was taken.
    pub fn receive(&self, world: &mut World, name: &str, sent: NodeReportSpec) -> bool {
        self.receive_with_quote(world, name, sent, &Shown::default())
    }

    pub fn receive_with_quote(&self, world: &mut World, name: &str, sent: NodeReportSpec, shown: &Shown) -> bool {
        let node = world.nodes[name].clone();
        let sent = NodeReportSpec { node_uid: node.uid.clone(), ..sent };
        let arrival = Arrival { node: &node, sent: &sent, shown, wanted: &wanted(), settings: &self.settings };
        let Ok(write) = arrival.take(self.cluster.record(name).cloned(), world.reports.get(name), world.now) else {
            return false;
        };
        let is_taken = write.as_ref().is_none_or(|write| write.refused.is_none());
        if let Some(mut write) = write {
            let is_new = |record: &&NodeRecord| record.node.uid == node.uid && record.nfd_keys.is_none();
            if let Some(mut record) = self.cluster.record(name).filter(is_new).cloned()
                && let Some(rules) = self.leader.in_force().filter(|_| is_taken && write.report.spec.nfd_keys.is_none())
            {
                record.see_report(
                    Some(CachedReport::whole(&write.report).into()),
                    self.settings.report_grace,
                    world.now,
                );
                let evaluation = rules.nfd.as_ref().and_then(|nfd| nfd.evaluate(&record));
                write.report.spec.nfd_keys = evaluation.map(|evaluation| rules.first_keys(&record, evaluation).into());
            }
            world.store_report(write.report);
        }
        is_taken
    }

    pub fn end_deletions(&mut self, world: &World) {
        if self.cluster.inventory().needs_crd_check(world.now) {
            let first = self.cluster.inventory().entries().keys().next();
            let has_entry = first.is_some_and(|name| world.machines.contains_key(name));
            self.cluster.end_deletions(&CrdCheck { uid: world.machines_crd.clone(), has_entry }, world.now);
        }
    }

    pub fn review_rules(&mut self, world: &mut World) {
        let (leader, now) = (&mut self.leader, world.now);
        let mut loader = Loader::new(&self.settings, &leader.catalog.rules);
        world.rules.values().for_each(|(_, object)| loader.add(object.clone()));
        let rules = loader.rules;
        leader.read_rules(world.crd_uid.clone(), rules);
        let contents = StoredKeys::parse(&world.owned_keys).unwrap();
        leader.read_keys(
            Stored { contents, version: world.owned_keys_version.clone(), release: world.config_release.clone() },
            now,
        );
        let mut loader = leader.feature_rule_loader(world.feature_rules_crd.as_deref());
        world.feature_rules.values().for_each(|object| loader.add(object));
        leader.read_feature_rules(loader.finish());
        let records = self.cluster.snapshot();
        if let Some(set) = leader.next_feature_rules(now) {
            RuleSet::evaluate_all(&set, &records);
        }
        let tombstones = self.watched.tombstones(|name| world.rules.contains_key(name));
        let review = leader.start_review(tombstones, now).run(&records);
        leader.review_brakes(&review, now);
        leader.to_store(&review).write(&mut world.owned_keys);
        world.owned_keys_version = Some(world.unique());
        leader.put_in_force(&review, world.owned_keys_version.clone());
        self.nfd_problems = leader.nfd_problems(&review, "configmap").unwrap_or_default();
        for (name, rule) in &leader.catalog.rules {
            world.rules.get_mut(name).unwrap().1.status = rule_status((name, rule), &review, None, &[], now);
        }
    }

    fn plan(&mut self, world: &mut World, record: &NodeRecord) -> Plan {
        let (name, rules, mut live_report) = (record.node.name(), self.leader.in_force(), LiveRead::NotMade);
        loop {
            let live = live_report.applied_to(record, &self.settings, world.now);
            let evaluation = rules.as_ref().and_then(|rules| rules.nfd.as_ref()?.evaluate(&live));
            let inputs = Inputs {
                settings: &self.settings,
                rules: rules.as_deref(),
                record,
                live_report: &live_report,
                evaluation: evaluation.as_ref(),
                blocked: &self.leader.denials.blocked(name, world.now),
                cluster_has_schedulable_node: true,
                now: world.now,
            };
            match plan(&inputs, &mut self.leader.brakes) {
                Step::Write(plan) => return *plan,
                Step::ReadReport => {}
                Step::StoreKeys(keys) => {
                    let own = world.reports.get(name).filter(|stored| stored.spec.belongs_to(&record.node)).cloned();
                    let mut stored =
                        own.unwrap_or_else(|| NodeReport::new(name, NodeReportSpec::unreported(&record.node)));
                    stored.spec.nfd_keys = Some(keys.into());
                    world.store_report(stored);
                }
            }
            live_report = LiveRead::Found(world.reports.get(name).map(|stored| CachedReport::whole(stored).into()));
        }
    }

    /// Gives the Node as it was, and what has been written to it.
    pub fn reconcile(&mut self, world: &mut World, name: &str) -> Option<(Node, Changes)> {
        let record = self.cluster.record(name)?.clone();
        let plan = self.plan(world, &record);
        if let Some(givers) = plan.givers {
            self.cluster.remember_givers(&record.node, givers);
        }
        if plan.ends_grace {
            self.cluster.end_grace(&record.node);
        }
        let stored = world.nodes[name].clone();
        if plan.changes.is_empty() {
            self.cluster.settle(&record.node, plan.copy_checked);
            self.leader.denials.retain(name, &plan.withheld);
            None
        } else if stored.resource_version != *record.version {
            self.cluster.saw_node(stored, world.now);
            None
        } else if let Some(cause) = world.denial(name, &plan.changes) {
            let mut search = Search::new(plan.changes, cause, &self.leader.denials.suspects(name));
            while let Some(probe) = search.probe() {
                search.answer(world.denial(name, &probe));
            }
            self.leader.denials.add(name, search.denied, world.now);
            self.reconcile(world, name)
        } else {
            let written = world.store_node(plan.changes.applied_to(&stored));
            self.cluster.saw_node(written.clone(), world.now);
            self.cluster.settle(&written, plan.copy_checked);
            Some((stored, plan.changes))
        }
    }
}
