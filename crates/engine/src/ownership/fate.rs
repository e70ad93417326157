//! What becomes of one key on one Node.

use std::fmt;

use nodevouch_api::nfd;
use nodevouch_api::owned_keys::Key;

use super::offer::{Given, Owner};
use crate::brake::OwnersKey;
use crate::evidence::Giver;
use crate::outputs::MAX_NODE_KEYS;
use crate::time::{from_unix, rfc3339};

#[derive(Clone, Debug)]
pub struct Fate<'a> {
    pub key: &'a Key,
    pub current: Option<&'a str>,
    pub winner: Option<Given<'a>>,
    pub losers: Vec<Given<'a>>,
    /// Why the key stays as it is, whatever the winner gives.
    pub hold: Option<Hold<'a>>,
    /// Whose brakes must let its change pass. Empty unless the change can cost pods their place.
    pub brakes: Vec<Owner<'a>>,
    /// NodeLabelRules own the key on every Node.
    pub is_reserved: bool,
    /// Its owner in the Node's own list. That is stored before any change is made, and until the key has gone, so
    /// that a crash at any point leaves no key unowned.
    pub stored_owner: Option<&'a nfd::Owner>,
    /// To be remembered for the next plan.
    pub giver: Giver,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold<'a> {
    pub why: Why,
    pub owner: Option<Owner<'a>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Why {
    Unknown,
    Refused,
    /// With its end, in Unix time.
    Delay(u64),
    CrdDeleted,
    NotWritable,
    KeyLimit,
    DevicePlugin,
    /// With the name of the brake.
    Brake(String),
    Denied,
    ReportNotRead,
}

impl Fate<'_> {
    /// The value that the owners give it.
    pub fn wanted(&self) -> Option<&str> {
        self.winner.as_ref().map(|winner| &*winner.value)
    }

    pub fn differs(&self) -> bool {
        self.wanted() != self.current
    }

    pub fn changes(&self) -> bool {
        self.hold.is_none() && self.differs()
    }

    /// A change that is held back counts towards no brake.
    pub(super) fn hold_back(&mut self, why: Why) {
        self.hold = Some(why.into());
        self.brakes.clear();
    }

    /// The key as each of its brakes counts it.
    pub fn counted(&self) -> Vec<OwnersKey> {
        self.brakes.iter().map(|owner| owner.counted(self.key)).collect()
    }
}

impl From<Why> for Hold<'_> {
    fn from(why: Why) -> Self {
        Self { why, owner: None }
    }
}

impl fmt::Display for Hold<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self.owner.map_or_else(|| "its owner".to_owned(), |owner| owner.to_string());
        match &self.why {
            Why::Unknown => write!(f, "{owner} is unknown on this node"),
            Why::Refused => write!(f, "{owner} is refused"),
            Why::Delay(until) => {
                write!(
                    f,
                    "the removal delay of {owner} runs until {}",
                    from_unix(*until).map(rfc3339).unwrap_or_default()
                )
            }
            Why::CrdDeleted => write!(f, "{owner} was deleted with its CRD, and no rule has named the key since"),
            Why::NotWritable => f.write_str("the controller may no longer write it; see its --writable flags"),
            Why::KeyLimit => write!(f, "one Node may have {MAX_NODE_KEYS} of NFD mode's keys"),
            Why::DevicePlugin => f.write_str("the kubelet manages that resource, as it does for a device plugin"),
            Why::Brake(name) => {
                write!(f, "the brake of {name} is engaged; `kubectl nodevouch doctor` shows how to release it")
            }
            Why::Denied => f.write_str("admission control denies or undoes the change"),
            Why::ReportNotRead => f.write_str("the node's report cannot be read or written"),
        }
    }
}
