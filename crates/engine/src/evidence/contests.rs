//! Tells an extended resource that a device plugin manages. The kubelet sets such a resource back every few seconds,
//! and each write of ours would offer unhealthy devices again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;

/// A kubelet looks at its Node's status every 10 s.
const SOON: Duration = Duration::from_mins(2);
const MAX_UNDONE: u8 = 2;
/// A kubelet sets every extended resource to 0 when it starts, and it may start a few times in a row.
const MAX_ZEROED: u8 = 5;

#[derive(Clone, Debug)]
struct Contest {
    written: String,
    at: SystemTime,
    /// How many repairs in a row have been undone soon.
    undone: u8,
}

/// Of the resources that this leader has had to repair on one Node, by name.
#[derive(Clone, Debug, Default)]
pub struct Contests(Option<Arc<BTreeMap<String, Contest>>>);

impl Contests {
    pub(super) fn note_repair(&mut self, name: &str, value: &str, now: SystemTime) {
        let all = Arc::make_mut(self.0.get_or_insert_default());
        let undone = all.get(name).filter(|old| old.written == value).map_or(0, |old| old.undone);
        all.insert(name.to_owned(), Contest { written: value.to_owned(), at: now, undone });
    }

    pub(super) fn see_change(&mut self, old: &Node, new: &Node, now: SystemTime) {
        let Some(all) = &mut self.0 else { return };
        Arc::make_mut(all).retain(|name, contest| {
            let has_ours = |node: &Node| node.resources.get(name) == Some(&contest.written);
            let is_undone = has_ours(old) && !has_ours(new);
            contest.undone = contest.undone.saturating_add(is_undone.into());
            new.resources.get(name).is_some() && !(is_undone && now > contest.at + SOON)
        });
    }

    /// Whether to leave the resource alone. `wanted` is None if its owners no longer give it.
    pub fn is_lost(&self, name: &str, current: &str, wanted: Option<&str>) -> bool {
        let limit = if current == "0" { MAX_ZEROED } else { MAX_UNDONE };
        let is_lost =
            |contest: &Contest| contest.undone >= limit && wanted.is_none_or(|value| value == contest.written);
        Node::has_unallocatable(current) || self.0.as_ref().and_then(|all| all.get(name)).is_some_and(is_lost)
    }
}
