//! A rule's terms.

use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::devices::DeviceKind;
use crate::nullable;
use crate::report::MAX_NAME_BYTES;

/// In `match`, `matchAny` and `where` together. Every rule is tried on a node at each change, so this bounds the time.
pub const MAX_TERMS: usize = 64;
pub const MAX_VALUES: usize = 64;
/// A value, a regular expression, or a template.
pub const MAX_TEXT_BYTES: usize = 256;
/// Twice the attributes of a PCI device, so that each can have an upper and a lower bound.
const MAX_ATTRIBUTE_TESTS: usize = 16;

pub(super) const MAX_KEY_BYTES: usize = 317;
pub(super) const LABEL_KEY: &str =
    r"^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

/// A test of one thing about a node.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = validations(&one_operand())))]
pub struct TermSpec {
    /// One of nodevouch's own answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxLength" = 16))]
    pub field: Option<Field>,
    /// A fact from the node's report.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MAX_NAME_BYTES), regex(pattern = "^[!-~]+$"))]
    pub fact: Option<String>,
    /// A label on the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MAX_KEY_BYTES), regex(pattern = LABEL_KEY))]
    pub label: Option<String>,
    /// An attribute in the node's NodeMachine. It is absent while the node is unproven, except to a rule's taints.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_NAME_BYTES))]
    pub inventory: Option<String>,
    /// What the node's TPM has proven about its boot. It is absent unless the node is attested.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxLength" = 16))]
    pub boot: Option<BootValue>,
    /// The status of the Node's condition of this type: True, False or Unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_KEY_BYTES))]
    pub condition: Option<String>,
    /// The number of devices of this kind that pass all of where. It is absent at 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<DeviceKind>,
    /// A name for that number, for ${count:NAME}.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = "^[-A-Za-z0-9_.]+$"))]
    pub name: Option<String>,
    /// Tests that one device must all pass.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(length(max = MAX_ATTRIBUTE_TESTS))]
    pub r#where: Vec<AttributeTest>,
    /// How to test. A device term with no operator holds where there is such a device.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxLength" = 16))]
    pub operator: Option<Operator>,
    /// Each may hold ${inventory:KEY}. Where that attribute is absent, the term does not hold.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(length(max = MAX_VALUES), inner(length(max = MAX_TEXT_BYTES)))]
    pub values: Vec<String>,
    /// Only directly under `matchAny`: terms that must all hold. A CRD's schema cannot be recursive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub r#match: Vec<TermSpec>,
}

/// A test of one attribute of a device.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(deny_unknown_fields)]
pub struct AttributeTest {
    #[schemars(length(max = 63))]
    pub attribute: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(length(max = MAX_VALUES), inner(length(max = MAX_TEXT_BYTES)))]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Field {
    Name,
    Verified,
    ControlPlane,
    Etcd,
    Schedulable,
    Endpoint,
    Machine,
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum BootValue {
    Secure,
    Keys,
    Image,
}

impl fmt::Display for BootValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Matches,
    Gt,
    Ge,
    Lt,
    Le,
}

const OPERANDS: &str = "[has(self.field), has(self.fact), has(self.label), has(self.inventory), has(self.boot), \
                        has(self.condition), has(self.device)].filter(x, x).size()";
pub const TERM_SHAPE: &str =
    "a term has an operator, and exactly one of field, fact, label, inventory, boot, condition and device";

fn one_operand() -> String {
    format!("{OPERANDS} == 1 && (has(self.operator) || has(self.device))")
}

/// What the API server checks at `kubectl apply`, in CEL.
fn validations(shape: &str) -> Value {
    let count = "(has(self.values) ? size(self.values) : 0)";
    let values = format!(
        "!has(self.operator) || (self.operator in ['Exists', 'DoesNotExist'] ? {count} == 0 : self.operator in ['Gt', \
         'Ge', 'Lt', 'Le'] ? {count} == 1 : {count} > 0)"
    );
    let counts = "Exists and DoesNotExist take no values, Gt, Ge, Lt and Le exactly one, and the others at least one";
    json!([
        {"rule": shape, "message": TERM_SHAPE},
        {"rule": values, "message": counts},
    ])
}

pub(super) fn alternatives_schema(generator: &mut SchemaGenerator) -> Schema {
    let term = TermSpec::json_schema(generator).to_value();
    let mut alternative = term.clone();
    alternative["properties"]["match"] =
        json!({"description": "Terms that must all hold.", "type": "array", "maxItems": MAX_TERMS, "items": term});
    let shape =
        format!("has(self.match) ? size(self.match) > 0 && {OPERANDS} == 0 && !has(self.operator) : {}", one_operand());
    alternative["x-kubernetes-validations"] = validations(&shape);
    json_schema!({"type": "array", "maxItems": MAX_TERMS, "items": alternative})
}
