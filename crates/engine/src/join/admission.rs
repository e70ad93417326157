//! Whether a TPM may have a Node's credential, and under which name.

use std::collections::BTreeSet;

use nodevouch_api::Node;
use nodevouch_api::machine::NodeMachineSpec;

use super::guard::Live;
use crate::evidence::{Cluster, Inventory, Listing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// If it proves this key.
    Join { name: String, key: String },
    /// It is to prove this key, so that it can be listed as waiting.
    NotEnrolled { key: String },
    /// With the cause, for the host's log.
    Wait(String),
}

/// `keys` are the hashes of those that the TPM offers.
pub fn question(keys: &[Box<str>], cluster: &Cluster) -> Admission {
    admit(keys, cluster.inventory(), |name| cluster.record(name).map(|record| &*record.node))
}

pub fn admit<'a>(keys: &[Box<str>], inventory: &Inventory, node_of: impl Fn(&str) -> Option<&'a Node>) -> Admission {
    let names: BTreeSet<_> = keys.iter().flat_map(|key| inventory.holders_of(key)).collect();
    let name = match Vec::from_iter(names)[..] {
        _ if inventory.is_unknown() => return Admission::Wait("the NodeMachines cannot be read".to_owned()),
        [] => return Admission::NotEnrolled { key: keys.first().map(ToString::to_string).unwrap_or_default() },
        [name] => name,
        [first, second, ..] => {
            return Admission::Wait(format!("both the NodeMachines {first} and {second} list its TPM"));
        }
    };
    let Listing::Present(entry) = inventory.listing(name) else {
        return Admission::Wait(format!("its NodeMachine {name} has just been deleted"));
    };
    let key =
        keys.iter().find(|key| inventory.holders_of(key).next().is_some()).map(ToString::to_string).unwrap_or_default();
    check(name, &key, Some(&entry), node_of(name))
        .map_or_else(Admission::Wait, |()| Admission::Join { name: name.clone(), key })
}

fn check(name: &str, key: &str, entry: Option<&NodeMachineSpec>, node: Option<&Node>) -> Result<(), String> {
    let lists_key = |entry: &&NodeMachineSpec| entry.endorsement_keys.iter().flatten().any(|listed| listed == key);
    match entry.filter(lists_key) {
        None => Err(format!("the NodeMachine {name} does not list its key")),
        Some(entry) if entry.revoked => Err(format!("its NodeMachine {name} is revoked")),
        Some(_) if node.is_some_and(Node::is_ready) => Err(format!("the Node {name} is still Ready")),
        Some(_) => Ok(()),
    }
}

/// For a request for `name` that has proven `key`. `inventory` is a list that was made after the request.
pub fn check_live(name: &str, key: &str, inventory: &Inventory, Live { node, entry, .. }: &Live) -> Result<(), String> {
    check(name, key, entry.as_ref().map(|entry| &entry.spec), node.as_ref())?;
    match inventory.holders_of(key).find(|holder| *holder != name) {
        Some(other) => Err(format!("the NodeMachine {other} lists its key too")),
        None => Ok(()),
    }
}
