//! Reads a function's arguments as Go does.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::budget::{ALLOCATION_BYTES, Budget};
pub use super::budget::{TemplateError, failed};
use super::literal;
use super::value::{Dict, Value};
use super::writer::Writer;
use crate::rules::GoPattern;

pub type Result<T = Value> = super::budget::Result<T>;
pub type Function = fn(&Arguments<'_>) -> Result;
/// Each function with its names, separated by spaces.
pub type Table = &'static [(&'static str, Function)];
/// The regular expressions that a run has compiled, so that a loop pays for each only once.
pub type Patterns = RefCell<BTreeMap<String, Rc<GoPattern>>>;

pub struct Arguments<'a> {
    pub values: &'a [Value],
    pub budget: &'a Budget,
    pub patterns: &'a Patterns,
}

impl Deref for Arguments<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.values
    }
}

impl Arguments<'_> {
    pub fn writer(&self) -> Writer<'_> {
        Writer::new(self.budget)
    }

    /// The only argument, for a function that takes up to `steps` for each of its bytes.
    pub fn slow_text(&self, steps: usize) -> Result<&str> {
        let [text] = texts(self)?;
        self.budget.spend(steps * text.len())?;
        Ok(text)
    }

    pub fn as_text(&self, value: &Value) -> Result<Arc<str>> {
        match value {
            Value::String(text) => Ok(text.clone()),
            other => Ok(Writer::text_of(other, self.budget)?.into()),
        }
    }

    /// Makes a list of strings, and stops as soon as there is no room for it.
    pub fn collect_texts<T: Into<Arc<str>>>(&self, texts: impl Iterator<Item = Result<T>>) -> Result<Vec<Arc<str>>> {
        let (mut all, mut bytes) = (Vec::new(), 0);
        for text in texts {
            let text: Arc<str> = text?.into();
            self.budget.copy(2 * ALLOCATION_BYTES + text.len())?;
            // A slot here, and one in the value that is made of this list.
            bytes += 2 * size_of::<Value>() + ALLOCATION_BYTES + text.len();
            self.budget.check_room(bytes)?;
            all.push(text);
        }
        Ok(all)
    }

    /// The text of each item that is not nil. One value may stand in place of a list.
    pub fn as_texts(&self, value: &Value) -> Result<Vec<Arc<str>>> {
        let items = list(value).unwrap_or(std::slice::from_ref(value));
        self.budget.spend(items.len())?;
        self.collect_texts(items.iter().filter(|item| **item != Value::Nil).map(|item| self.as_text(item)))
    }
}

pub fn ok(value: impl Into<Value>) -> Result {
    Ok(value.into())
}

pub fn exactly<const N: usize>(arguments: &[Value]) -> Result<&[Value; N]> {
    arguments.try_into().map_err(|_| failed(format!("it takes {N} arguments, and has {}", arguments.len())))
}

pub fn first_and_rest(all: &[Value]) -> Result<(&Value, &[Value])> {
    all.split_first().ok_or_else(|| failed("it takes an argument"))
}

pub fn text(value: &Value) -> Result<&str> {
    if let Value::String(text) = value { Ok(text) } else { Err(failed("it takes a string")) }
}

pub fn texts<const N: usize>(arguments: &[Value]) -> Result<[&str; N]> {
    let mut texts = [""; N];
    for (slot, value) in texts.iter_mut().zip(exactly::<N>(arguments)?) {
        *slot = text(value)?;
    }
    Ok(texts)
}

/// For an argument that Go declares as a whole number. The constant `2.0` is one.
pub fn integer(value: &Value) -> Result<i64> {
    match value {
        Value::Integer(number) => Ok(*number),
        Value::Float(number) if number.0.fract() == 0.0 => Ok(number.0 as i64),
        _ => Err(failed("it takes a whole number")),
    }
}

/// For an argument of any type. A string is read as Go source is, so `010` is 8, and what cannot be read is 0.
pub fn as_integer(value: &Value) -> i64 {
    let is_zero = |fraction: &str| !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0');
    match value {
        Value::Integer(number) => *number,
        Value::String(text) => {
            let whole = text.split_once('.').filter(|(_, fraction)| is_zero(fraction)).map(|(whole, _)| whole);
            literal::integer(whole.unwrap_or(text)).unwrap_or(0)
        }
        other => as_float(other) as i64,
    }
}

pub fn as_float(value: &Value) -> f64 {
    match value {
        Value::Integer(number) => *number as f64,
        Value::Float(number) => number.0,
        Value::String(text) => literal::float(text).unwrap_or(0.0),
        Value::Bool(true) => 1.0,
        _ => 0.0,
    }
}

pub fn list(value: &Value) -> Result<&[Value]> {
    if let Value::List(list) = value { Ok(&list.items) } else { Err(failed("it takes a list")) }
}

pub fn dictionary(value: &Value) -> Result<&Dict> {
    if let Value::Dict(dict) = value { Ok(dict) } else { Err(failed("it takes a dict")) }
}
