//! Puts a report together. A source that fails, hangs or overflows costs only its own facts.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nodevouch_api::devices::{DeviceKind, DeviceList, source_name};
use nodevouch_api::nfd::{Feature, source_name as feature_source};
use nodevouch_api::report::{HOSTNAME, LISTED_SOURCES, Report, is_under};
use nodevouch_api::wanted::Wanted;
use tracing::info;

use super::flags::SourceFlags;
use super::host::{Host, Selection};
use super::reading::Reading;
use super::sources::SOURCES;
use super::{devices, nfd, pci, system};
use crate::blocking::Lane;

/// sysfs answers in microseconds. A source that hangs is waited for once, and after that not until it has ended.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Hostname {
    Kernel,
    Given(String),
    None,
}

pub struct Collector {
    root: PathBuf,
    flags: SourceFlags,
    hostname: Hostname,
    /// What the controller last asked for.
    pub wanted: Wanted,
    /// By the first prefix that each source covers.
    lanes: BTreeMap<String, Lane>,
    /// Why each source failed last time, so that a lasting failure is logged once.
    failures: BTreeMap<String, String>,
}

impl Collector {
    pub fn new(root: &Path, flags: &SourceFlags, hostname: Hostname) -> Result<Self, String> {
        if !root.is_dir() {
            return Err(format!("--host-root {}: it is not a directory", root.display()));
        }
        let (wanted, lanes, failures) = Default::default();
        Ok(Self { root: root.to_owned(), flags: flags.clone(), hostname, wanted, lanes, failures })
    }

    pub async fn collect(&mut self) -> Report {
        let host = Arc::new(Host::new(&self.root, self.flags.with(&self.wanted)));
        let mut report = self.empty_report();
        let looked = Report { looked: Some(host.selection.looked()), ..report.clone() };
        let has_room = looked.check().is_ok();
        if has_room {
            report = looked;
        }
        for source in SOURCES {
            let is_disabled = self.flags.disable_sources.iter().any(|prefix| source.is_under(prefix));
            if is_disabled || (!has_room && LISTED_SOURCES.contains(&source.covers[0])) {
                continue;
            }
            let host = Arc::clone(&host);
            let add = |report: &mut Report, facts: Vec<(String, String)>| {
                report.facts =
                    report.facts.iter().chain(facts.iter().map(|(name, value)| (&**name, &**value))).collect();
            };
            self.read(&mut report, source.covers, move || source.read(&host), add).await;
        }
        self.add_devices(&mut report, &host).await;
        self.add_features(&mut report, &host).await;
        if !report.unknown.contains("pci") {
            let add = |report: &mut Report, counts| report.pci_counts = Some(counts);
            self.read(&mut report, &["pciCounts"], move || pci::counts(&host).map(Reading::whole), add).await;
        }
        report
    }

    pub async fn boot_log(&mut self) -> io::Result<Vec<u8>> {
        let host = Host::new(&self.root, Selection::default());
        self.run("boot", move || system::boot_log(&host)).await
    }

    async fn add_devices(&mut self, report: &mut Report, host: &Arc<Host>) {
        for kind in DeviceKind::ALL {
            let (name, host) = (source_name(kind.name()), Arc::clone(host));
            let turns_it_off = |prefix: &String| is_under(&name, prefix) || prefix == devices::source_of(kind);
            let is_disabled = self.flags.disable_sources.iter().any(turns_it_off);
            if let Some(attributes) = self.wanted.devices.get(kind.name()).filter(|_| !is_disabled).cloned() {
                let add = |report: &mut Report, list| report.devices.extend([(kind.to_string(), list)]);
                let fits = |list: &DeviceList| {
                    let mut fuller = report.clone();
                    add(&mut fuller, list.clone());
                    fuller.check().is_ok()
                };
                let list = self.run(&name, move || devices::list(&host, kind, &attributes)).await;
                let reading = list.map(|list| devices::fit(list, fits));
                self.add(report, &[&name], reading, add);
            }
        }
    }

    async fn add_features(&mut self, report: &mut Report, host: &Arc<Host>) {
        let (mut features, mut not_found) = (Vec::new(), Vec::new());
        for source in nfd::SOURCES {
            let is_disabled = self.flags.disable_sources.iter().any(|prefix| source.is_under(prefix));
            if let Some(selection) = self.wanted.nfd.get(source.feature).filter(|_| !is_disabled).cloned() {
                let (name, host) = (feature_source(source.feature), Arc::clone(host));
                match self.run(&name, move || nfd::Measured::read(source, &host, selection)).await {
                    Ok(measured) => features.push(measured),
                    Err(error) => {
                        // A folder of local files that is not mounted says nothing of the host.
                        if error.kind() == io::ErrorKind::NotFound && !source.feature.starts_with("local.") {
                            not_found.push(source.feature);
                        }
                        self.note(&[&name], Some(format!("unknown: {error}")));
                    }
                }
            }
        }
        // The controller knows whether the host has ever had these. If it has, they stay unknown.
        let mut fuller = report.clone();
        for name in not_found {
            fuller.nfd.insert(name, Feature::not_found().into());
        }
        if fuller.check().is_ok() {
            *report = fuller;
        }
        nfd::fit(&mut features, report);
        for measured in features {
            let name = measured.name;
            let reading = measured.feature().map(|found| Reading { found, gap: measured.gap() });
            let add = |report: &mut Report, feature: Feature| {
                // A feature says for itself what it lacks.
                report.unknown.remove(&feature_source(name));
                report.nfd.insert(name, feature.into());
            };
            self.add(report, &[&feature_source(name)], reading, add);
        }
    }

    /// Each source starts as unknown, so that there is always room within the limits to say that it is.
    fn empty_report(&self) -> Report {
        let mut report = Report { looked: Some(Default::default()), ..Report::default() };
        match &self.hostname {
            Hostname::Kernel => match hostname::get() {
                Ok(name) => report.hostname = Some(name.to_string_lossy().into_owned()),
                Err(_) => report.unknown.extend([HOSTNAME.to_owned()]),
            },
            Hostname::Given(name) => report.hostname = Some(name.clone()),
            Hostname::None => {}
        }
        report.unknown.extend(SOURCES.iter().flat_map(|source| source.covers).map(|prefix| (*prefix).to_owned()));
        // That covers a kind of device that only a later release can read.
        report.unknown.extend(self.wanted.devices.keys().map(|kind| source_name(kind)));
        report.unknown.extend(self.wanted.nfd.keys().map(|feature| feature_source(feature)));
        report
    }

    async fn read<T: Send + 'static>(
        &mut self,
        report: &mut Report,
        covers: &[&str],
        read: impl FnOnce() -> io::Result<Reading<T>> + Send + 'static,
        add: impl FnOnce(&mut Report, T),
    ) {
        let reading = self.run(covers[0], read).await;
        self.add(report, covers, reading, add);
    }

    async fn run<T: Send + 'static>(
        &mut self,
        source: &str,
        read: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let lane = self.lanes.entry(source.to_owned()).or_insert_with(|| Lane::new(SOURCE_TIMEOUT));
        lane.run(read).await.unwrap_or_else(|stuck| Err(io::Error::other(stuck)))
    }

    /// Adds all that a source gave, or none of it. The source stays listed as unknown unless it was read whole, since
    /// what it lacks would otherwise read as absent, and remove labels.
    fn add<T>(
        &mut self,
        report: &mut Report,
        covers: &[&str],
        reading: io::Result<Reading<T>>,
        add: impl FnOnce(&mut Report, T),
    ) {
        let added = reading.and_then(|Reading { found, gap }| {
            let mut fuller = report.clone();
            add(&mut fuller, found);
            if gap.is_none() {
                fuller.unknown.retain(|prefix| !covers.contains(&prefix.as_str()));
            }
            fuller.check().map_err(io::Error::other)?;
            *report = fuller;
            Ok(gap)
        });
        let failure = match added {
            Ok(gap) => gap.map(|cause| format!("unknown in part: {cause}")),
            Err(cause) => Some(format!("unknown: {cause}")),
        };
        self.note(covers, failure);
    }

    fn note(&mut self, covers: &[&str], failure: Option<String>) {
        let Some(failure) = failure else {
            self.failures.remove(covers[0]);
            return;
        };
        if self.failures.insert(covers[0].to_owned(), failure.clone()).as_ref() != Some(&failure) {
            info!(code = "SourceUnknown", "{} is reported as {failure}", covers.join(", "));
        }
    }
}
