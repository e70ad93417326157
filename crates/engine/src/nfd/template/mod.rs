//! Go's templates with Sprig's functions, under a budget of steps and bytes.
//!
//! ```text
//! text -> scanner -> parser -> syntax -> run -> pairs
//!                                         +-> functions -> writer
//! ```

mod arguments;
mod budget;
mod built_in;
mod collections;
mod decimal;
mod encoding;
mod functions;
mod literal;
mod numbers;
mod parser;
mod patterns;
mod printf;
mod run;
mod scanner;
mod strings;
mod syntax;
mod value;
mod versions;
mod words;
mod writer;

use std::collections::BTreeMap;
use std::fmt;

use nodevouch_api::text::excerpt;

pub use self::budget::{Budget, TemplateError};
use self::parser::Definitions;
use self::value::{Entry, Value};
use super::term::Element;
use crate::rules::Refusal;

/// The same as NFD's.
const MAX_TEXT_BYTES: usize = 64 * 1024;
/// An upper estimate of what a byte of a template takes once it is parsed.
const BYTES_PER_BYTE: usize = 64;
/// What a key and its value take in a map, besides their text.
const BYTES_PER_PAIR: usize = 128;

pub fn function_names() -> impl Iterator<Item = &'static str> {
    functions::BY_NAME.keys().copied()
}

pub struct Template(Definitions);

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Template")
    }
}

impl Template {
    /// Adds an upper estimate of its memory to `bytes`.
    pub fn parse(text: &str, bytes: &mut usize) -> Result<Self, Refusal> {
        Refusal::limit(text.len(), MAX_TEXT_BYTES, "bytes in a template")?;
        *bytes += 4096 + BYTES_PER_BYTE * text.len();
        parser::parse(text).map(Self)
    }

    pub fn text(&self, context: &Context, budget: &mut Budget) -> Result<String, TemplateError> {
        budget.spend(context.steps)?;
        run::run(&self.0, &context.root, budget)
    }

    /// Each line of its output is `KEY=VALUE`. The pairs stay charged to the budget, since the caller keeps them.
    pub fn pairs(&self, context: &Context, budget: &mut Budget) -> Result<BTreeMap<String, String>, TemplateError> {
        let (text, mut pairs) = (self.text(context, budget)?, BTreeMap::new());
        for line in text.split('\n').map(str::trim) {
            budget.copy(line.len())?;
            match line.split_once('=') {
                Some((key, value)) if pairs.get(key).is_some_and(|earlier| earlier == value) => {}
                Some((key, value)) => {
                    budget.keep(BYTES_PER_PAIR + line.len())?;
                    pairs.insert(key.to_owned(), value.to_owned());
                }
                None if line.is_empty() => {}
                None => return Err(budget::failed(format!("the line \"{}\" is not KEY=VALUE", excerpt(line, 80)))),
            }
        }
        Ok(pairs)
    }
}

/// The elements that matched, by domain and feature.
#[derive(Default)]
pub struct Data(BTreeMap<String, BTreeMap<String, Vec<Element>>>);

/// What a template is run on.
pub struct Context {
    root: Value,
    /// One for each attribute. Each run pays this, so that a rule cannot have any number of large contexts made.
    steps: usize,
}

impl Data {
    pub fn add(&mut self, feature: &str, elements: Vec<Element>) {
        let (domain, name) = feature.split_once('.').unwrap_or((feature, ""));
        self.0.entry(domain.to_owned()).or_default().entry(name.to_owned()).or_default().extend(elements);
    }

    pub fn into_context(self) -> Context {
        let steps = self.0.values().flat_map(BTreeMap::values).flatten().map(Vec::len).sum();
        let (no_text, no_elements) = (Value::from(""), Value::list([""; 0]));
        let element = |attributes: Element| {
            Value::dict(attributes.into_iter().map(|(name, value)| Entry::new(name, value)), no_text.clone())
        };
        let feature = |(name, all): (String, Vec<_>)| Entry::new(name, Value::list(all.into_iter().map(element)));
        let domain = |features: BTreeMap<_, _>| Value::dict(features.into_iter().map(feature), no_elements.clone());
        let domains = self.0.into_iter().map(|(name, features)| Entry::new(name, domain(features)));
        Context { root: Value::dict(domains, domain(BTreeMap::new())), steps }
    }
}
