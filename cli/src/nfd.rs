//! What NFD itself has set.

use std::collections::BTreeSet;

use nodevouch_api::Node;
use nodevouch_api::nfd::PREFIX;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_engine::outputs;

/// The annotations in which NFD lists what it has set. A kubelet can write them, so they are only ever shown.
pub const TRACKING: [(Output, &str); 4] = [
    (Output::Label, "nfd.node.kubernetes.io/feature-labels"),
    (Output::Annotation, "nfd.node.kubernetes.io/feature-annotations"),
    (Output::Resource, "nfd.node.kubernetes.io/extended-resources"),
    (Output::Taint, "nfd.node.kubernetes.io/taints"),
];

/// What NFD has listed, and every label under its prefix, in case its annotations are gone.
pub fn set_by_nfd(node: &Node) -> impl Iterator<Item = Key> {
    let mut keys: BTreeSet<_> =
        node.labels.keys().filter(|key| key.starts_with(PREFIX)).map(|key| Key::new(Output::Label, key)).collect();
    for (output, annotation) in TRACKING {
        for item in node.annotations.get(annotation).unwrap_or_default().split(',') {
            keys.insert(match (output, item.rsplit_once(':')) {
                (Output::Taint, Some((pair, effect))) => Key::taint(pair.split('=').next().unwrap_or(pair), effect),
                _ => nodevouch_engine::nfd::key(output, item),
            });
        }
    }
    keys.into_iter().filter(|key| outputs::read(node, key).is_some())
}
