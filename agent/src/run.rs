//! The agent's modes, and its loop.

use std::error::Error;
use std::time::{Duration, Instant};

use nodevouch_api::report::Report;
use nodevouch_process::flags::print;
use nodevouch_process::signals::stop_requested;
use tracing::{info, warn};

use crate::attest::Offer;
use crate::collect::Collector;
use crate::flags::{Command, Flags};
use crate::reporter::Reporter;
use crate::send::{Schedule, SendError};
use crate::{health, join};

/// How often the health file is touched while a report is under way. A TPM's first keys can take minutes.
const BEAT: Duration = Duration::from_secs(30);

type Outcome = Result<(), Box<dyn Error>>;

pub async fn run(flags: Flags) -> Outcome {
    if let (Some(probe), Some(path)) = (flags.probe, &flags.health_file) {
        return Ok(health::check(path, probe)?);
    }
    let stop = stop_requested()?;
    tokio::select! {
        outcome = work(&flags) => outcome,
        () = stop => if flags.once || flags.print || flags.command.is_some() { Err("stopped by a signal".into()) } else { Ok(()) },
    }
}

async fn work(flags: &Flags) -> Outcome {
    if let Some(Command::Join(flags)) = &flags.command {
        return Ok(join::run(flags).await?);
    }
    let mut collector = flags.collector()?;
    if flags.print {
        return print_report(flags, &mut collector).await;
    }
    let mut reporter = Reporter::from_flags(flags).ok_or("--controller-url, --ca-file and a credential are needed")?;
    if flags.once {
        let report = collector.collect().await;
        let (node, _) = reporter.deliver(&mut collector, report).await?;
        info!(node, "the report was accepted");
        return Ok(());
    }
    // A file that is wrong from the start is a mistake to show. Later, it may only be half way through a rotation.
    match reporter.sender.credentials().await {
        Err(SendError::File(error)) if !error.not_there_yet => Err(error.into()),
        _ => report_for_ever(flags, collector, reporter).await,
    }
}

async fn print_report(flags: &Flags, collector: &mut Collector) -> Outcome {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Printed {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        endorsement_keys: Vec<String>,
        #[serde(flatten)]
        report: Report,
    }
    let endorsement_keys = match flags.attester() {
        Some(mut attester) => attester.provable(&Offer::All).await?,
        None => Vec::new(),
    };
    // The allow-lists are in the flags, and would only bury the facts.
    let report = Report { looked: None, ..collector.collect().await };
    print(&(serde_json::to_string_pretty(&Printed { endorsement_keys, report })? + "\n"));
    Ok(())
}

async fn report_for_ever(flags: &Flags, mut collector: Collector, mut reporter: Reporter) -> Outcome {
    let beat = |ready| flags.health_file.as_ref().map_or(Ok(()), |path| health::beat(path, ready));
    beat(false)?;
    let mut schedule = Schedule::new(flags.interval, Instant::now());
    loop {
        let report = collector.collect().await;
        let deliver_if_due = async {
            let is_due = schedule.should_send(&report, Instant::now())
                || (!schedule.is_backing_off() && reporter.tpm_is_back().await);
            if is_due { Some(reporter.deliver(&mut collector, report).await) } else { None }
        };
        // Each step of a delivery has a timeout of its own.
        let keep_beating = async {
            loop {
                tokio::time::sleep(BEAT).await;
                let _ = beat(schedule.ever_accepted());
            }
        };
        let delivered = tokio::select! {
            delivered = deliver_if_due => delivered,
            never = keep_beating => never,
        };
        if let Some(delivered) = delivered {
            match delivered {
                Ok((node, report)) => {
                    if schedule.is_news(&report) {
                        info!(node, facts = report.facts.len(), "the report was accepted");
                    }
                    schedule.accepted(report, Instant::now());
                }
                Err(error) => {
                    let retry_after =
                        if let SendError::Refused { retry_after, .. } = error { retry_after } else { None };
                    let wait = schedule.failed(retry_after, Instant::now());
                    warn!(retry_in_ms = wait.as_millis(), "{error}");
                }
            }
        }
        if let Err(error) = beat(schedule.ever_accepted()) {
            warn!("{error}");
        }
        tokio::time::sleep(schedule.pause(Instant::now())).await;
    }
}
