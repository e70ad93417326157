//! Checks one rule by itself.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch::{Source, markers};
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::rule::{Field, MAX_OUTPUTS, MAX_TERMS, Operator, RuleSpec, TermSpec};
use nodevouch_api::settings::{Settings, is_reserved_by_kubernetes};
use nodevouch_api::syntax::is_label_key;
use nodevouch_api::text::excerpt;
use nodevouch_api::wanted::Wanted;
use serde::Deserialize;
use serde_json::Value;

use super::claims;
use super::operand::Operand;
use super::refusal::{Refusal, RefusalCode};
use super::rule::Rule;
use super::template::Template;
use super::term::Term;
use crate::outputs::{self, taint};

/// In one rule.
const MAX_REGEXES: usize = 16;

pub fn compile(spec: &Value, settings: &Settings) -> Result<Rule, Refusal> {
    let rule = parse(spec)?;
    rule.outputs.iter().try_for_each(|(key, template)| check_key(key, |value| template.could_give(value), settings))?;
    let is_decided_by_taints =
        |operand: &&Operand| operand.is_field(Field::Schedulable) || operand.is_field(Field::Endpoint);
    if rule.outputs.keys().any(|key| key.output == Output::Taint)
        && let Some(operand) = rule.operands().find(is_decided_by_taints)
    {
        return Err(Refusal::invalid(format!(
            "a rule that sets taints cannot read the {operand}, which taints decide"
        )));
    }
    if !settings.measured_boot && rule.operands().any(Operand::is_boot) {
        return Err(Refusal::invalid(
            "it reads boot values, which need the controller's --measured-boot (chart: measuredBoot.enabled)",
        ));
    }
    claims::check(&rule)?;
    Ok(rule)
}

/// What a rule reads of a report, or nothing if the rule is malformed.
pub fn wanted_by(spec: &Value) -> Wanted {
    parse(spec).map(|rule| rule.wanted()).unwrap_or_default()
}

/// The keys that a spec names, however broken the rest of it is.
pub fn named_keys(spec: &Value) -> BTreeSet<Key> {
    let maps =
        [(Output::Label, "labels"), (Output::Annotation, "annotations"), (Output::Resource, "extendedResources")];
    let in_maps = maps.into_iter().flat_map(|(output, field)| {
        spec[field].as_object().into_iter().flatten().take(MAX_OUTPUTS).map(move |(name, _)| Key::new(output, name))
    });
    let taint = |taint: &Value| Some(Key::taint(taint["key"].as_str()?, taint["effect"].as_str()?));
    let taints = spec["taints"].as_array().into_iter().flatten().take(MAX_OUTPUTS).filter_map(taint);
    in_maps.chain(taints).filter(|key| key.name.len() < 400).collect()
}

fn parse(spec: &Value) -> Result<Rule, Refusal> {
    let spec_digest = crate::digest::of(spec);
    let hint = if has_unquoted_value(spec, "") { "; put each number and each true or false in quotes" } else { "" };
    let spec = RuleSpec::deserialize(spec).map_err(|error| Refusal::invalid(format!("spec: {error}{hint}")))?;
    let groups: Vec<_> = spec.match_any.iter().map(terms_of_alternative).collect();
    let specs = || spec.r#match.iter().chain(groups.iter().copied().flatten());
    Refusal::limit(specs().map(|term| 1 + term.r#where.len()).sum(), MAX_TERMS, "terms")?;
    // Counted before they are compiled, which takes time.
    Refusal::limit(specs().map(count_regexes).sum(), MAX_REGEXES, "regular expressions")?;
    let terms = |specs: &[TermSpec]| specs.iter().map(Term::new).collect::<Result<Vec<_>, _>>();
    let mut rule = Rule {
        all: terms(&spec.r#match)?,
        alternatives: groups.iter().copied().map(terms).collect::<Result<_, _>>()?,
        outputs: BTreeMap::new(),
        adopt: spec.adopt,
        trusts_claims: spec.trust_node_claims,
        spec_digest,
    };
    let mut counts = BTreeMap::new();
    for (name, term) in specs().zip(rule.terms()).filter_map(|(spec, term)| Some((spec.name.as_deref()?, term))) {
        if counts.insert(name, term.operand.clone()).is_some() {
            return Err(Refusal::invalid(format!("two device terms have the name \"{}\"", excerpt(name, 80))));
        }
    }
    for (key, text) in output_texts(&spec)? {
        let template = Template::parse(key.output, text, &counts)
            .map_err(|refusal| Refusal { message: format!("{key}: {}", refusal.message), ..refusal })?;
        if rule.outputs.insert(key.clone(), template).is_some() {
            return Err(Refusal::invalid(format!("the {key} is given twice")));
        }
    }
    Ok(rule)
}

/// Whether YAML has read a value as a number or a boolean, where the spec needs text.
fn has_unquoted_value(value: &Value, field: &str) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(field, value)| has_unquoted_value(value, field)),
        Value::Array(items) => items.iter().any(|item| has_unquoted_value(item, field)),
        Value::Bool(_) => !["trustNodeClaims", "adopt", "brake"].contains(&field),
        other => other.is_number(),
    }
}

fn terms_of_alternative(alternative: &TermSpec) -> &[TermSpec] {
    let is_group = *alternative == TermSpec { r#match: alternative.r#match.clone(), ..TermSpec::default() };
    if is_group && !alternative.r#match.is_empty() { &alternative.r#match } else { std::slice::from_ref(alternative) }
}

fn count_regexes(term: &TermSpec) -> usize {
    let tests =
        term.r#where.iter().map(|test| (Some(test.operator), &test.values)).chain([(term.operator, &term.values)]);
    tests.filter(|(operator, _)| *operator == Some(Operator::Matches)).map(|(_, values)| values.len()).sum()
}

fn output_texts(spec: &RuleSpec) -> Result<Vec<(Key, &str)>, Refusal> {
    Refusal::limit(spec.taints.len(), MAX_OUTPUTS, "taints")?;
    let taints = spec.taints.iter();
    let mut all: Vec<_> =
        taints.map(|taint| (Key::taint(&taint.key, &format!("{:?}", taint.effect)), &*taint.value)).collect();
    for (output, map, what) in [
        (Output::Label, &spec.labels, "labels"),
        (Output::Annotation, &spec.annotations, "annotations"),
        (Output::Resource, &spec.extended_resources, "extended resources"),
    ] {
        Refusal::limit(map.len(), MAX_OUTPUTS, what)?;
        all.extend(map.iter().map(|(name, text)| (Key::new(output, name), text.as_str())));
    }
    if all.is_empty() {
        Err(Refusal::invalid("it sets no label, taint, annotation or extended resource"))
    } else {
        Ok(all)
    }
}

/// Whether a rule may write this key. `could_give` tells whether it could give a taint a certain value.
pub fn check_key(key: &Key, could_give: impl Fn(&str) -> bool, settings: &Settings) -> Result<(), Refusal> {
    let is_taint = key.output == Output::Taint;
    let name = if is_taint { taint::split(&key.name).0 } else { &key.name };
    if !is_label_key(name) {
        return Err(Refusal::invalid(format!("\"{}\" is not a valid key", excerpt(name, 120))));
    }
    let mut role_taints = markers().iter().filter(|marker| marker.source == Source::Taint && marker.key == name);
    let reserved = if is_taint && name == settings.startup_taint {
        Some("it is the startup taint")
    } else if is_taint && role_taints.any(|marker| marker.value.is_none_or(&could_give)) {
        Some("it marks a role")
    } else if key.output != Output::Label && is_reserved_by_kubernetes(name) {
        Some("it is in a domain of Kubernetes, which no --writable flag opens")
    } else {
        outputs::kind(key.output).why_reserved(name)
    };
    if let Some(why) = reserved {
        return Err(Refusal::new(RefusalCode::ReservedKey, format!("no rule can write {key}: {why}")));
    }
    if settings.writable.allows(key.output, name) {
        return Ok(());
    }
    let plural = format!("{:?}s", key.output).to_lowercase();
    let message = format!(
        "rules may not write {name}; add it to the controller's --writable-{plural} (chart: writable.{plural})"
    );
    Err(Refusal::new(RefusalCode::NotWritable, message))
}
