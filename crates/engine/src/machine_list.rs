//! What an auditor asks: which machines are proven, since when and by what.

use std::collections::BTreeMap;

use nodevouch_api::Pairs;
use nodevouch_api::boot::BootValues;
use nodevouch_api::machine::{NodeMachine, StateChange};
use schemars::JsonSchema;
use serde::Serialize;

/// The inventory.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct MachineList {
    /// Sorted by name.
    pub items: Vec<MachineSummary>,
}

/// One NodeMachine, and what its machine has proven.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineSummary {
    pub name: String,
    /// attested, pinned, listed or unproven. Empty until a controller has read the NodeMachine.
    pub state: String,
    /// Why it is unproven.
    pub reason: String,
    /// When it came into that state.
    pub since: Option<String>,
    /// The enrolled key that it has proven. Empty unless it is attested.
    pub endorsement_key: String,
    /// Null unless it has proven its boot.
    pub boot: Option<BootValues>,
    #[schemars(with = "BTreeMap<String, String>")]
    pub attributes: Pairs,
    /// Its latest changes of state, oldest first.
    pub history: Vec<StateChange>,
}

impl MachineSummary {
    pub fn new(machine: NodeMachine, boot: Option<BootValues>) -> Self {
        let status = machine.status.unwrap_or_default();
        Self {
            name: machine.metadata.name.unwrap_or_default(),
            since: status.history.last().map(|change| change.time.clone()),
            state: status.state,
            reason: status.reason,
            endorsement_key: status.endorsement_key,
            boot,
            attributes: machine.spec.attributes,
            history: status.history,
        }
    }
}
