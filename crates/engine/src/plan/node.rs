//! From all that is known about a Node to the changes that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::Node;
use nodevouch_api::labels::{FACT_PREFIX, MACHINE, SECURE_BOOT, VERIFIED, is_built_in};
use nodevouch_api::nfd::{NodeKeys, Owner};
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::settings::Settings;

use super::built_in;
use crate::brake::{Brakes, OwnersKey, ShortUid};
use crate::evidence::{CachedReport, Giver, Givers, Machine, NodeRecord, Reason, Verification};
use crate::nfd::Evaluation;
use crate::outputs::{self, Changes, MAX_NODE_KEYS, cordon, is_protected_label};
use crate::ownership::{Fate, InvalidValue, NodeState, RuleSet, Why};
use crate::rules::Subject;

/// The caller's live read of the Node's report.
#[derive(Clone, Debug)]
pub enum LiveRead {
    NotMade,
    Found(Option<Arc<CachedReport>>),
    Failed,
}

impl LiveRead {
    /// The record with the report that has been found in place of the cached one.
    pub fn applied_to(&self, record: &NodeRecord, settings: &Settings, now: SystemTime) -> NodeRecord {
        let mut record = record.clone();
        if let Self::Found(stored) = self {
            record.see_report(stored.clone(), settings.report_grace, now);
        }
        record
    }
}

pub struct Inputs<'a> {
    pub settings: &'a Settings,
    /// None until the rules and the owned keys have been read.
    pub rules: Option<&'a RuleSet>,
    pub record: &'a NodeRecord,
    pub live_report: &'a LiveRead,
    /// Of the record with the live read applied. Without it, all of NFD mode's owners are unknown.
    pub evaluation: Option<&'a Arc<Evaluation>>,
    /// The keys that admission has just denied or undone on this Node.
    pub blocked: &'a BTreeSet<Key>,
    pub cluster_has_schedulable_node: bool,
    pub now: SystemTime,
}

#[derive(Debug)]
pub enum Step {
    /// The cache can lag, so nothing is taken away on its word alone. Read the report live, and ask again.
    ReadReport,
    /// Store these in the report that was just read, and ask again with the report as it is then.
    StoreKeys(NodeKeys),
    Write(Box<Plan>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub changes: Changes,
    /// The blocked keys that would be changed otherwise.
    pub withheld: BTreeSet<Key>,
    /// When the Node must be planned again even if nothing changes.
    pub again_at: Option<SystemTime>,
    /// This plan ends the Node's grace.
    pub ends_grace: bool,
    /// Once these changes are on the Node, it has no protected label that it could have copied.
    pub copy_checked: bool,
    /// A brake has counted this Node, or has told it to wait.
    pub met_brake: bool,
    /// For the Node's record. None until the rules have been read.
    pub givers: Option<Givers>,
    /// Why the node is unproven, if it is.
    pub unproven_for: Option<Reason>,
    /// The taint for which the Node is cordoned.
    pub cordoned_for: Option<String>,
    /// A line for each of a rule's values that cannot be written to this Node.
    pub invalid_values: Vec<String>,
    /// A line for each key that NFD mode leaves out on this Node, and for each of its rules that fails there.
    pub nfd_problems: Vec<String>,
}

struct Planner<'a> {
    inputs: &'a Inputs<'a>,
    state: &'a NodeState<'a>,
    brakes: &'a mut Brakes,
    on_fate: &'a mut dyn FnMut(&Fate<'_>),
    plan: Plan,
    needs_live_report: bool,
    /// How the Node's own list of keys must change. None takes a key off the list.
    list_changes: BTreeMap<Key, Option<Owner>>,
    keys_over_limit: usize,
    /// A taint that an owner gives, or the removal of a protected label, is held back.
    lacks_taint: bool,
    keeps_protected_label: bool,
}

pub fn plan(inputs: &Inputs<'_>, brakes: &mut Brakes) -> Step {
    let (mut record, mut plan) =
        (inputs.live_report.applied_to(inputs.record, inputs.settings, inputs.now), Plan::default());
    match (&record.verification, inputs.live_report) {
        (Verification::InGrace { until }, _) if inputs.now < *until => plan.again_at = Some(*until),
        (Verification::InGrace { .. }, LiveRead::NotMade) => return Step::ReadReport,
        (Verification::InGrace { .. }, LiveRead::Found(_)) => {
            record.verification = Verification::Unverified;
            plan.ends_grace = true;
        }
        _ => {}
    }
    record.see_time(inputs.now);
    plan.again_at = plan.again_at.into_iter().chain(record.next_change(inputs.now)).min();
    let (state, mut ignore) = (NodeState::new(&record, inputs.evaluation.cloned()), |_: &Fate<'_>| ());
    let planner = Planner::run(inputs, &state, brakes, &mut ignore, plan);
    match (planner.keys_to_store(), inputs.live_report) {
        (Some(keys), LiveRead::Found(_)) => Step::StoreKeys(keys),
        (Some(_), LiveRead::NotMade) => Step::ReadReport,
        _ if planner.needs_live_report => Step::ReadReport,
        _ => Step::Write(planner.plan.into()),
    }
}

/// For the plugin: the plan for a record that has been read live, with the fate of every key that an owner names.
pub fn plan_with_fates(
    rules: &RuleSet,
    record: &NodeRecord,
    brakes: &mut Brakes,
    now: SystemTime,
    mut on_fate: impl FnMut(&Fate<'_>),
) -> Plan {
    let inputs = Inputs {
        settings: &rules.settings,
        rules: Some(rules),
        record,
        live_report: &LiveRead::Found(record.stored().cloned()),
        evaluation: None,
        blocked: &BTreeSet::new(),
        cluster_has_schedulable_node: true,
        now,
    };
    let state = NodeState::new(record, rules.nfd.as_ref().and_then(|rules| rules.evaluate(record)));
    Planner::run(&inputs, &state, brakes, &mut on_fate, Plan::default()).plan
}

impl<'a> Planner<'a> {
    fn run(
        inputs: &'a Inputs<'a>,
        state: &'a NodeState<'a>,
        brakes: &'a mut Brakes,
        on_fate: &'a mut dyn FnMut(&Fate<'_>),
        mut plan: Plan,
    ) -> Self {
        plan.unproven_for = if let Machine::Unproven(reason) = state.record.machine() { Some(reason) } else { None };
        let (needs_live_report, list_changes, keys_over_limit, lacks_taint, keeps_protected_label) = Default::default();
        let mut planner = Self {
            inputs,
            state,
            brakes,
            on_fate,
            plan,
            needs_live_report,
            list_changes,
            keys_over_limit,
            lacks_taint,
            keeps_protected_label,
        };
        // Rules read the Node's other labels, and `schedulable`. So each part is planned for the Node as the earlier
        // parts leave it.
        if let Some(rules) = inputs.rules {
            planner.plan.givers = Some(Givers::new());
            planner.plan_owned_keys(rules, |key| !rules.keys.contains_key(key));
            planner.plan_owned_keys(rules, |key| key.output == Output::Taint && rules.keys.contains_key(key));
            planner.plan_startup_taint(rules);
        }
        planner.plan_cordon();
        let node = planner.changed_node();
        if let Some(rules) = inputs.rules {
            planner.plan_owned_keys(rules, |key| key.output != Output::Taint && rules.keys.contains_key(key));
        }
        planner.add_all(built_in::labels(inputs.settings, state.record, &Subject::on(state.record, &node)));
        planner.plan.copy_checked = inputs.rules.is_some() && !planner.keeps_protected_label;
        planner.note_problems();
        planner
    }

    /// The Node as the changes so far leave it.
    fn changed_node(&self) -> Arc<Node> {
        let node = &self.state.record.node;
        if self.plan.changes.is_empty() { Arc::clone(node) } else { Arc::new(self.plan.changes.applied_to(node)) }
    }

    fn plan_owned_keys(&mut self, rules: &RuleSet, is_asked: impl Fn(&Key) -> bool) {
        let (node, state) = (self.changed_node(), self.state);
        let resolution = rules.resolve(state, &node, is_asked);
        for InvalidValue { rule, key, why } in &resolution.invalid {
            self.plan.invalid_values.push(format!("the rule {rule} gives this Node no {key}, because {why}"));
        }
        for mut fate in resolution.fates {
            if fate.stored_owner != state.stored.get(fate.key).copied() {
                self.list_changes.insert(fate.key.clone(), fate.stored_owner.cloned());
            }
            if fate.changes() {
                fate.hold = self.add(fate.key, fate.wanted(), &fate.counted()).err().map(Into::into);
            }
            self.keys_over_limit += usize::from(fate.hold.as_ref().is_some_and(|hold| hold.why == Why::KeyLimit));
            (self.on_fate)(&fate);
            if fate.giver != Giver::default() {
                self.plan.givers.get_or_insert_default().insert(fate.key.clone(), fate.giver);
            }
        }
    }

    fn plan_startup_taint(&mut self, rules: &RuleSet) {
        let (record, settings) = (self.state.record, self.inputs.settings);
        let waits_for_owners = self.lacks_taint || (settings.writes_nfd_keys() && self.state.evaluation.is_none());
        let waits_for_proof = record.machine_value() == Some(Machine::UNPROVEN) || record.may_be_unproven();
        let mut taints = built_in::startup_taints(settings, &record.node).peekable();
        let has_answered = || record.report().is_some_and(|report| report.answers(&rules.wanted));
        let is_ready = taints.peek().is_some() && !waits_for_owners && !waits_for_proof && has_answered();
        if is_ready && !self.keeps_unearned_label(rules) {
            self.add_all(Changes(taints.map(|key| (key, None)).collect()));
        }
    }

    /// An autoscaler has a node register with a rule's label. No pod may come for it unless the rule agrees.
    fn keeps_unearned_label(&mut self, rules: &RuleSet) -> bool {
        let is_asked = |key: &Key| key.output == Output::Label && rules.keys.contains_key(key);
        let state = self.state;
        let fates = rules.resolve(state, &state.record.node, is_asked).fates;
        let mut unearned = fates.iter().filter(|fate| fate.current.is_some() && fate.differs());
        unearned.any(|fate| fate.hold.is_some() || self.pass(fate.key, &fate.counted()).is_err())
    }

    fn plan_cordon(&mut self) {
        let Inputs { settings, cluster_has_schedulable_node, .. } = self.inputs;
        if settings.mark_unschedulable && *cluster_has_schedulable_node && !self.state.record.node.unschedulable {
            self.plan.cordoned_for = built_in::control_plane_taint(&self.changed_node().classify()).map(str::to_owned);
            if self.plan.cordoned_for.is_some() {
                self.add_all(Changes([(Key::new(Output::Cordon, cordon::NAME), Some("true".to_owned()))].into()));
            }
        }
    }

    fn note_problems(&mut self) {
        let count = self.keys_over_limit;
        let over_limit =
            (count > 0).then(|| format!("{count} keys are left out, since one Node may have {MAX_NODE_KEYS}"));
        let problems = self.state.evaluation.iter().flat_map(|evaluation| &evaluation.summary.problems);
        self.plan.nfd_problems = over_limit.into_iter().chain(problems.map(ToString::to_string)).collect();
    }

    /// The Node's own list, if its report does not have it as this plan needs it.
    fn keys_to_store(&self) -> Option<NodeKeys> {
        let record = self.state.record;
        let is_lost_with_report = record.nfd_keys.is_some() && !record.are_keys_stored;
        if self.state.evaluation.is_none() || (self.list_changes.is_empty() && !is_lost_with_report) {
            return None;
        }
        let kept = self.state.stored.iter().filter(|(key, _)| !self.list_changes.contains_key(key));
        let changed = self.list_changes.iter().filter_map(|(key, owner)| Some((key, owner.as_ref()?)));
        Some(NodeKeys::new(&kept.map(|(key, owner)| (key, *owner)).chain(changed).collect()))
    }

    /// For the changes that no owner asks for, and so no brake holds.
    fn add_all(&mut self, changes: Changes) {
        for (key, value) in &changes.0 {
            // What holds one back is noted in the plan.
            let _ = self.add(key, value.as_deref(), &[]);
        }
    }

    /// Adds a change, or tells what holds it back.
    fn add(&mut self, key: &Key, value: Option<&str>, brakes: &[OwnersKey]) -> Result<(), Why> {
        let passed = self.pass(key, brakes);
        if passed.is_ok() {
            self.plan.changes.0.insert(key.clone(), value.map(str::to_owned));
        } else {
            self.lacks_taint |= key.output == Output::Taint && value.is_some();
            self.keeps_protected_label |= is_protected_label(key);
        }
        passed
    }

    fn pass(&mut self, key: &Key, brakes: &[OwnersKey]) -> Result<(), Why> {
        let Inputs { live_report, blocked, now, .. } = self.inputs;
        let node = ShortUid::of(&self.state.record.node);
        if blocked.contains(key) {
            self.plan.withheld.insert(key.clone());
            return Err(Why::Denied);
        } else if let Some(name) = self.brakes.holder(brakes, node) {
            return Err(Why::Brake(name.to_owned()));
        }
        let must_be_stored_first = self.list_changes.get(key).is_some_and(Option::is_some);
        if !matches!(live_report, LiveRead::Found(_))
            && (must_be_stored_first || self.rests_on_report(key, !brakes.is_empty()))
        {
            self.needs_live_report |= matches!(live_report, LiveRead::NotMade);
            return Err(Why::ReportNotRead);
        }
        self.plan.met_brake |= !brakes.is_empty();
        self.brakes.admit(brakes, node, *now).map_err(|name| Why::Brake(name.to_owned()))
    }

    /// Whether this change takes away something that a report may have earned. A Node that was never verified has
    /// earned nothing.
    fn rests_on_report(&self, key: &Key, is_harmful: bool) -> bool {
        let record = self.inputs.record;
        let is_copied = record.may_be_copy && !record.is_verified();
        if is_copied || !(record.is_labelled_verified() || record.is_verified()) {
            return false;
        }
        let is_present = outputs::read(&record.node, key).is_some();
        let entry = self.inputs.rules.and_then(|rules| rules.keys.get(key));
        let rests_on_inventory =
            [MACHINE, SECURE_BOOT].contains(&&*key.name) || entry.is_some_and(|entry| entry.from_inventory);
        // A revocation must work even while reports cannot be read.
        if rests_on_inventory && record.machine().is_refused_by_entry() {
            false
        } else if key.name == MACHINE {
            self.plan.unproven_for.is_some() && record.machine_label().is_some_and(|value| value != Machine::UNPROVEN)
        } else if key.output == Output::Label && is_built_in(&key.name) {
            (key.name == VERIFIED && record.is_labelled_verified())
                || ((key.name.starts_with(FACT_PREFIX) || key.name == SECURE_BOOT) && is_present)
        } else {
            (entry.is_some() || self.state.stored.contains_key(key)) && (is_present || is_harmful)
        }
    }
}
