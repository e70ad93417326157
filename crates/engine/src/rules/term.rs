//! One test of one operand.

use std::fmt;

use nodevouch_api::report::Fact;
use nodevouch_api::rule::{BootValue, Operator, TERM_SHAPE, TermSpec};

use super::operand::Operand;
use super::refusal::Refusal;
use super::subject::Subject;
use super::test::Test;

#[derive(Clone, Debug)]
pub struct Term {
    pub operand: Operand,
    pub test: Test,
}

impl Term {
    pub fn new(spec: &TermSpec) -> Result<Self, Refusal> {
        let operands = [
            spec.field.map(|field| Ok(Operand::Field(field))),
            spec.fact.as_deref().map(Operand::fact),
            spec.label.as_deref().map(Operand::label),
            spec.inventory.clone().map(|name| Ok(Operand::Inventory(name))),
            spec.boot.map(|which| Ok(Operand::Boot(which))),
            spec.condition.clone().map(|kind| Ok(Operand::Condition(kind))),
            spec.device.map(|kind| Operand::devices(kind, &spec.r#where)),
        ];
        let mut operands = operands.into_iter().flatten();
        let operator = spec.operator.or(spec.device.map(|_| Operator::Exists));
        let (Some(operand), None, Some(operator), []) = (operands.next(), operands.next(), operator, &spec.r#match[..])
        else {
            return Err(Refusal::invalid(TERM_SHAPE));
        };
        if spec.device.is_none() && (spec.name.is_some() || !spec.r#where.is_empty()) {
            return Err(Refusal::invalid("only a device term has name and where"));
        }
        let operand = operand?;
        let test = Test::new(&operand, operator, &spec.values)?;
        // A typo here would match no node, and so take the label off all of them.
        if let Some(possible) = operand.possible_values()
            && !test.listed_values().iter().all(|value| possible.contains(&value.as_str()))
        {
            let (possible, values) = (possible.join(", "), &spec.values);
            return Err(Refusal::invalid(format!("{operand} {operator:?} takes only {possible}, and has {values:?}")));
        }
        let is_digest = |value: &String| {
            value.contains("${")
                || (value.len() == 64 && value.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
        };
        if matches!(operand, Operand::Boot(BootValue::Keys | BootValue::Image))
            && !test.listed_values().iter().all(is_digest)
        {
            return Err(Refusal::invalid(format!(
                "{operand} {operator:?} takes 64 hex digits in lower case, and has {:?}",
                spec.values
            )));
        }
        Ok(Self { operand, test })
    }

    pub fn tests(&self) -> impl Iterator<Item = &Test> {
        self.operand.attribute_tests().chain([&self.test])
    }

    /// The attributes of the inventory that it compares with.
    pub fn attributes(&self) -> impl Iterator<Item = &Operand> {
        self.tests().flat_map(Test::operands)
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        [&self.operand].into_iter().chain(self.attributes())
    }

    /// Whether it looks for too few devices, and so passes over a node that has none.
    pub fn misses_nodes_with_none(&self) -> bool {
        matches!((&self.operand, self.test.operator), (Operand::Devices(..), Operator::Lt | Operator::Le))
            && !self.counts_none_as_zero()
    }

    fn counts_none_as_zero(&self) -> bool {
        matches!(self.operand, Operand::Devices(..)) && self.test.operands().next().is_some()
    }

    /// None where the operand is unknown.
    pub fn evaluate(&self, subject: &Subject<'_>) -> Option<bool> {
        if self.tests().any(|test| matches!(test.filled(subject), Fact::Absent)) {
            return Some(false);
        }
        let test = self.test.filled(subject).known()?;
        match self.operand.read(subject) {
            Fact::Known(value) => Some(test.holds(Some(&value))),
            Fact::Absent => Some(test.holds(self.counts_none_as_zero().then_some("0"))),
            Fact::Unknown | Fact::NotAsked => None,
        }
    }

    pub fn holds(&self, value: &str) -> bool {
        self.test.holds(Some(value))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.operand, self.test)
    }
}
