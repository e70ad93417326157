//! NFD's operators, in terms of ours.

use nodevouch_api::rule::{Operator, TermSpec};

use super::nfd_labels::term;

pub fn compare(fact: &str, op: &str, values: &[impl AsRef<str>]) -> Option<Vec<TermSpec>> {
    let values = &Vec::from_iter(values.iter().map(AsRef::as_ref))[..];
    let one = |operator, values: &[&str]| term(fact, operator, values);
    Some(match (op, values) {
        // To NFD, an attribute that is absent is not "not in" anything.
        ("NotIn", _) => vec![one(Operator::Exists, &[]), one(Operator::NotIn, values)],
        ("InRegexp", _) => vec![one(Operator::Matches, values)],
        ("IsTrue" | "IsFalse", _) => vec![one(Operator::In, &[&op[2..].to_lowercase()])],
        ("GtLt", [low, high]) => vec![one(Operator::Gt, &[low]), one(Operator::Lt, &[high])],
        ("GeLe", [low, high]) => vec![one(Operator::Ge, &[low]), one(Operator::Le, &[high])],
        _ => vec![one(serde_json::from_value(op.into()).ok()?, values)],
    })
}
