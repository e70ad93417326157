//! One of the rules in a NodeFeatureRule.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodevouch_api::nfd::crd::{RuleSpec, TermSpec};
use nodevouch_api::nfd::{Owner, PREFIX, Selection};
use nodevouch_api::owned_keys::{GivenNames, Key, Output};
use nodevouch_api::text::excerpt;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::expression::Fault;
use super::features::{Features, split_path};
use super::matched::Matched;
use super::template::{Budget, Data, Template, TemplateError};
use super::term::{Term, Tested};
use crate::rules::{Outcome, Refusal};

pub type Pairs = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Rule {
    pub owner: Arc<Owner>,
    /// What it could set, as far as even a refused rule tells.
    pub names: Names,
    pub compiled: Result<Compiled, Refusal>,
}

#[derive(Debug, Default)]
pub struct Names {
    pub keys: BTreeSet<Key>,
    /// Its labels and variables, as `rule.matched` has them.
    pub matched: GivenNames,
    pub labels_template: String,
    pub vars_template: String,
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
    pub reads: Vec<(String, Selection)>,
}

/// What a rule makes of a node.
#[derive(Debug)]
pub enum Ran<'a> {
    /// `is_complete` is false if its templates could give more than is known.
    Match {
        labels: Pairs,
        vars: Pairs,
        is_complete: bool,
    },
    /// With the feature that decided.
    NoMatch(&'a str),
    Unknown(&'a str),
    /// An expression met a value that it cannot compare.
    Failed(String),
    TemplateFailed(String),
    /// It passes a limit on this node, and so is unknown there.
    PastLimit(String),
    Refused(&'a Refusal),
}

impl Ran<'_> {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Match { .. } => Outcome::Match,
            Self::NoMatch(_) | Self::Failed(_) | Self::TemplateFailed(_) => Outcome::NoMatch,
            Self::Unknown(_) | Self::PastLimit(_) | Self::Refused(_) => Outcome::Unknown,
        }
    }

    pub fn why(&self) -> String {
        match self {
            Self::Match { .. } => "it matches".to_owned(),
            Self::NoMatch(feature) => format!("a term on {feature} does not match"),
            Self::Unknown(feature) => format!("{feature} is unknown"),
            Self::Failed(why) | Self::PastLimit(why) => why.clone(),
            Self::TemplateFailed(why) => format!("its template fails: {why}"),
            Self::Refused(refusal) => format!("it is refused: {refusal}"),
        }
    }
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
        let owner = Owner { rule: excerpt(spec["name"].as_str().unwrap_or_default(), 120), ..Owner::default() };
        Self { owner: Arc::new(owner), names: Names::new(spec), compiled }
    }

    pub fn run(&self, features: &Features<'_>, matched: &Matched) -> Ran<'_> {
        let compiled = match &self.compiled {
            Ok(compiled) => compiled,
            Err(refusal) => return Ran::Refused(refusal),
        };
        let ran = compiled.run(features, matched).unwrap_or_else(|fault| match fault {
            Fault::Invalid(refusal) => Ran::Refused(refusal),
            Fault::Value(why) => Ran::Failed(why),
        });
        let is_too_large = |(feature, selection): &&(String, Selection)| features.is_too_large(feature, selection);
        match compiled.reads.iter().filter(|_| matches!(ran, Ran::Unknown(_))).find(is_too_large) {
            Some((feature, _)) => Ran::PastLimit(format!("what it reads of {feature} is too large for a report")),
            None => ran,
        }
    }

    /// Why it is refused, or why one of its alternatives is.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.compiled
            .as_ref()
            .map_or_else(Some, |compiled| compiled.alternatives.iter().flatten().find_map(Term::refusal))
    }

    /// Whether it could give this key other than by naming it.
    pub fn has_template_for(&self, key: &Key) -> bool {
        key.output == Output::Label && !self.names.labels_template.is_empty()
    }
}

impl Names {
    fn new(spec: &Value) -> Self {
        let names = |field: &str| spec[field].as_object().into_iter().flatten().map(|(name, _)| name);
        let maps =
            [(Output::Label, "labels"), (Output::Annotation, "annotations"), (Output::Resource, "extendedResources")];
        let keys = maps.into_iter().flat_map(|(output, field)| names(field).map(move |name| key(output, name)));
        let taint = |taint: &Value| Some(Key::taint(taint["key"].as_str()?, taint["effect"].as_str()?));
        let [labels_template, vars_template] =
            ["labelsTemplate", "varsTemplate"].map(|field| spec[field].as_str().unwrap_or_default().to_owned());
        Self {
            keys: keys.chain(spec["taints"].as_array().into_iter().flatten().filter_map(taint)).collect(),
            matched: GivenNames {
                names: names("labels").chain(names("vars")).cloned().collect(),
                any: !labels_template.is_empty() || !vars_template.is_empty(),
            },
            labels_template,
            vars_template,
        }
    }

    /// What the name of each key that it could give starts with.
    pub fn could_give(&self) -> Vec<String> {
        self.keys
            .iter()
            .map(|key| key.name.clone())
            .chain((!self.labels_template.is_empty()).then(String::new))
            .collect()
    }
}

fn compile(spec: RuleSpec, bytes: &mut usize) -> Result<Compiled, Refusal> {
    let templates = spec.labels_template.clone() + &spec.vars_template;
    let mut terms = |specs: &[TermSpec]| Vec::from_iter(specs.iter().map(|spec| Term::new(spec, &templates, bytes)));
    let all = terms(&spec.match_features);
    let alternatives: Vec<_> = spec.match_any.iter().map(|any| terms(&any.match_features)).collect();
    let refusal_of = |terms: &Vec<Term>| terms.iter().find_map(Term::refusal).cloned();
    let of_every_alternative = alternatives.iter().map(refusal_of).collect::<Option<Vec<_>>>();
    if let Some(refusal) = refusal_of(&all).or_else(|| of_every_alternative?.pop()) {
        return Err(refusal);
    }
    let every_term = all.iter().chain(alternatives.iter().flatten());
    let mut reads: Vec<_> = every_term.map(|term| (term.feature.clone(), term.selection.clone())).collect();
    let paths = spec.labels.values().chain(spec.extended_resources.values()).filter_map(|text| text.strip_prefix('@'));
    reads.extend(paths.filter_map(split_path).map(|(feature, name)| (feature.to_owned(), Selection::of_names([name]))));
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
fn paths_in_template(text: &str) -> Vec<(String, Selection)> {
    let path = Regex::new(r"@([-\w.]+)(\{\{|%)?").expect("it is a valid expression");
    let read = |found: regex_lite::Captures<'_>| {
        let (feature, name) = split_path(&found[1])?;
        let mut selection = Selection::of_names([name]);
        if found.get(2).is_some() {
            selection.add(&Selection::of_patterns(&[format!("^{}", regex_lite::escape(name))]));
        }
        Some((feature.to_owned(), selection))
    };
    path.captures_iter(text).filter_map(read).collect()
}

/// What a list of terms makes of a node.
enum Group<'a> {
    Yes(Data, bool),
    No(&'a str),
    Unknown(&'a str),
}

fn test_all<'a>(terms: &'a [Term], features: &Features<'_>, matched: &Matched) -> Result<Group<'a>, Fault<'a>> {
    let (mut data, mut is_whole, mut unknown) = (Data::default(), true, None);
    for term in terms {
        match term.test(features, matched)? {
            Tested::Yes { elements, is_complete } => {
                data.add(&term.spelling, elements);
                is_whole &= is_complete;
            }
            Tested::No => return Ok(Group::No(&term.feature)),
            Tested::Unknown => unknown = Some(&*term.feature),
        }
    }
    Ok(unknown.map_or(Group::Yes(data, is_whole), Group::Unknown))
}

impl Compiled {
    /// The templates run once for each alternative that matches, and once more for the terms that must all match.
    fn run(&self, features: &Features<'_>, matched: &Matched) -> Result<Ran<'_>, Fault<'_>> {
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
                if let Some(template) = template {
                    values.extend(template.pairs(&data, &mut budget)?);
                }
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
        match rendered {
            Ok(()) => {}
            Err(TemplateError::Failed(why)) => return Ok(Ran::TemplateFailed(why)),
            Err(TemplateError::OverBudget(why)) => {
                return Ok(Ran::PastLimit(format!("its template is stopped: {why}")));
            }
        }
        labels.extend(self.labels.clone());
        vars.extend(self.vars.clone());
        Ok(Ran::Match { labels, vars, is_complete: is_complete || !has_template })
    }
}
