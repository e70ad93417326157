//! What earns boot values, and what ends them.

use std::time::Duration;

use nodevouch_api::boot::{Boot, MAX_LOG_BYTES, Quote};
use nodevouch_api::labels::{MACHINE, SECURE_BOOT};
use nodevouch_api::machine::{NodeMachine, NodeMachineSpec};
use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::text::hex;
use nodevouch_engine::boot::{Problem, Shown, read_log};
use nodevouch_engine::evidence::Event as Watched;
use nodevouch_engine::evidence::intake::quote_wanted;
use nodevouch_engine::time::unix;
use nodevouch_harness::boot::{ACTION, Event, Log, NO_ACTION, SEPARATOR, Signer, entry, signature_list};
use serde_json::json;

use crate::fleet::{Fleet, name};

const NONCE: &[u8] = b"nonce";
pub const SCOPE: &str = "example.node-restriction.kubernetes.io/scope";

fn edited(mut log: Log, edit: impl FnOnce(&mut Vec<Event>)) -> Log {
    edit(&mut log.0);
    log
}

fn read(log: &Log) -> Result<Boot, Problem> {
    read_log(&log.bytes(), &log.digest())
}

/// A good quote of the log. Without `sends_log`, the log itself stays on the machine.
pub fn quoted(log: &Log, sends_log: bool) -> Shown {
    let signer = Signer::default();
    Shown::check(
        &signer.sign(log.attest(NONCE)),
        &if sends_log { log.bytes() } else { Vec::new() },
        signer.key(),
        NONCE,
    )
}

#[test]
fn nothing_that_root_can_do_to_a_log_or_a_pcr_earns_true() {
    let (on, off, says_on) =
        (|| Log::of_boot(true, "k"), || Log::of_boot(false, "k"), || Event::variable("SecureBoot", &[1]));
    let debug = || Event::new(7, ACTION, "UEFI Debug Mode");
    let table = [
        ("on", on(), Ok(true)),
        ("off", off(), Ok(false)),
        ("an empty variable", edited(on(), |log| log[0] = Event::variable("SecureBoot", &[])), Ok(false)),
        ("an edited value", edited(off(), |log| log[0].data = says_on().data), Err(Problem::EditedEvent)),
        ("events after the separator", edited(off(), |log| log.extend(on().0)), Ok(false)),
        (
            "a hidden separator",
            edited(off(), |log| {
                log[5] = Event { kind: ACTION, data: vec![], ..log[5].clone() };
                log.extend(on().0);
            }),
            Ok(false),
        ),
        (
            "another type",
            edited(off(), |log| {
                log[0].kind = ACTION;
                log.extend(on().0);
            }),
            Ok(false),
        ),
        (
            "a false separator",
            edited(on(), |log| {
                log.insert(5, Event { kind: SEPARATOR, ..debug() });
            }),
            Err(Problem::DebugMode),
        ),
        ("a second event", edited(off(), |log| log.insert(5, says_on())), Err(Problem::Repeated("SecureBoot"))),
        ("debug mode", edited(on(), |log| log.insert(0, debug())), Err(Problem::DebugMode)),
        (
            "hidden debug mode",
            edited(on(), |log| log.insert(0, Event { data: vec![], ..debug() })),
            Err(Problem::EditedEvent),
        ),
        ("an unmeasured event", edited(off(), |log| log.insert(0, Event { kind: NO_ACTION, ..says_on() })), Ok(false)),
        ("another PCR's event", edited(off(), |log| log.insert(0, Event { pcr: 4, ..says_on() })), Ok(false)),
        ("no event", edited(on(), |log| drop(log.remove(0))), Err(Problem::Lacks("SecureBoot"))),
        ("no platform key", edited(on(), |log| log[1] = Event::variable("PK", &[])), Err(Problem::Lacks("PK"))),
        ("no separator", edited(on(), |log| drop(log.remove(5))), Err(Problem::NoSeparator)),
        (
            "an error",
            edited(on(), |log| log.insert(5, Event::new(7, SEPARATOR, [1, 0, 0, 0]))),
            Err(Problem::FirmwareError),
        ),
        (
            "a changed db",
            edited(on(), |log| log.insert(5, Event::variable("db", &signature_list(b"x")))),
            Err(Problem::Repeated("db")),
        ),
        ("an option ROM's entry", edited(on(), |log| log.insert(5, Event::variable("db", &entry(b"db")))), Ok(true)),
        ("an action", edited(on(), |log| log.insert(5, Event::new(7, ACTION, "DMA Protection Disabled"))), Ok(true)),
    ];
    for (what, log, wanted) in table {
        assert_eq!(read(&log).map(|boot| boot.values.unwrap().secure), wanted, "{what}");
    }
    let skips_event = edited(off(), |log| {
        log[0].kind = NO_ACTION;
        log.insert(1, says_on());
    });
    for log in [on(), skips_event] {
        assert_eq!(read_log(&log.bytes(), &off().digest()), Err(Problem::Mismatch));
    }
    let bytes = on().bytes();
    assert!((0..bytes.len()).all(|length| read_log(&bytes[..length], &on().digest()).is_err()));
    assert_eq!(
        read(&edited(on(), |log| log.push(Event::new(9, ACTION, vec![0; MAX_LOG_BYTES])))),
        Err(Problem::TooLarge)
    );
}

#[test]
fn keys_change_with_db_and_not_with_dbx_or_a_kernel() {
    let values = |log: Log| read(&log).unwrap().values.unwrap();
    let with = |index: usize, name| {
        values(edited(Log::of_boot(true, "k"), |log| log[index] = Event::variable(name, &signature_list(b"new"))))
    };
    let (first, other_kernel) = (values(Log::of_boot(true, "k")), values(Log::of_boot(true, "other")));
    assert!(first.keys == other_kernel.keys && first.image != other_kernel.image && first == with(4, "dbx"));
    assert!([with(1, "PK"), with(2, "KEK"), with(3, "db")].iter().all(|other| other.keys != first.keys));
}

/// Enrolled nodes, and a rule that gives a protected label where Secure Boot is on. One removal engages the brake.
fn fleet(nodes: usize) -> Fleet {
    let mut fleet = Fleet::new(nodes);
    (fleet.settings.measured_boot, fleet.settings.attestation_max_age) = (true, Some(Duration::from_secs(3600)));
    (fleet.settings.brake.nodes, fleet.settings.brake.percent, fleet.settings.nfd) = (0, 0, None);
    for number in 0..nodes {
        enroll(&mut fleet, number, &name(number));
    }
    fleet.restart().label_rule("scope", scope_rule("true"));
    fleet
}

fn scope_rule(value: &str) -> serde_json::Value {
    json!({"match": [{"boot": "secure", "operator": "In", "values": [value]}], "labels": {SCOPE: "x"}})
}

fn enroll(fleet: &mut Fleet, number: usize, key: &str) {
    let entry = NodeMachine::new(
        &name(number),
        NodeMachineSpec { endorsement_keys: Some(vec![key.to_owned()]), ..Default::default() },
    );
    fleet.world.machines.insert(name(number), entry.clone());
    fleet.world.machine_events.push(Watched::Applied(entry));
}

/// The first node reports. Gives its labels `machine` and `secure-boot`, and the rule's.
fn send(fleet: &mut Fleet, key: &str, shown: &Shown) -> String {
    let sent = NodeReportSpec {
        endorsement_keys: vec![key.to_owned()],
        proven_at: Some(unix(fleet.world.now)),
        ..Default::default()
    };
    assert!(fleet.replica.receive_with_quote(&mut fleet.world, &name(0), sent, shown));
    labels(fleet.work())
}

fn labels(fleet: &Fleet) -> String {
    [MACHINE, SECURE_BOOT, SCOPE].map(|key| fleet.world.nodes[&name(0)].label(key).unwrap_or("-")).join(" ")
}

#[test]
fn only_a_fresh_quote_of_the_two_pcrs_by_the_activated_key_counts_and_any_other_ends_the_values() {
    let (log, signer, key) = (Log::of_boot(true, "k"), Signer::default(), name(0));
    let with = |from: &[u8], to: &[u8]| {
        let mut attest = log.attest(NONCE);
        let start = attest.windows(from.len()).position(|window| window == from).unwrap();
        attest[start..][..to.len()].copy_from_slice(to);
        signer.sign(attest)
    };
    let table = [
        (Signer::default().sign(log.attest(NONCE)), "not signed by the key"),
        (signer.sign(log.attest(b"older")), "not over this report's challenge"),
        (with(b"\xffTCG", b"xTCG"), "is no quote"),
        (with(b"\x80\x18", b"\x80\x17"), "is no quote"),
        (with(b"\x0b\x03\x90\0\0", b"\x0b\x03\0\0\x81"), "not of PCRs 4 and 7"),
        (with(b"\x0b\x03\x90", b"\x04"), "not of PCRs 4 and 7"),
        (signer.sign(Log::of_boot(false, "k").attest(NONCE)), "does not fit"),
    ];
    let mut fleet = fleet(1);
    for (quote, words) in table {
        assert_eq!(send(&mut fleet, &key, &quoted(&log, true)), "attested true x");
        assert_eq!(send(&mut fleet, &key, &Shown::check(&quote, &log.bytes(), signer.key(), NONCE)), "attested - -");
        assert!(fleet.world.reports[&key].spec.boot.as_ref().unwrap().problem.contains(words), "{words}");
    }
    assert_eq!(send(&mut fleet, &key, &quoted(&log, true)), "attested true x");
    assert_eq!(send(&mut fleet, &key, &quoted(&Log::of_boot(false, "k"), false)), "attested - -");
    assert_eq!(send(&mut fleet, &key, &quoted(&log, false)), "attested - -");
}

#[test]
fn values_are_of_the_enrolled_tpm_alone() {
    let (mut fleet, good) = (fleet(1), quoted(&Log::of_boot(true, "k"), true));
    assert_eq!(send(&mut fleet, "software", &good), "unproven - -");
    assert_eq!(send(&mut fleet, &name(0), &Shown::default()), "attested - -");
    assert_eq!(send(&mut fleet, &name(0), &good), "attested true x");
    enroll(&mut fleet, 0, "new board");
    assert_eq!(labels(fleet.work()), "unproven - -");
    assert_eq!(send(&mut fleet, "new board", &Shown::default()), "attested - -");
}

#[test]
fn values_outlast_an_outage_and_not_their_age_and_a_quote_causes_no_write_of_its_own() {
    let (mut fleet, log, key) = (fleet(1), Log::of_boot(true, "k"), name(0));
    send(&mut fleet, &key, &quoted(&log, true));
    let before = fleet.world.report_events.len();
    for _ in 0..24 {
        assert_eq!(send(fleet.wait(300), &key, &quoted(&log, false)), "attested true x");
    }
    assert_eq!(fleet.world.report_events.len() - before, 6, "a proof is stored three times in its age");

    fleet.world.lose_report(&key);
    assert_eq!(labels(fleet.work().restart()), "attested true x");
    send(&mut fleet, &key, &quoted(&log, true));
    let failure =
        Shown::check(&Quote { failure: "busy".to_owned(), ..Quote::default() }, &[], Signer::default().key(), NONCE);
    assert_eq!(send(fleet.wait(3000), &key, &failure), "attested true x");
    assert_eq!(send(fleet.restart().wait(3000), &key, &Shown::default()), "attested true x");
    assert_eq!(labels(fleet.wait(600)), "attested - -");
    assert_eq!(labels(fleet.restart()), "attested - -");
    assert_eq!(send(&mut fleet, &key, &quoted(&log, false)), "attested true x");
}

#[test]
fn the_brake_or_a_refusal_holds_a_label_until_it_has_lost_its_proof() {
    let (on, off, key) = (quoted(&Log::of_boot(true, "k"), true), quoted(&Log::of_boot(false, "k"), true), name(0));
    let mut typo = scope_rule("true");
    typo["match"].as_array_mut().unwrap().push(json!({"boot": "keys", "operator": "In", "values": ["0".repeat(64)]}));
    for (mistake, fails_over) in
        [(typo.clone(), false), (typo, true), (scope_rule("yes"), false), (scope_rule("yes"), true)]
    {
        let mut fleet = fleet(1);
        send(&mut fleet, &key, &on);
        assert_eq!(labels(fleet.label_rule("scope", mistake)), "attested true x");
        if fails_over {
            assert_eq!(labels(fleet.restart()), "attested true x");
        }
        assert_eq!(send(&mut fleet, &key, &off), "attested false -");
    }
}

fn image_rule(kernel: &str, value: &str) -> serde_json::Value {
    let mut rule = scope_rule("true");
    let image = json!({"boot": "image", "operator": "In", "values": [hex(&Log::of_boot(true, kernel).pcr(4))]});
    rule["match"].as_array_mut().unwrap().push(image);
    rule["labels"][SCOPE] = json!(value);
    rule
}

/// The first node reports another kernel, and no leader has looked at it yet.
fn boot_new_kernel(fleet: &mut Fleet) {
    let sent = NodeReportSpec {
        endorsement_keys: vec![name(0)],
        proven_at: Some(unix(fleet.world.now)),
        ..Default::default()
    };
    assert!(fleet.replica.receive_with_quote(
        &mut fleet.world,
        &name(0),
        sent,
        &quoted(&Log::of_boot(true, "new"), true)
    ));
}

#[test]
fn a_new_leader_holds_no_label_that_was_given_for_the_boot_before() {
    let mut fleet = fleet(1);
    send(fleet.label_rule("scope", image_rule("old", "x")), &name(0), &quoted(&Log::of_boot(true, "old"), true));
    assert_eq!(labels(fleet.label_rule("scope", scope_rule("yes"))), "attested true x");
    boot_new_kernel(&mut fleet);
    assert_eq!(labels(fleet.restart()), "attested true -");
}

#[test]
fn a_write_that_fails_does_not_make_the_old_value_look_earned() {
    let mut fleet = fleet(1);
    fleet.label_rule("scope", image_rule("old", "x")).label_rule("then", image_rule("new", "y"));
    send(&mut fleet, &name(0), &quoted(&Log::of_boot(true, "old"), true));
    assert_eq!(labels(fleet.label_rule("scope", scope_rule("yes"))), "attested true x");
    boot_new_kernel(&mut fleet);
    fleet.world.denied.insert((name(0), Key::new(Output::Label, SCOPE)));
    assert_eq!(labels(fleet.work()), "attested true x");
    fleet.world.denied.clear();
    assert_eq!(labels(fleet.wait(1000)), "attested true y");
}

#[test]
fn a_label_expires_although_its_quote_and_the_inventory_are_lost() {
    let mut fleet = fleet(1);
    send(&mut fleet, &name(0), &quoted(&Log::of_boot(true, "k"), true));
    fleet.settings.report_grace = Duration::from_secs(7200);
    fleet.world.lose_report(&name(0));
    assert_eq!(labels(fleet.restart().wait(3500)), "attested true x");
    assert_eq!(labels(fleet.wait(200)), "attested - -");
}

#[test]
fn no_log_is_asked_for_or_sent_that_could_not_be_stored() {
    let fleet = fleet(1);
    let is_wanted = |key: &str| {
        quote_wanted(&fleet.world.nodes[&name(0)], &[key], &fleet.replica.cluster, &fleet.settings).is_some()
    };
    assert_eq!([is_wanted(&name(0)), is_wanted("new board")], [true, false]);
    let (log, signer) = (Log::of_boot(true, "k"), Signer::default());
    let mut attest = log.attest(NONCE);
    assert_eq!(signer.sign(attest.clone()).pcrs(), Some(&log.digest()[..]));
    // A TPM that lacks the bank quotes none of its PCRs.
    let selection = attest.len() - 37;
    attest[selection] = 0;
    assert_eq!(signer.sign(attest).pcrs(), None);
}

#[test]
fn the_logs_of_real_boots_give_their_values() {
    let values = |name: &str| {
        let read = |ending| {
            std::fs::read(nodevouch_harness::repository(&format!("tests/fixtures/boot/{name}.{ending}"))).unwrap()
        };
        read_log(&read("log"), &read("digest")).unwrap()
    };
    let (secure, other_kernel, off) = (values("secure"), values("other-kernel"), values("off"));
    assert!(
        secure.certificates["db"].iter().any(|subject| subject.contains("CN=Microsoft Corporation UEFI CA 2011")),
        "{secure:?}"
    );
    let [secure, other_kernel, off] = [secure, other_kernel, off].map(|boot| boot.values.unwrap());
    assert_eq!([secure.secure, other_kernel.secure, off.secure], [true, true, false]);
    assert!(secure.keys == other_kernel.keys && secure.image != other_kernel.image);
}
