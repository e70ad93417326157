//! `join`: gets this machine's name and its kubelet's credential by its TPM. [`nodevouch_api::join`] has the protocol.

mod kubeconfig;
mod requests;

use std::time::{Duration, Instant};

use nodevouch_api::join::{REFUSED, REPLY, Reply};
use nodevouch_api::text::excerpt;
use nodevouch_process::backoff::Backoff;
use nodevouch_process::flags::print;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use self::kubeconfig::Output;
use self::requests::Requests;
use crate::attest::{Attester, Identity, Offer};
use crate::flags::JoinFlags;

/// Between two attempts. Each leaves a request in the API server for a day.
const ATTEMPTS: Backoff = Backoff { first: Duration::from_secs(2), cap: Duration::from_mins(2) };
/// Between two reads of a request.
const POLLS: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(4) };
/// The controller replies only to questions that are younger than 15 minutes.
const QUESTION_LIFE: Duration = Duration::from_mins(10);
/// In a flood, the controller takes the newest request first.
const PATIENCE: Duration = Duration::from_secs(40);

struct Join<'a> {
    flags: &'a JoinFlags,
    attester: Attester,
    requests: Requests,
    /// Why it waits.
    cause: String,
}

struct Credential {
    name: String,
    /// Both in PEM.
    certificate: Vec<u8>,
    key: String,
}

pub async fn run(flags: &JoinFlags) -> Result<(), String> {
    let (requests, output) = (Requests::new(flags).await?, Output::prepare(flags)?);
    let attester = Attester::new(&flags.tpm, flags.tpm_password_file.as_deref());
    let mut join = Join { flags, attester, requests, cause: "the TPM is deriving its keys".to_owned() };
    let Ok(credential) = timeout(flags.timeout, join.until_joined()).await else {
        return Err(format!("the machine has not joined within --timeout: {}", join.cause));
    };
    output.write(&credential)?;
    info!(node = credential.name, "the machine has its credential");
    print(&format!("{}\n", credential.name));
    Ok(())
}

fn annotation<'a>(request: &'a Value, name: &str) -> Option<&'a str> {
    request["metadata"]["annotations"][name].as_str()
}

fn check_not_refused(request: &Value) -> Result<(), String> {
    let is_end = |condition: &&Value| condition["type"] == "Denied" || condition["type"] == "Failed";
    let end = request["status"]["conditions"].as_array().into_iter().flatten().find(is_end);
    let why =
        annotation(request, REFUSED).or(end.map(|end| end["message"].as_str().unwrap_or("someone has denied it")));
    why.map_or(Ok(()), |why| Err(format!("its request is refused, because {}", excerpt(why, 600))))
}

impl Join<'_> {
    fn waits(&mut self, cause: String) {
        if cause != self.cause {
            warn!(code = "JoinWaits", "the machine waits: {cause}");
            self.cause = cause;
        }
    }

    async fn until_joined(&mut self) -> Credential {
        let mut failures = 0;
        loop {
            match self.attempt().await {
                Ok(Some(credential)) => return credential,
                Ok(None) => failures = 0,
                Err(cause) => {
                    self.waits(cause);
                    failures += 1;
                    sleep(ATTEMPTS.after(failures)).await;
                }
            }
        }
    }

    /// None once the question is too old. Until then, the controller changes its reply whenever its mind changes.
    async fn attempt(&mut self) -> Result<Option<Credential>, String> {
        let hashes = self.attester.provable(&Offer::All).await?;
        let identity = self.attester.identify(&Offer::All).await?.narrowed(&hashes);
        let (question, asked) = (self.requests.ask(&identity.request()).await?, Instant::now());
        let (mut last, mut polls) = (None, 0);
        while asked.elapsed() < QUESTION_LIFE {
            polls += 1;
            sleep(POLLS.after(polls)).await;
            let request = self.requests.get(&question).await?;
            check_not_refused(&request)?;
            match annotation(&request, REPLY) {
                None if asked.elapsed() > PATIENCE => {
                    return Err("no controller replies; does it run with --join?".to_owned());
                }
                Some(text) if last.as_deref() != Some(text) => {
                    last = Some(text.to_owned());
                    let reply =
                        serde_json::from_str(text).map_err(|error| format!("the reply cannot be read: {error}"))?;
                    if let Some(credential) = self.answer(&identity, reply).await? {
                        return Ok(Some(credential));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    async fn answer(
        &mut self,
        identity: &Identity,
        Reply { name, key, challenge, waits }: Reply,
    ) -> Result<Option<Credential>, String> {
        let Some(challenge) = challenge else {
            self.waits(excerpt(&waits, 600));
            return Ok(None);
        };
        let secret =
            self.attester.answer(&identity.narrowed(std::slice::from_ref(&key)), vec![challenge]).await?.remove(0);
        if name.is_empty() {
            let own = || hostname::get().unwrap_or_default().to_string_lossy().into_owned();
            self.requests.introduce(&self.flags.hostname.clone().unwrap_or_else(own), &secret).await?;
            self.waits(format!(
                "no NodeMachine lists its TPM, whose key is {key}. `kubectl nodevouch enroll --waiting` prints one"
            ));
            return Ok(None);
        }
        let (answer, key) = self.requests.answer(&name, &secret).await?;
        let (sent, mut polls) = (Instant::now(), 0);
        loop {
            polls += 1;
            sleep(POLLS.after(polls)).await;
            let request = self.requests.get(&answer).await?;
            check_not_refused(&request)?;
            if let Some(certificate) = requests::certificate(&request) {
                return Ok(Some(Credential { name, certificate, key }));
            } else if sent.elapsed() > PATIENCE {
                let is_approved = request["status"]["conditions"].is_array();
                let cause =
                    if is_approved { "kube-controller-manager does not sign" } else { "no controller approves" };
                return Err(format!("{cause} its request {answer}"));
            }
        }
    }
}
