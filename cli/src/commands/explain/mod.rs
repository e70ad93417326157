//! `explain NODE`

mod advice;
mod boot;
mod history;
mod keys;
mod rules;

use nodevouch::Verdict;
use nodevouch_api::Node;
use nodevouch_api::node_report::Change;
use nodevouch_api::rule::RuleObject;
use nodevouch_api::settings::Settings;
use nodevouch_api::status::{PendingRequest, Status};
use nodevouch_engine::evidence::Machine;
use serde::Serialize;

use self::advice::{evidence, no_report, remedy};
use self::boot::BootResult;
use self::history::LastRefusal;
use self::keys::KeyResult;
use self::rules::{RuleResult, RulesResult};
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::Source;
use crate::installation::{Installation, permissive_settings};
use crate::nodes::{api_server_nodes, find, read_inventory, records_with_inventory, verdict};
use crate::output::{Page, note, structured};
use crate::rules::ClusterRules;
use crate::table::or_none;

#[derive(Serialize)]
struct Explanation {
    #[serde(flatten)]
    verdict: Verdict,
    #[serde(flatten)]
    rules: RulesResult,
    #[serde(rename = "unprovenBecause", skip_serializing_if = "Option::is_none")]
    unproven_because: Option<String>,
    #[serde(rename = "lastRefusal", skip_serializing_if = "Option::is_none")]
    last_refusal: Option<LastRefusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    boot: Option<BootResult>,
    changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pending_requests: Vec<PendingRequest>,
    hints: Vec<String>,
}

pub fn run(flags: &Flags, source: &Source, name: &str) -> Result<bool> {
    let (nodes, reports) = source.nodes_and_reports("")?;
    let is_enrolled = || read_inventory(source, &[]).is_some_and(|inventory| inventory.entries().contains_key(name));
    let hint = "; a NodeMachine has that name, and `kubectl nodevouch machines` shows it";
    let node = find(&nodes, &reports, name)
        .map_err(|error| if is_enrolled() { Error::Input(format!("{error}{hint}")) } else { error })?;
    let verdict = verdict(node, &reports);
    let installation = Installation::find(flags, source);
    let Status { settings, mut pending_requests, .. } =
        installation.status().unwrap_or_else(|_| Status { settings: permissive_settings(), ..Status::default() });
    pending_requests.retain(|request| request.node == node.name);
    let records = records_with_inventory(source, &nodes, &reports, &settings);
    let rules = source.list::<RuleObject>("", "");
    match (&rules, &reports) {
        (Err(error @ Error::Forbidden(_)), _) => note(format!("the rules are left out: {error}")),
        (Ok(rules), Err(error)) if !rules.is_empty() => note(format!("every fact is taken as unknown: {error}")),
        _ => {}
    }
    let backs_api = api_server_nodes(source, std::slice::from_ref(node)).is_ok_and(|names| !names.is_empty());
    let hint = "one of its addresses backs the Service default/kubernetes, so it may be a control plane with no marker";
    let is_in_force = |rule: &RuleObject| rule.is_accepted() != Some(false);
    let mut rules = ClusterRules::new(&installation, source, settings, rules.unwrap_or_default(), is_in_force);
    if let Err(error) = rules.read_feature_rules(source) {
        note(format!("NFD mode is left out: {error}"));
    }
    let records = rules.with_objects(records);
    let record = records.iter().find(|record| record.node.name == node.name).expect("each Node has a record");
    let is_unheard = verdict.verified == Some(false) || verdict.silent_since.is_some();
    let stored = history::stored(source, node);
    let explanation = Explanation {
        last_refusal: is_unheard.then(|| history::last_refusal(source, node)).flatten(),
        boot: BootResult::new(record, stored.boot),
        changes: stored.changes,
        rules: rules::explain(&rules, &records, record)?,
        unproven_because: if let Machine::Unproven(reason) = record.machine() {
            Some(reason.to_string())
        } else {
            None
        },
        pending_requests,
        hints: (backs_api && !verdict.control_plane).then(|| hint.to_owned()).into_iter().collect(),
        verdict,
    };
    if !structured(flags, &explanation) {
        page(node, &explanation, &rules.settings).print();
    }
    Ok(true)
}

fn page(
    node: &Node,
    Explanation {
        verdict,
        rules: RulesResult { rules, keys, nfd },
        unproven_because,
        last_refusal,
        boot,
        changes,
        pending_requests,
        hints,
    }: &Explanation,
    settings: &Settings,
) -> Page {
    let mut page = Page::default();
    let trust = verdict.control_plane_trust.map_or("false".to_owned(), |trust| format!("true ({trust})"));
    let verified =
        verdict.verified.map_or("unknown: it has no verified label".to_owned(), |verified| verified.to_string());
    let summary = [
        ("Name:", verdict.name.clone()),
        ("Verified:", verified),
        ("Reported hostname:", or_none(verdict.hostname.as_ref())),
        ("Control plane:", trust),
        ("etcd:", verdict.etcd.to_string()),
        ("Schedulable:", verdict.schedulable.to_string()),
        ("Endpoint:", verdict.endpoint.to_string()),
    ];
    let machine = verdict.machine.map(|state| ("Machine:", state.to_string()));
    page.table(
        "",
        &summary.into_iter().chain(machine).map(|(name, value)| vec![name.to_owned(), value]).collect::<Vec<_>>(),
    );
    let mut section = |title: &str, entries: Vec<Vec<String>>| {
        page.line("");
        page.line(format!("{title}:{}", if entries.is_empty() { " none" } else { "" }));
        for (index, line) in entries.iter().flat_map(|lines| lines.iter().enumerate()) {
            page.line(format!("{}{line}", if index == 0 { "  " } else { "      " }));
        }
    };
    let silence = verdict.silent_since.iter().map(|time| format!("It has been silent since {time}."));
    let refusal = last_refusal
        .iter()
        .map(|LastRefusal { code, message, time }| format!("A report was refused at {time}, with {code}: {message}"));
    let mut agent: Vec<_> = silence.chain(refusal).map(|line| vec![line]).collect();
    if agent.is_empty() && verdict.verified == Some(false) {
        agent.push(vec![no_report(node).to_owned()]);
    }
    if !agent.is_empty() {
        section("Agent", agent);
    }
    if let Some(why) = unproven_because {
        section("Unproven", vec![vec![why.clone()]]);
    }
    if let Some(boot) = boot {
        section("Boot", boot.entries());
    }
    for PendingRequest { name, cause, fix, .. } in pending_requests {
        section("Certificate", vec![vec![format!("The request {name} stays pending: {cause}"), fix.clone()]]);
    }
    section("Evidence", verdict.evidence.iter().map(|found| evidence(node, found)).collect());
    section(
        "Reasons",
        verdict
            .reasons
            .iter()
            .map(|found| vec![format!("{}: {}", found.code, found.message), remedy(node, found, settings)])
            .collect(),
    );
    if !rules.is_empty() {
        let lines = |rule: &RuleResult| {
            let sets = rule.sets.iter().map(|value| format!("sets {value}"));
            [format!("{}: {:?}", rule.name, rule.outcome), rule.why.clone()].into_iter().chain(sets).collect()
        };
        section("Rules", rules.iter().map(lines).collect());
    }
    if !keys.is_empty() {
        section("Keys", keys.iter().map(KeyResult::lines).collect());
    }
    if let Some(nfd) = nfd.as_ref().filter(|nfd| !nfd.problems.is_empty()) {
        section("NFD mode", nfd.problems.iter().map(|problem| vec![problem.clone()]).collect());
    }
    if !changes.is_empty() {
        section("Recent changes", changes.iter().map(|change| vec![format!("{}: {change}", change.time)]).collect());
    }
    if !hints.is_empty() {
        section("Hints", hints.iter().map(|hint| vec![hint.clone()]).collect());
    }
    page
}
