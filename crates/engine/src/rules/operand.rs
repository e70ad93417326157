//! What a rule can read about a node.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use nodevouch::{Role, kubelet_can_set};
use nodevouch_api::devices::DeviceKind;
use nodevouch_api::labels::is_built_in;
use nodevouch_api::report::{Fact, check_name};
use nodevouch_api::rule::{AttributeTest, BootValue, Field};
use nodevouch_api::syntax::is_label_key;
use nodevouch_api::text::excerpt;
use nodevouch_api::wanted::Wanted;

use super::refusal::{Refusal, RefusalCode};
use super::subject::Subject;
use super::test::Test;
use crate::evidence::Machine;
use crate::outputs::built_in::{bool_value, role_value};

#[derive(Clone, Debug)]
pub enum Operand {
    Field(Field),
    Fact(String),
    Label(String),
    Inventory(String),
    Boot(BootValue),
    /// The status of the condition of this type.
    Condition(String),
    /// The number of devices of a kind whose attributes pass all of these tests.
    Devices(DeviceKind, Arc<[(String, Test)]>),
}

impl Operand {
    pub(super) fn fact(name: &str) -> Result<Self, Refusal> {
        check_name(name).map(|()| Self::Fact(name.to_owned())).map_err(Refusal::invalid)
    }

    pub(super) fn label(key: &str) -> Result<Self, Refusal> {
        if is_built_in(key) {
            let message =
                format!("nodevouch writes the label {}; read the field or the fact instead", excerpt(key, 120));
            Err(Refusal::new(RefusalCode::ReadsOwnedKey, message))
        } else if is_label_key(key) {
            Ok(Self::Label(key.to_owned()))
        } else {
            Err(Refusal::invalid(format!("\"{}\" is not a valid label key", excerpt(key, 80))))
        }
    }

    pub(super) fn devices(kind: DeviceKind, tests: &[AttributeTest]) -> Result<Self, Refusal> {
        let compile = |AttributeTest { attribute, operator, values }: &AttributeTest| {
            if !kind.attributes().contains(&attribute.as_str()) {
                let (name, known) = (excerpt(attribute, 80), kind.attributes().join(", "));
                return Err(Refusal::invalid(format!("a {kind} device has no attribute \"{name}\"; it has {known}")));
            }
            Ok((attribute.clone(), Test::new(&format_args!("the attribute {attribute}"), *operator, values)?))
        };
        Ok(Self::Devices(kind, tests.iter().map(compile).collect::<Result<_, _>>()?))
    }

    pub fn read<'a>(&self, subject: &Subject<'a>) -> Fact<Cow<'a, str>> {
        match (self, subject.report) {
            (Self::Field(field), _) => read_field(*field, subject).map(Cow::from),
            (Self::Inventory(name), _) => subject.attribute(name).map(Cow::from),
            (Self::Boot(which), _) => subject.boot.map(|values| match which {
                BootValue::Secure => values.secure_text().into(),
                BootValue::Keys => values.keys.as_str().into(),
                BootValue::Image => values.image.as_str().into(),
            }),
            (Self::Condition(kind), _) => {
                subject.node.conditions.get(kind).map_or(Fact::Absent, |status| Fact::Known(status.into()))
            }
            (Self::Label(key), _) => subject.node.label(key).map_or(Fact::Absent, |value| Fact::Known(value.into())),
            (Self::Fact(_) | Self::Devices(..), None) => Fact::Unknown,
            (Self::Fact(name), Some(report)) => report.fact(name).map(Cow::from),
            (Self::Devices(kind, tests), Some(report)) => {
                let mut filled = Vec::new();
                for (name, test) in tests.iter() {
                    match test.filled(subject) {
                        Fact::Known(test) => filled.push((name, test)),
                        lacking => return lacking.map(|_| Cow::default()),
                    }
                }
                let count = report.devices(kind.name(), tests.iter().map(|(name, _)| name.as_str())).map(|list| {
                    let passes =
                        |values: &nodevouch_api::Pairs| filled.iter().all(|(name, test)| test.holds(values.get(name)));
                    list.items.iter().filter(|item| passes(&item.values)).map(|item| u64::from(item.count)).sum::<u64>()
                });
                if count == Fact::Known(0) { Fact::Absent } else { count.map(|count| count.to_string().into()) }
            }
        }
    }

    /// Adds what it reads of a report, and of the Node's conditions.
    pub(super) fn add_to(&self, wanted: &mut Wanted) {
        match self {
            Self::Field(_) | Self::Label(_) | Self::Inventory(_) | Self::Boot(_) => {}
            Self::Condition(kind) => wanted.conditions.extend([kind.clone()]),
            Self::Fact(name) => wanted.facts.extend([name.clone()]),
            Self::Devices(kind, tests) => {
                wanted.devices.entry(kind.to_string()).or_default().extend(tests.iter().map(|(name, _)| name.clone()));
            }
        }
    }

    pub(super) fn attribute_tests(&self) -> impl Iterator<Item = &Test> {
        let tests = if let Self::Devices(_, tests) = self { &tests[..] } else { &[] };
        tests.iter().map(|(_, test)| test)
    }

    /// All the values that it can have, if they are few.
    pub(super) fn possible_values(&self) -> Option<&'static [&'static str]> {
        match self {
            Self::Field(Field::ControlPlane | Field::Etcd) => Some(&["true", "claimed", "false"]),
            Self::Field(Field::Verified | Field::Schedulable | Field::Endpoint) | Self::Boot(BootValue::Secure) => {
                Some(&["true", "false"])
            }
            Self::Condition(_) => Some(&["True", "False", "Unknown"]),
            Self::Field(Field::Machine) => Some(&Machine::VALUES),
            Self::Field(Field::Name)
            | Self::Fact(_)
            | Self::Label(_)
            | Self::Inventory(_)
            | Self::Boot(_)
            | Self::Devices(..) => None,
        }
    }

    /// Whether a node can move it between `false` and `claimed`.
    pub(super) fn is_role(&self) -> bool {
        matches!(self, Self::Field(Field::ControlPlane | Field::Etcd))
    }

    /// Whether it rests on the node's NodeMachine.
    pub(crate) fn is_of_inventory(&self) -> bool {
        matches!(self, Self::Inventory(_) | Self::Field(Field::Machine) | Self::Boot(_))
    }

    pub(crate) fn is_boot(&self) -> bool {
        matches!(self, Self::Boot(_))
    }

    /// Whether the node's own report or condition can change it.
    pub(super) fn follows_report(&self) -> bool {
        matches!(
            self,
            Self::Fact(_)
                | Self::Devices(..)
                | Self::Boot(_)
                | Self::Condition(_)
                | Self::Field(Field::Verified | Field::Machine)
        )
    }

    pub(super) fn is_field(&self, field: Field) -> bool {
        matches!(self, Self::Field(own) if *own == field)
    }

    /// Whether a node can choose its value.
    pub(super) fn is_claim(&self) -> bool {
        match self {
            Self::Field(field) => matches!(field, Field::Schedulable | Field::Endpoint),
            Self::Fact(_) | Self::Devices(..) | Self::Condition(_) => true,
            Self::Label(key) => kubelet_can_set(key),
            Self::Inventory(_) | Self::Boot(_) => false,
        }
    }
}

fn read_field<'a>(field: Field, subject: &Subject<'a>) -> Fact<&'a str> {
    Fact::Known(match field {
        Field::Machine if subject.machine == Machine::Unknown => return Fact::Unknown,
        Field::Machine => return subject.machine.value().map_or(Fact::Absent, Fact::Known),
        Field::Name => subject.node.name(),
        Field::Verified => bool_value(subject.verified),
        Field::ControlPlane => role_value(subject.verdict.trust(Role::ControlPlane)),
        Field::Etcd => role_value(subject.verdict.trust(Role::Etcd)),
        Field::Schedulable => bool_value(subject.verdict.schedulable),
        Field::Endpoint => bool_value(subject.verdict.endpoint),
    })
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(field) => write!(f, "field {field}"),
            Self::Fact(name) => write!(f, "fact {name}"),
            Self::Label(key) => write!(f, "label {key}"),
            Self::Inventory(name) => write!(f, "inventory attribute {}", excerpt(name, 253)),
            Self::Boot(which) => write!(f, "boot value {which}"),
            Self::Condition(kind) => write!(f, "condition {}", excerpt(kind, 317)),
            Self::Devices(kind, tests) if tests.is_empty() => write!(f, "number of {kind} devices"),
            Self::Devices(kind, tests) => {
                let tests: Vec<_> = tests.iter().map(|(name, test)| format!("{name} {test}")).collect();
                write!(f, "number of {kind} devices ({})", tests.join(", "))
            }
        }
    }
}
