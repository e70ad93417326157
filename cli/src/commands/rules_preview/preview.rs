//! The changes and warnings of a preview.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::report::Fact;
use nodevouch_api::settings::{BrakeSettings, Settings};
use nodevouch_api::status::NfdProblem;
use nodevouch_engine::brake::Brakes;
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::nfd::{self, FeatureRule};
use nodevouch_engine::ownership::{Counts, OnNode, RuleCounts};
use nodevouch_engine::plan::{Catalog, Review, plan_with_fates};
use nodevouch_engine::rules::{Operand, Rule, Subject};
use serde::Serialize;

use crate::output::{Colour, Page};

#[derive(Serialize)]
pub struct Change {
    pub node: String,
    output: Output,
    key: String,
    from: Option<String>,
    to: Option<String>,
}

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
    pub changes: Vec<Change>,
    pub warnings: Vec<Warning>,
}

impl Preview {
    /// `new` has the names of the rules in the files.
    pub fn new(
        catalog: &Catalog,
        review: &Review,
        new: &BTreeSet<String>,
        records: &[NodeRecord],
        now: SystemTime,
    ) -> Self {
        let (mut preview, settings) = (Self::default(), &*catalog.settings);
        for record in records {
            preview.add_changes(review, record, settings, now);
        }
        let subjects: Vec<_> = records.iter().map(Subject::of).collect();
        for (name, rule) in review.set.rules.accepted().filter(|(name, _)| new.contains(*name)) {
            preview.warn_of_unreported(name, rule, &subjects);
        }
        let mut brakes = Brakes::new(settings.brake, &BTreeMap::new());
        review.apply_to(&mut brakes, catalog, now);
        // A new rule can have an old one refused too, by writing a key that the old one reads.
        for (name, rule) in review.set.rules.0.iter().filter(|(name, rule)| new.contains(*name) || rule.is_err()) {
            let refusal = rule.as_ref().err().map(|why| (format!("{:?}", why.code), why.message.clone()));
            preview.add_rule(name, &review.counts, refusal, &brakes);
        }
        for object in review.set.nfd.iter().flat_map(|rules| rules.catalog.objects.values()).map(|object| &object.rule)
        {
            let name = object.owner.object_name();
            if new.contains(&name) {
                let refusal = preview.warn_of_nfd_rule(object, records, settings);
                preview.add_rule(&name, &review.counts, refusal, &brakes);
            }
        }
        preview
    }

    /// `refusal` has a code and a message.
    fn add_rule(&mut self, name: &str, counts: &Counts, refusal: Option<(String, String)>, brakes: &Brakes) {
        let RuleCounts { matched, not_matched, unknown, conflicts, first_invalid, .. } =
            counts.rules.get(name).cloned().unwrap_or_default();
        for ((key, winner), nodes) in conflicts {
            self.warn("Conflict", name, format!("loses {key} to the rule {winner} on {nodes} nodes"));
        }
        if let Some(OnNode { node, what }) = first_invalid {
            self.warn("InvalidValue", name, format!("gives {node} no {what}"));
        }
        if let Some(count) = brakes.engaged(name).map(|engaged| engaged.harmed_nodes) {
            let message = format!("would leave {count} nodes or give them a NoExecute taint, which engages the brake");
            self.warn("MassRemoval", name, message);
        }
        let (accepted, (code, message)) = (refusal.is_none(), refusal.unzip());
        self.rules.push(Summary { name: name.to_owned(), accepted, code, message, matched, not_matched, unknown });
    }

    /// Gives the code and the message of its refusals, if it has any.
    fn warn_of_nfd_rule(
        &mut self,
        object: &FeatureRule,
        records: &[NodeRecord],
        settings: &Settings,
    ) -> Option<(String, String)> {
        let (name, problems) = (object.owner.object_name(), nfd::problems(object, "", Vec::new(), settings));
        let (dropped, refused): (Vec<_>, Vec<_>) =
            problems.into_iter().partition(|found| found.code == NfdProblem::DROPPED);
        for problem in dropped {
            self.warn(NfdProblem::DROPPED, &name, format!("names a key that it cannot set: {}", problem.message));
        }
        let not_asked =
            records.iter().filter_map(NodeRecord::report).filter(|report| !report.answers(&object.cost.wanted)).count();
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

    fn add_changes(&mut self, review: &Review, record: &NodeRecord, settings: &Settings, now: SystemTime) {
        let mut no_brakes = Brakes::new(BrakeSettings { enabled: false, ..settings.brake }, &BTreeMap::new());
        let start = self.changes.len();
        plan_with_fates(&review.set, record, &mut no_brakes, now, |fate| {
            if fate.changes() {
                self.changes.push(Change {
                    node: record.node.name.clone(),
                    output: fate.key.output,
                    key: fate.key.name.clone(),
                    from: fate.current.map(str::to_owned),
                    to: fate.wanted().map(str::to_owned),
                });
            }
        });
        self.changes[start..].sort_by(|a, b| (a.output, &a.key).cmp(&(b.output, &b.key)));
    }

    fn warn_of_unreported(&mut self, name: &str, rule: &Rule, subjects: &[Subject<'_>]) {
        let of_reports = rule.operands().filter(|operand| matches!(operand, Operand::Fact(_) | Operand::Devices(..)));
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
                let cause = if readings.iter().all(Fact::is_unknown) {
                    "it is unknown on each, for want of a report or of a source that the agent can read"
                } else {
                    "it is absent, so check its spelling"
                };
                self.warn("FactNotReported", name, format!("reads the {what}, which no node reports; {cause}"));
            }
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        for Summary { name, code, message, matched, not_matched, unknown, .. } in &self.rules {
            match code.as_ref().zip(message.as_ref()) {
                Some((code, message)) => {
                    page.coloured(Colour::Red, format!("rule {name} is refused: {code}: {message}"))
                }
                None => page
                    .line(format!("rule {name}: {matched} nodes match, {not_matched} do not, {unknown} are unknown")),
            }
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
