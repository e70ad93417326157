//! Picks the names that the controller has asked for.

use std::io;

use nodevouch_api::nfd::{Feature, Selection};
use regex_lite::{Regex, RegexBuilder};

/// The controller refuses a rule with a larger expression.
const MAX_REGEX_BYTES: usize = 16 * 1024;

pub struct Filter {
    selection: Selection,
    patterns: Vec<Regex>,
}

impl Filter {
    pub fn new(selection: Selection) -> io::Result<Self> {
        let compile = |pattern| RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build();
        let patterns = selection.patterns().map(compile).collect::<Result<_, _>>().map_err(io::Error::other)?;
        Ok(Self { selection, patterns })
    }

    /// Whether it is asked for by its name, and not only by a pattern.
    pub fn names(&self, name: &str) -> bool {
        self.selection.has_name(name)
    }

    pub fn passes(&self, name: &str) -> bool {
        self.names(name) || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }

    /// Notes in the feature that it has only what passes.
    pub fn mark(&self, mut feature: Feature) -> Feature {
        feature.looked = self.selection.to_lines();
        feature
    }

    pub fn attributes(&self, all: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Feature {
        self.mark(Feature::of_attributes(all.into_iter().filter(|(name, _)| self.passes(name.as_ref()))))
    }
}
