//! Reads Nodes from Kubernetes' protobuf.
//!
//! The tags are those of `generated.proto` in `k8s.io/api/core/v1` and `k8s.io/apimachinery`, and only what
//! nodevouch reads is named. Text is read as bytes: a kubelet can store any, and one node must not fail a list.

use std::borrow::Cow;

use jiff::Timestamp;
use nodevouch::Address;
use nodevouch_api::Pairs;
use prost::Message;
use prost::bytes::{Buf, Bytes, BytesMut};

use crate::error::Details;
use crate::wire::{self, Frame, Protobuf, UnreadPage};

pub const CONTENT_TYPE: &str = "application/vnd.kubernetes.protobuf";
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
    Envelope {
        kind: Pair = (message, required, tag = "1"),
        raw: Bytes = (bytes = "bytes", tag = "2"),
    }
    Event {
        kind: String = (string, tag = "1"),
        object: Extension = (message, required, tag = "2"),
    }
    // An embedded object, a quantity, or the details of a failure, which start with a name.
    Extension { raw: Bytes = (bytes = "bytes", tag = "1"), }
    Failure {
        message: Bytes = (bytes = "bytes", tag = "3"),
        details: Extension = (message, required, tag = "5"),
        code: i32 = (int32, tag = "6"),
    }
    List {
        metadata: ListMeta = (message, required, tag = "1"),
        items: Vec<Bytes> = (bytes = "bytes", repeated, tag = "2"),
    }
    ListMeta {
        version: String = (string, tag = "2"),
        next: String = (string, tag = "3"),
    }
    Node {
        metadata: Metadata = (message, required, tag = "1"),
        spec: Spec = (message, required, tag = "2"),
        status: Status = (message, required, tag = "3"),
    }
    Metadata {
        name: Bytes = (bytes = "bytes", tag = "1"),
        uid: Bytes = (bytes = "bytes", tag = "5"),
        version: Bytes = (bytes = "bytes", tag = "6"),
        created: Time = (message, required, tag = "8"),
        deleted: Time = (message, required, tag = "9"),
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
        added: Time = (message, required, tag = "4"),
    }
    Status {
        capacity: Vec<Resource> = (message, repeated, tag = "1"),
        allocatable: Vec<Resource> = (message, repeated, tag = "2"),
        conditions: Vec<Pair> = (message, repeated, tag = "4"),
        addresses: Vec<Pair> = (message, repeated, tag = "5"),
        info: Info = (message, required, tag = "7"),
    }
    Resource {
        name: Bytes = (bytes = "bytes", tag = "1"),
        quantity: Extension = (message, required, tag = "2"),
    }
    Info { kubelet_version: Bytes = (bytes = "bytes", tag = "7"), }
    Time { seconds: Option<i64> = (int64, optional, tag = "1"), }
    // A map's entry, an address, the type and status of a condition, or an API version and a kind.
    Pair {
        key: Bytes = (bytes = "bytes", tag = "1"),
        value: Bytes = (bytes = "bytes", tag = "2"),
    }
}

pub(crate) const NODES: Protobuf<nodevouch_api::Node> = Protobuf { object: node, page, frame };

pub(crate) fn is_protobuf(answer: &[u8]) -> bool {
    answer.starts_with(MAGIC)
}

/// The message of this kind that an answer holds.
fn open<T: Message + Default>(answer: &Bytes, kind: &str) -> Result<T, String> {
    if !is_protobuf(answer) {
        return Err("the answer is not protobuf".to_owned());
    }
    let envelope: Envelope = decode(answer.slice(MAGIC.len()..))?;
    if envelope.kind.value == kind { decode(envelope.raw) } else { Err(format!("the answer holds no {kind}")) }
}

pub fn node(answer: Bytes) -> Result<nodevouch_api::Node, String> {
    open(&answer, "Node").map(convert)
}

fn page(answer: Bytes) -> Result<UnreadPage<nodevouch_api::Node>, String> {
    let List { metadata, items } = open(&answer, "NodeList")?;
    let metadata = wire::ListMeta { resource_version: metadata.version, next: metadata.next };
    Ok(UnreadPage { metadata, items, read: |item| decode(item).map(convert) })
}

pub(crate) fn failure(answer: Bytes) -> Result<crate::error::Failure, String> {
    let Failure { message, details, code } = open(&answer, "Status")?;
    let details = Details { name: text(&details.raw), ..Details::default() };
    Ok(crate::error::Failure {
        code: code.try_into().unwrap_or(500),
        message: text(&message),
        details,
        retry_after: None,
    })
}

/// Takes the first event of a watch out of the buffer, if all of it has come. Each event follows its length.
pub fn split_frame(buffer: &mut BytesMut) -> Option<Bytes> {
    let length = u32::from_be_bytes(*buffer.first_chunk()?) as usize;
    (buffer.len() - 4 >= length).then(|| {
        buffer.advance(4);
        buffer.split_to(length).freeze()
    })
}

pub fn frame(bytes: Bytes) -> Result<Frame<nodevouch_api::Node>, String> {
    let Event { kind, object } = decode(bytes)?;
    if kind == "ERROR" {
        return failure(object.raw).map(Frame::Failed);
    }
    let node = node(object.raw)?;
    Frame::new(&kind, node.resource_version.clone(), || Ok(node))
}

fn decode<T: Message + Default>(bytes: Bytes) -> Result<T, String> {
    T::decode(bytes).map_err(|error| error.to_string())
}

fn text(bytes: &Bytes) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A kubelet chooses some times, so one out of range is the nearest that is in range.
fn time(time: &Time) -> Option<String> {
    let seconds = time.seconds?.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Some(Timestamp::from_second(seconds).ok()?.to_string())
}

fn pairs(all: &[Pair]) -> impl DoubleEndedIterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    all.iter().map(|pair| (String::from_utf8_lossy(&pair.key), String::from_utf8_lossy(&pair.value)))
}

fn resources(all: &[Resource]) -> Pairs {
    let extended = all.iter().filter(|resource| resource.name.contains(&b'/'));
    extended.map(|resource| (text(&resource.name), text(&resource.quantity.raw))).collect()
}

fn convert(Node { metadata, spec, status }: Node) -> nodevouch_api::Node {
    let taint = |Taint { key, value, effect, added }: &Taint| {
        let mut taint = nodevouch::Taint::new(&text(key), &text(value), &text(effect));
        taint.time_added = time(added);
        taint
    };
    nodevouch_api::Node {
        name: text(&metadata.name),
        uid: text(&metadata.uid),
        resource_version: text(&metadata.version),
        created: metadata.created.seconds,
        terminating: metadata.deleted.seconds.is_some(),
        labels: pairs(&metadata.labels).collect(),
        annotations: pairs(&metadata.annotations).collect(),
        unschedulable: spec.unschedulable,
        taints: spec.taints.iter().map(taint).collect(),
        conditions: nodevouch_api::Node::read_conditions(pairs(&status.conditions)),
        addresses: pairs(&status.addresses).map(|(kind, address)| Address::new(kind.into(), address.into())).collect(),
        kubelet_version: text(&status.info.kubelet_version),
        resources: nodevouch_api::Node::read_resources(&resources(&status.capacity), &resources(&status.allocatable)),
    }
}
