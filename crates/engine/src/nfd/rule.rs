//! One of the rules in a NodeFeatureRule.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch_api::ledger::{Key, Output};
use nodevouch_api::nfd::crd::{RuleSpec, TermSpec};
use nodevouch_api::nfd::{PREFIX, Selection};
use nodevouch_api::text::excerpt;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::features::{Features, Matched, split_path};
use super::template::{Budget, Data, Template};
use super::term::{Term, Tested};
use crate::rules::{Refusal, RefusalCode};

pub type Pairs = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Rule {
    pub name: String,
    /// What it could set, as far as even a refused rule tells.
    pub names: Names,
    pub compiled: Result<Compiled, Refusal>,
}

#[derive(Debug, Default)]
pub struct Names {
    pub keys: BTreeSet<Key>,
    /// Its labels and variables, as `rule.matched` has them.
    pub matched: BTreeSet<String>,
    pub labels_template: String,
    pub has_vars_template: bool,
}

#[derive(Debug)]
pub struct Compiled {
    all: Vec<Term>,
    alternatives: Vec<Vec<Term>>,
    labels_template: Option<Template>,
    vars_template: Option<Template>,
    labels: Pairs,
    vars: Pairs,
    /// Its annotations, resources and taints.
    pub others: BTreeMap<Key, String>,
    /// Each feature that it reads, with the part that it reads.
    pub reads: Vec<(&'static str, Selection)>,
}

/// What a rule makes of a node.
#[derive(Debug)]
pub enum Ran {
    /// `is_complete` is false if its templates could give more than is known.
    Match {
        labels: Pairs,
        vars: Pairs,
        is_complete: bool,
    },
    /// With the feature that decided.
    NoMatch(&'static str),
    Unknown(&'static str),
    /// An expression met a value that it cannot compare.
    Failed(String),
    TemplateFailed(String),
}

/// A key with no prefix gets NFD's.
pub fn key(output: Output, name: &str) -> Key {
    Key::new(output, if name.contains('/') { name.to_owned() } else { format!("{PREFIX}{name}") })
}

/// Where a map has a key both with NFD's prefix and without, the one with the prefix counts.
pub fn with_prefix(output: Output, values: &Pairs) -> impl Iterator<Item = (Key, String)> {
    let counts = |name: &String| name.contains('/') || !values.contains_key(&format!("{PREFIX}{name}"));
    values.iter().filter(move |(name, _)| counts(name)).map(move |(name, value)| (key(output, name), value.clone()))
}

impl Rule {
    /// Adds an upper estimate of its memory to `bytes`.
    pub fn new(spec: &Value, bytes: &mut usize) -> Self {
        let compiled = RuleSpec::deserialize(spec).map_err(Refusal::invalid).and_then(|spec| compile(spec, bytes));
        Self { name: excerpt(spec["name"].as_str().unwrap_or_default(), 120), names: Names::new(spec), compiled }
    }

    pub fn refused(spec: &Value, refusal: Refusal) -> Self {
        Self {
            name: excerpt(spec["name"].as_str().unwrap_or_default(), 120),
            names: Names::new(spec),
            compiled: Err(refusal),
        }
    }
}

impl Names {
    fn new(spec: &Value) -> Self {
        let names = |field: &str| spec[field].as_object().into_iter().flatten().map(|(name, _)| name);
        let maps =
            [(Output::Label, "labels"), (Output::Annotation, "annotations"), (Output::Resource, "extendedResources")];
        let keys = maps.into_iter().flat_map(|(output, field)| names(field).map(move |name| key(output, name)));
        let taint = |taint: &Value| Some(Key::taint(taint["key"].as_str()?, taint["effect"].as_str()?));
        Self {
            keys: keys.chain(spec["taints"].as_array().into_iter().flatten().filter_map(taint)).collect(),
            matched: names("labels").chain(names("vars")).cloned().collect(),
            labels_template: spec["labelsTemplate"].as_str().unwrap_or_default().to_owned(),
            has_vars_template: spec["varsTemplate"].as_str().is_some_and(|text| !text.is_empty()),
        }
    }
}

fn compile(spec: RuleSpec, bytes: &mut usize) -> Result<Compiled, Refusal> {
    let templates = [&spec.labels_template, &spec.vars_template];
    let has_template = templates.iter().any(|text| !text.is_empty());
    let mut terms = |specs: &[TermSpec]| -> Result<Vec<_>, _> {
        specs.iter().map(|spec| Term::new(spec, has_template, bytes)).collect()
    };
    let all = terms(&spec.match_features)?;
    let alternatives: Vec<_> = spec.match_any.iter().map(|any| terms(&any.match_features)).collect::<Result<_, _>>()?;
    let mut reads: Vec<_> =
        all.iter().chain(alternatives.iter().flatten()).map(|term| (term.feature, term.selection.clone())).collect();
    if reads.iter().any(|(feature, _)| *feature == "usb.device")
        && templates.iter().any(|text| text.contains(".serial"))
    {
        let message = "its template reads a USB device's serial, which no agent reports".to_owned();
        return Err(Refusal::new(RefusalCode::Unsupported, message));
    }
    let paths = spec.labels.values().chain(spec.extended_resources.values()).filter_map(|text| text.strip_prefix('@'));
    reads.extend(paths.filter_map(split_path).map(|(feature, name)| (feature, Selection::of_names([name]))));
    reads.extend(paths_in_template(&spec.labels_template));
    let taints = spec.taints.iter().map(|taint| (Key::taint(&taint.key, &taint.effect), taint.value.clone()));
    let others = with_prefix(Output::Annotation, &spec.annotations)
        .chain(with_prefix(Output::Resource, &spec.extended_resources))
        .chain(taints)
        .collect();
    let mut template = |text: &str| (!text.is_empty()).then(|| Template::parse(text, bytes)).transpose();
    Ok(Compiled {
        labels_template: template(&spec.labels_template)?,
        vars_template: template(&spec.vars_template)?,
        labels: spec.labels,
        vars: spec.vars,
        all,
        alternatives,
        others,
        reads,
    })
}

/// What the `@` values that a template writes can read. An action in the attribute's name can make any name.
fn paths_in_template(text: &str) -> Vec<(&'static str, Selection)> {
    let path = Regex::new(r"@([-\w.]+)(\{\{|%)?").expect("it is a valid expression");
    let read = |found: regex_lite::Captures<'_>| {
        let (feature, name) = split_path(&found[1])?;
        let mut selection = Selection::of_names([name]);
        if found.get(2).is_some() {
            selection.add(&Selection::of_patterns(&[format!("^{}", regex_lite::escape(name))]));
        }
        Some((feature, selection))
    };
    path.captures_iter(text).filter_map(read).collect()
}

/// What a list of terms makes of a node.
enum Group {
    Yes(Data, bool),
    No(&'static str),
    Unknown(&'static str),
}

fn test_all(terms: &[Term], features: &Features<'_>, matched: &Matched) -> Result<Group, String> {
    let (mut data, mut is_whole, mut unknown) = (Data::default(), true, None);
    for term in terms {
        match term.test(features, matched)? {
            Tested::Yes { elements, is_complete } => {
                data.add(&term.spelling, elements);
                is_whole &= is_complete;
            }
            Tested::No => return Ok(Group::No(term.feature)),
            Tested::Unknown => unknown = Some(term.feature),
        }
    }
    Ok(unknown.map_or(Group::Yes(data, is_whole), Group::Unknown))
}

impl Compiled {
    pub fn run(&self, features: &Features<'_>, matched: &Matched) -> Ran {
        self.try_run(features, matched).unwrap_or_else(Ran::Failed)
    }

    /// The templates run once for each alternative that matches, and once more for the terms that must all match.
    fn try_run(&self, features: &Features<'_>, matched: &Matched) -> Result<Ran, String> {
        let has_template = self.labels_template.is_some() || self.vars_template.is_some();
        let all = match test_all(&self.all, features, matched)? {
            Group::No(feature) => return Ok(Ran::NoMatch(feature)),
            all => all,
        };
        let (mut labels, mut vars, mut is_complete) = (Pairs::new(), Pairs::new(), true);
        let mut budget = Budget::default();
        let mut render = |data: Data| {
            let data = data.into_context();
            for (template, values) in [(&self.labels_template, &mut labels), (&self.vars_template, &mut vars)] {
                let pairs = template.as_ref().map(|template| template.pairs(&data, &mut budget)).transpose();
                values.extend(pairs.map_err(|error| error.to_string())?.unwrap_or_default());
            }
            Ok(())
        };
        let (mut verdict, mut rendered) = (self.alternatives.first().map(|_| Ran::NoMatch("")), Ok(()));
        for terms in &self.alternatives {
            match (test_all(terms, features, matched)?, &verdict) {
                (Group::Yes(data, is_whole), _) => {
                    verdict = None;
                    is_complete &= is_whole;
                    if !has_template {
                        break;
                    }
                    rendered = rendered.and_then(|()| render(data));
                }
                (Group::Unknown(feature), _) => {
                    is_complete = false;
                    verdict = verdict.map(|_| Ran::Unknown(feature));
                }
                (Group::No(feature), Some(Ran::NoMatch(_))) => verdict = Some(Ran::NoMatch(feature)),
                (Group::No(_), _) => {}
            }
        }
        match (verdict, all) {
            (Some(verdict), _) => return Ok(verdict),
            (_, Group::Unknown(feature) | Group::No(feature)) => return Ok(Ran::Unknown(feature)),
            (_, Group::Yes(data, is_whole)) if has_template && !self.all.is_empty() => {
                is_complete &= is_whole;
                rendered = rendered.and_then(|()| render(data));
            }
            _ => {}
        }
        if let Err(why) = rendered {
            return Ok(Ran::TemplateFailed(why));
        }
        labels.extend(self.labels.clone());
        vars.extend(self.vars.clone());
        Ok(Ran::Match { labels, vars, is_complete: is_complete || !has_template })
    }
}
