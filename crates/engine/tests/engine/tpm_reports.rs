//! What follows when reports come with proofs of the same TPM, of another, or of none.

use std::time::Duration;

use nodevouch_api::labels::MACHINE;
use nodevouch_api::machine::{NodeMachine, NodeMachineSpec};
use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::report::{Fact, Report};
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;
use nodevouch_engine::evidence::{Event, Machine, next_spec};
use nodevouch_engine::time::unix;

use crate::fleet::{Fleet, name};

fn spec(keys: &[&str], report: &str) -> NodeReportSpec {
    NodeReportSpec {
        endorsement_keys: keys.iter().map(|key| (*key).to_owned()).collect(),
        report: Report::parse(report.as_bytes()).unwrap(),
        ..NodeReportSpec::default()
    }
}

#[test]
fn what_came_with_no_proof_or_from_another_tpm_is_not_stored_under_this_tpms_keys() {
    let kept = Fact::Known("earlier");
    for (earlier_keys, keys, expected) in [
        (&[][..], &["rsa"][..], Fact::Unknown),
        (&["other-rsa", "other-ecc"], &["rsa", "ecc"], Fact::Unknown),
        (&["rsa", "ecc"], &["rsa", "ecc"], kept),
        (&["ecc"], &["rsa", "ecc"], kept),
        (&["rsa", "ecc"], &[], kept),
        (&[], &[], kept),
    ] {
        let earlier = spec(earlier_keys, r#"{"facts": {"os.id": "earlier"}}"#);
        let sent = spec(keys, r#"{"unknown": ["os"]}"#);
        let stored = next_spec(&earlier, &sent, &Wanted::default(), &Settings::default());
        assert_eq!(stored.report.fact("os.id"), expected, "{keys:?} after {earlier_keys:?}");
        assert_eq!(stored.endorsement_keys, keys);
    }
}

/// A Node that is attested by `rsa`, one of its TPM's two keys.
fn attested() -> Fleet {
    let mut fleet = Fleet::new(1);
    fleet.settings.attestation_max_age = Some(Duration::from_secs(3000));
    fleet.restart().enroll(&["rsa"]);
    assert_eq!(fleet.prove(&["rsa", "ecc"]), "attested");
    fleet
}

impl Fleet {
    fn enroll(&mut self, keys: &[&str]) -> &mut Self {
        let endorsement_keys = Some(spec(keys, "{}").endorsement_keys);
        let entry = NodeMachine::new(&name(0), NodeMachineSpec { endorsement_keys, ..NodeMachineSpec::default() });
        self.world.machines.insert(name(0), entry.clone());
        self.world.machine_events.push(Event::Applied(entry));
        self.work()
    }

    /// Gives the state that follows.
    fn prove(&mut self, keys: &[&str]) -> &str {
        let sent = NodeReportSpec { proven_at: Some(unix(self.world.now)), ..spec(keys, "{}") };
        self.replica.receive(&mut self.world, &name(0), sent);
        self.work().state()
    }

    fn state(&self) -> &str {
        match self.replica.cluster.record(&name(0)).map(|record| (record.node.label(MACHINE), record.machine())) {
            Some((Some("unproven"), Machine::Unproven(reason))) => reason.code(),
            Some((label, _)) => label.unwrap_or_default(),
            None => "",
        }
    }
}

#[test]
fn only_a_proof_with_none_of_the_tpms_keys_is_evidence_of_another() {
    let mut fleet = attested();
    for keys in [&["rsa"][..], &["ecc"], &[], &["ecc", "new"]] {
        assert_eq!(fleet.prove(keys), "attested", "{keys:?}");
    }
    assert_eq!(fleet.prove(&["other"]), "OtherTPM");
    assert_eq!(fleet.restart().wait(2000).state(), "OtherTPM");
    assert_eq!(fleet.prove(&["ecc"]), "OtherTPM");
    assert_eq!(fleet.prove(&["rsa"]), "attested");

    fleet.prove(&["other"]);
    assert_eq!(fleet.wait(800).prove(&["rsa"]), "OtherTPM");
    fleet.prove(&["other"]);
    assert_eq!(fleet.wait(800).prove(&["rsa"]), "OtherTPM");
    assert_eq!(fleet.restart().wait(100).state(), "attested");
    fleet.prove(&["other"]);
    assert_eq!(fleet.enroll(&["rsa", "other"]).state(), "attested");
}

#[test]
fn the_evidence_counts_after_a_report_with_no_proof_and_while_the_report_is_lost() {
    let mut fleet = attested();
    assert_eq!(fleet.wait(3000).prove(&[]), "NoProof");
    assert_eq!(fleet.prove(&["ecc"]), "OtherKey");
    assert_eq!(fleet.restart().prove(&["other"]), "OtherTPM");

    let mut fleet = attested();
    fleet.world.lose_report(&name(0));
    assert_eq!(fleet.work().prove(&["other"]), "OtherTPM");
    assert_eq!(fleet.restart().prove(&["rsa"]), "OtherTPM");
    fleet.world.lose_report(&name(0));
    fleet.work().prove(&["rsa"]);
    assert_eq!(fleet.restart().state(), "OtherTPM");
}

#[test]
fn deleting_the_entry_does_not_end_the_evidence_and_it_lasts_until_the_right_proof() {
    let mut fleet = attested();
    fleet.prove(&["other"]);
    let entry = fleet.world.machines.remove(&name(0)).unwrap();
    fleet.world.machine_events.push(Event::Deleted(entry));
    assert_eq!(fleet.work().wait(2000).state(), "OtherTPM");
    assert_eq!(fleet.restart().wait(200).prove(&["rsa"]), "OtherTPM");
    assert_eq!(fleet.enroll(&["rsa"]).prove(&["rsa"]), "attested");
    let other = fleet.replica.cluster.record(&name(0)).unwrap().machine.other_tpm.clone().unwrap();
    assert_eq!((&other.keys[0][..], other.until), ("other", Some(unix(fleet.world.now))));
}

#[test]
fn a_revocation_that_never_reached_the_node_outlasts_its_entry_and_its_leader() {
    let mut fleet = Fleet::new(1);
    let entry = NodeMachine::new(&name(0), NodeMachineSpec { revoked: true, ..NodeMachineSpec::default() });
    fleet.replica.cluster.on_machine(Event::Deleted(entry), fleet.world.now);
    assert_eq!(fleet.restart().wait(200).state(), "Revoked");
    assert_eq!(fleet.enroll(&["rsa"]).prove(&["rsa"]), "attested");
}
