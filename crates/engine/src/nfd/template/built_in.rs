//! The functions of Go's own template language.

use std::cmp::Ordering;

use super::arguments::{Arguments, Result, Table, exactly, failed, first_and_rest, ok, text};
use super::literal::is_printable;
use super::printf::printf;
use super::value::Value;

pub const FUNCTIONS: Table = &[
    ("not", |all| exactly(all).and_then(|[value]| ok(!value.is_true()))),
    ("len", |all| exactly(all).and_then(|[value]| ok(length(value)? as i64))),
    ("index", |all| match first_and_rest(all)? {
        (Value::Nil, _) => Err(failed("it takes a dict or a list")),
        (from, keys) => keys.iter().try_fold(from.clone(), index),
    }),
    ("eq", equals_any),
    ("ne", |all| exactly(all).and_then(|[a, b]| ok(!equals(a, b)?))),
    ("lt", |all| ok(order(all)?.is_some_and(Ordering::is_lt))),
    ("le", |all| ok(order(all)?.is_some_and(Ordering::is_le))),
    // Go has these two as the opposites of the two above, so they hold for NaN.
    ("gt", |all| ok(order(all)?.is_none_or(Ordering::is_gt))),
    ("ge", |all| ok(order(all)?.is_none_or(Ordering::is_ge))),
    ("print", |all| ok(print(all, all)?)),
    ("println", print_line),
    ("printf", |all| first_and_rest(all).and_then(|(format, values)| printf(text(format)?, values, all.budget))),
    ("html", |all| escape(all, for_html)),
    ("js", |all| escape(all, for_javascript)),
    ("urlquery", |all| escape(all, for_query)),
    ("call", |_| Err(failed("no value is a function"))),
];

fn length(value: &Value) -> Result<usize> {
    match value {
        Value::String(text) => Ok(text.len()),
        Value::List(list) => Ok(list.items.len()),
        Value::Dict(dict) => Ok(dict.entries.len()),
        _ => Err(failed("it takes a string, a list or a dict")),
    }
}

/// It gives an empty string for an attribute that a device lacks, which is how a template tests for one.
fn index(from: Value, key: &Value) -> Result {
    let found = match (&from, key) {
        (Value::Dict(dict), Value::String(key)) => Some(dict.get(key).unwrap_or(&dict.zero).clone()),
        (Value::List(list), Value::Integer(at)) => list.items.get(*at as usize).cloned(),
        (Value::String(text), Value::Integer(at)) => text.as_bytes().get(*at as usize).map(|b| i64::from(*b).into()),
        _ => return Err(failed("it takes a dict and a string, or a list and a whole number")),
    };
    found.ok_or_else(|| failed("the index is out of range"))
}

fn equals_any(all: &Arguments<'_>) -> Result {
    let [first, others @ ..] = &**all else { return Err(failed("it takes two arguments")) };
    for other in others {
        if equals(first, other)? {
            return ok(true);
        }
    }
    if others.is_empty() { Err(failed("it takes two arguments")) } else { ok(false) }
}

fn equals(a: &Value, b: &Value) -> Result<bool> {
    match (a, b) {
        (Value::Nil, other) | (other, Value::Nil) => Ok(*other == Value::Nil),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        _ => Ok(compare(a, b)?.is_some_and(Ordering::is_eq)),
    }
}

fn order(all: &[Value]) -> Result<Option<Ordering>> {
    exactly(all).and_then(|[a, b]| compare(a, b))
}

fn compare(a: &Value, b: &Value) -> Result<Option<Ordering>> {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => Ok(a.partial_cmp(b)),
        (Value::Float(a), Value::Float(b)) => Ok(a.0.partial_cmp(&b.0)),
        (Value::String(a), Value::String(b)) => Ok(a.partial_cmp(b)),
        _ => Err(failed(format!("it cannot compare the kinds {} and {}", a.kind(), b.kind()))),
    }
}

/// A space goes between two values if neither is a string.
fn print(all: &Arguments<'_>, values: &[Value]) -> Result<String> {
    let (mut writer, mut is_after_string) = (all.writer(), true);
    for value in values {
        let is_string = matches!(value, Value::String(_));
        if !is_string && !is_after_string {
            writer.push(" ")?;
        }
        writer.value(value)?;
        is_after_string = is_string;
    }
    Ok(writer.text)
}

fn print_line(all: &Arguments<'_>) -> Result {
    let mut writer = all.writer();
    for (index, value) in all.iter().enumerate() {
        writer.repeat(" ", index.min(1))?;
        writer.value(value)?;
    }
    writer.push("\n")?;
    writer.finish()
}

/// `escaped` gives None for a character that stays as it is.
fn escape(all: &Arguments<'_>, escaped: fn(char) -> Option<String>) -> Result {
    let no_value = Value::from("<no value>");
    let values: Vec<_> = all.iter().map(|value| if *value == Value::Nil { &no_value } else { value }.clone()).collect();
    let mut writer = all.writer();
    for c in print(all, &values)?.chars() {
        all.budget.spend(4 * c.len_utf8())?;
        writer.push(&escaped(c).unwrap_or_else(|| c.into()))?;
    }
    writer.finish()
}

fn for_html(c: char) -> Option<String> {
    let escaped = match c {
        '\0' => "\u{fffd}",
        '"' => "&#34;",
        '\'' => "&#39;",
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        _ => return None,
    };
    Some(escaped.to_owned())
}

fn for_javascript(c: char) -> Option<String> {
    match c {
        '\\' | '\'' | '"' => Some(format!("\\{c}")),
        _ if "<>&=".contains(c) || (c != '\x7f' && !is_printable(c)) => Some(format!("\\u{:04X}", u32::from(c))),
        _ => None,
    }
}

fn for_query(c: char) -> Option<String> {
    match c {
        ' ' => Some("+".to_owned()),
        _ if c.is_ascii_alphanumeric() || "-_.~".contains(c) => None,
        _ => Some(c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02X}")).collect()),
    }
}
