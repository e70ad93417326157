//! Sprig's functions that encode and hash.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;
use sha2::{Digest, Sha256, Sha512};

use super::arguments::{Arguments, Result, Table, exactly, failed, ok, texts};
use super::value::{Entry, Value};
use super::writer::Writer;

/// Parsed JSON takes the most memory as objects of one short key each.
const BYTES_PER_JSON_BYTE: usize = 160;
/// Even an empty text is hashed as a whole block.
const STEPS_FOR_A_HASH: usize = 24;

pub const FUNCTIONS: Table = &[
    ("sha256sum", hash::<Sha256>),
    ("sha512sum", hash::<Sha512>),
    ("adler32sum", |all| texts(all).and_then(|[text]| ok(adler32(text).to_string()))),
    ("b64enc", |all| texts(all).and_then(|[text]| ok(BASE64_STANDARD.encode(text)))),
    ("b64dec", |all| {
        let [text] = texts(all)?;
        ok(&*String::from_utf8_lossy(&BASE64_STANDARD.decode(text).map_err(failed)?))
    }),
    ("toJson mustToJson", |all| to_json(all, Style::Compact)),
    ("toRawJson mustToRawJson", |all| to_json(all, Style::Raw)),
    ("toPrettyJson mustToPrettyJson", |all| to_json(all, Style::Pretty)),
    ("fromJson", |all| Ok(parse_json(all)?.map_or(Value::Nil, from_json))),
    ("mustFromJson", |all| parse_json(all)?.map(from_json).map_err(failed)),
];

fn hash<Hash: Digest>(all: &Arguments<'_>) -> Result {
    let [text] = texts(all)?;
    all.budget.spend(STEPS_FOR_A_HASH)?;
    let digits = Hash::digest(text).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    ok(digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect::<String>())
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65_521;
    let add = |(low, high), byte| ((low + u32::from(byte)) % MODULUS, (high + low + u32::from(byte)) % MODULUS);
    let (low, high) = text.bytes().fold((1, 0), add);
    high << 16 | low
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Compact,
    /// It does not escape what is special in HTML.
    Raw,
    Pretty,
}

struct JsonWriter<'a> {
    writer: Writer<'a>,
    style: Style,
}

fn to_json(all: &Arguments<'_>, style: Style) -> Result {
    let mut json = JsonWriter { writer: all.writer(), style };
    json.value(&exactly::<1>(all)?[0], 0)?;
    json.writer.finish()
}

impl JsonWriter<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::Nil => self.writer.push("null"),
            Value::Bool(_) | Value::Integer(_) => self.writer.value(value),
            Value::Float(number) => self.float(number.0),
            Value::String(text) => self.string(text),
            Value::List(list) => self.members(["[", "]"], list.items.iter().map(|item| (None, item)), depth),
            Value::Dict(dict) => {
                self.members(["{", "}"], dict.entries.iter().map(|entry| (Some(&*entry.key), &entry.value)), depth)
            }
        }
    }

    fn members<'v>(
        &mut self,
        [open, close]: [&str; 2],
        members: impl ExactSizeIterator<Item = (Option<&'v str>, &'v Value)>,
        depth: usize,
    ) -> Result<()> {
        let is_empty = members.len() == 0;
        self.writer.push(open)?;
        for (index, (key, value)) in members.enumerate() {
            self.writer.repeat(",", index.min(1))?;
            self.new_line(depth + 1)?;
            if let Some(key) = key {
                self.string(key)?;
                self.writer.push(if self.style == Style::Pretty { ": " } else { ":" })?;
            }
            self.value(value, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth)?;
        }
        self.writer.push(close)
    }

    fn new_line(&mut self, depth: usize) -> Result<()> {
        if self.style == Style::Pretty {
            self.writer.push("\n")?;
            self.writer.repeat("  ", depth)?;
        }
        Ok(())
    }

    fn float(&mut self, number: f64) -> Result<()> {
        self.writer.budget.spend(12)?;
        if !number.is_finite() {
            Err(failed("JSON has no infinite numbers and no NaN"))
        } else if number.abs() >= 1e21 {
            self.writer.push(&format!("{number:e}").replace('e', "e+"))
        } else if number != 0.0 && number.abs() < 1e-6 {
            self.writer.push(&format!("{number:e}"))
        } else {
            self.writer.push(&number.to_string())
        }
    }

    fn string(&mut self, text: &str) -> Result<()> {
        self.writer.budget.spend(4)?;
        for c in serde_json::to_string(text).map_err(failed)?.chars() {
            if matches!(c, '\u{2028}' | '\u{2029}') || (self.style != Style::Raw && matches!(c, '<' | '>' | '&')) {
                self.writer.budget.spend(4)?;
                self.writer.push(&format!("\\u{:04x}", u32::from(c)))?;
            } else {
                self.writer.push(c.encode_utf8(&mut [0; 4]))?;
            }
        }
        Ok(())
    }
}

/// The parser has its own limit on nesting.
fn parse_json(all: &Arguments<'_>) -> Result<serde_json::Result<Json>> {
    let text = all.slow_text(2)?;
    all.budget.check_room(BYTES_PER_JSON_BYTE * text.len())?;
    Ok(serde_json::from_str(text))
}

fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(value) => value.into(),
        Json::Number(number) => number.as_f64().map_or(Value::Nil, Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::list(items.into_iter().map(from_json)),
        Json::Object(entries) => {
            Value::dict(entries.into_iter().map(|(key, value)| Entry::new(key, from_json(value))), Value::Nil)
        }
    }
}
