//! A list of Nodes in Kubernetes' protobuf, which the API server writes several times faster than JSON.
//!
//! The tags are those of `k8s.io/api/core/v1/generated.proto`, and only what a verdict depends on is named. Text is
//! read as bytes: a kubelet can store any, and one node must not fail the list.

use nodevouch::Node;
use prost::Message;
use prost::bytes::Bytes;
use serde_json::{Value, json};

use super::cluster::Page;

/// Whatever stands in for an API server may know only JSON.
pub const ACCEPT: &str = "application/vnd.kubernetes.protobuf, application/json";
const MAGIC: &[u8] = b"k8s\0";

/// Declares messages, with each field as `name: type = prost's attributes`.
macro_rules! messages {
    ($($message:ident { $($field:ident: $type:ty = ($($attribute:tt)*),)* })*) => {$(
        #[derive(Message)]
        struct $message { $(#[prost($($attribute)*)] $field: $type,)* }
    )*};
}

messages! {
    Envelope { raw: Bytes = (bytes = "bytes", tag = "2"), }
    Failure { message: Bytes = (bytes = "bytes", tag = "3"), }
    List {
        metadata: ListMeta = (message, required, tag = "1"),
        items: Vec<Item> = (message, repeated, tag = "2"),
    }
    ListMeta { next: String = (string, tag = "3"), }
    Item {
        metadata: Metadata = (message, required, tag = "1"),
        spec: Spec = (message, required, tag = "2"),
        status: Status = (message, required, tag = "3"),
    }
    Metadata {
        name: Bytes = (bytes = "bytes", tag = "1"),
        uid: Bytes = (bytes = "bytes", tag = "5"),
        deleted: Option<Bytes> = (bytes = "bytes", optional, tag = "9"),
        labels: Vec<Pair> = (message, repeated, tag = "11"),
        annotations: Vec<Pair> = (message, repeated, tag = "12"),
    }
    Spec {
        unschedulable: bool = (bool, tag = "4"),
        taints: Vec<Taint> = (message, repeated, tag = "5"),
    }
    Taint {
        key: Bytes = (bytes = "bytes", tag = "1"),
        value: Bytes = (bytes = "bytes", tag = "2"),
        effect: Bytes = (bytes = "bytes", tag = "3"),
    }
    Status {
        conditions: Vec<Pair> = (message, repeated, tag = "4"),
        addresses: Vec<Pair> = (message, repeated, tag = "5"),
        info: Info = (message, required, tag = "7"),
    }
    Info { kubelet_version: Bytes = (bytes = "bytes", tag = "7"), }
    // A map's entry, an address, or the type and status of a condition.
    Pair {
        key: Bytes = (bytes = "bytes", tag = "1"),
        value: Bytes = (bytes = "bytes", tag = "2"),
    }
}

/// None if the answer is not protobuf.
fn open<T: Message + Default>(answer: &Bytes) -> Option<Result<T, prost::DecodeError>> {
    answer.starts_with(MAGIC).then(|| T::decode(Envelope::decode(answer.slice(MAGIC.len()..))?.raw))
}

/// The message of a refusal.
pub fn failure(answer: &Bytes) -> Option<String> {
    Some(text(&open::<Failure>(answer)?.ok()?.message))
}

/// None if the answer is not protobuf.
pub fn nodes(answer: &Bytes) -> Option<Result<Page<Node>, String>> {
    Some(open::<List>(answer)?.map_err(|error| error.to_string()).and_then(|list| {
        let items: Result<_, _> = list.items.iter().map(|item| serde_json::from_value(to_json(item))).collect();
        Ok(Page::new(items.map_err(|error| error.to_string())?, list.metadata.next))
    }))
}

fn text(bytes: &Bytes) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// So that the library stays the one place that says what a Node means.
fn to_json(Item { metadata, spec, status }: &Item) -> Value {
    let map = |pairs: &[Pair]| pairs.iter().map(|pair| (text(&pair.key), text(&pair.value))).collect::<Value>();
    let typed = |pairs: &[Pair], field: &str| {
        pairs.iter().map(|pair| json!({"type": text(&pair.key), field: text(&pair.value)})).collect::<Value>()
    };
    let taint =
        |taint: &Taint| json!({"key": text(&taint.key), "value": text(&taint.value), "effect": text(&taint.effect)});
    let mut node = json!({
        "metadata": {
            "name": text(&metadata.name), "uid": text(&metadata.uid),
            "deletionTimestamp": metadata.deleted.as_ref().map(|_| "set"),
        },
        "spec": {"unschedulable": spec.unschedulable, "taints": spec.taints.iter().map(taint).collect::<Value>()},
        "status": {
            "conditions": typed(&status.conditions, "status"), "addresses": typed(&status.addresses, "address"),
            "nodeInfo": {"kubeletVersion": text(&status.info.kubelet_version)},
        },
    });
    // json! would copy these.
    node["metadata"]["labels"] = map(&metadata.labels);
    node["metadata"]["annotations"] = map(&metadata.annotations);
    node
}
