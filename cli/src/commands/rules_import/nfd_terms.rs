//! What a NodeFeatureRule matches, as far as our terms can say the same.

use nodevouch_api::nfd::crd;
use nodevouch_api::rule::{MAX_TERMS, Operator, TermSpec};

use super::nfd_devices;
use super::nfd_labels::{VENDORS, architecture_of, cpu_flag, term};
use super::nfd_operators::compare;

/// Alternatives, each of terms that must all hold.
pub type Choices = Vec<Vec<TermSpec>>;

pub fn both(left: &Choices, right: &Choices) -> Result<Choices, String> {
    if left.len() * right.len() > MAX_TERMS {
        return Err(format!("it takes more than {MAX_TERMS} terms"));
    }
    Ok(left.iter().flat_map(|first| right.iter().map(move |second| [&first[..], second].concat())).collect())
}

/// A `matchFeatures` list.
pub fn features(list: &[crd::TermSpec]) -> Result<Choices, String> {
    list.iter().try_fold(vec![Vec::new()], |choices, entry| both(&choices, &feature(entry)?))
}

fn feature(entry: &crd::TermSpec) -> Result<Choices, String> {
    let feature = entry.feature.to_lowercase();
    let Some(fields) = entry.match_expressions.as_ref().filter(|all| !all.is_empty() && entry.match_name.is_none())
    else {
        return Err(format!("it matches {feature} by name, or by no expression"));
    };
    if let Some(kind) = nfd_devices::kind(&feature) {
        return Ok(vec![vec![nfd_devices::term(kind, fields)?]]);
    }
    fields.iter().try_fold(vec![Vec::new()], |choices, (element, test)| {
        let next = match feature.as_str() {
            "kernel.enabledmodule" => enabled_module(element, &test.op),
            _ => expression(&feature, element, test).map(|terms| vec![terms]),
        };
        both(&choices, &next.ok_or(format!("no fact can answer {} on {feature} {element}", test.op))?)
    })
}

/// Loaded, or built in.
fn enabled_module(name: &str, op: &str) -> Option<Choices> {
    let facts = ["module", "builtin"].map(|source| format!("kernel.{source}.{}", name.replace('-', "_")));
    match op {
        "Exists" => Some(facts.map(|fact| vec![term(&fact, Operator::Exists, &[])]).into()),
        "DoesNotExist" => Some(vec![facts.map(|fact| term(&fact, Operator::DoesNotExist, &[])).into()]),
        _ => None,
    }
}

/// The fact that has an attribute's value.
pub fn attribute(feature: &str, element: &str) -> Option<String> {
    let fact = match (feature, element) {
        ("kernel.config", option) => return Some(format!("kernel.config.{option}")),
        ("local.label" | "local.feature", key) => return Some(format!("local.{key}")),
        ("kernel.version", "full") => "kernel.version",
        ("kernel.version", "major") => "kernel.major",
        ("kernel.version", "minor") => "kernel.minor",
        ("kernel.version", "revision") => "kernel.patch",
        ("system.osrelease", "ID") => "os.id",
        ("system.osrelease", "VERSION_ID") => "os.version",
        ("system.osrelease", "VERSION_ID.major") => "os.major",
        ("system.osrelease", "VERSION_ID.minor") => "os.minor",
        ("system.dmiid", "sys_vendor") => "system.vendor",
        ("system.dmiid", "product_name") => "system.product",
        ("cpu.model", "family") => "cpu.family",
        ("cpu.model", "id") => "cpu.model",
        ("memory.numa", "node_count") => "memory.numa.nodes",
        _ => return None,
    };
    Some(fact.to_owned())
}

fn expression(feature: &str, element: &str, test: &crd::ExpressionSpec) -> Option<Vec<TermSpec>> {
    let (op, values) = (test.op.as_str(), &test.value);
    let present = |fact: &str, [yes, no]: [&str; 2]| {
        (op == yes || op == no)
            .then(|| vec![term(fact, if op == yes { Operator::Exists } else { Operator::DoesNotExist }, &[])])
    };
    let (flag, boolean) = (["Exists", "DoesNotExist"], ["IsTrue", "IsFalse"]);
    match (feature, element) {
        ("kernel.loadedmodule", module) => present(&format!("kernel.module.{module}"), flag),
        ("cpu.cpuid", name) => match architecture_of(name) {
            Some(architecture) if op == "Exists" => {
                Some([present(&cpu_flag(name)?, flag)?, vec![architecture]].concat())
            }
            Some(_) => None,
            None => present(&cpu_flag(name)?, flag),
        },
        ("cpu.topology", "hardware_multithreading") => present("cpu.smt", boolean),
        ("memory.numa", "is_numa") => present("memory.numa", boolean),
        ("memory.swap", "enabled") => present("memory.swap", boolean),
        ("memory.hugepages", "enabled") => present("memory.hugepages", boolean),
        ("kernel.selinux", "enabled") if boolean.contains(&op) => Some(vec![term(
            "kernel.selinux",
            if op == "IsTrue" { Operator::In } else { Operator::NotIn },
            &["enforcing"],
        )]),
        ("cpu.model", "vendor_id") if matches!(op, "In" | "NotIn") => {
            let vendors =
                values.iter().map(|value| VENDORS.iter().find(|(name, _)| name == value).map(|(_, vendor)| *vendor));
            compare("cpu.vendor", op, &vendors.collect::<Option<Vec<_>>>()?)
        }
        ("system.name", "nodename") => Some(
            compare("", op, values)?
                .into_iter()
                .map(|term| TermSpec { fact: None, field: Some(nodevouch_api::rule::Field::Name), ..term })
                .collect(),
        ),
        _ => compare(&attribute(feature, element)?, op, values),
    }
}
