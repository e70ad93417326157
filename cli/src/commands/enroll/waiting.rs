//! Entries for the machines that have asked to join, and whose TPMs no NodeMachine lists.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use nodevouch_api::attestation::is_key_hash;
use nodevouch_api::join::{HOSTNAME, OWN_SIGNER, PROOF, REPLY, Reply};
use nodevouch_api::machine::{NodeMachine, NodeMachineSpec};
use nodevouch_engine::evidence::Inventory;
use nodevouch_engine::join::annotation;
use nodevouch_engine::signing_request::created;
use nodevouch_engine::time::unix;

use super::row::dns_name;
use crate::error::Result;
use crate::input::Source;
use crate::output::note;

/// A machine that waits proves its key again every ten minutes.
const RECENT_SECONDS: i64 = 30 * 60;

pub fn machines(source: &Source) -> Result<Vec<NodeMachine>> {
    let (mut inventory, mut hostnames) = (Inventory::default(), BTreeMap::new());
    source.visit(|machine: NodeMachine| drop(inventory.put(machine)))?;
    let since = unix(SystemTime::now()) as i64 - RECENT_SECONDS;
    source.visit(|request: CertificateSigningRequest| {
        let is_proof = request.spec.signer_name == OWN_SIGNER && annotation(&request, PROOF).is_some();
        let reply = annotation(&request, REPLY).and_then(|text| serde_json::from_str::<Reply>(text).ok());
        if let Some(Reply { key, .. }) =
            reply.filter(|reply| is_proof && created(&request) > since && is_key_hash(&reply.key))
            && inventory.holders_of(&key).next().is_none()
        {
            let newest = hostnames.entry(key).or_insert((0, None));
            *newest = newest.clone().max((created(&request), annotation(&request, HOSTNAME).and_then(dns_name)));
        }
    })?;
    let mut taken: BTreeSet<_> = source.nodes("")?.into_iter().map(|node| node.name).collect();
    taken.extend(inventory.entries().keys().cloned());
    let mut seen = BTreeSet::new();
    taken.extend(hostnames.values().filter_map(|(_, name)| name.clone()).filter(|name| !seen.insert(name.clone())));
    let is_usable =
        |name: &String| !taken.contains(name) && !name.starts_with("localhost") && !name.starts_with("tpm-");
    let machine = |(key, (_, hostname)): (String, (i64, Option<String>))| {
        let name = hostname.filter(is_usable).unwrap_or_else(|| format!("tpm-{}", &key["sha256:".len()..][..32]));
        NodeMachine::new(&name, NodeMachineSpec { endorsement_keys: Some(vec![key]), ..NodeMachineSpec::default() })
    };
    if !hostnames.is_empty() {
        note(
            "anyone who has the join token can be on this list. Check each key against the one that `nodevouch-agent join` logs on your machine",
        );
    }
    Ok(hostnames.into_iter().map(machine).collect())
}
