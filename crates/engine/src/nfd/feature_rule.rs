//! A NodeFeatureRule, which holds a list of rules.

use std::sync::Arc;

use nodevouch_api::nfd::{Owner, find};
use nodevouch_api::owned_keys::{GivenNames, Output};
use nodevouch_api::rule::{BRAKE_ANNOTATION, RELEASE_ANNOTATION, RuleMetadata};
use nodevouch_api::wanted::Wanted;
use serde::Deserialize;
use serde_json::Value;

use super::rule::Rule;
use crate::brake::Control;
use crate::digest;
use crate::rules::Refusal;

/// Of one spec as JSON. The largest that a vendor is known to ship has 10 kB.
const MAX_SPEC_KIB: usize = 256;
/// Of one spec once it is compiled.
pub(super) const MAX_COMPILED_KIB: usize = 4 * 1024;
/// This many rules of a spec can be too large and leave room for the rest. Finding out takes time.
const MAX_TOO_LARGE: usize = 3;
/// What a byte of a spec takes once it is compiled, apart from regular expressions and templates.
const BYTES_PER_BYTE: usize = 6;
/// What even the smallest rule takes, mostly in the first nodes of its maps.
const BYTES_PER_RULE: usize = 2048;
/// A refused object keeps this many of its names. There can be any number of such objects.
const MAX_REFUSED_NAMES: usize = 16;

/// The spec stays untyped until it is compiled, so that a rule that does not parse stops no other.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct FeatureRuleObject {
    pub metadata: RuleMetadata,
    pub spec: Value,
}

impl FeatureRuleObject {
    /// When this changes, the leader must read the object again.
    pub(super) fn brake_control(&self) -> Control {
        let annotations = &self.metadata.annotations;
        Control {
            spec: digest::stored(&self.spec.to_string(), 8),
            release: annotations.get(RELEASE_ANNOTATION).cloned(),
            is_off: annotations.get(BRAKE_ANNOTATION).is_some_and(|value| value == "false"),
        }
    }
}

/// What an object takes of the limits on all objects together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// An upper estimate of its memory.
    pub bytes: usize,
    pub wanted: Wanted,
}

#[derive(Debug)]
pub struct FeatureRule {
    /// Each of its rules has this too, with the rule's name.
    pub owner: Arc<Owner>,
    pub(super) rules: Vec<Rule>,
    /// Why none of its rules was compiled. It holds all its keys.
    pub refusal: Option<Refusal>,
    pub cost: Cost,
    pub(super) gives: GivenNames,
    /// A hash of its keys, variables and templates.
    pub(super) outputs: String,
}

impl FeatureRule {
    /// `crd` is the start of the CRD's UID.
    pub(super) fn new(FeatureRuleObject { metadata, spec }: &FeatureRuleObject, crd: &str) -> Self {
        let spec_bytes = spec.to_string().len();
        let owner = Owner { by: metadata.name.clone(), crd: crd.to_owned(), ..Owner::default() };
        let specs = spec["rules"].as_array().map_or(&[][..], Vec::as_slice);
        let bytes = BYTES_PER_BYTE * spec_bytes + BYTES_PER_RULE * specs.len();
        let fits = Refusal::limit(spec_bytes.div_ceil(1024), MAX_SPEC_KIB, "KiB in its spec").and(Refusal::limit(
            bytes.div_ceil(1024),
            MAX_COMPILED_KIB,
            "KiB of compiled rules",
        ));
        match fits {
            Ok(()) => Self::of_specs(owner, specs, bytes),
            Err(refusal) => Self::of_specs(owner, &[], 0).refused(refusal),
        }
    }

    /// An owner with no revision gets that of the rules.
    pub(super) fn of_specs(mut owner: Owner, specs: &[Value], mut bytes: usize) -> Self {
        let (mut rules, mut too_large) = (Vec::with_capacity(specs.len()), 0);
        for spec in specs {
            let before = bytes;
            let mut rule = Rule::new(spec, &mut bytes);
            if let Err(refusal) = Refusal::limit(bytes.div_ceil(1024), MAX_COMPILED_KIB, "KiB of compiled rules") {
                too_large += 1;
                if too_large <= MAX_TOO_LARGE {
                    bytes = before;
                }
                rule.compiled = Err(refusal);
            }
            rules.push(rule);
        }
        let (mut keys, mut variables) = (String::new(), String::new());
        let (mut gives, mut wanted) = (GivenNames::default(), Wanted::default());
        for Rule { names, compiled, .. } in &rules {
            keys.extend(names.keys.iter().map(|key| format!("{key}\n")).chain([names.labels_template.clone()]));
            variables.extend(names.matched.names.iter().chain([&names.vars_template]).map(|text| format!("{text}\n")));
            gives.names.extend(names.matched.names.iter().cloned());
            gives.names.extend(names.keys.iter().filter(|key| key.output != Output::Label).map(|key| key.name.clone()));
            gives.any |= names.matched.any;
            for (feature, selection) in compiled.iter().flat_map(|compiled| &compiled.reads) {
                if find(feature).is_some() {
                    wanted.add_feature(feature, selection);
                }
            }
        }
        if owner.revision.is_empty() {
            owner.revision = digest::stored(&keys, 4);
        }
        for rule in &mut rules {
            rule.owner = Arc::new(Owner { rule: rule.owner.rule.clone(), ..owner.clone() });
        }
        let outputs = digest::stored(&(keys + &variables), 4);
        Self { owner: Arc::new(owner), rules, refusal: None, cost: Cost { bytes, wanted }, gives, outputs }
    }

    /// The same with nothing compiled.
    #[must_use]
    pub(super) fn refused(&self, refusal: Refusal) -> Self {
        let is_short = self.gives.names.len() <= MAX_REFUSED_NAMES;
        Self {
            owner: Arc::clone(&self.owner),
            rules: Vec::new(),
            refusal: Some(refusal),
            cost: Cost::default(),
            gives: if is_short { self.gives.clone() } else { GivenNames { any: true, ..GivenNames::default() } },
            outputs: self.outputs.clone(),
        }
    }

    pub(super) fn reads(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.rules.iter().flat_map(|rule| &rule.compiled).flat_map(|rule| &rule.reads).any(|(name, _)| is_meant(name))
    }

    /// Each rule that is refused, by its name. The name is empty where the whole object is refused.
    pub fn refusals(&self) -> impl Iterator<Item = (&str, &Refusal)> {
        let of_rules = self.rules.iter().filter_map(|rule| Some((&*rule.owner.rule, rule.refusal()?)));
        self.refusal.iter().map(|refusal| ("", refusal)).chain(of_rules)
    }
}
