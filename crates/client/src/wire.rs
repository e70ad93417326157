//! What the API server sends, and how it is read from JSON.

use std::borrow::Cow;

use bytes::Bytes;
use nodevouch_api::nullable;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::error::Failure;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next: String,
}

/// Any object, of which only the resource version is read.
#[derive(Deserialize)]
pub(crate) struct Versioned {
    pub metadata: ListMeta,
}

#[derive(Debug, Deserialize, PartialEq, Eq)]
#[serde(bound = "K: Deserialize<'de>")]
pub struct Page<K> {
    pub metadata: ListMeta,
    #[serde(alias = "rows", deserialize_with = "nullable")]
    pub items: Vec<K>,
    /// Of a table.
    #[serde(rename = "columnDefinitions", default)]
    pub columns: Vec<Column>,
}

/// A page that has only been split into its objects.
pub(crate) struct UnreadPage<K> {
    pub metadata: ListMeta,
    pub items: Vec<Bytes>,
    pub read: fn(Bytes) -> Result<K, String>,
}

#[derive(Debug, Deserialize, PartialEq, Eq)]
pub struct Column {
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum WatchEvent<K> {
    /// It was added or changed.
    Applied(K),
    Deleted(K),
}

/// One message of a watch.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame<K> {
    /// A bookmark has a version and no event.
    Progress {
        version: String,
        event: Option<WatchEvent<K>>,
    },
    Failed(Failure),
}

impl<K> Frame<K> {
    pub(crate) fn new(kind: &str, version: String, object: impl FnOnce() -> Result<K, String>) -> Result<Self, String> {
        let event = match kind {
            "BOOKMARK" => None,
            "DELETED" => Some(WatchEvent::Deleted(object()?)),
            _ => Some(WatchEvent::Applied(object()?)),
        };
        Ok(Self::Progress { version, event })
    }
}

/// How a kind is read from protobuf.
pub(crate) struct Protobuf<K> {
    pub object: fn(Bytes) -> Result<K, String>,
    pub page: fn(Bytes) -> Result<UnreadPage<K>, String>,
    pub frame: fn(Bytes) -> Result<Frame<K>, String>,
}

/// Whoever writes an object can put in its `managedFields` what no parser takes: any bytes, any depth, or a time that
/// JSON cannot hold. The API server sends that on as it is, and one such object must not cost us a whole list.
pub(crate) fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = text(bytes);
    serde_json::from_str(&text).or_else(|_| serde_json::from_str(&without_managed_fields(&text))).map_err(unreadable)
}

/// Bytes that are no text become `?`. Unicode's replacement character would make a page three times as large.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    let parts =
        bytes.utf8_chunks().flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { "?" }]);
    str::from_utf8(bytes).map_or_else(|_| parts.collect(), Into::into)
}

/// The parser's own message could quote the answer, and a TokenReview's holds a token.
fn unreadable(error: serde_json::Error) -> String {
    format!("the answer is unreadable at column {}", error.column())
}

pub(crate) fn json_page<K: DeserializeOwned>(body: Bytes) -> Result<UnreadPage<K>, String> {
    let body = if let Cow::Owned(mended) = text(&body) { mended.into() } else { body };
    let page: Page<&RawValue> = serde_json::from_slice(&body).map_err(unreadable)?;
    let items = page.items.iter().map(|item| body.slice_ref(item.get().as_bytes())).collect();
    Ok(UnreadPage { metadata: page.metadata, items, read: |item| json(&item) })
}

fn without_managed_fields(mut text: &str) -> String {
    const START: &str = r#""managedFields":["#;
    let mut kept = String::new();
    while let Some(start) = text.find(START) {
        let (before, list) = text.split_at(start + START.len() - 1);
        let mut values = serde_json::Deserializer::from_str(list).into_iter::<IgnoredAny>();
        kept.extend([before, "[]"]);
        text = if let Some(Ok(_)) = values.next() { &list[values.byte_offset()..] } else { "" };
    }
    kept + text
}

pub(crate) fn json_frame<K: DeserializeOwned>(line: &[u8]) -> Result<Frame<K>, String> {
    #[derive(Deserialize)]
    struct Event {
        r#type: String,
        object: Box<RawValue>,
    }
    let event: Event = json(line)?;
    let object = event.object.get().as_bytes();
    if event.r#type == "ERROR" {
        return Ok(Frame::Failed(json(object)?));
    }
    Frame::new(&event.r#type, json::<Versioned>(object)?.metadata.resource_version, || json(object))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_with_bytes_that_are_no_text_is_read_and_does_not_grow() {
        let body = [&br#"{"metadata": {}, "items": ["a"#[..], &[0xff; 3], "é\", \"b\"]}".as_bytes()].concat();
        let UnreadPage { items, read, .. } = json_page::<String>(body.into()).unwrap();
        assert_eq!(items.into_iter().map(|item| read(item).unwrap()).collect::<Vec<_>>(), ["a???é", "b"]);
    }
}
