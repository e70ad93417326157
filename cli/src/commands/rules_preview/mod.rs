//! `rules preview`: what the controller would do with these rules beside the cluster's, by its own code.

mod preview;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::machine::NodeMachine;
use nodevouch_api::nfd::object::FeatureObject;
use nodevouch_api::nfd::rule_name;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::owned_keys::Output;
use nodevouch_api::rule::RuleObject;
use nodevouch_client::{FEATURE_OBJECTS, FEATURE_RULES, Kind, Object};
use nodevouch_engine::nfd::{self, FeatureRuleObject};
use nodevouch_engine::plan::{review, rule_set};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::preview::{Preview, Warning};
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::{Files, Source, text};
use crate::installation::{Installation, permissive_settings};
use crate::nodes::records_with_inventory;
use crate::output::{note, some_of, structured};
use crate::rules::ClusterRules;

pub fn run(flags: &Flags) -> Result<bool> {
    let files = Files::read(&flags.filename)?;
    let (new, new_nfd) = (rules_in(&files)?, objects_in::<FeatureRuleObject>(&files, FEATURE_RULES)?);
    let own_names = new.iter().map(|rule| rule.metadata.name.clone());
    let names: BTreeSet<_> = own_names.chain(new_nfd.iter().map(|rule| rule_name(&rule.metadata.name))).collect();
    let new_objects = objects_in::<FeatureObject>(&files, FEATURE_OBJECTS)?;
    if (names.is_empty() && new_objects.is_empty()) || names.contains("") || names.contains(&rule_name("")) {
        return Err(Error::Input(
            "pass NodeLabelRules, NodeFeatureRules or NodeFeatures, each with a name, with -f FILE".to_owned(),
        ));
    }
    // With Nodes among the files, they stand in for the cluster.
    let source = if files.nodes.is_empty() { Source::connect(flags)? } else { Source::Files(files) };
    let (nodes, reports) = source.nodes_and_reports("")?;
    if let Err(error) = &reports {
        note(format!("every fact is taken as unknown: {error}"));
    }
    let old = source.list::<RuleObject>("", "").unwrap_or_else(|error| {
        note(format!("the cluster's own rules are left out: {error}"));
        Vec::new()
    });
    let installation = Installation::find(flags, &source);
    let published = installation.status().map(|status| status.settings);
    let mut settings = published.clone().unwrap_or_else(|_| permissive_settings());
    let has_nfds_kinds = !new_nfd.is_empty() || !new_objects.is_empty();
    if has_nfds_kinds && !settings.writes_nfd_keys() {
        note("the controller is not known to run with --nfd; this shows what it would do with it");
        settings.nfd.get_or_insert_default().compare_only = false;
    }
    settings.nfd.take_if(|nfd| nfd.compare_only);
    let (mut records, now) = (records_with_inventory(&source, &nodes, &reports, &settings), SystemTime::now());
    let was_accepted = |rule: &RuleObject| rule.status.condition("Accepted").is_some_and(|accepted| accepted.is_true());
    let mut rules = ClusterRules::new(&installation, &source, settings, old, was_accepted);
    rules.end_delays();
    let before = rule_set(&rules.catalog(now)?, &rules.stored.keys, &records, &[], now);

    rules.read_feature_rules(&source)?;
    rules.rules.extend(new.into_iter().map(|rule| (rule.metadata.name.clone(), rule)));
    rules.feature_rules.extend(new_nfd.into_iter().map(|object| (object.metadata.name.clone(), object)));
    let mut refused_objects = Vec::new();
    if let Some(nfd) = &rules.settings.nfd {
        let new_names: Vec<_> = new_objects.iter().map(FeatureObject::full_name).collect();
        for object in new_objects {
            rules.objects.add(object, &nfd.config);
        }
        for (name, why) in rules.objects.refusals().filter(|(name, _)| new_names.contains(name)) {
            note(format!("LimitExceeded: the NodeFeature {name} is refused: {why}"));
            refused_objects.push(name.clone());
        }
    }
    rules.add_objects_to(&mut records);
    let catalog = rules.catalog(now)?;
    if let Some(set) = &catalog.nfd {
        nfd::RuleSet::evaluate_all(&Arc::downgrade(set), &records);
    }
    let after = review(&catalog, &rules.stored.keys, &records, &[], now);
    if let Err(error) = published
        && after.set.keys.keys().any(|key| key.output != Output::Label)
    {
        note(format!(
            "every key is taken as writable, because the controller's --writable flags are not known: {error}"
        ));
    }

    let mut preview = Preview::new(&catalog, &after, &names, &records, now);
    // One of the cluster's rules that is refused already is not these files' doing.
    preview.rules.retain(|rule| names.contains(&rule.name) || before.rules.0[&rule.name].is_ok());
    let selected: HashSet<_> =
        nodes.iter().filter(|node| flags.selects(|key| node.label(key))).map(|node| &node.name).collect();
    preview.changes.retain(|change| selected.contains(&change.node));
    let refused: Vec<_> = preview.rules.iter().filter(|rule| !rule.accepted).map(|rule| &rule.name).collect();
    if !structured(flags, &preview) {
        preview.page().print();
        for Warning { code, rule, message } in &preview.warnings {
            note(format!("{code}: the rule {rule} {message}"));
        }
        // In a long preview, the lines that say so have scrolled away.
        if !refused.is_empty() {
            note(format!("refused, as shown above: {}", some_of(&refused, 8)));
        }
    }
    Ok(refused.is_empty() && refused_objects.is_empty())
}

fn rules_in(files: &Files) -> Result<Vec<RuleObject>> {
    files.others.iter().try_for_each(check_type)?;
    // A status in a file says nothing about the spec beside it.
    let rules = objects_in::<RuleObject>(files, RuleObject::KIND)?;
    Ok(rules.into_iter().map(|rule| RuleObject { status: Default::default(), ..rule }).collect())
}

fn objects_in<T: DeserializeOwned>(files: &Files, Kind { kind, .. }: Kind) -> Result<Vec<T>> {
    let read = |object| T::deserialize(object).map_err(|error| Error::Input(format!("a {kind}: {error}")));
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
