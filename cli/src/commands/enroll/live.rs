//! Entries for the machines that have these Nodes' names now.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch_api::Node;
use nodevouch_api::labels::REVOKED;
use nodevouch_api::machine::{MAX_ITEMS, NodeMachine, NodeMachineSpec, Serving};

use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::Source;
use crate::nodes::{find, record};
use crate::output::{note, some_of};

pub fn machines(flags: &Flags, source: &Source, names: &[String], with_serving: bool) -> Result<Vec<NodeMachine>> {
    let (nodes, reports) = source.nodes_and_reports("")?;
    let named = names.iter().map(|name| Ok(find(&nodes, &reports, name)?.name())).collect::<Result<BTreeSet<_>>>()?;
    // Without the reports, a node with a TPM would get the weaker proof, and nobody would know.
    if let Err(error @ (Error::Forbidden(_) | Error::Unreachable(_) | Error::Input(_))) = &reports {
        return Err(error.clone());
    }
    let existing = match source.list::<NodeMachine>("", "") {
        Err(Error::Missing(_)) => Vec::new(),
        existing => existing?,
    };
    // `kubectl apply` would remove what the new entry leaves out.
    let mut existing: BTreeMap<_, _> = existing.into_iter().map(|old| (old.name().to_owned(), old.spec)).collect();
    let (mut machines, mut weakened) = (Vec::new(), Vec::new());
    for node in nodes
        .iter()
        .filter(|node| (named.is_empty() || named.contains(node.name())) && flags.selects(|key| node.label(key)))
    {
        let new = || NodeMachineSpec { revoked: node.label(REVOKED).is_some(), ..NodeMachineSpec::default() };
        let mut old = existing.remove(node.name()).unwrap_or_else(new);
        let evidence = record(node, &reports).machine;
        if with_serving && evidence.other_tpm.is_some() && !evidence.is_other_tpm_gone {
            return Err(Error::Input(format!(
                "another machine has used the credential of {}, and may have written its addresses",
                node.name
            )));
        } else if with_serving {
            old.serving = Some(serving(node)?);
        }
        let proven = evidence.proof.as_ref().map_or(&[][..], |proof| &proof.keys);
        let is_listed = |key: &&String| old.endorsement_keys.iter().flatten().any(|listed| listed == *key);
        let key = proven.iter().find(is_listed).or(proven.first()).cloned();
        if key.is_none() && node.uid.is_empty() {
            return Err(Error::Input(format!("the Node {} has neither a proven key nor a UID", node.name)));
        }
        weakened.extend((key.is_none() && old.endorsement_keys.is_some()).then_some(node.name()));
        let node_uid = key.is_none().then(|| node.uid.clone());
        machines.push(NodeMachine::new(
            &node.name,
            NodeMachineSpec { endorsement_keys: key.map(|key| vec![key]), node_uid, ..old },
        ));
    }
    let by_key = machines.iter().filter(|machine| machine.spec.endorsement_keys.is_some()).count();
    note(format!(
        "this trusts the machine that has each name now: {by_key} by the TPM key that its agent has proven, and {} by its \
         Node's UID. Apply it only if you know that those are the right machines",
        machines.len() - by_key
    ));
    if with_serving {
        note("each Node has put those names and addresses in its own status, so check that none is another machine's");
    }
    if !weakened.is_empty() {
        note(format!("these have a TPM key in their entries now, and have proven none: {}", some_of(&weakened, 10)));
    }
    let revoked: Vec<_> = machines.iter().filter(|machine| machine.spec.revoked).map(NodeMachine::name).collect();
    if !revoked.is_empty() {
        note(format!("these stay revoked: {}", some_of(&revoked, 10)));
    }
    Ok(machines)
}

/// A kubelet asks for every name and address in its Node's status.
fn serving(node: &Node) -> Result<Serving> {
    let addresses: BTreeSet<_> = node.addresses.iter().filter_map(|address| Some(address.ip()?.to_string())).collect();
    let names = node.addresses.iter().filter(|address| address.ip().is_none());
    let names: BTreeSet<_> = names.filter_map(|address| super::row::dns_name(&address.address)).collect();
    if !(1..=MAX_ITEMS).contains(&names.len().max(addresses.len())) {
        return Err(Error::Input(format!("the Node {} has no address in its status, or over {MAX_ITEMS}", node.name)));
    }
    Ok(Serving { dns_names: Vec::from_iter(names), addresses: Vec::from_iter(addresses) })
}
