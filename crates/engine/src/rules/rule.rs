//! A compiled rule. On a node it matches, does not match, or is unknown.

use std::collections::BTreeMap;

use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::report::Fact;
use nodevouch_api::wanted::Wanted;

use super::operand::Operand;
use super::subject::Subject;
use super::template::Template;
use super::term::Term;
use super::test::Test;

/// A rule that is sound by itself.
#[derive(Clone, Debug)]
pub struct Rule {
    pub(super) all: Vec<Term>,
    /// One of these must hold as a whole, unless there is none.
    pub(super) alternatives: Vec<Vec<Term>>,
    pub outputs: BTreeMap<Key, Template>,
    pub(super) adopt: bool,
    pub(super) trusts_claims: bool,
    pub spec_digest: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Outcome {
    Match,
    NoMatch,
    Unknown,
}

/// A result, None if unknown, and the term that settled it.
type Tested<'a> = (Option<bool>, Option<&'a Term>);

/// Three-valued `and` when `decisive` is false, and `or` when it is true.
fn combine<'a>(decisive: bool, parts: impl Iterator<Item = Tested<'a>>) -> Tested<'a> {
    let mut result = (Some(!decisive), None);
    for part in parts {
        if part.0 == Some(decisive) {
            return part;
        } else if result.0.is_some() && part.1.is_some() {
            result = part;
        }
    }
    result
}

impl Rule {
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.all.iter().chain(self.alternatives.iter().flatten())
    }

    pub(super) fn tests(&self) -> impl Iterator<Item = &Test> {
        self.terms().flat_map(Term::tests)
    }

    /// Everything that it reads.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.terms().flat_map(Term::operands).chain(self.outputs.values().flat_map(Template::operands))
    }

    /// Whether this key is no taint, and rests on an operand that passes.
    pub(crate) fn rests_on(&self, key: &Key, is_read: fn(&Operand) -> bool) -> bool {
        let in_value = self.outputs.get(key).into_iter().flat_map(Template::operands);
        key.output != Output::Taint && self.terms().flat_map(Term::operands).chain(in_value).any(is_read)
    }

    /// Whether a node's own report can change what it gives.
    pub fn reads_report(&self) -> bool {
        self.operands().any(Operand::follows_report)
    }

    /// A digest of all that it reads of this node, other than the node's own report.
    pub fn other_inputs(&self, subject: &Subject<'_>) -> u64 {
        let values: Vec<_> =
            self.operands().filter(|operand| !operand.follows_report()).map(|operand| operand.read(subject)).collect();
        let values: Vec<_> =
            values.iter().map(|value| if let Fact::Known(value) = value { Some(value) } else { None }).collect();
        let entry = subject.entry.filter(|_| self.operands().any(Operand::is_of_inventory));
        crate::digest::of((values, entry.map(|entry| (&entry.endorsement_keys, &entry.node_uid, entry.revoked))))
    }

    /// What it reads of a report.
    pub fn wanted(&self) -> Wanted {
        let mut wanted = Wanted::default();
        self.operands().for_each(|operand| operand.add_to(&mut wanted));
        wanted
    }

    /// An upper estimate of its memory.
    pub(super) fn bytes(&self) -> usize {
        let outputs = self.outputs.iter().map(|(key, template)| key.name.len() + template.bytes());
        self.tests().map(|test| test.bytes + 400).chain(outputs).sum()
    }

    fn evaluate<'a>(&'a self, subject: &Subject<'_>) -> Tested<'a> {
        let all = |terms: &'a [Term]| combine(false, terms.iter().map(|term| (term.evaluate(subject), Some(term))));
        let any = || combine(true, self.alternatives.iter().map(|terms| all(terms)));
        combine(false, [all(&self.all)].into_iter().chain((!self.alternatives.is_empty()).then(any)))
    }

    /// A value that is unknown holds up only its own key. If it held up the others, a node could switch a protected
    /// label on by reporting a fact that another key reads. So the rule is unknown only if every value is.
    fn unknown_in_values(&self, subject: &Subject<'_>) -> Option<&Operand> {
        let mut unknown = None;
        for template in self.outputs.values() {
            unknown = Some(template.unknown_operand(subject)?);
        }
        unknown
    }

    pub fn outcome(&self, subject: &Subject<'_>) -> Outcome {
        match self.evaluate(subject).0 {
            Some(true) if self.unknown_in_values(subject).is_none() => Outcome::Match,
            Some(false) => Outcome::NoMatch,
            _ => Outcome::Unknown,
        }
    }

    /// The term that decided, with what it read.
    pub fn why(&self, subject: &Subject<'_>) -> String {
        let state = |operand: &Operand| match operand.read(subject) {
            Fact::Known(value) => format!("\"{value}\""),
            Fact::Absent => "absent".to_owned(),
            Fact::Unknown => "unknown".to_owned(),
            Fact::NotAsked => "not asked for yet (the agent looks at its next report)".to_owned(),
        };
        let with_states = |term: &Term| {
            let attributes: String =
                term.attributes().map(|one| format!(", and the {one} is {}", state(one))).collect();
            format!("{term}: it is {}{attributes}", state(&term.operand))
        };
        match (self.evaluate(subject), self.unknown_in_values(subject)) {
            ((Some(true), _), Some(operand)) => format!("a value needs {operand}, which is {}", state(operand)),
            ((_, None), _) => "it has no terms".to_owned(),
            ((Some(true), Some(term)), _) => {
                format!("it matches; the last term is {}", with_states(term))
            }
            ((_, Some(term)), _) => with_states(term),
        }
    }
}
