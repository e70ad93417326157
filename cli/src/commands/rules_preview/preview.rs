//! What a preview shows, and its warnings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodevouch_api::owned_keys::Key;
use nodevouch_api::report::Fact;
use nodevouch_api::settings::Settings;
use nodevouch_api::status::NfdProblem;
use nodevouch_engine::evidence::{Inventory, NodeRecord};
use nodevouch_engine::nfd::{self, FeatureRule};
use nodevouch_engine::ownership::{Counts, OnNode, RuleCounts};
use nodevouch_engine::rules::{Operand, Rule, Subject};
use serde::Serialize;

use super::changes::{self, Change, State};
use crate::output::{Colour, Page};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub accepted: bool,
    code: Option<String>,
    message: Option<String>,
    matched: usize,
    not_matched: usize,
    unknown: usize,
}

#[derive(Serialize)]
pub struct Warning {
    pub code: &'static str,
    pub rule: String,
    pub message: String,
}

#[derive(Default, Serialize)]
pub struct Preview {
    pub rules: Vec<Summary>,
    /// The rules that `--prune` deletes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deleted: Vec<String>,
    pub changes: Vec<Change>,
    pub warnings: Vec<Warning>,
}

impl Preview {
    /// `new` has the names of the rules in the files.
    pub fn new(
        before: &State,
        after: &State,
        new: &BTreeSet<String>,
        deleted: Vec<String>,
        inventory: Option<&Inventory>,
    ) -> Self {
        let (State { review, records, .. }, settings) = (after, &*after.catalog.settings);
        let mut preview = Self { changes: changes::caused(before, after, new), deleted, ..Self::default() };
        let subjects: Vec<_> = records.iter().map(|record| Subject::of(record)).collect();
        for (name, rule) in review.set.rules.accepted().filter(|(name, _)| new.contains(*name)) {
            preview.warn_of_terms(name, rule, inventory);
            if !subjects.is_empty() {
                preview.warn_of_unreported(name, rule, &subjects);
            }
        }
        preview.warn_of_brakes(before, after, new);
        // A new rule can have an old one refused too, by writing a key that the old one reads.
        let was_accepted = |name: &String| before.review.set.rules.0.get(name).is_some_and(Result::is_ok);
        for (name, rule) in review
            .set
            .rules
            .0
            .iter()
            .filter(|(name, rule)| new.contains(*name) || (rule.is_err() && was_accepted(name)))
        {
            let refusal = rule.as_ref().err().map(|why| (format!("{:?}", why.code), why.message.clone()));
            preview.add_rule(name, &review.counts, refusal);
        }
        for object in review.set.nfd.iter().flat_map(|rules| rules.catalog.objects.values()).map(|object| &object.rule)
        {
            let name = object.owner.object_name();
            if new.contains(&name) {
                let refusal = preview.warn_of_nfd_rule(object, records, settings);
                preview.add_rule(&name, &review.counts, refusal);
            }
        }
        preview
    }

    /// `refusal` has a code and a message.
    fn add_rule(&mut self, name: &str, counts: &Counts, refusal: Option<(String, String)>) {
        let RuleCounts { matched, not_matched, unknown, conflicts, first_invalid, .. } =
            counts.rules.get(name).cloned().unwrap_or_default();
        for ((key, winner), nodes) in conflicts {
            self.warn("Conflict", name, format!("loses {key} to the rule {winner} on {nodes} nodes"));
        }
        if let Some(OnNode { node, what }) = first_invalid {
            self.warn("InvalidValue", name, format!("gives {node} no {what}"));
        }
        let (accepted, (code, message)) = (refusal.is_none(), refusal.unzip());
        self.rules.push(Summary { name: name.to_owned(), accepted, code, message, matched, not_matched, unknown });
    }

    /// Gives the code and the message of its refusals, if it has any.
    fn warn_of_nfd_rule(
        &mut self,
        object: &FeatureRule,
        records: &[Arc<NodeRecord>],
        settings: &Settings,
    ) -> Option<(String, String)> {
        let (name, problems) = (object.owner.object_name(), nfd::problems(object, "", Vec::new(), settings));
        let (dropped, refused): (Vec<_>, Vec<_>) =
            problems.into_iter().partition(|found| found.code == NfdProblem::DROPPED);
        for problem in dropped {
            self.warn(NfdProblem::DROPPED, &name, format!("names a key that it cannot set: {}", problem.message));
        }
        let not_asked = records
            .iter()
            .filter_map(|record| record.report())
            .filter(|report| !report.answers(&object.cost.wanted))
            .count();
        if not_asked > 0 {
            let message = format!(
                "reads features that {not_asked} agents have not been asked for yet; they are unknown there until the \
                 rule is applied and the agents next report"
            );
            self.warn("NotAskedYet", &name, message);
        }
        let messages: Vec<_> = refused.iter().map(|problem| problem.message.as_str()).collect();
        refused.first().map(|first| (first.code.clone(), messages.join("; ")))
    }

    fn warn(&mut self, code: &'static str, rule: &str, message: String) {
        self.warnings.push(Warning { code, rule: rule.to_owned(), message });
    }

    /// A NodeMachine can engage the brake of a rule that is not in the files.
    fn warn_of_brakes(&mut self, before: &State, after: &State, new: &BTreeSet<String>) {
        let (earlier, brakes) = (before.brakes(), after.brakes());
        for name in brakes.engaged_names().filter(|name| new.contains(*name) || earlier.engaged(name).is_none()) {
            let count = brakes.engaged(name).map_or(0, |engaged| engaged.harmed_nodes);
            let message = format!("would leave {count} nodes or give them a NoExecute taint, which engages the brake");
            self.warn("MassRemoval", name, message);
        }
    }

    fn warn_of_terms(&mut self, name: &str, rule: &Rule, inventory: Option<&Inventory>) {
        for term in rule.terms().filter(|term| term.misses_nodes_with_none()) {
            let message = format!(
                "has the term {term}, which fails on a node with no such device. Add an alternative with DoesNotExist"
            );
            self.warn("MissesNodesWithNone", name, message);
        }
        let Some(inventory) = inventory else { return };
        let attributes = rule
            .operands()
            .filter_map(|operand| if let Operand::Inventory(name) = operand { Some(name) } else { None });
        for attribute in attributes.collect::<BTreeSet<_>>() {
            if inventory.entries().values().all(|entry| entry.spec.attributes.get(attribute).is_none()) {
                self.warn(
                    "AttributeNotListed",
                    name,
                    format!("reads the attribute {attribute}, which no NodeMachine has; check its spelling"),
                );
            }
        }
    }

    fn warn_of_unreported(&mut self, name: &str, rule: &Rule, subjects: &[Subject<'_>]) {
        let of_reports = rule.operands().filter(|operand| {
            matches!(operand, Operand::Fact(_) | Operand::Devices(..) | Operand::Condition(_) | Operand::Boot(_))
        });
        for (what, operand) in of_reports.map(|operand| (operand.to_string(), operand)).collect::<BTreeMap<_, _>>() {
            let readings: Vec<_> = subjects.iter().map(|subject| operand.read(subject)).collect();
            let not_asked = readings.iter().filter(|reading| **reading == Fact::NotAsked).count();
            if not_asked > 0 {
                let message = format!(
                    "reads the {what}, which {not_asked} agents have not been asked for yet; it is unknown there \
                     until the rule is applied and they next report"
                );
                self.warn("NotAskedYet", name, message);
            } else if !readings.iter().any(|reading| matches!(reading, Fact::Known(_))) {
                let cause = if matches!(operand, Operand::Boot(_)) {
                    "it needs measured boot, and `kubectl nodevouch explain NODE` says why a node has no boot values"
                } else if readings.iter().all(Fact::is_unknown) {
                    "it is unknown on each, for want of a report or of a source that the agent can read"
                } else {
                    "it is absent, so check its spelling"
                };
                self.warn("FactNotReported", name, format!("reads the {what}, which no node reports; {cause}"));
            }
        }
    }

    /// With `is_alone` there is no node to count.
    pub fn page(&self, is_alone: bool) -> Page {
        let mut page = Page::default();
        for Summary { name, code, message, matched, not_matched, unknown, .. } in &self.rules {
            match code.as_ref().zip(message.as_ref()) {
                Some((code, message)) => {
                    page.coloured(Colour::Red, format!("rule {name} is refused: {code}: {message}"))
                }
                None if is_alone => page.line(format!("rule {name} is accepted")),
                None => page
                    .line(format!("rule {name}: {matched} nodes match, {not_matched} do not, {unknown} are unknown")),
            }
        }
        if is_alone {
            return page;
        }
        for name in &self.deleted {
            page.coloured(Colour::Red, format!("rule {name} is deleted"));
        }
        for Change { node, output, key, from, to } in &self.changes {
            let key = Key::new(*output, key);
            match (from, to) {
                (Some(from), Some(to)) => page.coloured(Colour::Yellow, format!("~ {node} {key}={from} -> {to}")),
                (Some(from), None) => page.coloured(Colour::Red, format!("- {node} {key}={from}")),
                (None, to) => {
                    page.coloured(Colour::Green, format!("+ {node} {key}={}", to.as_deref().unwrap_or_default()))
                }
            }
        }
        let count = |from: bool, to: bool| {
            self.changes.iter().filter(|change| (change.from.is_some(), change.to.is_some()) == (from, to)).count()
        };
        page.line(format!(
            "{} added, {} changed, {} removed",
            count(false, true),
            count(true, true),
            count(true, false)
        ));
        page
    }
}
