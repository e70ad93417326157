//! Breaks things on purpose, with two replicas, real agents, rules in force, NFD mode, and a watch on every label.
//!
//! Nothing about the nodes ever changes, so after each fault no label may have changed either, no namesake may be
//! verified, and the system must work again within a stated time. The short version runs each fault once.

#![allow(clippy::unwrap_used)]

mod faults;
mod feature_rules;
mod operations;
mod world;

use std::time::Instant;

use self::faults::Fault;
use self::world::{FEW_NODES, MANY_NODES, World};

/// With no brake and no delay, so that a wrong removal shows.
const NO_SAFETY_NET: &[&str] = &["--brake=false", "--rule-removal-delay=0s"];
/// Long enough to apply a rule's successor on a busy machine, and short enough to wait out.
const SHORT_DELAY: &[&str] = &["--rule-removal-delay=10s"];

/// The long version repeats each group in other orders, with more nodes and longer outages.
fn run(other_nodes: usize, flags: &[&str], group: &[(&str, Fault)]) {
    let long: Option<u64> = std::env::var("NODEVOUCH_TEST_LONG_FAULTS").ok().map(|seed| seed.parse().unwrap());
    // These tests are the longest and mostly wait, so they must not be the last to start.
    nodevouch_harness::always_run(3);
    let mut world = World::start(long.unwrap_or(1), long.is_some(), other_nodes, flags);
    let mut group = group.to_vec();
    for _ in 0..if long.is_some() { 3 } else { 1 } {
        world.random.shuffle(&mut group);
        for (name, fault) in &group {
            println!("{name}");
            fault(&mut world);
            let healed = Instant::now();
            world.check(name);
            println!("{name}: worked again after {:.1?}", healed.elapsed());
        }
    }
}

#[test]
fn replicas_that_die_or_pause_lose_no_label() {
    run(
        FEW_NODES,
        NO_SAFETY_NET,
        &[("kill -9", faults::kill), ("a paused leader", faults::pause), ("both replicas away", faults::away)],
    );
}

#[test]
fn failures_of_the_api_server_lose_no_label() {
    run(
        MANY_NODES,
        NO_SAFETY_NET,
        &[
            ("the API server restarted", faults::restart_api_server),
            ("etcd away", faults::etcd_away),
            ("expired watches", faults::expired_watches),
            ("lists that fail half way", faults::broken_lists),
            ("permissions taken away", faults::no_permissions),
        ],
    );
}

#[test]
fn failures_of_the_network_lose_no_label() {
    run(
        MANY_NODES,
        NO_SAFETY_NET,
        &[
            ("silent watches", faults::silence),
            ("watches that get no answer", faults::unanswered_watches),
            ("slow answers, 429 and 500", faults::flaky),
            ("a webhook that refuses one Node", faults::webhook),
        ],
    );
}

#[test]
fn objects_that_are_deleted_lose_no_label() {
    // When the CRD is made again, it is the delay that keeps a shared key until all of its rules are back.
    run(
        FEW_NODES,
        &["--brake=false"],
        &[
            ("all reports deleted", faults::delete_reports),
            ("the CRD of reports deleted", faults::delete_report_crd),
            ("the CRD of rules deleted", faults::delete_rule_crd),
            ("the CRD of NodeFeatureRules deleted", faults::delete_feature_rule_crd),
            ("the CA Secret deleted", faults::delete_ca),
            ("Nodes made again", faults::namesakes),
        ],
    );
}

/// The brake is on, as it is in production. It must not be what saves the labels, so it may never engage.
#[test]
fn everyday_operations_lose_no_label() {
    run(
        FEW_NODES,
        SHORT_DELAY,
        &[
            ("a rule renamed", operations::rename),
            ("a rule replaced by force", operations::replace),
            ("one of two rules that share a key renamed", operations::rename_one_of_two),
            ("a successor that is refused", operations::refused_successor),
            ("the CRD deleted under two rules that share a key", operations::crd_returns),
            ("a rule renamed across a failover", operations::rename_across_failover),
        ],
    );
}

#[test]
fn everyday_operations_on_node_feature_rules_lose_no_label() {
    run(
        FEW_NODES,
        SHORT_DELAY,
        &[
            ("one of two rules that share a key renamed", feature_rules::rename_one_of_two),
            ("a rule replaced by force", feature_rules::replace),
            ("a successor that is refused", feature_rules::refused_successor),
            ("the CRD deleted under two rules that share a key", feature_rules::crd_returns),
            ("a rule renamed across a failover", feature_rules::rename_across_failover),
        ],
    );
}

#[test]
fn everyday_operations_on_a_rule_whose_vars_another_reads_lose_no_label() {
    run(
        FEW_NODES,
        SHORT_DELAY,
        &[
            ("the rule renamed", feature_rules::rename_source),
            ("the rule replaced by force", feature_rules::replace_source),
            ("the CRD deleted, and the reader restored first", feature_rules::reader_returns_first),
        ],
    );
}
