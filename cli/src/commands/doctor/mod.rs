//! `doctor`: each check passes, has findings, or is skipped. One that could not be made never counts as passed.

mod check;
mod cluster;
mod controller;
mod devices;
mod join;
mod machines;
mod nfd;
mod nodes;
mod workloads;

use std::collections::HashSet;

use serde::Serialize;

use self::check::{Finding, Severity, Snapshot};
use crate::error::Result;
use crate::flags::Flags;
use crate::input::Source;
use crate::nodes::verdict;
use crate::output::{Colour, Page, some_of, structured};
use crate::pods;

#[derive(Debug, Serialize)]
struct Skipped {
    code: &'static str,
    reason: String,
}

#[derive(Debug, Default, Serialize)]
struct Diagnosis {
    findings: Vec<Finding>,
    skipped: Vec<Skipped>,
    passed: Vec<&'static str>,
}

pub fn run(flags: &Flags, source: &Source) -> Result<bool> {
    // A duplicate or a missing endpoint shows only among all the Nodes. -l narrows what is reported.
    let (nodes, reports) = source.nodes_and_hostnames("")?;
    let verdicts = nodes.iter().map(|node| verdict(node, &reports)).collect();
    let snapshot = Snapshot { source, nodes, verdicts, reports, pods: pods::list(source, "") };
    let selected: HashSet<_> = snapshot.names(|node, _| flags.selects(|key| node.label(key))).into_iter().collect();
    let mut diagnosis = Diagnosis::default();
    let selectors = workloads::Selectors::read(&snapshot);
    let controller = controller::Controller::read(flags, &snapshot);
    let nfd = controller
        .status
        .as_ref()
        .ok()
        .and_then(|status| nfd::Nfd::read(&snapshot, status, || controller.cluster_rules(status)));
    let always = [
        ("DuplicateHostnameLabel", nodes::duplicate_hostname(&snapshot)),
        ("MissingHostnameLabel", nodes::missing_hostname(&snapshot)),
        ("HostnameLabelDiffersFromName", nodes::hostname_is_not_name(&snapshot)),
        ("ReportedHostnameDiffers", nodes::reported_hostname(&snapshot)),
        ("ControlPlaneOnlyClaimed", nodes::only_claimed(&snapshot)),
        ("MalformedLegacyTaints", nodes::malformed_legacy_taints(&snapshot)),
        ("UnverifiedNodes", nodes::unverified(&snapshot)),
        ("NodesWithoutAgent", nodes::without_agent(&snapshot)),
        ("AgentSilent", nodes::silent(&snapshot)),
        ("DeviceLost", devices::lost(&snapshot)),
        ("LabelsDisagree", nodes::labels_disagree(&snapshot)),
        ("NoUsableEndpoint", nodes::no_endpoint(&snapshot)),
        ("UnmarkedControlPlane", cluster::unmarked_control_plane(&snapshot)),
        ("ControllerOnWorker", cluster::controller_on_worker(&snapshot)),
        ("NodeRestrictionOff", cluster::node_restriction(&snapshot)),
        ("HostnameSelectorUnmatched", selectors.unmatched_hostnames()),
        ("HostnameSelectorAmbiguous", selectors.ambiguous_hostnames()),
        ("StaleRoleSelector", selectors.stale_roles()),
        ("RuleRefused", controller.refused_rules()),
        ("RuleBraked", controller.braked_rules()),
        ("BrokenOwnedKeys", controller.broken_owned_keys()),
        ("ChangeDenied", controller.denied_changes()),
        ("InventoryLost", controller.lost_inventory()),
        ("RevokedWithoutEntry", machines::revoked_without_entry(&snapshot)),
        ("CertificatePending", controller.pending_requests()),
        ("ControllerNotConfined", controller.not_confined()),
    ];
    let requires_machines = controller.status.as_ref().is_ok_and(|status| status.settings.require_machines);
    let optional = nfd
        .iter()
        .flat_map(nfd::Nfd::checks)
        .chain(machines::checks(&snapshot, requires_machines))
        .chain(join::checks(&snapshot, &controller));
    for (code, outcome) in always.into_iter().chain(optional) {
        match outcome {
            Ok(mut findings) => {
                findings.retain(|finding| {
                    // A request can be for a name that no Node has yet.
                    let is_shown = |name: &String| selected.contains(name) || snapshot.node(name).is_none();
                    finding.nodes.is_empty() || finding.nodes.iter().any(is_shown)
                });
                diagnosis.passed.extend(findings.is_empty().then_some(code));
                diagnosis.findings.extend(findings.into_iter().map(|finding| Finding { code, ..finding }));
            }
            Err(reason) => diagnosis.skipped.push(Skipped { code, reason }),
        }
    }
    if !structured(flags, &diagnosis) {
        page(&diagnosis).print();
    }
    Ok(diagnosis.findings.iter().all(|finding| finding.severity == Severity::Note))
}

fn page(Diagnosis { findings, skipped, passed }: &Diagnosis) -> Page {
    let mut page = Page::default();
    for Finding { code, severity, message, nodes, fix } in findings {
        let (colour, word) =
            if *severity == Severity::Note { (Colour::Yellow, "note") } else { (Colour::Red, "warning") };
        page.coloured(colour, format!("{word} {code}: {message}"));
        if !nodes.is_empty() {
            page.line(format!("    nodes: {}", some_of(nodes, 20)));
        }
        page.line(format!("    fix: {fix}"));
    }
    skipped.iter().for_each(|Skipped { code, reason }| page.line(format!("skipped {code}: {reason}")));
    let summary =
        format!("Findings: {}. Checks passed: {}. Checks skipped: {}.", findings.len(), passed.len(), skipped.len());
    page.coloured(if findings.is_empty() { Colour::Green } else { Colour::Yellow }, summary);
    page
}
