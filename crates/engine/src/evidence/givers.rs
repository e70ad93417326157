//! What the leader remembers of how a Node came by its keys. The brake needs that to tell whose change it is looking
//! at. None of it is stored, so a new leader starts from what the rules show.

use std::collections::BTreeMap;

use nodevouch_api::owned_keys::Key;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Giver {
    /// The NodeLabelRule that last gave the key. An empty name stands for one that was deleted before this term.
    pub rule: Option<String>,
    /// For a taint: a digest of all that it then rested on, other than the node's own report.
    pub other_inputs: Option<u64>,
    /// For a key that rests on boot values: a digest of those that the node then had.
    pub boot: Option<u64>,
}

pub type Givers = BTreeMap<Key, Giver>;
