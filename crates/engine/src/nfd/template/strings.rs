//! Sprig's functions on strings and paths.

use std::sync::Arc;

use super::arguments::{Arguments, Result, Table, exactly, failed, integer, ok, text, texts};
use super::value::{Entry, Value};
use super::writer::{Format, Writer};

pub const FUNCTIONS: Table = &[
    ("trim", |all| texts(all).and_then(|[text]| ok(text.trim()))),
    ("trimAll trimall", |all| {
        let [set, text] = texts(all)?;
        all.budget.read(set.len().saturating_mul(text.len()))?;
        ok(text.trim_matches(|c| set.contains(c)))
    }),
    ("trimPrefix", |all| texts(all).and_then(|[start, text]| ok(text.strip_prefix(start).unwrap_or(text)))),
    ("trimSuffix", |all| texts(all).and_then(|[end, text]| ok(text.strip_suffix(end).unwrap_or(text)))),
    ("nospace", |all| ok(all.slow_text(1)?.replace(char::is_whitespace, ""))),
    ("contains", |all| texts(all).and_then(|[part, text]| ok(text.contains(part)))),
    ("hasPrefix", |all| texts(all).and_then(|[start, text]| ok(text.starts_with(start)))),
    ("hasSuffix", |all| texts(all).and_then(|[end, text]| ok(text.ends_with(end)))),
    ("replace", |all| texts(all).and_then(|[old, new, text]| replace(all.writer(), text, old, new))),
    ("quote", |all| {
        each(all, |writer, text| writer.formatted(&text.into(), Format { verb: 'q', ..Format::default() }))
    }),
    ("squote", |all| each(all, |writer, text| ["'", &text, "'"].into_iter().try_for_each(|part| writer.push(part)))),
    ("cat", |all| each(all, |writer, text| writer.push(&text))),
    ("toString", |all| exactly(all).and_then(|[value]| ok(all.as_text(value)?))),
    ("toStrings", |all| exactly(all).and_then(|[value]| Ok(Value::list(all.as_texts(value)?)))),
    ("indent", |all| indent(all, "")),
    ("nindent", |all| indent(all, "\n")),
    ("plural", |all| {
        exactly(all).and_then(|[one, many, count]| ok(text(if integer(count)? == 1 { one } else { many })?))
    }),
    ("splitList", |all| {
        texts(all).and_then(|[separator, text]| Ok(Value::list(split(all, text, separator, usize::MAX)?)))
    }),
    ("split", |all| texts(all).and_then(|[separator, text]| numbered(all, split(all, text, separator, usize::MAX)?))),
    ("splitn", split_n),
    ("join", join),
    ("repeat", repeat),
    ("trunc", |all| truncate(all)),
    ("substr", |all| substring(all)),
    ("abbrev", |all| abbreviate(all)),
    ("fail", |all| texts(all).and_then(|[message]| Err(failed(message)))),
    ("base osBase", |all| ok(base(all.slow_text(1)?))),
    ("dir osDir", |all| all.slow_text(1).and_then(|path| ok(clean(&path[..path.rfind('/').map_or(0, |end| end + 1)])))),
    ("clean osClean", |all| ok(clean(all.slow_text(1)?))),
    ("isAbs osIsAbs", |all| texts(all).and_then(|[path]| ok(path.starts_with('/')))),
    ("ext osExt", |all| {
        let [path] = texts(all)?;
        ok(path.rfind(['.', '/']).map(|start| &path[start..]).filter(|end| end.starts_with('.')).unwrap_or_default())
    }),
];

/// Writes each value that is not nil, with spaces between them.
fn each(all: &Arguments<'_>, write: fn(&mut Writer<'_>, Arc<str>) -> Result<()>) -> Result {
    let mut writer = all.writer();
    for (index, value) in all.iter().filter(|value| **value != Value::Nil).enumerate() {
        writer.repeat(" ", index.min(1))?;
        write(&mut writer, all.as_text(value)?)?;
    }
    writer.finish()
}

fn replace(mut writer: Writer<'_>, text: &str, old: &str, new: &str) -> Result {
    for (index, part) in text.split(old).enumerate() {
        writer.repeat(new, index.min(1))?;
        writer.push(part)?;
    }
    writer.finish()
}

fn count(value: &Value) -> Result<usize> {
    usize::try_from(integer(value)?).map_err(|_| failed("it takes a count that is not negative"))
}

fn repeat(all: &Arguments<'_>) -> Result {
    let ([times, part], mut writer) = (exactly(all)?, all.writer());
    writer.repeat(text(part)?, count(times)?)?;
    writer.finish()
}

fn indent(all: &Arguments<'_>, start: &str) -> Result {
    let ([width, lines], mut writer) = (exactly(all)?, all.writer());
    for (index, line) in text(lines)?.split('\n').enumerate() {
        writer.push(if index == 0 { start } else { "\n" })?;
        writer.repeat(" ", count(width)?)?;
        writer.push(line)?;
    }
    writer.finish()
}

fn join(all: &Arguments<'_>) -> Result {
    let ([separator, items], mut writer) = (exactly(all)?, all.writer());
    let separator = text(separator)?;
    for (index, item) in all.as_texts(items)?.iter().enumerate() {
        writer.repeat(separator, index.min(1))?;
        writer.push(item)?;
    }
    writer.finish()
}

/// An empty separator splits between characters.
fn split(all: &Arguments<'_>, text: &str, separator: &str, most: usize) -> Result<Vec<Arc<str>>> {
    if separator.is_empty() && most > 0 {
        all.collect_texts(text.splitn(most.saturating_add(1), "").filter(|part| !part.is_empty()).map(Ok))
    } else {
        all.collect_texts(text.splitn(most, separator).map(Ok))
    }
}

fn numbered(all: &Arguments<'_>, parts: Vec<Arc<str>>) -> Result {
    let keys = all.collect_texts((0..parts.len()).map(|index| Ok(format!("_{index}"))))?;
    all.budget.sort(keys.iter().map(|key| &**key))?;
    Ok(Value::dict(keys.into_iter().zip(parts).map(|(key, part)| Entry::new(key, part)), "".into()))
}

fn split_n(all: &Arguments<'_>) -> Result {
    let [separator, most, whole] = exactly(all)?;
    numbered(all, split(all, text(whole)?, text(separator)?, usize::try_from(integer(most)?).unwrap_or(usize::MAX))?)
}

/// Go counts bytes.
fn bytes(text: &str, start: usize, end: usize) -> Result<String> {
    let part = text.as_bytes().get(start..end).ok_or_else(|| failed("its range is outside the string"))?;
    Ok(String::from_utf8_lossy(part).into_owned())
}

fn truncate(all: &[Value]) -> Result {
    let [length, whole] = exactly(all)?;
    let (length, whole) = (integer(length)?, text(whole)?);
    let kept = whole.len().min(length.unsigned_abs() as usize);
    ok(if length < 0 { bytes(whole, whole.len() - kept, whole.len()) } else { bytes(whole, 0, kept) }?)
}

fn substring(all: &[Value]) -> Result {
    let [start, end, whole] = exactly(all)?;
    let (whole, end) = (text(whole)?, usize::try_from(integer(end)?).unwrap_or(usize::MAX));
    match usize::try_from(integer(start)?) {
        Ok(start) => ok(bytes(whole, start, end.min(whole.len()))?),
        Err(_) => ok(bytes(whole, 0, end)?),
    }
}

fn abbreviate(all: &[Value]) -> Result {
    let [width, whole] = exactly(all)?;
    match (usize::try_from(integer(width)?), text(whole)?) {
        (Ok(width @ 4..), whole) if whole.len() > width => ok(bytes(whole, 0, width - 3)? + "..."),
        (_, whole) => ok(whole),
    }
}

fn base(path: &str) -> &str {
    let last = path.rsplit('/').find(|part| !part.is_empty());
    last.unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn clean(path: &str) -> String {
    let (root, mut parts) = (if path.starts_with('/') { "/" } else { "" }, Vec::new());
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else if part != ".." || root.is_empty() {
            parts.push(part);
        }
    }
    if parts.is_empty() && root.is_empty() { ".".to_owned() } else { root.to_owned() + &parts.join("/") }
}
