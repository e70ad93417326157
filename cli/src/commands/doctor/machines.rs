//! The checks of the inventory. A cluster with no NodeMachine has none of them.

use std::collections::BTreeMap;

use nodevouch_api::labels::REVOKED;
use nodevouch_api::machine::NodeMachine;
use nodevouch_engine::evidence::{Inventory, Machine};

use super::check::{Outcome, Snapshot, warning};
use crate::error::Error;
use crate::output::some_of;

pub fn checks(snapshot: &Snapshot<'_>, are_required: bool) -> Vec<(&'static str, Outcome)> {
    let mut inventory = Inventory::default();
    let read = snapshot.source.visit(|machine: NodeMachine| drop(inventory.put(machine)));
    let outcomes = match read {
        Ok(()) if are_required || !inventory.entries().is_empty() => [
            unproven(snapshot, &inventory),
            shared_keys(&inventory),
            not_read(&inventory),
            not_listed(snapshot, &inventory, are_required),
        ],
        Ok(()) | Err(Error::Missing(_)) => return Vec::new(),
        Err(error) => [(); 4].map(|()| Err(error.to_string())),
    };
    ["MachineUnproven", "EndorsementKeyShared", "InventoryNotRead", "NodesNotInInventory"]
        .into_iter()
        .zip(outcomes)
        .collect()
}

/// An entry may wait for its Node, and that is no finding.
fn unproven(snapshot: &Snapshot<'_>, inventory: &Inventory) -> Outcome {
    let mut by_message = BTreeMap::<_, Vec<_>>::new();
    for (name, entry) in inventory.entries() {
        if entry.status.state == Machine::UNPROVEN && snapshot.node(name).is_some() {
            by_message.entry((&entry.status.reason, &entry.status.message)).or_default().push(name.clone());
        }
    }
    let finding = |((reason, message), nodes): ((&String, &String), _)| {
        warning(format!("{reason}: {message}"), nodes, "do as that says; `kubectl nodevouch explain NAME` tells more")
    };
    Ok(by_message.into_iter().map(finding).collect())
}

fn not_listed(snapshot: &Snapshot<'_>, inventory: &Inventory, are_required: bool) -> Outcome {
    let nodes = snapshot.names(|node, _| !inventory.entries().contains_key(node.name()));
    if are_required {
        let message = "these Nodes have no NodeMachine, so --require-machines keeps them unproven";
        warning(message, nodes, "enroll those that are yours, and delete the others").if_any()
    } else {
        let fix = "enroll those that are yours. To keep the others out, set the chart's requireMachines";
        warning("these Nodes have no NodeMachine", nodes, fix).note().if_any()
    }
}

fn shared_keys(inventory: &Inventory) -> Outcome {
    let finding = |(key, names): (&String, &std::collections::BTreeSet<String>)| {
        let message = format!("several NodeMachines list the key {key}, which proves only one Node at a time");
        warning(message, names.iter().cloned().collect(), "take the key out of all but one of those NodeMachines")
    };
    Ok(inventory.shared_keys().into_iter().map(finding).collect())
}

fn not_read(inventory: &Inventory) -> Outcome {
    let names: Vec<_> =
        inventory.entries().iter().filter(|(_, entry)| entry.status.state.is_empty()).map(|(name, _)| name).collect();
    let message =
        format!("no controller has read these NodeMachines, so they protect nothing yet: {}", some_of(&names, 8));
    let fix = "upgrade the controller and its RBAC, and look for nodemachines in its log";
    Ok((!names.is_empty()).then(|| warning(message, Vec::new(), fix)).into_iter().collect())
}

pub fn revoked_without_entry(snapshot: &Snapshot<'_>) -> Outcome {
    let mut nodes = snapshot.names(|node, _| node.label(REVOKED).is_some());
    if !nodes.is_empty() {
        match snapshot.source.visit(|machine: NodeMachine| nodes.retain(|name| name != machine.name())) {
            Ok(()) | Err(Error::Missing(_)) => {}
            Err(error) => return Err(error.to_string()),
        }
    }
    let message = "these nodes were revoked, and stay unproven although their NodeMachines have been deleted";
    warning(message, nodes, "delete the Node, or apply a new NodeMachine for it").if_any()
}
