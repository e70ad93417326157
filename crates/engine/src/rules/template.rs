//! A value with `${fact:NAME}`, `${field:NAME}`, `${label:KEY}`, `${inventory:KEY}` and `${count:NAME}` in it.

use std::collections::BTreeMap;

use nodevouch_api::owned_keys::Output;
use nodevouch_api::report::Fact;
use nodevouch_api::rule::{MAX_ANNOTATION_BYTES, MAX_TEXT_BYTES};
use nodevouch_api::syntax::is_label_value;
use nodevouch_api::text::excerpt;

use super::operand::Operand;
use super::refusal::Refusal;
use super::subject::Subject;
use crate::outputs;

#[derive(Clone, Debug)]
pub struct Template {
    output: Output,
    pub text: String,
    /// Each operand, with the text before it.
    parts: Vec<(String, Operand)>,
    /// The text after the last operand. With no operand, it is the value as it is written to a Node.
    end: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rendered {
    Value(String),
    /// Something that the template reads is absent.
    Absent,
    Unknown,
    /// Kubernetes would refuse this node's value, for this reason.
    Invalid(String),
}

impl Template {
    /// `counts` has the rule's device terms that have a name.
    pub fn parse(output: Output, text: &str, counts: &BTreeMap<&str, Operand>) -> Result<Self, Refusal> {
        let limit = if output == Output::Annotation { MAX_ANNOTATION_BYTES } else { MAX_TEXT_BYTES };
        Refusal::limit(text.len(), limit, "bytes in a value")?;
        let invalid = |why: &str| Refusal::invalid(format!("the value \"{}\" {why}", excerpt(text, 80)));
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, open)) = rest.split_once("${") {
            let (inside, after) = open.split_once('}').ok_or_else(|| invalid("has a ${ with no }"))?;
            let operand = match inside.split_once(':') {
                Some(("fact", name)) => Operand::fact(name)?,
                Some(("label", key)) => Operand::label(key)?,
                Some(("inventory", name)) => Operand::Inventory(name.to_owned()),
                Some(("field", name)) => Operand::Field(
                    serde_json::from_value(name.into())
                        .map_err(|error| invalid(&format!("names no field: {error}")))?,
                ),
                Some(("count", name)) => counts
                    .get(name)
                    .cloned()
                    .ok_or_else(|| invalid("has a count that no device term has as its name"))?,
                _ => {
                    return Err(invalid(
                        "needs the form ${fact:NAME}, ${field:NAME}, ${label:KEY}, ${inventory:KEY} or ${count:NAME}",
                    ));
                }
            };
            parts.push((before.to_owned(), operand));
            rest = after;
        }
        let sample: String = parts.iter().flat_map(|(before, _)| [before, "1"]).chain([rest]).collect();
        if matches!(output, Output::Label | Output::Taint) && !is_label_value(&sample) {
            return Err(invalid(
                "is not up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end",
            ));
        }
        let sample = outputs::kind(output).value(&sample).map_err(invalid)?;
        Ok(Self { output, text: text.to_owned(), end: if parts.is_empty() { sample } else { rest.to_owned() }, parts })
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.parts.iter().map(|(_, operand)| operand)
    }

    pub fn unknown_operand(&self, subject: &Subject<'_>) -> Option<&Operand> {
        self.operands().find(|operand| operand.read(subject).is_unknown())
    }

    pub fn render(&self, subject: &Subject<'_>) -> Rendered {
        if self.parts.is_empty() {
            return Rendered::Value(self.end.clone());
        } else if self.unknown_operand(subject).is_some() {
            return Rendered::Unknown;
        }
        let mut text = String::new();
        for (before, operand) in &self.parts {
            let Fact::Known(value) = operand.read(subject) else { return Rendered::Absent };
            text.extend([before.as_str(), &value]);
        }
        text += &self.end;
        match outputs::kind(self.output).value(&text) {
            Ok(value) => Rendered::Value(value),
            Err(why) => Rendered::Invalid(format!("\"{}\" {why}", excerpt(&text, 80))),
        }
    }

    pub fn could_give(&self, value: &str) -> bool {
        !self.parts.is_empty() || self.end == value
    }

    /// An upper estimate of its memory.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + 2 * self.text.len() + 128 * self.parts.len()
    }
}
