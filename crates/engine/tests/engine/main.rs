//! The engine's decisions, as plain functions.

#![allow(clippy::unwrap_used)]

mod boot;
mod boot_rules;
mod brakes;
mod cluster;
mod fleet;
mod helpers;
mod inventory_values;
mod labels;
mod machines;
mod nfd;
mod nfd_limits;
mod nfd_objects;
mod nfd_ownership;
#[path = "../../../../shared/tests/domain/nodes.rs"]
mod nodes;
mod outputs;
mod ownership;
mod properties;
mod replica;
mod reports;
mod requests;
mod rules;
mod simulation;
mod templates;
mod tpm_reports;
mod world;
