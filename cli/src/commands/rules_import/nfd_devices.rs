//! A NodeFeatureRule's tests of devices.

use std::collections::BTreeMap;

use nodevouch_api::devices::DeviceKind;
use nodevouch_api::nfd::crd::ExpressionSpec;
use nodevouch_api::rule::{AttributeTest, MAX_VALUES, Operator, TermSpec};

use super::nfd_operators::compare;

/// `storage.block` is missing because NFD counts loop and RAM devices, and we do not.
pub fn kind(feature: &str) -> Option<DeviceKind> {
    match feature {
        "pci.device" => Some(DeviceKind::Pci),
        "usb.device" => Some(DeviceKind::Usb),
        "network.device" => Some(DeviceKind::Network),
        "memory.nv" => Some(DeviceKind::Nvdimm),
        _ => None,
    }
}

pub fn term(kind: DeviceKind, expressions: &BTreeMap<String, ExpressionSpec>) -> Result<TermSpec, String> {
    let mut tests = Vec::new();
    for (attribute, ExpressionSpec { op, value, .. }) in expressions {
        let terms = compare("", op, value).filter(|_| kind.attributes().contains(&attribute.as_str()));
        let terms = terms.ok_or(format!("no term can answer {op} on the attribute {attribute} of {kind} devices"))?;
        let test = |term: TermSpec| {
            Some(AttributeTest { attribute: attribute.clone(), operator: term.operator?, values: term.values })
        };
        tests.extend(terms.into_iter().filter_map(test));
    }
    Ok(TermSpec { device: Some(kind), r#where: tests, operator: Some(Operator::Exists), ..TermSpec::default() })
}

/// Joins the alternatives that differ only in one list of values. A vendor's rule can have one for each of 30 models,
/// which would pass the limit on terms.
pub fn join_alike(choices: Vec<Vec<TermSpec>>) -> Vec<Vec<TermSpec>> {
    let mut joined = Vec::<Vec<_>>::new();
    for choice in choices {
        if !joined.iter_mut().any(|earlier| join(earlier, &choice).is_some()) {
            joined.push(choice);
        }
    }
    joined
}

fn join(earlier: &mut [TermSpec], later: &[TermSpec]) -> Option<()> {
    let ([earlier], [later]) = (earlier, later) else { return None };
    if earlier.device.is_none() || (earlier.device, earlier.r#where.len()) != (later.device, later.r#where.len()) {
        return None;
    }
    let mut differing = earlier.r#where.iter_mut().zip(&later.r#where).filter(|(ours, theirs)| ours != theirs);
    let (Some((ours, theirs)), None) = (differing.next(), differing.next()) else { return None };
    let are_lists = ours.attribute == theirs.attribute && [ours.operator, theirs.operator] == [Operator::In; 2];
    (are_lists && ours.values.len() + theirs.values.len() <= MAX_VALUES)
        .then(|| ours.values.extend(theirs.values.clone()))
}
