//! Sprig's functions on lists and dicts, and those that choose between values.

use std::collections::HashSet;

use super::arguments::{
    Arguments, Result, Table, as_integer, dictionary, exactly, failed, first_and_rest, integer, list, ok, text,
};
use super::value::{Entry, Value};

/// What a list takes before it has any item.
const LIST_BYTES: usize = 128;

pub const FUNCTIONS: Table = &[
    ("default", |all| ok(all.get(1).filter(|given| given.is_true()).unwrap_or(first_and_rest(all)?.0))),
    ("empty", |all| exactly(all).and_then(|[value]| ok(!value.is_true()))),
    ("coalesce", |all| ok(all.iter().find(|value| value.is_true()).unwrap_or(&Value::Nil))),
    ("all", |all| ok(all.iter().all(Value::is_true))),
    ("any", |all| ok(all.iter().any(Value::is_true))),
    ("ternary", |all| match exactly(all)? {
        [yes, no, Value::Bool(condition)] => ok(if *condition { yes } else { no }),
        _ => Err(failed("it takes true or false last")),
    }),
    ("deepCopy mustDeepCopy", |all| exactly(all).and_then(|[value]| ok(value))),
    ("deepEqual", |all| {
        let [a, b] = exactly(all)?;
        a.read_whole(all.budget)?;
        ok(a == b)
    }),
    ("kindOf", |all| exactly(all).and_then(|[value]| ok(value.kind()))),
    ("kindIs", |all| exactly(all).and_then(|[name, value]| ok(text(name)? == value.kind()))),
    ("list tuple", |all| Ok(Value::list(all.iter()))),
    ("first mustFirst", |all| ok(only_list(all)?.first().unwrap_or(&Value::Nil))),
    ("last mustLast", |all| ok(only_list(all)?.last().unwrap_or(&Value::Nil))),
    ("rest mustRest", |all| joined(all, &[only_list(all)?.get(1..).unwrap_or_default()])),
    ("initial mustInitial", |all| joined(all, &[only_list(all)?.split_last().map_or(&[], |(_, initial)| initial)])),
    ("reverse mustReverse", |all| Ok(Value::list(to_copy(all, only_list(all)?)?.iter().rev()))),
    ("compact mustCompact", |all| Ok(Value::list(to_copy(all, only_list(all)?)?.iter().filter(|item| item.is_true())))),
    ("uniq mustUniq", unique),
    ("append push mustAppend mustPush", |all| exactly(all).and_then(|[to, _]| joined(all, &[list(to)?, &all[1..]]))),
    ("prepend mustPrepend", |all| exactly(all).and_then(|[to, _]| joined(all, &[&all[1..], list(to)?]))),
    ("concat", |all| joined(all, &all.iter().map(list).collect::<Result<Vec<_>>>()?)),
    ("without mustWithout", |all| {
        let (items, unwanted) = first_and_rest(all)?;
        all.iter().try_for_each(|_| items.read_whole(all.budget))?;
        Ok(Value::list(to_copy(all, list(items)?)?.iter().filter(|item| !unwanted.contains(item))))
    }),
    ("has mustHas", has),
    ("slice mustSlice", slice),
    ("chunk mustChunk", chunk),
    ("sortAlpha", |all| {
        let mut texts = all.as_texts(&exactly::<1>(all)?[0])?;
        all.budget.sort(texts.iter().map(|text| &**text))?;
        texts.sort_unstable();
        Ok(Value::list(texts))
    }),
    ("dict", dict),
    ("get", |all| {
        let [from, key] = exactly(all)?;
        Ok(dictionary(from)?.get(text(key)?).cloned().unwrap_or_else(|| "".into()))
    }),
    ("hasKey", |all| exactly(all).and_then(|[from, key]| ok(dictionary(from)?.get(text(key)?).is_some()))),
    // Go gives these two in any order. Ours must be the same each time, or a label could change at rest.
    ("keys", keys),
    ("values", |all| Ok(Value::list(dictionary(&exactly::<1>(all)?[0])?.entries.iter().map(|entry| &entry.value)))),
    ("pick", |all| filter_keys(all, true)),
    ("omit", |all| filter_keys(all, false)),
    ("pluck", |all| {
        let (key, from) = first_and_rest(all)?;
        let (key, from) = (text(key)?, from.iter().map(dictionary).collect::<Result<Vec<_>>>()?);
        all.budget.copy(key.len() * from.len())?;
        Ok(Value::list(from.into_iter().filter_map(|dict| dict.get(key))))
    }),
    ("dig", |all| dig(all)),
];

fn only_list(all: &[Value]) -> Result<&[Value]> {
    list(&exactly::<1>(all)?[0])
}

/// Pays for going through a list, and makes sure that a copy of it has room.
fn to_copy<'a>(all: &Arguments<'_>, items: &'a [Value]) -> Result<&'a [Value]> {
    all.budget.spend(items.len())?;
    all.budget.check_room(size_of_val(items))?;
    Ok(items)
}

fn joined(all: &Arguments<'_>, parts: &[&[Value]]) -> Result {
    all.budget.check_room(parts.iter().map(|part| size_of_val(*part)).sum())?;
    Ok(Value::list(parts.concat()))
}

fn unique(all: &Arguments<'_>) -> Result {
    let items = only_list(all)?;
    // Each item is hashed, which is slow, and then compared.
    (0..3).try_for_each(|_| all[0].read_whole(all.budget))?;
    all.budget.check_room(2 * size_of_val(items))?;
    let mut seen = HashSet::with_capacity(items.len());
    Ok(Value::list(items.iter().filter(|item| seen.insert(*item))))
}

fn has(all: &Arguments<'_>) -> Result {
    let [wanted, items] = exactly(all)?;
    for item in if *items == Value::Nil { &[] } else { list(items)? } {
        wanted.read_whole(all.budget)?;
        if item == wanted {
            return ok(true);
        }
    }
    ok(false)
}

fn slice(all: &Arguments<'_>) -> Result {
    let (items, bounds) = first_and_rest(all)?;
    let items = list(items)?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |index: usize, default| bounds.get(index).map_or(default, |bound| as_integer(bound) as usize);
    let part = items.get(bound(0, 0)..bound(1, items.len())).ok_or_else(|| failed("its range is outside the list"))?;
    joined(all, &[part])
}

fn chunk(all: &Arguments<'_>) -> Result {
    let [size, items] = exactly(all)?;
    let size = usize::try_from(integer(size)?).ok().filter(|size| *size > 0);
    let chunks = list(items)?.chunks(size.ok_or_else(|| failed("it takes a size"))?);
    all.budget.copy(chunks.len() * LIST_BYTES)?;
    all.budget.check_room(chunks.len() * LIST_BYTES + size_of_val(list(items)?))?;
    Ok(Value::list(chunks.map(Value::list)))
}

fn dict(all: &Arguments<'_>) -> Result {
    let keys = all.collect_texts(all.iter().step_by(2).map(|key| all.as_text(key)))?;
    all.budget.sort(keys.iter().map(|key| &**key))?;
    let values = all.chunks(2).map(|pair| pair.get(1).cloned().unwrap_or_else(|| "".into()));
    Ok(Value::dict(keys.into_iter().zip(values).map(|(key, value)| Entry { key, value }), Value::Nil))
}

fn keys(all: &Arguments<'_>) -> Result {
    let dicts = all.iter().map(dictionary).collect::<Result<Vec<_>>>()?;
    all.budget.check_room(dicts.iter().map(|dict| size_of_val(&*dict.entries)).sum())?;
    Ok(Value::list(dicts.into_iter().flat_map(|dict| &dict.entries).map(|entry| entry.key.clone())))
}

fn filter_keys(all: &Arguments<'_>, keeps_listed: bool) -> Result {
    let (from, keys) = first_and_rest(all)?;
    let keys = keys.iter().map(text).collect::<Result<HashSet<_>>>()?;
    let entries = &dictionary(from)?.entries;
    all.budget.sort(entries.iter().map(|entry| &*entry.key))?;
    entries.iter().try_for_each(|entry| all.budget.read(entry.key.len()))?;
    Ok(Value::dict(entries.iter().filter(|entry| keys.contains(&*entry.key) == keeps_listed).cloned(), Value::Nil))
}

fn dig(all: &[Value]) -> Result {
    let [keys @ .., default, from] = all else { return Err(failed("it takes keys, a default and a dict")) };
    let mut found = from;
    for key in keys {
        let Some(inner) = dictionary(found)?.get(text(key)?) else { return ok(default) };
        found = inner;
    }
    ok(found)
}
