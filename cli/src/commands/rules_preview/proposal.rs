//! What the files propose.

use std::collections::BTreeSet;

use nodevouch_api::machine::NodeMachine;
use nodevouch_api::nfd::object::FeatureObject;
use nodevouch_api::nfd::rule_name;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::rule::RuleObject;
use nodevouch_client::{FEATURE_OBJECTS, FEATURE_RULES, Kind, Object};
use nodevouch_engine::evidence::Inventory;
use nodevouch_engine::nfd::FeatureRuleObject;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::input::{Files, text};
use crate::output::note;
use crate::rules::ClusterRules;

pub struct Proposal {
    rules: Vec<RuleObject>,
    feature_rules: Vec<FeatureRuleObject>,
    objects: Vec<FeatureObject>,
    pub machines: Vec<NodeMachine>,
    /// Of the rules of both kinds.
    pub names: BTreeSet<String>,
}

impl Proposal {
    pub fn read(files: &Files) -> Result<Self> {
        let (rules, feature_rules) = (rules_in(files)?, objects_in::<FeatureRuleObject>(files, FEATURE_RULES)?);
        let own_names = rules.iter().map(|rule| rule.metadata.name.clone());
        let names: BTreeSet<_> =
            own_names.chain(feature_rules.iter().map(|rule| rule_name(&rule.metadata.name))).collect();
        let machines = objects_in::<NodeMachine>(files, NodeMachine::KIND)?;
        if names.contains("")
            || names.contains(&rule_name(""))
            || machines.iter().any(|machine| machine.name().is_empty())
        {
            return Err(nothing_to_preview());
        }
        Ok(Self { rules, feature_rules, objects: objects_in(files, FEATURE_OBJECTS)?, machines, names })
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.objects.is_empty() && self.machines.is_empty()
    }

    pub fn has_nfds_kinds(&self) -> bool {
        !self.feature_rules.is_empty() || !self.objects.is_empty()
    }

    /// Gives the names of the rules that it has deleted.
    pub fn prune(&self, rules: &mut ClusterRules) -> Vec<String> {
        let all = rules.rules.keys().cloned().chain(rules.feature_rules.keys().map(|name| rule_name(name)));
        let deleted = all.filter(|name| !self.names.contains(name)).collect();
        rules.rules.retain(|name, _| self.names.contains(name));
        rules.feature_rules.retain(|name, _| self.names.contains(&rule_name(name)));
        deleted
    }

    /// Tells whether every NodeFeature is taken.
    pub fn apply(self, rules: &mut ClusterRules, inventory: &mut Option<Inventory>) -> bool {
        for machine in self.machines {
            inventory.get_or_insert_default().put(machine);
        }
        rules.rules.extend(self.rules.into_iter().map(|rule| (rule.metadata.name.clone(), rule)));
        rules.feature_rules.extend(self.feature_rules.into_iter().map(|object| (object.metadata.name.clone(), object)));
        let Some(nfd) = &rules.settings.nfd else { return true };
        let names: Vec<_> = self.objects.iter().map(FeatureObject::full_name).collect();
        for object in self.objects {
            rules.objects.add(object, &nfd.config);
        }
        let mut are_all_taken = true;
        for (name, why) in rules.objects.refusals().filter(|(name, _)| names.contains(name)) {
            note(format!("LimitExceeded: the NodeFeature {name} is refused: {why}"));
            are_all_taken = false;
        }
        are_all_taken
    }
}

pub fn nothing_to_preview() -> Error {
    let kinds = "NodeLabelRules, NodeMachines, NodeFeatureRules or NodeFeatures";
    Error::Input(format!("pass {kinds}, each with a name, with -f FILE"))
}

fn rules_in(files: &Files) -> Result<Vec<RuleObject>> {
    files.others.iter().try_for_each(check_type)?;
    // A status in a file says nothing about the spec beside it.
    let rules = objects_in::<RuleObject>(files, RuleObject::KIND)?;
    Ok(rules.into_iter().map(|rule| RuleObject { status: Default::default(), ..rule }).collect())
}

fn objects_in<T: DeserializeOwned>(files: &Files, Kind { kind, .. }: Kind) -> Result<Vec<T>> {
    let read = |object: &Value| {
        T::deserialize(object)
            .map_err(|error| Error::Input(format!("the {kind} {}: {error}", text(&object["metadata"]["name"]))))
    };
    files.others.iter().filter(|object| object["kind"] == kind).map(read).collect()
}

/// A mistyped rule must not pass for some other object, and be left out.
fn check_type(object: &Value) -> Result<()> {
    let (kind, version, wanted) = (text(&object["kind"]), text(&object["apiVersion"]), RuleObject::KIND.api_version);
    let is_ours = version.starts_with("nodevouch") || kind.to_lowercase().starts_with("nodelabelrule");
    if is_ours
        && !([RuleObject::KIND.kind, NodeReport::KIND.kind, NodeMachine::KIND.kind].contains(&kind)
            && ["", wanted].contains(&version))
    {
        let name = text(&object["metadata"]["name"]);
        return Err(Error::Input(format!(
            "{name} is a {kind} of {version}, and a rule is a NodeLabelRule of {wanted}"
        )));
    }
    Ok(())
}
