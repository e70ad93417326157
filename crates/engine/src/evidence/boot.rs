//! Whether a node's stored boot values count.

use std::time::SystemTime;

use nodevouch_api::boot::BootValues;
use nodevouch_api::labels::SECURE_BOOT;
use nodevouch_api::report::Fact;

use super::machine::Machine;
use super::record::{NodeRecord, Verification};
use crate::time::from_unix;

/// Why a node has no boot values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoBoot<'a> {
    #[error("the controller runs without --measured-boot")]
    Off,
    #[error("its report or its NodeMachine cannot be read, so its labels stay as they are")]
    Unknown,
    #[error("it is not attested, and anyone can run a TPM in software")]
    NotAttested,
    #[error(
        "its agent has sent no quote of this TPM. It will with its next report, unless it is of an earlier release"
    )]
    NoQuote,
    #[error("its last good quote is older than --attestation-max-age. Check its agent's log and its TPM")]
    Expired,
    #[error("{0}")]
    Problem(&'a str),
}

impl NodeRecord {
    pub fn boot(&self) -> Result<&BootValues, NoBoot<'_>> {
        if self.machine.ignores_boot {
            return Err(NoBoot::Off);
        }
        let machine = self.machine();
        let is_attested = machine == Machine::Attested || (machine == Machine::Unknown && self.is_labelled_attested());
        let is_unread = machine == Machine::Unknown || matches!(self.verification, Verification::InGrace { .. });
        let is_proven = |key| self.machine.proof.as_ref().is_some_and(|proof| proof.keys.contains(key));
        match &self.machine.boot {
            _ if !is_attested => Err(NoBoot::NotAttested),
            None if self.machine.is_boot_expired => Err(NoBoot::Expired),
            None if is_unread && self.secure_boot_label().is_some() => Err(NoBoot::Unknown),
            Some(boot) if is_proven(&boot.endorsement_key) => match &boot.values {
                None => Err(NoBoot::Problem(&boot.problem)),
                Some(_) if self.machine.is_boot_expired => Err(NoBoot::Expired),
                Some(values) => Ok(values),
            },
            _ => Err(NoBoot::NoQuote),
        }
    }

    /// As rules read it.
    pub fn boot_fact(&self) -> Fact<&BootValues> {
        match self.boot() {
            Ok(values) => Fact::Known(values),
            Err(NoBoot::Off | NoBoot::Unknown) => Fact::Unknown,
            Err(_) => Fact::Absent,
        }
    }

    /// The Node's own label, where it can be believed.
    pub fn secure_boot_label(&self) -> Option<&str> {
        self.node.label(SECURE_BOOT).filter(|_| !self.may_be_copy)
    }

    /// The value that the label should have.
    pub fn secure_boot_value(&self) -> Option<&str> {
        match self.boot() {
            Ok(values) => Some(values.secure_text()),
            Err(why) => self.secure_boot_label().filter(|_| why == NoBoot::Unknown),
        }
    }

    pub fn has_boot_changed(&self) -> bool {
        self.machine.boot.as_ref().is_some_and(|boot| boot.has_changed)
    }

    /// A label whose quote has been lost has its time too.
    pub(super) fn boot_ends(&self) -> Option<SystemTime> {
        let quoted = match &self.machine.boot {
            Some(boot) => boot.values.as_ref().map(|_| boot.quoted_at),
            None => self.secure_boot_label().map(|_| 0),
        };
        self.machine.lasts_until(from_unix(quoted?)?, self.secure_boot_label().is_some())
    }
}
