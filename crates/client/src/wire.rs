//! What the API server sends, and how it is read from JSON.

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
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    let parsed = serde_json::from_str(&text).or_else(|_| serde_json::from_str(&without_managed_fields(&text)));
    parsed.map_err(unreadable)
}

/// The parser's own message could quote the answer, and a TokenReview's holds a token.
fn unreadable(error: serde_json::Error) -> String {
    format!("the answer is unreadable at column {}", error.column())
}

pub(crate) fn json_page<K: DeserializeOwned>(body: Bytes) -> Result<UnreadPage<K>, String> {
    let body = if str::from_utf8(&body).is_ok() { body } else { String::from_utf8_lossy(&body).into_owned().into() };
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
