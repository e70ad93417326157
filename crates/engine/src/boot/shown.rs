//! What one report shows of its machine's boot, and what is stored after it.

use nodevouch_api::Node;
use nodevouch_api::attestation::{Bytes, SigningKey};
use nodevouch_api::boot::{Boot, BootValues, Quote};
use nodevouch_api::labels::SECURE_BOOT;
use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::text::{excerpt, hex};
use sha2::{Digest, Sha256};

use super::firmware::Firmware;
use super::log::{self, replay};
use super::{Problem, quote};

/// Of what an agent gives as the cause of a failure.
const MAX_FAILURE_CHARACTERS: usize = 300;

/// Only [`Shown::check`] can make one that shows anything.
#[derive(Clone, Debug, Default)]
pub struct Shown(Evidence);

#[derive(Clone, Debug, Default)]
enum Evidence {
    #[default]
    Nothing,
    /// With the agent's reason. That is an outage, so earlier values last as long as they would in silence.
    NoQuote(String),
    /// A good quote with no log. The problem is for where it is not the one that is stored.
    Pcrs { digest: Vec<u8>, problem: String },
    /// It takes the place of whatever is stored.
    Verdict(Boot),
}

fn without_values(problem: impl ToString) -> Boot {
    Boot { problem: problem.to_string(), ..Boot::default() }
}

impl Shown {
    /// `key` has been activated for the report's proof, and `nonce` is of that proof's challenge.
    pub fn check(quote: &Quote, log: &[u8], key: SigningKey, nonce: &[u8]) -> Self {
        let failure = excerpt(&quote.failure, MAX_FAILURE_CHARACTERS);
        if quote.attest.0.is_empty() {
            return Self(Evidence::NoQuote(format!("its agent gets no quote: {failure}")));
        }
        Self(match quote::check(quote, key, nonce) {
            Err(problem) => Evidence::Verdict(without_values(problem)),
            Ok(digest) if log.is_empty() => {
                let cause = if failure.is_empty() { "its next report will have one" } else { &failure };
                Evidence::Pcrs { digest, problem: format!("its agent has sent no log for its quote: {cause}") }
            }
            Ok(digest) => {
                let boot = read_log(log, &digest).unwrap_or_else(without_values);
                Evidence::Verdict(Boot { pcrs: Bytes(digest), ..boot })
            }
        })
    }

    pub(crate) fn is_nothing(&self) -> bool {
        matches!(self.0, Evidence::Nothing)
    }

    /// What follows `old`, but for its key and its time. None if `old` stays as it is.
    pub(crate) fn after(&self, old: Option<&Boot>) -> Option<Boot> {
        match &self.0 {
            Evidence::Nothing => None,
            Evidence::NoQuote(why) => old.is_none_or(|old| old.values.is_none()).then(|| without_values(why)),
            Evidence::Pcrs { digest, problem } => {
                Some(old.filter(|old| old.pcrs.0 == *digest).cloned().unwrap_or_else(|| without_values(problem)))
            }
            Evidence::Verdict(boot) => Some(boot.clone()),
        }
    }
}

/// The values and the certificates of a log, if it gives this digest of PCRs 4 and 7.
pub fn read_log(log: &[u8], pcrs: &[u8]) -> Result<Boot, Problem> {
    let log = log::read(log)?;
    let image = replay(&log.pcr_4);
    if Sha256::new_with_prefix(image).chain_update(replay(&log.pcr_7)).finalize()[..] != *pcrs {
        return Err(Problem::Mismatch);
    }
    let firmware = Firmware::read(&log.pcr_7)?;
    let values = BootValues { secure: firmware.is_secure()?, keys: firmware.keys(), image: hex(&image) };
    Ok(Boot { values: Some(values), certificates: firmware.certificates(), ..Boot::default() })
}

/// For a reader that has no inventory: the stored values, if the Node's label shows that they count.
pub fn labelled<'a>(node: &Node, spec: &'a NodeReportSpec) -> Option<&'a BootValues> {
    let values = spec.boot.as_ref()?.values.as_ref()?;
    (spec.is_for(node) && node.label(SECURE_BOOT) == Some(values.secure_text())).then_some(values)
}
