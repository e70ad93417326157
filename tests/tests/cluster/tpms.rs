//! TPMs as makers and other programs leave them, and as slow or broken as chips are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use nodevouch_api::labels::MACHINE;
use nodevouch_harness::archive::sha256;
use nodevouch_harness::nodes::REPORTS;
use nodevouch_harness::process::output;
use nodevouch_harness::programs::program;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, repository, until};
use serde_json::json;

use crate::attestation::agent;

const CREATE_PRIMARY: u32 = 0x131;
const ACTIVATE_CREDENTIAL: u32 = 0x147;
const FAILURE: &[u8] = b"\x80\x01\0\0\0\x0a\0\0\x01\x01";

fn write_exponent(_: u32, answer: &mut [u8]) {
    let unwritten = b"\x00\x10\x08\x00\0\0\0\0\x01\x00";
    if let Some(start) = answer.windows(unwritten.len()).position(|window| window == unwritten) {
        answer[start + 4..start + 8].copy_from_slice(&65_537_u32.to_be_bytes());
    }
}

/// Each script prepares a TPM, and leaves in `ek.der` the key that its owner would enroll.
#[test]
fn the_key_that_an_owner_would_enroll_makes_the_node_attested() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let password = format!("--tpm-password-file={}", cluster.folder.write("password", "\u{feff}made-up-word\r\n"));
    for file in repository("tests/fixtures/tpm").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let (name, script) = (file.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&file).unwrap());
        let tpm =
            script.lines().find_map(|line| line.strip_prefix("# setup: ")).map_or_else(Tpm::start, Tpm::made_with);
        tpm.script(&script);
        let key = format!("sha256:{}", sha256(&std::fs::read(tpm.folder.path("ek.der")).unwrap()));
        cluster.apply_machine(name, json!({"endorsementKeys": [key]}));
        let is_written = script.contains("# exponent: written");
        let socket =
            if is_written { tpm.relay(|code, answer| write_exponent(code, answer)) } else { tpm.socket.clone() };
        let token = cluster.join(name);
        if name == "endorsement-password" {
            let printed = output(program("nodevouch-agent").args(["--print", "--tpm", &socket]), "");
            assert!(
                !printed.stdout.contains("sha256:") && printed.stderr.contains("--tpm-password-file"),
                "{printed:?}"
            );
            let sent = output(agent(&cluster, &controller, &token, Some(&socket)).arg("--once"), "");
            assert!(
                sent.status.success() && sent.stderr.contains("no proof") && sent.stderr.contains("password"),
                "{sent:?}"
            );
        }
        output(agent(&cluster, &controller, &token, Some(&socket)).args(["--once", &password]), "").ok();
        cluster.until_label(name, MACHINE, "attested");
    }
}

#[test]
fn a_slow_chip_is_waited_for_and_later_proofs_take_seven_commands_and_no_write() {
    let (cluster, tpm) = (Cluster::start(), Tpm::start());
    let controller = cluster.controller(&[]);
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("rsa")]}));
    let (sender, codes) = std::sync::mpsc::channel();
    let mut delay = Some(Duration::from_secs(12));
    let socket = tpm.relay(move |code, _| {
        std::thread::sleep(delay.take_if(|_| code == CREATE_PRIMARY).unwrap_or_default());
        let _ = sender.send(code);
    });
    let running =
        cluster.start_agent("a", agent(&cluster, &controller, &cluster.join("a"), Some(&socket)).arg("--interval=1s"));
    cluster.until_label("a", MACHINE, "attested");
    assert!(!running.log().contains("NoProof"), "{}", running.log());
    let writes = cluster.writes("nodereports");
    let mut until_activation = || codes.iter().take_while(|code| *code != ACTIVATE_CREDENTIAL).count() + 1;
    let counts = Vec::from_iter(std::iter::repeat_with(&mut until_activation).take(10));
    assert_eq!((&counts[7..], cluster.writes("nodereports")), (&[7; 3][..], writes));

    // Another of its keys is enrolled in place of the first, and the agent follows.
    let recorder = nodevouch_harness::recorder::Recorder::start(&cluster);
    let keys = cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"]["endorsementKeys"].take();
    cluster.apply_machine("a", json!({"endorsementKeys": [keys[5]]}));
    until("it proves only the new key", || until_activation() == 5 && (0..6).all(|_| until_activation() == 5));
    assert_eq!(recorder.lines(), [""; 0]);
}

#[test]
fn a_key_that_fails_is_logged_and_tried_again() {
    let (cluster, tpm) = (Cluster::start(), Tpm::start());
    let controller = cluster.controller(&[]);
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("rsa")]}));
    let mut has_failed = false;
    let socket = tpm.relay(move |code, answer| {
        if code == CREATE_PRIMARY && !std::mem::replace(&mut has_failed, true) {
            *answer = FAILURE.to_vec();
        }
    });
    let running =
        cluster.start_agent("a", agent(&cluster, &controller, &cluster.join("a"), Some(&socket)).arg("--interval=1s"));
    cluster.until_label("a", MACHINE, "attested");
    assert!(running.log().contains("KeyNotProven") && running.log().contains("self-test"), "{}", running.log());
}

#[test]
fn a_tpm_that_cannot_prove_causes_no_report_until_it_can() {
    let (cluster, tpm) = (Cluster::start(), Tpm::start());
    let controller = cluster.controller(&[]);
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("ecc")]}));
    let (is_broken, failures) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let (fails, counted) = (Arc::clone(&is_broken), Arc::clone(&failures));
    let socket = tpm.relay(move |code, answer| {
        if code == ACTIVATE_CREDENTIAL && fails.load(Relaxed) {
            *answer = FAILURE.to_vec();
            counted.fetch_add(1, Relaxed);
        }
    });
    let _agent = cluster.start_agent("a", &mut agent(&cluster, &controller, &cluster.join("a"), Some(&socket)));
    until("it has tried its six keys a second time", || failures.load(Relaxed) >= 12);
    is_broken.store(false, Relaxed);
    cluster.until_label("a", MACHINE, "attested");
    assert_eq!(controller.metric("reports_total", &["accepted"]), 2.0);
}

#[test]
fn a_makers_certificate_gives_the_key_that_the_tpm_has() {
    let (tpm, maker) = (Tpm::start(), nodevouch_harness::certificates::new_key());
    for algorithm in ["rsa", "ecc384"] {
        tpm.tool("flushcontext -t");
        let (der, mut parameters) = (tpm.key(algorithm), rcgen::CertificateParams::default());
        parameters.distinguished_name = rcgen::DistinguishedName::new();
        let issuer = rcgen::Issuer::new(rcgen::CertificateParams::default(), &maker);
        let certificate = parameters.signed_by(&rcgen::SubjectPublicKeyInfo::from_der(&der).unwrap(), &issuer).unwrap();
        for file in [certificate.pem().into_bytes(), [certificate.der(), &[0xff; 99][..]].concat()] {
            let printed =
                output(program("kubectl-nodevouch").args(["enroll", "Rack-1", "--ek-certificate=-"]), file).ok();
            assert!(printed.contains(&sha256(&der)) && printed.contains("name: rack-1"), "{printed}");
        }
    }
}

#[test]
fn keys_and_indexes_with_passwords_of_their_own_do_not_lock_the_tpm() {
    let (cluster, tpm) = (Cluster::start(), Tpm::start());
    let key = tpm.key_hash("high-rsa2048");
    let persist = |handle: &str, options: &str| {
        tpm.script(&format!(
            "tpm2_flushcontext -t
             tpm2_createprimary -C e -G rsa2048:aes128cfb -L policy-b -p made-up-word -c own.ctx {options} \
                 -a 'fixedtpm|fixedparent|sensitivedataorigin|userwithauth|adminwithpolicy|restricted|decrypt'
             tpm2_evictcontrol -c own.ctx {handle}
             tpm2_flushcontext -t"
        ));
    };
    let wrong_passwords = || {
        let properties = tpm.tool("getcap properties-variable");
        properties.lines().find_map(|line| line.strip_prefix("TPM2_PT_LOCKOUT_COUNTER: ")).unwrap().to_owned()
    };
    persist("0x81010012", "");
    tpm.script("tpm2_nvdefine 0x1c00003 -C o -s 4 -p made-up-word -a 'ownerread|ownerwrite|authread'");
    tpm.script("printf abcd | tpm2_nvwrite 0x1c00003 -C o -i -");
    assert!(output(program("nodevouch-agent").args(["--print", "--tpm", &tpm.socket]), "").ok().contains(&key));
    assert_eq!(wrong_passwords(), "0x0");

    // No template gives this key, so only a try shows its password.
    tpm.folder.write("unique", b"\x01\0x");
    persist("0x81010013", "-u unique");
    let controller = cluster.controller(&[]);
    let _agent = cluster
        .start_agent("a", agent(&cluster, &controller, &cluster.join("a"), Some(&tpm.socket)).arg("--interval=1s"));
    until("it has reported a few times", || controller.metric("reports_total", &["accepted"]) >= 4.0);
    assert_eq!(wrong_passwords(), "0x1");
}
