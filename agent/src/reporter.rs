//! Delivers a report: with a proof where there is a TPM, and again at once if the answer asks for more.

use std::time::Duration;

use nodevouch_api::report::Report;
use tracing::{info, warn};

use crate::attest::{Attester, Secret};
use crate::collect::Collector;
use crate::flags::Flags;
use crate::send::{Answer, SendError, Sender};

/// The report, the fuller one that the controller asks for, and one more if a rule changes meanwhile.
const ROUNDS: usize = 3;
/// With its keys derived, a chip takes about a second.
const TPM_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Reporter {
    pub sender: Sender,
    attester: Option<Attester>,
    /// Why the last report went without a proof, so that a lasting failure is logged once.
    failure: Option<Failure>,
    has_had_answer: bool,
}

#[derive(PartialEq)]
enum Failure {
    Tpm(String),
    Controller(String),
}

impl Reporter {
    pub fn from_flags(flags: &Flags) -> Option<Self> {
        let attester = flags.tpm.as_deref().map(|path| Attester::new(path, TPM_TIMEOUT));
        Some(Self { sender: Sender::from_flags(flags)?, attester, failure: None, has_had_answer: false })
    }

    /// Whether the last report went without a proof, and the TPM answers now.
    pub async fn tpm_is_back(&self) -> bool {
        match (&self.attester, &self.failure) {
            (Some(attester), Some(Failure::Tpm(_))) => attester.identify().await.is_ok(),
            _ => false,
        }
    }

    /// Gives the node's name and the last report that was sent.
    pub async fn deliver(
        &mut self,
        collector: &mut Collector,
        mut report: Report,
    ) -> Result<(String, Report), SendError> {
        let (secrets, mut name) = (self.secrets().await?, String::new());
        for round in 1..=ROUNDS {
            // Until the controller has answered, the report lacks what the rules read.
            let is_provisional = round == 1 && !self.has_had_answer;
            let Answer { node, wanted, send_again } = self.sender.send(&report, &secrets, is_provisional).await?;
            (self.has_had_answer, name) = (true, node);
            let mut next = None;
            if let Some(wanted) = wanted.filter(|wanted| *wanted != collector.wanted) {
                collector.wanted = wanted;
                next = Some(collector.collect().await).filter(|next| *next != report);
            }
            if round == ROUNDS || (next.is_none() && !send_again) {
                break;
            }
            report = next.unwrap_or(report);
        }
        Ok((name, report))
    }

    /// Only the controller knows whether this node needs a proof, so a report goes even where there can be none.
    async fn secrets(&mut self) -> Result<Vec<Secret>, SendError> {
        let Some(attester) = &self.attester else { return Ok(Vec::new()) };
        let secrets = match attester.identify().await {
            Ok(identity) => match self.sender.ask_for_challenges(&identity.request()).await {
                Ok(challenges) => attester.answer(identity, challenges).await.map_err(Failure::Tpm),
                // The first is from a controller of an earlier release.
                Err(SendError::Refused { code, message, .. }) if code == "NoSuchRoute" || code == "NoChallenge" => {
                    Err(Failure::Controller(format!("the controller gives no challenge: {message}")))
                }
                Err(error) => return Err(error),
            },
            Err(cause) => Err(Failure::Tpm(cause)),
        };
        match &secrets {
            Ok(_) if self.failure.is_some() => info!("reports have a proof again"),
            Err(failure @ (Failure::Tpm(cause) | Failure::Controller(cause)))
                if self.failure.as_ref() != Some(failure) =>
            {
                warn!(code = "NoProof", "reports go without a proof: {cause}");
            }
            _ => {}
        }
        self.failure = None;
        Ok(secrets.unwrap_or_else(|failure| {
            self.failure = Some(failure);
            Vec::new()
        }))
    }
}
