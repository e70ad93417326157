//! Writes YAML that versions 1.1 and 1.2 read alike. Kubernetes reads 1.1, where a plain `on`, `010` or `1_0` is no
//! string, so a string goes unquoted only if it could be nothing else.
//!
//! serde-saphyr quotes those too. But it writes a bidirectional override as it is, and cannot be told to quote a key.

use nodevouch_api::text::is_active;
use serde_json::Value;

use super::escape::escape_active;

pub fn write(value: &Value) -> String {
    let mut text = String::new();
    block(&mut text, value, 0, false);
    text
}

fn is_nested(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// `continues`: the first line goes on from a dash.
fn block(text: &mut String, value: &Value, indent: usize, mut continues: bool) {
    let mut start = |text: &mut String| {
        text.extend(std::iter::repeat_n(' ', if std::mem::take(&mut continues) { 0 } else { indent }))
    };
    match value {
        Value::Object(fields) if is_nested(value) => {
            for (key, field) in fields {
                start(text);
                let key = string(key);
                // A key on one line with its value can be at most 1,024 characters.
                *text +=
                    &if key.len() > 1000 { format!("? {key}\n{}:", " ".repeat(indent)) } else { format!("{key}:") };
                text.push(if is_nested(field) { '\n' } else { ' ' });
                block(text, field, if field.is_array() { indent } else { indent + 2 }, !is_nested(field));
            }
        }
        Value::Array(items) if is_nested(value) => {
            for item in items {
                start(text);
                *text += "- ";
                block(text, item, indent + 2, true);
            }
        }
        Value::String(lines) if indent > 0 && fits_a_block(lines) => {
            *text += if lines.ends_with('\n') { "|\n" } else { "|-\n" };
            for line in lines.lines() {
                *text += &format!("{}{line}\n", " ".repeat(if line.is_empty() { 0 } else { indent }));
            }
        }
        Value::String(line) => *text += &(string(line) + "\n"),
        other => *text += &format!("{other}\n"),
    }
}

fn fits_a_block(text: &str) -> bool {
    let is_plain = |c: char| c == '\n' || !(is_active(c) || c >= '\u{feff}');
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.chars().all(is_plain)
        && text.lines().all(|line| !line.ends_with(' '))
}

fn string(text: &str) -> String {
    const NOT_STRINGS: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && !text.ends_with(':')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@".contains(c))
        && !NOT_STRINGS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain { text.to_owned() } else { escape_active(&Value::from(text).to_string()) }
}
