//! Runs NFD's built-in labels, its files and its rules on one node, in NFD's order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodevouch_api::nfd::object::Content;
use nodevouch_api::nfd::{Owner, PREFIX, Selection};
use nodevouch_api::owned_keys::{GivenNames, Key, Output};
use nodevouch_api::report::Fact;
use nodevouch_api::settings::Settings;
use nodevouch_api::syntax::is_label_value;
use nodevouch_api::text::excerpt;

use super::evaluation::{Entry, Evaluation, Problem, Statement, Summary};
use super::feature_rule::FeatureRule;
use super::features::Features;
use super::matched::Matched;
use super::permitted;
use super::rule::{Pairs, Ran, Rule, with_prefix};
use super::worker::{FILES, Worker};
use crate::evidence::Listed;
use crate::outputs::MAX_NODE_KEYS;
use crate::rules::Outcome;

/// A node's files can have thousands of lines, and each would be kept.
const MAX_PROBLEMS: usize = 32;
/// Of each kind of key, from all rules together. Every plan of the Node looks at each of them.
const MAX_KEYS_OF_A_KIND: usize = 4 * MAX_NODE_KEYS;
/// Rules that give more keys than this share only half of that room, so that they cannot crowd out the others.
const FEW_KEYS: usize = 32;

/// Of one of the rules in a NodeFeatureRule.
#[derive(Clone, Debug)]
pub struct RuleOutcome {
    pub owner: Arc<Owner>,
    pub outcome: Outcome,
    pub why: String,
}

/// A statement whose values are not looked up and checked yet.
#[derive(Default)]
struct Draft {
    owner: Arc<Owner>,
    values: Vec<(Key, String)>,
    unknown: Vec<String>,
    is_refused: bool,
}

pub(super) struct Evaluator<'a> {
    features: Features<'a>,
    matched: Matched,
    statements: Vec<Draft>,
    summary: Summary,
    keys_by_kind: BTreeMap<Output, usize>,
    /// None unless someone has asked why.
    outcomes: Option<&'a mut Vec<RuleOutcome>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(features: Features<'a>, outcomes: Option<&'a mut Vec<RuleOutcome>>) -> Self {
        let (matched, statements, summary, keys_by_kind) = Default::default();
        Self { features, matched, statements, summary, keys_by_kind, outcomes }
    }

    /// What NFD's worker gives, before any NodeFeatureRule runs.
    pub fn run_worker(&mut self, worker: &Worker) {
        let mut built_in = Draft { owner: Arc::clone(&worker.built_in_owner), ..Draft::default() };
        for source in worker.built_in() {
            let start = format!("{PREFIX}{}", source.start);
            match self.features.reported(source.feature, &(source.selection)(&worker.config)) {
                Fact::Known(feature) => {
                    let labels = (source.labels)(&worker.config, feature).into_iter();
                    built_in
                        .values
                        .extend(labels.map(|(name, value)| (Key::new(Output::Label, start.clone() + &name), value)));
                    built_in.unknown.extend(feature.is_partial().then_some(start));
                }
                Fact::Absent => {}
                Fact::Unknown | Fact::NotAsked => built_in.unknown.push(start),
            }
        }
        self.statements.push(built_in);
        for rule in &worker.rules.rules {
            self.run_rule(rule);
        }
        self.matched = Matched::default();
        if worker.config.has_labels(FILES) {
            self.add_files(&worker.files_owner);
        }
        for statement in &mut self.statements {
            let is_shown =
                |key: &Key| worker.label_pattern.is_match(key.name.split_once('/').map_or("", |(_, name)| name));
            statement.values.retain(|(key, _)| is_shown(key));
        }
    }

    fn add_files(&mut self, owner: &Arc<Owner>) {
        let (labels, is_whole) = match self.features.reported(FILES, &Selection::all()) {
            Fact::Known(feature) => (
                feature.attributes().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
                !feature.is_partial(),
            ),
            other => (Pairs::new(), !other.is_unknown()),
        };
        let values = self.plain_labels(&labels, owner);
        let unknown = if is_whole { Vec::new() } else { vec![String::new()] };
        self.statements.push(Draft { owner: Arc::clone(owner), values, unknown, is_refused: false });
    }

    /// The worker checks a label's value before it hands the label on, so it cannot hand on an `@` value.
    fn plain_labels(&mut self, labels: &Pairs, owner: &Arc<Owner>) -> Vec<(Key, String)> {
        let (valid, invalid): (Vec<_>, Vec<_>) =
            with_prefix(Output::Label, labels).partition(|(_, value)| is_label_value(value));
        for (key, _) in invalid {
            self.leave_out(&key, owner, permitted::INVALID_VALUE.to_owned());
        }
        valid
    }

    /// Adds what the Node's NodeFeatures give. The config's label pattern does not apply to their labels.
    pub fn add_objects(&mut self, worker: &Worker, node_name: &str, objects: &'a [Listed], may_lack_objects: bool) {
        self.features.publish(objects, may_lack_objects, &mut self.matched);
        for object in objects {
            let owner = Arc::new(worker.objects_owner(object.name_on_any_node(node_name)));
            let mut statement = Draft { owner, ..Draft::default() };
            match &object.content {
                Content::Spec(spec) => {
                    let labels = spec.labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
                    statement.values.extend(with_prefix(Output::Label, &labels));
                }
                Content::Refused { why, .. } => {
                    (statement.unknown, statement.is_refused) = (vec![String::new()], true);
                    self.fail(&statement.owner, format!("{} is refused: {why}", object.full_name), true);
                }
            }
            self.statements.push(statement);
        }
    }

    /// An object has been deleted or edited, and its delay still runs. What it gave may have replaced an earlier value.
    pub fn add_former(&mut self, gave: &GivenNames) {
        if gave.any {
            self.matched.forget_values();
        }
        self.matched.add_unknown(gave);
    }

    /// `in_force` is what it gave when it was last in force.
    pub fn run_object(&mut self, object: &FeatureRule, in_force: Option<&GivenNames>) {
        let mut outcome = Outcome::NoMatch;
        if object.refusal.is_some() {
            in_force.into_iter().chain([&object.gives]).for_each(|names| self.matched.add_unknown(names));
            let (owner, unknown) = (Arc::clone(&object.owner), vec![String::new()]);
            self.statements.push(Draft { owner, values: Vec::new(), unknown, is_refused: true });
            outcome = Outcome::Unknown;
        }
        for rule in &object.rules {
            match self.run_rule(rule) {
                Outcome::Match => outcome = Outcome::Match,
                Outcome::Unknown if outcome == Outcome::NoMatch => outcome = Outcome::Unknown,
                Outcome::Unknown | Outcome::NoMatch => {}
            }
        }
        self.summary.outcomes.push(outcome);
    }

    fn run_rule(&mut self, rule: &Rule) -> Outcome {
        let mut ran = rule.run(&self.features, &self.matched);
        if let Ran::Match { labels, vars, .. } = &ran
            && !self.matched.make_room(labels, vars)
        {
            ran = Ran::PastLimit("its labels and variables do not fit beside those of the other rules".to_owned());
        }
        let outcome = ran.outcome();
        if let Some(outcomes) = &mut self.outcomes {
            outcomes.push(RuleOutcome { owner: Arc::clone(&rule.owner), outcome, why: ran.why() });
        }
        if matches!(ran, Ran::Failed(_) | Ran::TemplateFailed(_) | Ran::PastLimit(_)) {
            self.fail(&rule.owner, ran.why(), !matches!(ran, Ran::Failed(_)));
        } else {
            self.matched.values.get_or_insert_default();
        }
        let mut statement = Draft { owner: Arc::clone(&rule.owner), ..Draft::default() };
        match ran {
            Ran::Match { labels, vars, is_complete } => {
                statement.values = self.values_of(rule, &labels);
                self.matched.add(labels.into_iter().chain(vars));
                self.matched.is_open |= !is_complete;
                if !is_complete {
                    statement.unknown.push(String::new());
                }
                self.limit_keys(&mut statement);
            }
            Ran::NoMatch(_) | Ran::Failed(_) => return outcome,
            // Later rules go on as they do in NFD, and what this one had set stays.
            Ran::TemplateFailed(_) => statement.unknown = rule.names.could_give(),
            Ran::Unknown(_) | Ran::PastLimit(_) | Ran::Refused(_) => {
                self.matched.add_unknown(&rule.names.matched);
                statement.is_refused = matches!(ran, Ran::Refused(_));
                statement.unknown = rule.names.could_give();
                // A refused rule may no longer name what it had set.
                statement.unknown.extend(statement.is_refused.then(String::new));
            }
        }
        self.statements.push(statement);
        outcome
    }

    fn values_of(&mut self, rule: &Rule, labels: &Pairs) -> Vec<(Key, String)> {
        if rule.owner.follows_config() {
            return self.plain_labels(labels, &rule.owner);
        }
        let others = rule.compiled.iter().flat_map(|compiled| compiled.others.clone());
        with_prefix(Output::Label, labels).chain(others).collect()
    }

    /// Each kind of key has room of its own, so that no number of labels costs a node its taint.
    fn limit_keys(&mut self, statement: &mut Draft) {
        let kinds: BTreeSet<_> = statement.values.iter().map(|(key, _)| key.output).collect();
        for kind in kinds {
            let count = statement.values.iter().filter(|(key, _)| key.output == kind).count();
            let room = if count <= FEW_KEYS { MAX_KEYS_OF_A_KIND } else { MAX_KEYS_OF_A_KIND / 2 };
            let used = self.keys_by_kind.entry(kind).or_default();
            if *used + count <= room {
                *used += count;
            } else {
                statement.values.retain(|(key, _)| key.output != kind);
                statement.unknown = vec![String::new()];
                let why = format!("its {count} keys do not fit, since one Node may have {MAX_NODE_KEYS}");
                self.fail(&statement.owner, why, true);
            }
        }
    }

    fn fail(&mut self, owner: &Arc<Owner>, why: String, leaves_unknown: bool) {
        self.add_problem(Problem { owner: Arc::clone(owner), key: None, why, leaves_unknown });
    }

    fn leave_out(&mut self, key: &Key, owner: &Arc<Owner>, why: String) {
        let key = Some(Key::new(key.output, excerpt(&key.name, 320)));
        self.add_problem(Problem { owner: Arc::clone(owner), key, why, leaves_unknown: false });
    }

    /// Keys that are left out and rules that fail each have their own room, so that neither hides the other.
    fn add_problem(&mut self, problem: Problem) {
        let alike = self.summary.problems.iter().filter(|other| other.key.is_some() == problem.key.is_some());
        if alike.count() < MAX_PROBLEMS {
            self.summary.problems.push(problem);
        }
    }

    /// Looks up the `@` values, and leaves out what may not be written.
    pub fn finish(mut self, settings: &Settings) -> Evaluation {
        // As in NFD, the last value counts even if it is then left out.
        let mut left_out = BTreeSet::new();
        let mut statements = Vec::new();
        while let Some(mut statement) = self.statements.pop() {
            for (key, text) in std::mem::take(&mut statement.values) {
                match self.value(&key, text, settings) {
                    _ if left_out.contains(&key) => {}
                    Ok(Some(value)) => statement.values.push((key, value)),
                    Ok(None) => statement.unknown.push(key.name),
                    Err(why) => {
                        self.leave_out(&key, &statement.owner, why);
                        left_out.insert(key);
                    }
                }
            }
            statement.values.sort_unstable();
            statement.values.dedup_by(|later, earlier| later.0 == earlier.0);
            let Draft { owner, values, unknown, is_refused } = statement;
            if !values.is_empty() || !unknown.is_empty() {
                let mut entries = Vec::with_capacity(values.len());
                entries.extend(values.into_iter().map(|(key, value)| Arc::new(Entry { key, value })));
                statements.push(Arc::new(Statement { owner, entries, unknown, is_refused }));
            }
        }
        statements.reverse();
        statements.shrink_to_fit();
        Evaluation { statements, summary: Arc::new(self.summary) }
    }

    /// None if the value is unknown.
    fn value(&self, key: &Key, text: String, settings: &Settings) -> Result<Option<String>, String> {
        let path = text.strip_prefix('@').filter(|_| matches!(key.output, Output::Label | Output::Resource));
        let text = match path.map(|path| self.features.attribute(path, &self.matched)) {
            None => text,
            Some(Fact::Known(found)) => found,
            Some(Fact::Absent) => return Err(format!("the node has no {}", excerpt(&text, 80))),
            Some(Fact::Unknown | Fact::NotAsked) => return Ok(None),
        };
        permitted::check(key, &text, settings)?;
        permitted::value(key, &text).map(Some)
    }
}
