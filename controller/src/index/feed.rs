//! Feeds the cache from the watches.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use nodevouch_api::Node;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::rule::RuleObject;
use nodevouch_client::ApiError;
use nodevouch_engine::evidence::{Cluster, Event};
use tokio::time::timeout;

use super::cache::Index;
use super::nfd;
use super::watcher::{Followed, Watcher};
use crate::telemetry::{Telemetry, events, readiness};

/// If the rules cannot be listed, readiness must still tell whether the reports can.
const WAIT_FOR_RULES: Duration = Duration::from_secs(1);

pub async fn feed(index: Arc<Index>, watcher: Watcher, telemetry: Telemetry, namespace: String) {
    let rules =
        Followed::cache(watcher.client.api(""), |rule: &RuleObject| rule.metadata.name.clone(), readiness::RULES);
    tokio::join!(
        follow_nodes(&index, &watcher),
        watcher.follow(rules, |event| index.update_rules(|rules| rules.on_event(event))),
        follow_reports(&index, &watcher, &telemetry),
        nfd::follow(&index, &watcher, &namespace),
        follow_machines(&index, &watcher),
    );
}

/// A cluster that was set up for an earlier release has neither the CRD nor the right to list NodeMachines.
async fn follow_machines(index: &Index, watcher: &Watcher) {
    let on_machine = |event| {
        index.update(|cluster, now| cluster.on_machine(event, now));
        index.machines_changed.send_replace(());
    };
    let goes_on_without = |error: &ApiError| {
        if error.is_not_set_up() {
            index.update(Cluster::lose_inventory);
            index.machines_changed.send_replace(());
        }
        error.is_not_set_up()
    };
    let machines = Followed::cache(watcher.client.api(""), NodeMachine::name_any, readiness::MACHINES);
    watcher.follow_if_served(machines, on_machine, goes_on_without).await;
}

/// The rules say what to keep, so a list that began before theirs had ended would be made twice.
async fn wait_for_rules(watcher: &Watcher) {
    let _ = timeout(WAIT_FOR_RULES, watcher.readiness.wait_until_ready(&[readiness::RULES])).await;
}

/// This and the next start again with a new list whenever a rule reads something that the cache has not kept.
async fn follow_nodes(index: &Index, watcher: &Watcher) {
    wait_for_rules(watcher).await;
    let mut to_keep = index.conditions_to_keep.subscribe();
    loop {
        let conditions = to_keep.borrow_and_update().clone();
        index.keep_conditions(conditions.clone());
        let on_node = |event: Event<Node>| {
            let is_whole = matches!(event, Event::ListEnded(_));
            index.update(|cluster, now| cluster.on_node(event, now));
            if is_whole {
                index.conditions_kept.send_replace(conditions.clone());
            }
        };
        let nodes = Followed::cache(watcher.client.nodes(), |node: &Node| node.name.clone(), readiness::NODES);
        tokio::select! {
            () = watcher.follow(nodes, on_node) => {}
            _ = to_keep.changed() => {}
        }
    }
}

async fn follow_reports(index: &Index, watcher: &Watcher, telemetry: &Telemetry) {
    wait_for_rules(watcher).await;
    let mut to_keep = index.to_keep.subscribe();
    loop {
        let wanted = to_keep.borrow_and_update().clone();
        let on_report = |event: Event<NodeReport>| {
            let (is_whole, mut flapping) = (matches!(event, Event::ListEnded(_)), Vec::new());
            index.update(|cluster, now| {
                let touched = cluster.on_report(event, &wanted, now);
                // Every replica sees the same reports, so only the leader tells.
                if touched.is_flapping && cluster.is_leading() {
                    flapping.clone_from(&touched.nodes);
                }
                touched.nodes
            });
            if is_whole {
                index.kept.send_replace(wanted.clone());
            }
            report_flapping(index, &flapping, telemetry);
        };
        let reports = Followed::cache(watcher.client.api(""), NodeReport::name_any, readiness::REPORTS);
        tokio::select! {
            () = watcher.follow(reports, on_report) => {}
            _ = to_keep.changed() => {}
        }
    }
}

fn report_flapping(index: &Index, names: &[String], Telemetry { metrics, events, .. }: &Telemetry) {
    let message = "This node's report keeps going back and forth, and its labels with it. Check whether two agents \
                   run on the node, such as the DaemonSet's and a systemd unit";
    for record in names.iter().filter_map(|name| index.record(name)) {
        metrics.report_flaps.inc();
        events.publish(events::Event::on_node(&record.node, "ReportFlapping", message).warning());
    }
}
