//! What NFD's worker does before any NodeFeatureRule runs: the built-in labels, its own rules, and the files.

use std::sync::Arc;

use nodevouch_api::nfd::{Config, Owner, Selection};
use nodevouch_api::wanted::Wanted;
use regex_lite::Regex;
use serde_json::json;

use super::built_in::{BUILT_IN, BuiltIn};
use super::feature_rule::FeatureRule;
use crate::rules::{Refusal, compile_go_pattern};

pub const FILES: &str = "local.label";

#[derive(Debug)]
pub struct Worker {
    pub(super) config: Config,
    pub(super) label_pattern: Regex,
    /// NFD's two rules for RDMA, and those of the config.
    pub rules: FeatureRule,
    pub(super) built_in_owner: Arc<Owner>,
    pub(super) files_owner: Arc<Owner>,
}

impl Worker {
    pub fn new(config: &Config) -> Result<Self, Refusal> {
        let exists = json!({"op": "Exists"});
        let rdma = [
            ("rdma.capable", "pci.device", json!({"vendor": {"op": "In", "value": ["15b3"]}})),
            ("rdma.available", "kernel.loadedmodule", json!({"ib_uverbs": exists, "rdma_ucm": exists})),
        ];
        let rdma = rdma.map(|(name, feature, tests)| {
            json!({"name": name, "labels": {name: "true"}, "matchFeatures": [{"feature": feature, "matchExpressions": tests}]})
        });
        let specs = if config.label_sources.contains("custom") {
            [&rdma[..], &config.custom_rules].concat()
        } else {
            Vec::new()
        };
        let revision = crate::digest::stored(&json!(config).to_string(), 4);
        let owner = |name: &str| Owner { by: name.to_owned(), revision: revision.clone(), ..Owner::default() };
        Ok(Self {
            config: config.clone(),
            label_pattern: compile_go_pattern(&config.label_pattern, &mut 0)?,
            rules: FeatureRule::of_specs(owner(Owner::CONFIG), &specs, 0),
            built_in_owner: Arc::new(owner(Owner::BUILT_IN)),
            files_owner: Arc::new(owner(Owner::FILES)),
        })
    }

    /// It changes with the config.
    pub fn revision(&self) -> &str {
        &self.rules.owner.revision
    }

    pub(super) fn objects_owner(&self, name: String) -> Owner {
        Owner { by: Owner::OBJECTS.to_owned(), rule: name, ..(*self.files_owner).clone() }
    }

    pub(super) fn built_in(&self) -> impl Iterator<Item = &'static BuiltIn> {
        BUILT_IN.iter().filter(|built_in| self.config.has_labels(built_in.feature))
    }

    /// `of_rules` is what the NodeFeatureRules read.
    pub fn wanted(&self, of_rules: &Wanted) -> Wanted {
        let mut wanted = of_rules.clone();
        wanted.nfd.retain(|feature, _| !self.config.hides(feature));
        wanted.add(&self.rules.cost.wanted);
        for built_in in self.built_in() {
            wanted.add_feature(built_in.feature, &(built_in.selection)(&self.config));
        }
        if self.config.has_labels(FILES) {
            wanted.add_feature(FILES, &Selection::all());
        }
        wanted.nfd.retain(|feature, _| self.config.has_feature(feature));
        wanted
    }
}
