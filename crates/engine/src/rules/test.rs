//! An operator and its values.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use nodevouch_api::owned_keys::Output;
use nodevouch_api::report::Fact;
use nodevouch_api::rule::{MAX_TEXT_BYTES, MAX_VALUES, Operator};
use regex_lite::Regex;

use super::operand::Operand;
use super::pattern::compile_pattern;
use super::refusal::Refusal;
use super::subject::Subject;
use super::template::{Rendered, Template};
use super::version;

#[derive(Clone, Debug)]
pub struct Test {
    pub operator: Operator,
    values: Vec<String>,
    /// One for each value, if any of them names an attribute of the inventory.
    templates: Vec<Template>,
    patterns: Vec<Regex>,
    /// An upper estimate of its memory.
    pub bytes: usize,
}

impl Test {
    /// `what` names the thing that is tested, for an error.
    pub fn new(what: &dyn fmt::Display, operator: Operator, values: &[String]) -> Result<Self, Refusal> {
        Refusal::limit(values.len(), MAX_VALUES, "values in a term")?;
        Refusal::limit(values.iter().map(String::len).max().unwrap_or(0), MAX_TEXT_BYTES, "bytes in a value")?;
        let templates = templates(values)
            .filter(|templates| templates.is_empty() || operator != Operator::Matches)
            .ok_or_else(|| Refusal::invalid(format!("{what} {operator:?} has {values:?}, and a term's values may hold no ${{...}} but ${{inventory:KEY}}, nor any with Matches")))?;
        let needs = match operator {
            Operator::Exists | Operator::DoesNotExist => (!values.is_empty()).then_some("no values"),
            Operator::In | Operator::NotIn | Operator::Matches => values.is_empty().then_some("a value"),
            Operator::Gt | Operator::Ge | Operator::Lt | Operator::Le => {
                let is_bound = values.len() == 1 && (!templates.is_empty() || version::is_bound(&values[0]));
                (!is_bound).then_some("exactly one number or version, with no unit (64Gi is 68719476736)")
            }
        };
        if let Some(needs) = needs {
            return Err(Refusal::invalid(format!("{what} {operator:?} takes {needs}, and has {values:?}")));
        }
        let mut bytes = size_of::<Self>() + values.iter().map(|value| value.len() + 48).sum::<usize>();
        bytes += templates.iter().map(Template::bytes).sum::<usize>();
        let patterns = values.iter().filter(|_| operator == Operator::Matches);
        let patterns = patterns.map(|pattern| compile_pattern(pattern, &mut bytes)).collect::<Result<_, _>>()?;
        Ok(Self { operator, values: values.to_vec(), templates, patterns, bytes })
    }

    /// The attributes of the inventory that its values name.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.templates.iter().flat_map(Template::operands)
    }

    /// The test with this node's attributes in its values. An attribute that is no valid bound counts as absent.
    pub fn filled(&self, subject: &Subject<'_>) -> Fact<Cow<'_, Self>> {
        if self.templates.is_empty() {
            return Fact::Known(Cow::Borrowed(self));
        }
        let takes_bound = !matches!(self.operator, Operator::In | Operator::NotIn);
        let mut values = Vec::new();
        for template in &self.templates {
            match template.render(subject) {
                Rendered::Value(value) if !takes_bound || version::is_bound(&value) => values.push(value),
                Rendered::Unknown => return Fact::Unknown,
                _ => return Fact::Absent,
            }
        }
        Fact::Known(Cow::Owned(Self { values, templates: Vec::new(), patterns: Vec::new(), ..*self }))
    }

    /// The values of `In` and `NotIn`.
    pub fn listed_values(&self) -> &[String] {
        if matches!(self.operator, Operator::In | Operator::NotIn) { &self.values } else { &[] }
    }

    /// None is a value that is absent.
    pub fn holds(&self, value: Option<&str>) -> bool {
        let Some(value) = value else { return matches!(self.operator, Operator::NotIn | Operator::DoesNotExist) };
        let order = || version::compare(value, self.values.first()?);
        match self.operator {
            Operator::In => self.values.iter().any(|listed| listed == value),
            Operator::NotIn => self.values.iter().all(|listed| listed != value),
            Operator::Exists => true,
            Operator::DoesNotExist => false,
            Operator::Matches => self.patterns.iter().any(|pattern| pattern.is_match(value)),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Ge => order().is_some_and(|order| order.is_ge()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Le => order().is_some_and(|order| order.is_le()),
        }
    }
}

/// None if a value has a `${` that is not the inventory's.
fn templates(values: &[String]) -> Option<Vec<Template>> {
    if !values.iter().any(|value| value.contains("${")) {
        return Some(Vec::new());
    }
    // An annotation's value can be any text.
    let parse = |value: &String| Template::parse(Output::Annotation, value, &BTreeMap::new()).ok();
    let reads_inventory =
        |template: &Template| template.operands().all(|operand| matches!(operand, Operand::Inventory(_)));
    values.iter().map(|value| parse(value).filter(reads_inventory)).collect()
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.operator)?;
        if self.values.is_empty() { Ok(()) } else { write!(f, " [{}]", self.values.join(", ")) }
    }
}
