//! The cache and the planner with no API server, for `cargo xtask bench planner`.
//!
//! Its file has the rules on the first line, and then a Node and its report on each two.

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use nodevouch_api::rule::RuleObject;
use nodevouch_api::settings::Settings;
use nodevouch_engine::brake::Brakes;
use nodevouch_engine::evidence::{Cluster, Event};
use nodevouch_engine::plan::{Catalog, Inputs, LiveRead, Step, plan, review};
use nodevouch_engine::rules::Loader;
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let mut lines = BufReader::new(File::open(std::env::args().nth(1).ok_or("give a file")?)?).lines();
    let objects: Vec<RuleObject> = serde_json::from_str(&lines.next().ok_or("the file is empty")??)?;
    let (settings, now, nothing) = (Arc::new(Settings::default()), SystemTime::now(), Catalog::default());
    let mut loader = Loader::new(&settings, &nothing.rules);
    objects.into_iter().for_each(|rule| loader.add(rule));
    let catalog = Catalog {
        settings: Arc::clone(&settings),
        crd_uid: Some("crd".to_owned()),
        rules: loader.rules,
        ..Catalog::default()
    };
    let rules = review(&catalog, &Default::default(), &[], &[], now).set;
    let mut wanted = rules.wanted.clone();
    wanted.facts.extend(settings.fact_labels.iter().cloned());

    let (mut cluster, start) = (Cluster::new(Arc::clone(&settings)), Instant::now());
    while let Some((node, report)) = lines.next().zip(lines.next()) {
        cluster.on_node(Event::Listed(serde_json::from_str(&node?)?), now);
        cluster.on_report(Event::Listed(serde_json::from_str(&report?)?), &wanted, now);
    }
    let (load, start) = (start.elapsed().as_secs_f64(), Instant::now());
    let mut brakes = Brakes::new(settings.brake, &Default::default());
    let needs_patch = |record: &&_| {
        let inputs = Inputs {
            settings: &settings,
            rules: Some(&rules),
            record,
            live_report: &LiveRead::NotMade,
            evaluation: None,
            blocked: &Default::default(),
            cluster_has_schedulable_node: true,
            now,
        };
        matches!(plan(&inputs, &mut brakes), Step::Write(plan) if !plan.changes.is_empty())
    };
    let patches = cluster.records().filter(|record| record.is_verified()).filter(needs_patch).count();
    let plan = start.elapsed().as_secs_f64();

    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no peak memory")?;
    let peak: u64 = peak.trim_end_matches("kB").trim().parse()?;
    println!("{}", json!({"load": load, "plan": plan, "patches": patches, "peakKiB": peak}));
    Ok(())
}
