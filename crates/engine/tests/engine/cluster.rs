//! The copy of the cluster that the watches feed.

use std::sync::Arc;

use nodevouch_api::Node;
use nodevouch_api::labels::VERIFIED;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;
use nodevouch_engine::evidence::{Checkpoint, Cluster, Event, Verification};
use serde_json::json;

use crate::helpers::at;

fn node(name: &str, uid: &str, version: u32, verified: &str) -> Node {
    let metadata =
        json!({"name": name, "uid": uid, "resourceVersion": version.to_string(), "labels": {VERIFIED: verified}});
    Node { created: Some(version.into()), ..serde_json::from_value(json!({"metadata": metadata})).unwrap() }
}

fn report(name: &str, uid: &str, version: u32) -> NodeReport {
    let spec = json!({"nodeUID": uid, "hostname": "h", "facts": {"read": "1", "unread": "2"}});
    serde_json::from_value(json!({"metadata": {"name": name, "resourceVersion": version.to_string()}, "spec": spec}))
        .unwrap()
}

fn listed(nodes: &[Node]) -> Cluster {
    let mut cluster = Cluster::new(Arc::new(Settings::default()));
    list(&mut cluster, nodes);
    cluster
}

fn list(cluster: &mut Cluster, nodes: &[Node]) {
    for event in Event::list(nodes.iter().cloned(), Node::name) {
        cluster.on_node(event, at(0));
    }
}

fn on_report(cluster: &mut Cluster, event: Event<NodeReport>) -> Vec<String> {
    cluster.on_report(event, &Wanted { facts: ["read".to_owned()].into(), ..Wanted::default() }, at(0)).nodes
}

fn is_verified(cluster: &Cluster, name: &str) -> bool {
    cluster.record(name).unwrap().is_verified()
}

#[test]
fn only_a_node_that_the_last_leader_had_checked_gets_the_grace_from_its_label() {
    let mut cluster =
        listed(&[node("old", "1", 1, "true"), node("restored", "2", 1, "true"), node("new", "3", 9, "true")]);
    on_report(&mut cluster, Event::Applied(report("restored", "0", 1)));
    cluster.begin_term(Some(Checkpoint { before: 5, ..Checkpoint::default() }), at(100));
    cluster.on_node(Event::Applied(node("later", "4", 10, "true")), at(100));
    assert_eq!(
        ["old", "restored", "new", "later"].map(|name| is_verified(&cluster, name)),
        [true, false, false, false]
    );
    assert_eq!(cluster.record("old").unwrap().verification, Verification::InGrace { until: at(1000) });

    cluster.settle(&node("new", "3", 9, "true"), true);
    let checkpoint = cluster.checkpoint(at(100));
    let covers = |name| checkpoint.covers(&cluster.record(name).unwrap().node);
    assert_eq!(["old", "new", "later"].map(covers), [true, true, false]);
}

#[test]
fn a_standby_does_not_verify_a_node_whose_grace_the_leader_has_ended() {
    let mut cluster = listed(&[node("a", "1", 1, "true")]);
    on_report(&mut cluster, Event::Applied(report("a", "1", 2)));
    on_report(&mut cluster, Event::Deleted(report("a", "1", 3)));
    assert!(is_verified(&cluster, "a"));
    cluster.on_node(Event::Applied(node("a", "1", 4, "false")), at(1));
    cluster.begin_term(None, at(2));
    assert!(!is_verified(&cluster, "a"));
}

#[test]
fn a_list_that_fails_half_way_removes_nothing_and_a_whole_one_does() {
    let mut cluster = listed(&[node("a", "1", 1, "false"), node("b", "2", 2, "false")]);
    on_report(&mut cluster, Event::Applied(report("b", "2", 3)));
    cluster.on_node(Event::ListStarted, at(0));
    on_report(&mut cluster, Event::ListStarted);
    cluster.on_node(Event::Listed(node("a", "1", 1, "false")), at(0));
    assert_eq!(json!(cluster.record("b").unwrap().report().unwrap().facts), json!({"read": "1"}));
    assert_eq!(on_report(&mut cluster, Event::ListEnded(Default::default())), ["b"]);
    list(&mut cluster, &[node("a", "1", 1, "false")]);
    assert_eq!(cluster.names(), ["a"]);
}

#[test]
fn an_event_that_changes_nothing_we_read_or_is_stale_plans_nothing() {
    let version =
        |version: u32, verified| Node { resource_version: version.to_string(), ..node("a", "1", 1, verified) };
    let mut cluster = listed(&[version(1, "false")]);
    assert!(cluster.on_node(Event::Applied(version(2, "false")), at(0)).is_empty());
    assert_eq!(cluster.saw_node(version(10, "true"), at(0)), ["a"]);
    assert!(cluster.on_node(Event::Applied(version(9, "false")), at(0)).is_empty());
    cluster.on_node(Event::Deleted(version(12, "true")), at(0));
    assert!(cluster.saw_node(version(11, "true"), at(0)).is_empty() && cluster.record("a").is_none());
}

#[test]
fn a_report_that_we_wrote_is_not_taken_from_the_cache_until_it_has_come_back() {
    let mut cluster = listed(&[]);
    cluster.wrote_report("a", "7");
    on_report(&mut cluster, Event::Applied(report("a", "1", 6)));
    assert!(cluster.current_report("a").is_none());
    on_report(&mut cluster, Event::Applied(report("a", "1", 7)));
    assert!(cluster.current_report("a").is_some());
}
