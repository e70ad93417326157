//! The engine's decisions, as plain functions.

#![allow(clippy::unwrap_used)]

mod cluster;
mod helpers;
mod labels;
mod machines;
mod nfd;
#[path = "../../../../shared/tests/domain/nodes.rs"]
mod nodes;
mod outputs;
mod ownership;
mod properties;
mod reports;
mod rules;
mod templates;
mod tpm_reports;
