//! The agent's half of measured boot: a quote with each report, and the firmware's log when the controller needs it.

use nodevouch_api::boot::{Quote, QuoteWanted};
use nodevouch_api::text::excerpt;
use tracing::warn;

use super::Secret;
use crate::collect::Collector;

/// All that is sent with a report to prove its machine.
#[derive(Default)]
pub struct Proofs {
    pub secrets: Vec<Secret>,
    pub quote: Option<Quote>,
    pub log: Vec<u8>,
}

#[derive(Default)]
pub struct BootProver {
    /// A log that gave no values is sent once more after each start, since the agent or the controller may be new.
    pub has_sent_log: bool,
    /// So that a lasting failure is logged once.
    failure: String,
}

impl BootProver {
    /// Adds the quote, or why there is none, and the log if it is needed.
    pub async fn add(
        &mut self,
        proofs: &mut Proofs,
        quoted: Result<Quote, String>,
        wanted: &QuoteWanted,
        collector: &mut Collector,
    ) {
        let mut quote = quoted.unwrap_or_else(|failure| Quote { failure, ..Quote::default() });
        let is_known = |pcrs: &[u8]| wanted.known_pcrs.0 == pcrs && (wanted.has_values || self.has_sent_log);
        if quote.pcrs().is_some_and(|pcrs| !is_known(pcrs)) {
            match collector.boot_log().await {
                Ok(log) => proofs.log = log,
                Err(error) => quote.failure = error.to_string(),
            }
        }
        if !quote.failure.is_empty() && quote.failure != self.failure {
            warn!(code = "NoBootProof", "the report is sent with no proof of the boot: {}", quote.failure);
        }
        self.failure.clone_from(&quote.failure);
        proofs.quote = Some(Quote { failure: excerpt(&quote.failure, 300), ..quote });
    }
}
