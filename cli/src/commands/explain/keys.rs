//! Who gives each of a node's keys, who loses it, and what holds a change back.

use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_engine::ownership::{Fate, Given};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyResult {
    output: Output,
    key: String,
    /// The value that the Node has now.
    current: Option<String>,
    pub winner: Option<OwnersValue>,
    losers: Vec<OwnersValue>,
    /// Why the Node does not get the winner's value, or does not lose a key that has no winner.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_because: Option<String>,
    #[serde(skip)]
    is_reserved: bool,
}

#[derive(Serialize)]
pub struct OwnersValue {
    pub owner: String,
    pub value: String,
    /// The name under which the Node's own list has the owner. None for a NodeLabelRule.
    #[serde(skip)]
    pub stored_as: Option<String>,
}

impl OwnersValue {
    fn new(Given { owner, value, .. }: &Given<'_>) -> Self {
        let stored_as = owner.on_node().map(|owner| owner.by.clone());
        Self { owner: owner.to_string(), value: value.to_string(), stored_as }
    }
}

impl KeyResult {
    /// None for a key that the Node lacks and that no owner gives it.
    pub fn new(fate: &Fate<'_>) -> Option<Self> {
        (fate.current.is_some() || fate.winner.is_some() || !fate.losers.is_empty()).then(|| Self {
            output: fate.key.output,
            key: fate.key.name.clone(),
            current: fate.current.map(str::to_owned),
            winner: fate.winner.as_ref().map(OwnersValue::new),
            losers: fate.losers.iter().map(OwnersValue::new).collect(),
            held_because: fate.hold.as_ref().filter(|_| fate.differs()).map(ToString::to_string),
            is_reserved: fate.is_reserved,
        })
    }

    pub fn key(&self) -> Key {
        Key::new(self.output, &self.key)
    }

    /// `KEY=VALUE`, if it has a winner that passes.
    pub fn set_by(&self, passes: impl Fn(&OwnersValue) -> bool) -> Option<String> {
        self.winner.as_ref().filter(|winner| passes(winner)).map(|winner| format!("{}={}", self.key(), winner.value))
    }

    pub fn lines(&self) -> Vec<String> {
        let key = self.key();
        let first = match &self.winner {
            Some(OwnersValue { owner, value, .. }) => format!("{key}={value}, from {owner}"),
            None if self.is_reserved => format!("{key}: a NodeLabelRule owns it, and none gives it to this node"),
            None => format!("{key}: no owner gives it"),
        };
        let losers =
            self.losers.iter().map(|OwnersValue { owner, value, .. }| format!("{owner} loses, with {value:?}"));
        let now = self.current.as_ref().map_or_else(|| "absent".to_owned(), |value| format!("{value:?}"));
        let change = match &self.held_because {
            Some(why) => Some(format!("it stays {now}, because {why}")),
            None if self.current.as_ref() == self.winner.as_ref().map(|winner| &winner.value) => None,
            None => Some(format!("it is {now} now")),
        };
        [first].into_iter().chain(losers).chain(change).collect()
    }
}
