//! What the owners say about one key on one Node. An owner for which the key is absent says nothing.

use std::borrow::Cow;
use std::fmt;

use nodevouch_api::nfd;
use nodevouch_api::owned_keys::Key;

use super::fate::Hold;
use crate::brake::OwnersKey;
use crate::evidence::Giver;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner<'a> {
    /// A NodeLabelRule, by its name. It owns its keys on every Node.
    Cluster(&'a str),
    /// It owns a key only on the Nodes to which it has given that key.
    Node(&'a nfd::Owner),
}

impl<'a> Owner<'a> {
    /// The name of its object, as metrics and the plugin give it.
    pub fn object(self) -> Cow<'a, str> {
        match self {
            Self::Cluster(name) => name.into(),
            Self::Node(owner) => owner.object_name().into(),
        }
    }

    /// The key as this owner's brake counts it.
    pub fn counted(self, key: &Key) -> OwnersKey {
        let (brake, rule) = match self {
            Self::Cluster(name) => (name.to_owned(), String::new()),
            Self::Node(owner) if owner.follows_config() => (owner.brake_name(), format!("{}{}", owner.by, owner.rule)),
            Self::Node(owner) => (owner.brake_name(), owner.rule.clone()),
        };
        OwnersKey { brake, rule, key: key.clone() }
    }

    pub fn on_node(self) -> Option<&'a nfd::Owner> {
        if let Self::Node(owner) = self { Some(owner) } else { None }
    }
}

impl fmt::Display for Owner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.on_node().filter(|owner| !owner.rule.is_empty()) {
            Some(owner) => write!(f, "{} \"{}\"", self.object(), owner.rule),
            None => f.write_str(&self.object()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Given<'a> {
    pub owner: Owner<'a>,
    pub value: Cow<'a, str>,
    /// It came while a former owner's delay ran, and so need not wait for that to end.
    pub(super) is_successor: bool,
    /// How many keys its owner gives this Node.
    pub(super) owners_keys: usize,
}

#[derive(Debug)]
pub(super) enum Offer<'a> {
    Gives(Given<'a>),
    /// The key stays as it is, unless a later owner gives it and the present value cannot be this owner's.
    Keeps {
        hold: Hold<'a>,
        may_have_set_it: bool,
    },
}

#[derive(Debug, Default)]
pub(super) struct Offers<'a> {
    /// In the order of precedence.
    pub list: Vec<Offer<'a>>,
    /// The key is on the cluster's list.
    pub is_listed: bool,
    /// NodeLabelRules own it, so no other owner can give it, even where none of them does.
    pub is_reserved: bool,
    /// The owner that the Node's own list has for it.
    pub holder: Option<&'a nfd::Owner>,
    /// The node may have copied it, or had it from an inventory or a boot that it no longer proves. Nothing keeps such a value.
    pub is_unearned: bool,
    /// Whose brakes must let its removal pass.
    pub removal_brakes: Vec<Owner<'a>>,
    /// How the Node came by its present value, as far as that is known.
    pub giver: Giver,
    /// For a taint: a digest of all that it rests on, other than the node's own report.
    pub other_inputs: Option<u64>,
    /// For a key that rests on boot values: a digest of the node's, unless they are unknown.
    pub boot: Option<u64>,
}
