//! Reads objects from JSON or YAML, as people and tools save them.

use std::path::{Path, PathBuf};

use nodevouch_api::text::excerpt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::packed::Packed;
use super::read_text;
use crate::error::Error;

/// 5,000 Nodes, indented as kubectl prints them, are about 130 MiB, and twice that in UTF-16.
pub const MAX_BYTES: u64 = 512 * 1024 * 1024;
/// A Node is about 10 deep, and a CRD about 30.
pub const MAX_DEPTH: usize = 100;
/// What YAML aliases may add to a file.
const MAX_ALIAS_EVENTS: usize = 1_000_000;
const MAX_ALIAS_BYTES: usize = 16 * 1024 * 1024;

pub const ADVICE: &str = "save them with `kubectl get nodes -o json`";

type Visit<'a> = &'a mut dyn FnMut(Value) -> Result<(), String>;

/// Visits each object, with lists taken apart.
pub fn read_all(paths: &[PathBuf], mut visit: impl FnMut(Value) -> Result<(), String>) -> crate::error::Result<()> {
    for path in &paths.iter().map(|path| files_at(path)).collect::<Result<Vec<_>, _>>()?.concat() {
        read_text(path, MAX_BYTES, |text| parse(text, &mut visit))?;
    }
    Ok(())
}

/// As in kubectl, a folder stands for the JSON and YAML files directly in it.
fn files_at(path: &Path) -> crate::error::Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let named = |problem: &dyn std::fmt::Display| Error::Input(format!("{}: {problem}", path.display()));
    let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<_> = entries.map_err(|error| named(&error))?;
    files.retain(|file| file.extension().is_some_and(|end| ["json", "yaml", "yml"].iter().any(|known| end == *known)));
    files.sort();
    if files.is_empty() { Err(named(&"the folder has no .json, .yaml or .yml file")) } else { Ok(files) }
}

pub fn parse(text: &str, visit: Visit<'_>) -> Result<(), String> {
    let start = text.trim_start();
    if start.starts_with("NAME ") || start.starts_with("NAME\t") {
        return Err(format!("this is kubectl's table, which leaves out what matters; {ADVICE}"));
    } else if let Some(offset) = text.find('\0') {
        return Err(format!(
            "it has a NUL on line {}, so it is not text, or is UTF-16 with no byte order mark",
            text[..offset].lines().count().max(1)
        ));
    } else if !start.starts_with(['{', '[']) {
        return yaml(text)?.into_iter().try_for_each(|document| unpack_yaml(&document, visit));
    }
    match json(text) {
        Ok(values) => values.into_iter().try_for_each(|value| unpack_json(value, visit)),
        Err(error) if error.is_eof() => {
            Err(format!("it was cut short at line {}, column {}", error.line(), error.column()))
        }
        // It may be YAML in flow style, or JSON documents with --- between them.
        Err(error) => match yaml(text) {
            Ok(documents) => documents.into_iter().try_for_each(|document| unpack_yaml(&document, visit)),
            Err(_) => Err(format!("it is not valid JSON: {error}")),
        },
    }
}

/// Checks the syntax of all of it, and builds nothing yet.
fn json(text: &str) -> Result<Vec<&RawValue>, serde_json::Error> {
    serde_json::Deserializer::from_str(text).into_iter().collect()
}

/// A list's items are built one at a time, so that a dump never takes much more memory than its text.
fn unpack_json(raw: &RawValue, visit: Visit<'_>) -> Result<(), String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a> {
        #[serde(default)]
        api_version: Value,
        /// A client library's dump has none.
        kind: Option<String>,
        #[serde(default)]
        metadata: Value,
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let build = |raw: &RawValue| {
        if depth(raw) > MAX_DEPTH {
            return Err(format!("it is nested deeper than the limit of {MAX_DEPTH}"));
        }
        serde_json::from_str(raw.get()).map_err(|error| format!("it is not valid JSON: {error}"))
    };
    let (list, items) = match serde_json::from_str::<List<'_>>(raw.get()) {
        _ if raw.get().starts_with('[') => {
            (Value::Null, serde_json::from_str(raw.get()).map_err(|error| error.to_string())?)
        }
        Ok(List { api_version, kind, metadata, items }) if kind.as_ref().is_none_or(|kind| kind.ends_with("List")) => {
            check_whole(&metadata)?;
            (serde_json::json!({"apiVersion": api_version, "kind": kind}), items)
        }
        _ => (Value::Null, vec![raw]),
    };
    items.into_iter().try_for_each(|item| unpack(build(item)?, &list, visit))
}

/// Takes a list's metadata.
fn check_whole(metadata: &Value) -> Result<(), String> {
    if metadata["continue"].as_str().is_some_and(|token| !token.is_empty()) {
        return Err(format!("it is one page of a longer list, since it has metadata.continue; {ADVICE}"));
    }
    Ok(())
}

/// It is counted on the text, since serde_json gives its own limit on depth as an error of syntax.
fn depth(json: &RawValue) -> usize {
    let (mut bytes, mut is_in_string, mut depth, mut deepest) = (json.get().bytes(), false, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !is_in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if !is_in_string => depth -= 1,
            _ => {}
        }
    }
    deepest
}

fn is_past_a_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::granit_parser::ErrorKind::RecursionLimitExceeded;
    use serde_saphyr::{Error, ExternalMessageSource};
    match error {
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => true,
        Error::AliasError { error, .. } => is_past_a_limit(error),
        Error::ExternalMessage { source, .. } => {
            matches!(&**source, ExternalMessageSource::Parser(error) if *error.kind() == RecursionLimitExceeded)
        }
        _ => false,
    }
}

/// Plain scalars are read as Kubernetes reads them, by YAML 1.1: `on` is true, and `0644` is octal.
fn yaml(text: &str) -> Result<Vec<Packed>, String> {
    let room = 2 * text.len() + MAX_ALIAS_EVENTS;
    let budget = serde_saphyr::budget! {
        max_events: room, max_nodes: room, max_documents: room, max_aliases: room, max_anchors: room, max_merge_keys: room,
        max_total_scalar_bytes: text.len() + MAX_ALIAS_BYTES, max_depth: MAX_DEPTH, enforce_alias_anchor_ratio: false,
    };
    let alias_limits = serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EVENTS };
    let options = serde_saphyr::options! { budget: budget, alias_limits: alias_limits, legacy_octal_numbers: true, with_snippet: false };
    let documents: Vec<Packed> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let limits =
            format!("it is past a limit ({MAX_DEPTH} levels; {MAX_ALIAS_EVENTS} values and 16 MiB from aliases)");
        format!("{}: {error}", if is_past_a_limit(&error) { &limits } else { "it is not valid YAML" })
    })?;
    if documents.iter().all(|document| document.outer == "null") {
        Err("it is empty; the command that wrote it may have failed".to_owned())
    } else {
        Ok(documents)
    }
}

/// As with JSON, a list's items are built one at a time.
fn unpack_yaml(document: &Packed, visit: Visit<'_>) -> Result<(), String> {
    let build = |json| serde_json::from_str::<Value>(json).map_err(|error| error.to_string());
    let list = build(&document.outer)?;
    if document.items.is_empty()
        || !(list.is_array() || list["kind"].as_str().is_some_and(|kind| kind.ends_with("List")))
    {
        return unpack(document.whole().map_err(|error| error.to_string())?, &Value::Null, visit);
    }
    check_whole(&list["metadata"])?;
    document.items.iter().try_for_each(|item| unpack(build(item)?, &list, visit))
}

/// `list` is what the value is an item of, if anything.
fn unpack(mut value: Value, list: &Value, visit: Visit<'_>) -> Result<(), String> {
    let kind = value["kind"].as_str().unwrap_or_default();
    match &value {
        Value::Null => Ok(()),
        Value::Array(_) => each_item(value, &Value::Null, visit),
        Value::Object(fields) if fields.contains_key("items") && kind.ends_with("List") => {
            check_whole(&value["metadata"])?;
            each_item(value["items"].take(), &value, visit)
        }
        // kubectl writes a list's kind after its items.
        Value::Object(fields) if fields.contains_key("items") && "List".starts_with(kind) => {
            Err(format!("it was cut short: its list has items and no kind; {ADVICE}"))
        }
        Value::Object(fields) => {
            let item_kind =
                list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
            if let Some(kind) = item_kind.filter(|_| !fields.contains_key("kind")) {
                (value["apiVersion"], value["kind"]) = (list["apiVersion"].clone(), kind.into());
            }
            visit(value)
        }
        other => Err(format!("it holds {}, which is no Kubernetes object; {ADVICE}", excerpt(&other.to_string(), 40))),
    }
}

fn each_item(items: Value, list: &Value, visit: Visit<'_>) -> Result<(), String> {
    match items {
        Value::Array(items) => items.into_iter().try_for_each(|item| unpack(item, list, visit)),
        Value::Null => Ok(()),
        _ => Err("its items are no list".to_owned()),
    }
}
