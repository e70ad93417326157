//! Proves the TPM's endorsement keys to the controller.

mod attester;
mod boot;
mod commands;
mod refused;
mod survey;
pub mod templates;
mod tpm;
pub mod wire;

pub use attester::{Attester, Identity, Offer, Secret};
pub use boot::{BootProver, Proofs};
