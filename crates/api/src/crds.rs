//! The CustomResourceDefinitions, derived from the types.

use kube::CustomResourceExt;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::machine::NodeMachine;
use crate::nfd::crd::NodeFeatureRule;
use crate::nfd::object::NodeFeature;
use crate::node_report::NodeReport;
use crate::report::Report;
use crate::rule::NodeLabelRule;

pub fn all() -> Vec<Value> {
    [NodeReport::crd(), NodeLabelRule::crd(), NodeMachine::crd()].map(finish).into()
}

pub fn of_nfd() -> Vec<Value> {
    [NodeFeature::crd(), NodeFeatureRule::crd()].map(finish).into()
}

fn finish(crd: impl serde::Serialize) -> Value {
    let mut crd = json!(crd);
    simplify(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    // Flux and Helm take an object with no observedGeneration for one that is ready.
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    if let Some(status) =
        crd.pointer_mut(status).filter(|status| status["properties"]["observedGeneration"].is_object())
    {
        status["default"] = json!({"observedGeneration": -1});
    }
    crd.sort_all_objects();
    crd
}

/// The schema of what an agent sends.
pub fn report_schema() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().subschema_for::<Report>().to_value();
    simplify(&mut schema);
    schema
}

/// Drops what Rust's types add to a schema. The API server would write a `default` into stored objects, which GitOps
/// tools then show as drift. With `nullable` it would store a null, which CEL's `has` takes for a value.
fn simplify(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = fields.get("type") {
        let first = types.first().cloned().unwrap_or_default();
        fields.insert("type".to_owned(), first);
    }
    let is_integer = fields.get("type").is_some_and(|kind| kind == "integer");
    fields.retain(|key, value| match key.as_str() {
        "default" | "nullable" | "title" | "uniqueItems" => false,
        "format" | "minimum" => !is_integer,
        "additionalProperties" => !value.is_boolean(),
        _ => true,
    });
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(simplify),
            ("items" | "additionalProperties", inner) => simplify(inner),
            _ => {}
        }
    }
}
