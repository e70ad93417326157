//! NFD's worker takes short forms in its custom rules that a NodeFeatureRule does not.

use serde_json::{Value, json};

/// Rewrites each short form. What is no form at all stays, so that the rule is refused by its name.
pub fn write_out(rule: &mut Value) {
    if let Some(name) = rule.get_mut("name") {
        quote(name);
    }
    for field in ["labels", "vars"] {
        for value in rule.get_mut(field).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut()) {
            if value.is_null() {
                *value = json!("");
            }
            quote(value);
        }
    }
    write_out_terms(rule);
    items(rule, "matchAny").for_each(write_out_terms);
}

fn items<'a>(parent: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> {
    parent.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
}

fn quote(value: &mut Value) {
    if value.is_boolean() || value.is_number() {
        *value = json!(value.to_string());
    }
}

fn write_out_terms(parent: &mut Value) {
    for term in items(parent, "matchFeatures") {
        if let Some(names) = term.get_mut("matchName").filter(|names| !names.is_null()) {
            write_out_expression(names);
        }
        let Some(expressions) = term.get_mut("matchExpressions") else { continue };
        if let Ok(list) = serde_json::from_value::<Vec<String>>(expressions.clone()) {
            let entry = |item: &String| match item.split_once('=') {
                Some((name, value)) => (name.to_owned(), json!(value)),
                None => (item.clone(), Value::Null),
            };
            *expressions = list.iter().map(entry).collect();
        }
        expressions.as_object_mut().into_iter().flat_map(|map| map.values_mut()).for_each(write_out_expression);
    }
}

fn write_out_expression(expression: &mut Value) {
    match expression {
        Value::Null => *expression = json!({"op": "Exists"}),
        Value::Object(fields) => drop(fields.entry("op").or_insert(json!(""))),
        _ => *expression = json!({"op": "In", "value": expression.take()}),
    }
    if let Some(value) = expression.get_mut("value").filter(|value| !value.is_array() && !value.is_null()) {
        quote(value);
        *value = json!([value]);
    }
}
