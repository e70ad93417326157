//! The part of a feature that rules read. A kernel's config has thousands of options, and rules read a few.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// It marks a regular expression. No flag, option or attribute has a name that starts with it.
const PATTERN: char = '~';

/// Names of flags or attributes, and regular expressions for them after a `~`. A `~` alone selects everything.
// The other selectors stay beside a `~`, so that an agent can answer them when everything would not fit.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct Selection(BTreeSet<String>);

impl Selection {
    pub fn all() -> Self {
        Self([PATTERN.to_string()].into())
    }

    /// A name that cannot be written as a selector is selected along with everything else.
    pub fn of_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let select = |name: &str| if name.starts_with(PATTERN) { PATTERN.to_string() } else { name.to_owned() };
        Self::new(names.into_iter().map(|name| select(name.as_ref())))
    }

    pub fn of_patterns(patterns: &[String]) -> Self {
        Self::new(patterns.iter().map(|pattern| format!("{PATTERN}{pattern}")))
    }

    fn new(selectors: impl Iterator<Item = String>) -> Self {
        Self(selectors.map(|selector| if selector.contains('\n') { PATTERN.to_string() } else { selector }).collect())
    }

    pub fn is_all(&self) -> bool {
        self.0.contains("~")
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Each selector by itself.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        self.0.iter().map(|selector| Self([selector.clone()].into()))
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|selector| selector.strip_prefix(PATTERN))
    }

    /// A selector on each line, or None for everything.
    pub fn to_lines(&self) -> Option<String> {
        (!self.is_all()).then(|| self.join())
    }

    /// A selector on each line.
    pub(super) fn join(&self) -> String {
        self.0.iter().map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    /// The reverse of [`Self::join`].
    pub(super) fn split(lines: &str) -> Self {
        Self(lines.split('\n').map(str::to_owned).collect())
    }

    /// Whether `lines`, as [`Self::to_lines`] gives them, select all that this does.
    pub fn is_within(&self, lines: Option<&str>) -> bool {
        lines.is_none_or(|lines| {
            // Both are sorted.
            let mut theirs = lines.split('\n');
            self.0.iter().all(|ours| theirs.any(|selector| selector == ours))
        })
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|selector| selector.len() + 3).sum()
    }
}
