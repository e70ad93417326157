//! Random histories of a small cluster, run against the engine with no API server.
//!
//! Rules are edited, renamed, refused and deleted, their CRD goes and returns, reports get lost, Nodes are replaced by
//! namesakes, leaders fail over, and caches lag. `oracle` checks every write, and the state in which a history ends.
//! `feature_rules` and `machines` have histories and invariants of their own.

mod feature_rules;
mod history;
mod machines;
mod oracle;
pub mod rules;

const HISTORIES: u64 = 1000;

/// Gives the number of removals that the oracle has checked.
fn run(seed: u64) -> usize {
    let mut history = history::History::new(seed);
    if let Err(broken) = history.run() {
        panic!("seed {seed}: {broken}\n{}", history.log.join("\n"));
    }
    history.oracle.checked_removals
}

#[test]
fn no_history_breaks_an_invariant() {
    let halves = [0, 1].map(|first| std::thread::spawn(move || (first..HISTORIES).step_by(2).map(run).sum::<usize>()));
    let removals: usize = halves.into_iter().map(|half| half.join().unwrap()).sum();
    assert!(removals > HISTORIES as usize, "the histories removed only {removals} values, so they show little");
}

#[test]
fn no_node_gains_by_staying_unproven() {
    let run = |seed| machines::run(seed).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
    let attested: usize = (0..150).map(run).sum();
    assert!(attested > 150, "a Node was attested only {attested} times, so the histories show little");
}

#[test]
fn no_harmless_change_to_node_feature_rules_costs_a_key_and_no_mistake_passes_the_brake() {
    let run = |seed| feature_rules::run(seed).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
    let removals: usize = (0..200).map(run).sum();
    assert!(removals > 200, "the histories removed only {removals} values, so they show little");
}
