//! Sprig's functions with regular expressions.

use std::rc::Rc;

use regex_lite::Captures;

use super::arguments::{Arguments, Result, Table, TemplateError, exactly, integer, ok, text, texts};
use super::value::Value;
use super::writer::Writer;
use crate::rules::{GoPattern, Refusal, RefusalCode};

/// A search takes this long to start, and then tries each state of the expression on each character.
const STEPS_FOR_A_SEARCH: usize = 8;
const STATES_IN_A_STEP: usize = 2;

pub const FUNCTIONS: Table = &[
    ("regexMatch", |all| {
        let [pattern, text] = texts(all)?;
        match try_compile(all, pattern)? {
            // Sprig ignores Go's error. What only we cannot compile must not be taken for a mismatch.
            Err(Refusal { code: RefusalCode::InvalidRule, .. }) => ok(false),
            compiled => ok(search(all, &*compiled.map_err(error_of)?, text, 0)?.is_some()),
        }
    }),
    ("mustRegexMatch", |all| {
        texts(all).and_then(|[pattern, text]| ok(search(all, &*compile(all, pattern)?, text, 0)?.is_some()))
    }),
    ("regexQuoteMeta", |all| ok(quote(all.slow_text(1)?))),
    ("regexFind mustRegexFind", |all| {
        let [pattern, text] = texts(all)?;
        ok(search(all, &*compile(all, pattern)?, text, 0)?.map_or("", |found| &text[found.start..found.end]))
    }),
    ("regexFindAll mustRegexFindAll", find_all),
    ("regexSplit mustRegexSplit", split),
    ("regexReplaceAll mustRegexReplaceAll", |all| replace(all, false)),
    ("regexReplaceAllLiteral mustRegexReplaceAllLiteral", |all| replace(all, true)),
];

struct Found<'a> {
    start: usize,
    end: usize,
    groups: Captures<'a>,
}

fn error_of(refusal: Refusal) -> TemplateError {
    match refusal.code {
        RefusalCode::LimitExceeded => TemplateError::OverBudget(refusal.message),
        _ => TemplateError::Failed(refusal.message),
    }
}

fn compile(all: &Arguments<'_>, pattern: &str) -> Result<Rc<GoPattern>> {
    try_compile(all, pattern)?.map_err(error_of)
}

fn try_compile(all: &Arguments<'_>, pattern: &str) -> Result<std::result::Result<Rc<GoPattern>, Refusal>> {
    if let Some(compiled) = all.patterns.borrow().get(pattern) {
        return Ok(Ok(compiled.clone()));
    }
    // This is paid afterwards, since one expression has its own limit on work.
    let (mut bytes, mut steps) = (pattern.len(), 0);
    let compiled = GoPattern::new(pattern, &mut bytes, &mut steps).map(Rc::new);
    all.budget.spend(steps)?;
    if let Ok(compiled) = &compiled {
        all.budget.keep(bytes)?;
        all.patterns.borrow_mut().insert(pattern.to_owned(), compiled.clone());
    }
    Ok(compiled)
}

/// It pays for all the rest of the text, since a search may read to the end before it settles on a short match.
fn search<'a>(all: &Arguments<'_>, pattern: &GoPattern, text: &'a str, from: usize) -> Result<Option<Found<'a>>> {
    all.budget.spend(STEPS_FOR_A_SEARCH + pattern.states.saturating_mul(1 + text.len() - from) / STATES_IN_A_STEP)?;
    let found = |groups: Captures<'a>| groups.get(0).map(|all| Found { start: all.start(), end: all.end(), groups });
    Ok(pattern.regex.captures_at(text, from).and_then(found))
}

/// As in Go, an empty match does not count right after another match.
fn matches<'a>(all: &Arguments<'_>, pattern: &GoPattern, text: &'a str) -> impl Iterator<Item = Result<Found<'a>>> {
    let (mut from, mut last_end) = (0, None);
    std::iter::from_fn(move || {
        while from <= text.len() {
            let found = match search(all, pattern, text, from).transpose()? {
                Ok(found) => found,
                over_budget => return Some(over_budget),
            };
            let is_empty = found.start == found.end;
            from = found.end + if is_empty { text[found.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
            if last_end.replace(found.end) != Some(found.start) || !is_empty {
                return Some(Ok(found));
            }
        }
        None
    })
}

fn quote(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// A negative count is no limit.
fn most(count: &Value) -> Result<usize> {
    Ok(usize::try_from(integer(count)?).unwrap_or(usize::MAX))
}

fn find_all(all: &Arguments<'_>) -> Result {
    let [pattern, whole, count] = exactly(all)?;
    let (pattern, whole) = (compile(all, text(pattern)?)?, text(whole)?);
    let found = matches(all, &pattern, whole).take(most(count)?);
    Ok(Value::list(all.collect_texts(found.map(|found| found.map(|found| &whole[found.start..found.end])))?))
}

fn split(all: &Arguments<'_>) -> Result {
    let [pattern, whole, count] = exactly(all)?;
    let (source, whole, most) = (text(pattern)?, text(whole)?, most(count)?);
    let (pattern, mut parts, mut start, mut end) = (compile(all, source)?, Vec::new(), 0, 0);
    for found in matches(all, &pattern, whole).take(most) {
        if parts.len() + 1 == most {
            break;
        }
        let found = found?;
        end = found.start;
        if found.end > 0 {
            parts.push(&whole[start..end]);
        }
        start = found.end;
    }
    let has_last_part = end < whole.len() || (whole.is_empty() && !source.is_empty());
    if most > 0 && has_last_part {
        parts.push(&whole[start..]);
    }
    Ok(Value::list(all.collect_texts(parts.into_iter().map(Ok))?))
}

fn replace(all: &Arguments<'_>, is_literal: bool) -> Result {
    let [pattern, whole, new] = texts(all)?;
    let (pattern, mut writer, mut end) = (compile(all, pattern)?, all.writer(), 0);
    for found in matches(all, &pattern, whole) {
        let found = found?;
        writer.push(&whole[end..found.start])?;
        if is_literal {
            writer.push(new)?;
        } else {
            expand(&mut writer, new, &pattern, &found.groups)?;
        }
        end = found.end;
    }
    writer.push(&whole[end..])?;
    writer.finish()
}

/// Writes `new`, with a group's text in place of `$1`, `$name` or `${name}`.
fn expand(writer: &mut Writer<'_>, mut new: &str, pattern: &GoPattern, groups: &Captures<'_>) -> Result<()> {
    while let Some((before, after)) = new.split_once('$') {
        writer.push(before)?;
        let start = after.strip_prefix('{').unwrap_or(after);
        let (name, rest) =
            start.split_at(start.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(start.len()));
        writer.budget.read((1 + name.len()) * pattern.group_names.len())?;
        let rest = if after.starts_with('{') { rest.strip_prefix('}') } else { Some(rest) };
        let Some(rest) = rest.filter(|_| !name.is_empty()) else {
            writer.push("$")?;
            new = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let group = match name.parse().ok().filter(|_| name == "0" || !name.starts_with('0')) {
            Some(number) => groups.get(number),
            None => {
                let mut names = pattern.group_names.iter().enumerate();
                names.find_map(|(number, own)| groups.get(number).filter(|_| own == name))
            }
        };
        writer.push(group.map_or("", |group| group.as_str()))?;
        new = rest;
    }
    writer.push(new)
}
