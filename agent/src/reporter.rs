//! Delivers a report: with a proof where there is a TPM, and again at once if the answer asks for more.

use nodevouch_api::attestation::Challenges;
use nodevouch_api::report::Report;
use tracing::{info, warn};

use crate::attest::{Attester, BootProver, Offer, Proofs};
use crate::collect::Collector;
use crate::flags::Flags;
use crate::send::{Answer, SendError, Sender};

/// The report, the fuller one that the controller asks for, and one more if a rule changes meanwhile.
const ROUNDS: usize = 3;

pub struct Reporter {
    pub sender: Sender,
    attester: Option<Attester>,
    boot: BootProver,
    /// For the next proof.
    offer: Offer,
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
        let (sender, attester) = (Sender::from_flags(flags)?, flags.attester());
        Some(Self {
            sender,
            attester,
            boot: BootProver::default(),
            offer: Offer::All,
            failure: None,
            has_had_answer: false,
        })
    }

    /// Whether the last report went without a proof, and the TPM can give one now.
    pub async fn tpm_is_back(&mut self) -> bool {
        match (&mut self.attester, &self.failure) {
            (Some(attester), Some(Failure::Tpm(_))) => attester.provable(&Offer::All).await.is_ok(),
            _ => false,
        }
    }

    /// Gives the node's name and the last report that was sent.
    pub async fn deliver(
        &mut self,
        collector: &mut Collector,
        mut report: Report,
    ) -> Result<(String, Report), SendError> {
        let mut offer = std::mem::replace(&mut self.offer, Offer::All);
        loop {
            let sent = match self.proofs(&offer, collector).await {
                Ok(Err(Failure::Tpm(_))) if matches!(offer, Offer::Enrolled(_)) => {
                    offer = Offer::All;
                    continue;
                }
                Ok(proofs) => {
                    let proofs = self.note(proofs);
                    self.send(collector, &mut report, proofs).await
                }
                Err(error) => Err(error),
            };
            offer = match (sent.as_ref().err().and_then(SendError::code), &offer) {
                // Another of its keys may be enrolled now.
                (Some("ProofRequired"), Offer::Enrolled(_)) => Offer::All,
                // A controller of an earlier release knows fewer keys, and no signing key.
                (Some("MalformedChallenge" | "InvalidProof"), Offer::All | Offer::Enrolled(_)) => Offer::OldWay,
                _ => return sent.map(|node| (node, report)),
            };
        }
    }

    async fn send(
        &mut self,
        collector: &mut Collector,
        report: &mut Report,
        mut proofs: Proofs,
    ) -> Result<String, SendError> {
        let mut rounds = 1..ROUNDS;
        loop {
            // Until the controller has answered, the report lacks what the rules read.
            let Answer { node, wanted, send_again, enrolled_key } =
                self.sender.send(report, &proofs, !self.has_had_answer).await?;
            if !send_again {
                self.boot.has_sent_log |= !std::mem::take(&mut proofs.log).is_empty();
            }
            (self.has_had_answer, self.offer) = (true, enrolled_key.map_or(Offer::All, Offer::Enrolled));
            let mut next = None;
            if let Some(wanted) = wanted.filter(|wanted| *wanted != collector.wanted) {
                collector.wanted = wanted;
                next = Some(collector.collect().await).filter(|next| next != report);
            }
            if (next.is_none() && !send_again) || rounds.next().is_none() {
                return Ok(node);
            }
            if let Some(next) = next {
                *report = next;
            }
        }
    }

    async fn proofs(&mut self, offer: &Offer, collector: &mut Collector) -> Result<Result<Proofs, Failure>, SendError> {
        let Some(attester) = &mut self.attester else { return Ok(Ok(Proofs::default())) };
        let identity = match attester.identify(offer).await {
            Ok(identity) => identity,
            Err(cause) => return Ok(Err(Failure::Tpm(cause))),
        };
        match self.sender.ask_for_challenges(&identity.request()).await {
            Ok(Challenges { challenges, quote }) => {
                let mut proofs = match attester.answer(&identity, challenges).await {
                    Ok(secrets) => Proofs { secrets, ..Proofs::default() },
                    Err(cause) => return Ok(Err(Failure::Tpm(cause))),
                };
                if let Some(wanted) = quote {
                    let quoted = attester.quote(&identity, &proofs.secrets[0]).await;
                    self.boot.add(&mut proofs, quoted, &wanted, collector).await;
                }
                Ok(Ok(proofs))
            }
            // The first is from a controller of an earlier release.
            Err(SendError::Refused { code, message, .. })
                if code == "NoSuchRoute"
                    || code == "NoChallenge"
                    || (code == "MalformedChallenge" && *offer == Offer::OldWay) =>
            {
                Ok(Err(Failure::Controller(format!("the controller gives no challenge: {message}"))))
            }
            Err(error) => Err(error),
        }
    }

    /// Only the controller knows whether this node needs a proof, so a report goes even where there can be none.
    fn note(&mut self, proofs: Result<Proofs, Failure>) -> Proofs {
        match &proofs {
            Ok(_) if self.failure.is_some() => info!("reports have a proof again"),
            Err(failure @ (Failure::Tpm(cause) | Failure::Controller(cause)))
                if self.failure.as_ref() != Some(failure) =>
            {
                warn!(code = "NoProof", "the report is sent with no proof of the TPM: {cause}");
            }
            _ => {}
        }
        self.failure = None;
        proofs.unwrap_or_else(|failure| {
            self.failure = Some(failure);
            Proofs::default()
        })
    }
}
