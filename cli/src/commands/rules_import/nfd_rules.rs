//! One entry of a NodeFeatureRule's `spec.rules`, as a rule of ours.

use std::collections::BTreeMap;

use nodevouch_api::nfd::{PREFIX, crd};
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::rule::{RuleSpec, TaintSpec, TermSpec};

use super::nfd_devices::join_alike;
use super::nfd_terms::{attribute, both, features};

/// The names of what it has that ours cannot.
pub fn unsupported(rule: &crd::RuleSpec) -> impl Iterator<Item = &'static str> {
    let parts = [
        ("labelsTemplate", rule.labels_template.is_empty()),
        ("vars", rule.vars.is_empty()),
        ("varsTemplate", rule.vars_template.is_empty()),
    ];
    parts.into_iter().filter(|(_, is_empty)| !is_empty).map(|(name, _)| name)
}

fn with_prefix(key: &str) -> String {
    if key.contains('/') { key.to_owned() } else { format!("{PREFIX}{key}") }
}

fn taint_key(taint: &crd::TaintSpec) -> Key {
    Key::new(Output::Taint, format!("{}:{}", taint.key, taint.effect))
}

/// All that it sets, but for what a template makes.
pub fn keys(rule: &crd::RuleSpec) -> Vec<Key> {
    [
        (Output::Label, &rule.labels),
        (Output::Annotation, &rule.annotations),
        (Output::Resource, &rule.extended_resources),
    ]
    .into_iter()
    .flat_map(|(output, map)| map.keys().map(move |key| Key::new(output, with_prefix(key))))
    .chain(rule.taints.iter().map(taint_key))
    .collect()
}

fn literal(value: &str) -> Result<String, String> {
    if value.contains("${") { Err(format!("its value {value} would be read as a template")) } else { Ok(value.into()) }
}

/// NFD reads `@source.feature.element` as that element's value.
fn interpolated(value: &str) -> Result<String, String> {
    let Some(reference) = value.strip_prefix('@') else { return literal(value) };
    let fact = match reference.splitn(3, '.').collect::<Vec<_>>().as_slice() {
        [source, feature, element] => attribute(&format!("{source}.{feature}"), element),
        _ => None,
    };
    Ok(format!("${{fact:{}}}", fact.ok_or(format!("no fact has the value of {reference}"))?))
}

type Map = BTreeMap<String, String>;

fn map(field: &Map, value_of: fn(&str) -> Result<String, String>) -> Result<Map, String> {
    field.iter().map(|(key, value)| Ok((with_prefix(key), value_of(value)?))).collect()
}

fn taint(taint: &crd::TaintSpec) -> Result<TaintSpec, String> {
    let effect = serde_json::from_value(taint.effect.as_str().into());
    let effect = effect.map_err(|error| format!("its {}: {error}", taint_key(taint)))?;
    Ok(TaintSpec { key: taint.key.clone(), value: literal(&taint.value)?, effect })
}

pub fn convert(rule: &crd::RuleSpec) -> Result<RuleSpec, String> {
    let mut all = features(&rule.match_features)?;
    let any = rule.match_any.iter().map(|one| features(&one.match_features));
    let any = join_alike(any.collect::<Result<Vec<_>, _>>()?.concat());
    // What every alternative needs is said once.
    let common = if let [only] = all.as_mut_slice() { std::mem::take(only) } else { Vec::new() };
    let mut choices = if any.is_empty() { all } else { both(&all, &any)? };
    choices.dedup();
    let group = |terms: Vec<TermSpec>| TermSpec { r#match: terms, ..TermSpec::default() };
    let (r#match, match_any) = match choices.as_slice() {
        // An alternative with no terms holds everywhere.
        _ if choices.iter().any(Vec::is_empty) => (common, Vec::new()),
        [only] => ([common, only.clone()].concat(), Vec::new()),
        _ => (common, choices.into_iter().map(group).collect()),
    };
    Ok(RuleSpec {
        r#match,
        match_any,
        labels: map(&rule.labels, interpolated)?,
        annotations: map(&rule.annotations, literal)?,
        extended_resources: map(&rule.extended_resources, interpolated)?,
        taints: rule.taints.iter().map(taint).collect::<Result<_, _>>()?,
        ..RuleSpec::default()
    })
}
