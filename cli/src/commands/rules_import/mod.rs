//! `rules import`: rules that take Node Feature Discovery's labels over. None is printed that is known to change one.

mod adoption;
mod nfd_devices;
mod nfd_labels;
mod nfd_operators;
mod nfd_rules;
mod nfd_terms;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use kube::ResourceExt;
use nodevouch_api::nfd::{PREFIX, crd};
use nodevouch_api::owned_keys::{DeletionPolicy, Key, Output, OwnedKeys};
use nodevouch_api::report::is_under;
use nodevouch_api::rule::{NodeLabelRule, RuleObject, RuleSpec};
use nodevouch_client::FEATURE_RULES;
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::ownership::NodeState;
use nodevouch_engine::plan::rule_set;
use nodevouch_engine::rules::{MAX_RULES, Outcome, RefusalCode, Subject, compile};
use serde::Deserialize;
use serde_json::{Value, json};

use self::adoption::adopting_last;
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::{Files, Source, items, text};
use crate::installation::permissive_settings;
use crate::nfd::set_by_nfd;
use crate::nodes::record;
use crate::output::{manifests, note, some_of};
use crate::rules::catalog;

/// Rules, and what they stand for.
struct Candidate {
    origin: String,
    name: String,
    specs: std::result::Result<Vec<RuleSpec>, String>,
    keys: Vec<Key>,
}

pub fn run(flags: &Flags) -> Result<bool> {
    // NodeFeatureRules can be converted with no Nodes to check them against.
    let source =
        &if flags.filename.is_empty() { Source::connect(flags)? } else { Source::Files(Files::read(&flags.filename)?) };
    let (nodes, reports) = source.nodes_and_reports("")?;
    let records: Vec<_> = nodes.iter().map(|node| record(node, &reports)).collect();
    let subjects: Vec<_> = records.iter().map(Subject::of).collect();
    let unchecked: Vec<_> =
        subjects.iter().filter(|subject| subject.report.is_none()).map(|subject| subject.node.name()).collect();
    if nodes.is_empty() {
        note("there are no Nodes, so the rules could not be checked; preview them before you apply them");
    } else if !unchecked.is_empty() {
        note(format!(
            "with no report from {}, the rules could not be checked there; run this again once every agent has \
             reported",
            some_of(&unchecked, 5)
        ));
    }
    let reported: BTreeSet<_> =
        subjects.iter().filter_map(|subject| subject.report).flat_map(|report| report.facts.keys()).collect();
    let mut values = BTreeMap::<_, BTreeSet<_>>::new();
    for node in &nodes {
        let keys: BTreeSet<_> = set_by_nfd(node).collect();
        for (key, value) in node.labels.iter().filter(|(key, _)| keys.contains(&Key::new(Output::Label, *key))) {
            values.entry(key).or_default().insert(value);
        }
    }
    let mut candidates = from_feature_rules(source);
    values.retain(|key, _| !candidates.iter().any(|candidate| candidate.keys.contains(&Key::new(Output::Label, *key))));
    candidates.extend(values.iter().map(|(key, values)| Candidate {
        origin: (*key).to_owned(),
        name: key.strip_prefix(PREFIX).unwrap_or(key).to_owned(),
        specs: nfd_labels::rules(key, values, &reported).ok_or_else(|| "no fact of ours gives it".to_owned()),
        keys: vec![Key::new(Output::Label, *key)],
    }));

    let mut taken = BTreeSet::new();
    let mut built: Vec<_> = candidates.iter().map(|candidate| objects(candidate, &mut taken)).collect();
    check_against_nodes(&candidates, &mut built, &records);
    for (candidate, why) in
        candidates.iter().zip(&built).filter_map(|(candidate, built)| Some((candidate, built.as_ref().err()?)))
    {
        note(format!("not covered: {}: {why}", candidate.origin));
    }
    let printed = adopting_last(built.into_iter().flatten().flatten().collect());
    if candidates.is_empty() {
        note(format!("no Node has a label under {PREFIX}, and there is no NodeFeatureRule"));
    } else if printed.len() > MAX_RULES {
        note(format!(
            "these {} rules are over the limit of {MAX_RULES}; apply only those whose labels are in use",
            printed.len()
        ));
    }
    note_needs(&printed, &subjects);
    manifests(flags, &Vec::from_iter(printed.iter().map(manifest)));
    Ok(!printed.is_empty())
}

/// It spells out `adopt: false`, which shows the rules that wait.
fn manifest(rule: &NodeLabelRule) -> Value {
    let mut object = json!(rule);
    object["spec"]["adopt"] = rule.spec.adopt.into();
    object
}

/// Says what the rules need of the installation, and which of them could not be checked.
fn note_needs(rules: &[NodeLabelRule], subjects: &[Subject<'_>]) {
    let specs = || rules.iter().map(|rule| &rule.spec);
    let written: [(_, BTreeSet<_>); 3] = [
        ("taints", specs().flat_map(|spec| &spec.taints).map(|taint| &*taint.key).collect()),
        ("annotations", specs().flat_map(|spec| spec.annotations.keys()).map(String::as_str).collect()),
        ("resources", specs().flat_map(|spec| spec.extended_resources.keys()).map(String::as_str).collect()),
    ];
    for (value, names) in written.into_iter().filter(|(_, names)| !names.is_empty()) {
        note(format!("the chart's writable.{value} must allow {}", Vec::from_iter(names).join(", ")));
    }
    let (mut facts, mut unchecked) = (BTreeSet::new(), Vec::new());
    for rule in rules {
        let Ok(compiled) = compile(&json!(rule.spec), &permissive_settings()) else { continue };
        facts.extend(compiled.wanted().facts);
        if subjects.iter().any(|subject| subject.report.is_some() && compiled.outcome(subject) == Outcome::Unknown) {
            unchecked.push(rule.name_any());
        }
    }
    if facts.iter().any(|fact| is_under(fact, "kernel.builtin")) {
        note("set the chart's agent.mountModules, so that agents see every module that is built into the kernel");
    }
    if !unchecked.is_empty() {
        note(format!(
            "not checked on every node, because an agent cannot read what they need or has not been asked for it: {}",
            some_of(&unchecked, 5)
        ));
    }
}

fn from_feature_rules(source: &Source) -> Vec<Candidate> {
    let objects = match source.list_as::<Value>(FEATURE_RULES, "", "") {
        Err(Error::Missing(_)) => Vec::new(),
        objects => {
            objects.inspect_err(|error| note(format!("not covered: any NodeFeatureRule: {error}"))).unwrap_or_default()
        }
    };
    let mut candidates = Vec::new();
    for (object, entry) in objects.iter().flat_map(|object| {
        items(&object["spec"]["rules"]).iter().map(move |entry| (text(&object["metadata"]["name"]), entry))
    }) {
        // Each is read by itself, so that one which does not parse costs no other.
        let origin = format!("NodeFeatureRule {object}, rule \"{}\"", text(&entry["name"]));
        let rule = crd::RuleSpec::deserialize(entry).unwrap_or_else(|error| {
            note(format!("not covered: {origin}: {error}"));
            crd::RuleSpec::default()
        });
        for part in nfd_rules::unsupported(&rule) {
            note(format!("not covered: {origin}: its {part}"));
        }
        let keys = nfd_rules::keys(&rule);
        if !keys.is_empty() {
            let (name, specs) = (format!("{object}-{}", rule.name), nfd_rules::convert(&rule).map(|spec| vec![spec]));
            let listed: Vec<_> = keys.iter().map(Key::to_string).collect();
            candidates.push(Candidate { origin: format!("{origin} ({})", listed.join(", ")), name, specs, keys });
        }
    }
    candidates
}

type Built = std::result::Result<Vec<NodeLabelRule>, String>;

fn objects(candidate: &Candidate, taken: &mut BTreeSet<String>) -> Built {
    // A name has at most 253 characters, with room here for a number.
    let stem: String = format!("nfd-{}", candidate.name).chars().take(240).collect();
    let base = stem
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
        .to_lowercase();
    let object = |spec: &RuleSpec| {
        // Orphan, so that going back to NFD is deleting these rules.
        let mut spec = RuleSpec { adopt: true, deletion_policy: DeletionPolicy::Orphan, ..spec.clone() };
        // NFD believes nodes too, so such a key is no weaker than it was.
        spec.trust_node_claims = compile(&json!(spec), &permissive_settings())
            .is_err_and(|refusal| refusal.code == RefusalCode::NeedsTrustNodeClaims);
        compile(&json!(spec), &permissive_settings()).map_err(|refusal| refusal.to_string())?;
        let mut names = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}-{number}")));
        let name = names.find(|name| taken.insert(name.clone()));
        Ok(NodeLabelRule::new(&name.unwrap_or_default(), spec))
    };
    candidate.specs.as_ref()?.iter().map(object).collect()
}

/// Tries the rules on the real nodes. Dropping one can spoil another that shares its key, so it goes on until none is dropped.
fn check_against_nodes(candidates: &[Candidate], built: &mut [Built], records: &[NodeRecord]) {
    loop {
        let objects: Vec<RuleObject> =
            built.iter().flatten().flatten().filter_map(|object| serde_json::from_value(json!(object)).ok()).collect();
        let catalog = catalog(objects, &permissive_settings().into(), "");
        let set = rule_set(&catalog, &OwnedKeys::new(), &[], &[], SystemTime::now());
        let (mut differs, mut gains) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for record in records {
            let (node, state) = (&*record.node, NodeState::new(record, None));
            for fate in set.resolve(&state, node, |_| true).fates.iter().filter(|fate| fate.changes()) {
                if fate.current.is_some() {
                    differs.entry(fate.key.clone()).or_default().push(node.name());
                } else {
                    gains.insert(node.name());
                }
            }
        }
        let lost: BTreeSet<_> = candidates
            .iter()
            .zip(&*built)
            .filter(|(_, built)| built.is_err())
            .flat_map(|(candidate, _)| &candidate.keys)
            .collect();
        let mut dropped = false;
        for (candidate, built) in candidates.iter().zip(&mut *built).filter(|(_, built)| built.is_ok()) {
            let changes = |key: &Key| {
                Some(format!("our facts would change or remove {key} on {}", some_of(differs.get(key)?, 5)))
            };
            let shares = |key: &Key| lost.contains(key).then(|| format!("a rule that is not covered writes {key} too"));
            if let Some(why) = candidate.keys.iter().find_map(|key| changes(key).or_else(|| shares(key))) {
                (*built, dropped) = (Err(why), true);
            }
        }
        if !dropped {
            if !gains.is_empty() {
                note(format!("these rules would also add what NFD has not, on {}", some_of(&Vec::from_iter(gains), 5)));
            }
            return;
        }
    }
}
