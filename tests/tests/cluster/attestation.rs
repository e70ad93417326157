//! Real agents prove software TPMs.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::labels::{MACHINE, VERIFIED};
use nodevouch_harness::nodes::{NODES, REPORTS};
use nodevouch_harness::process::{Output, Signal, output};
use nodevouch_harness::programs::program;
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, Controller, until, until_equal};
use ring::hmac;
use serde_json::{Value, json};

use crate::machines::{RACK, apply_rack_rule, reason};
use crate::outputs::{new_node, taints};

pub fn agent(cluster: &Cluster, controller: &Controller, token: &str, tpm: Option<&str>) -> Command {
    let mut agent = cluster.agent(controller, token);
    agent.args(tpm.map(|path| format!("--tpm={path}")));
    agent
}

pub fn report(cluster: &Cluster, controller: &Controller, token: &str, tpm: Option<&Tpm>) -> Output {
    output(agent(cluster, controller, token, tpm.map(|tpm| tpm.socket.as_str())).arg("--once"), "")
}

#[test]
fn our_key_hashes_are_those_of_tpm2_tools_and_nothing_stays_loaded() {
    let tpm = Tpm::start();
    let printed = || {
        let report: Value =
            serde_json::from_str(&output(program("nodevouch-agent").args(["--print", "--tpm", &tpm.socket]), "").ok())
                .unwrap();
        report["endorsementKeys"].clone()
    };
    let ours = printed();
    assert_eq!(tpm.tool("getcap handles-transient") + &tpm.tool("getcap handles-loaded-session"), "");
    let hash = |algorithm| (tpm.tool("flushcontext -t"), tpm.key_hash(algorithm)).1;
    assert_eq!(ours, json!(["rsa", "ecc", "high-rsa2048", "high-ecc256", "rsa3072", "ecc384"].map(hash)));
    // That has left one of the TPM's three slots taken, and these the others.
    tpm.key("ecc");
    tpm.key("ecc");
    assert_eq!(printed(), ours);
    tpm.tool("flushcontext -t");
    tpm.tool("createek -c 0x81010001 -G rsa");
    tpm.tool("createprimary -C o -G ecc -c other.ctx");
    tpm.tool("evictcontrol -c other.ctx 0x81010002");
    assert_eq!(printed(), ours);
    let missing = output(program("nodevouch-agent").args(["--print", "--tpm=/nonexistent"]), "");
    assert!(!missing.status.success() && missing.stderr.contains("--tpm /nonexistent: No such file"));
}

#[test]
fn tpm2_tools_open_our_challenge_and_the_proof_holds_for_one_node_and_one_report() {
    let (cluster, tpm) = (Cluster::start(), Tpm::start());
    let replicas = [cluster.controller(&[]), cluster.controller(&[])];
    let (token, other_token) = (cluster.join("a"), cluster.join("b"));
    let post = |token: &str, proof: &str, body: &str| {
        let client = cluster.https(&replicas[1], None).with_token(token).with_header("Nodevouch-Proof", proof);
        client.send("POST", "/v1/report", "application/json", body).json()
    };
    let mut proof = String::new();
    for algorithm in ["rsa", "ecc"] {
        let tool = |line: &str| (tpm.tool("flushcontext -t"), tpm.tool(line));
        let key = BASE64_STANDARD.encode(tpm.key(algorithm));
        tool(&format!("createak -C {algorithm}.ctx -c ak.ctx -G ecc -n ak.name"));
        let name = BASE64_STANDARD.encode(std::fs::read(tpm.folder.path("ak.name")).unwrap());
        let request = json!({"endorsementKeys": [key], "objectName": name});
        let challenge =
            cluster.https(&replicas[0], None).with_token(&token).post("/v1/challenge", &request).ok()["challenges"][0]
                .take();
        let sized = |field: &str| {
            let bytes = BASE64_STANDARD.decode(challenge[field].as_str().unwrap()).unwrap();
            [&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat()
        };
        tpm.folder.write(
            "challenge",
            [b"\xba\xdc\xc0\xde\0\0\0\x01".to_vec(), sized("credential"), sized("encryptedSeed")].concat(),
        );
        tool("startauthsession --policy-session -S session.ctx");
        tool("policysecret -S session.ctx -c e");
        tool(&format!("activatecredential -c ak.ctx -C {algorithm}.ctx -i challenge -o secret -P session:session.ctx"));
        tool("flushcontext session.ctx");
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &std::fs::read(tpm.folder.path("secret")).unwrap());
        proof =
            format!("{} {}", challenge["ticket"].as_str().unwrap(), BASE64_STANDARD.encode(hmac::sign(&secret, b"{}")));
        assert_eq!(post(&token, &proof, "{}")["node"], "a");
        assert_eq!(
            cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"]["endorsementKeys"],
            json!([tpm.key_hash(algorithm)])
        );
    }
    assert_eq!(post(&token, &proof, r#"{"hostname": "x"}"#)["code"], "InvalidProof");
    assert_eq!(post(&other_token, &proof, "{}")["code"], "InvalidProof");
    cluster.admin.delete(&format!("{NODES}/a")).ok();
    assert_eq!(post(&cluster.join("a"), &proof, "{}")["code"], "InvalidProof");
    let forged = json!({"endorsementKeys": [tpm.key_hash("rsa")], "nfdKeys": [{"by": "x", "labels": "a.b/c"}]});
    cluster.report(&replicas[0], &other_token, forged).ok();
    let stored = cluster.admin.get(&format!("{REPORTS}/b")).ok()["spec"].take();
    assert!(stored["endorsementKeys"].is_null() && stored["nfdKeys"].is_null(), "{stored}");
}

#[test]
fn only_the_enrolled_tpm_earns_the_inventorys_labels_and_it_gets_them_back_on_a_new_node() {
    let (cluster, real, other) = (Cluster::start(), Tpm::start(), Tpm::start());
    let replicas = [cluster.controller(&[]), cluster.controller(&[])];
    apply_rack_rule(&cluster);
    cluster.apply_machine("a", json!({"endorsementKeys": [real.key_hash("ecc")], "attributes": {"rack": "r12"}}));
    let token = new_node(&cluster, "a");
    for (tpm, why) in [(None, "NoProof"), (Some(&other), "OtherKey")] {
        report(&cluster, &replicas[0], &token, tpm).ok();
        until_equal(|| reason(&cluster, "a"), why);
        cluster.until_label("a", VERIFIED, "true");
        assert_eq!(
            (cluster.label("a", MACHINE), cluster.label("a", RACK), taints(&cluster, "a").len()),
            ("unproven".into(), "-".into(), 1)
        );
    }
    assert!(cluster.plugin(&["explain", "a"], "").ok().contains("it has proven another TPM"));
    assert!(cluster.findings().contains("OtherKey"));

    report(&cluster, &replicas[0], &token, Some(&real)).ok();
    cluster.until_label("a", RACK, "r12");
    assert_eq!((cluster.label("a", MACHINE), taints(&cluster, "a").len()), ("attested".into(), 0));
    until_equal(|| reason(&cluster, "a"), "");
    let writes = || ["nodes", "nodereports", "nodemachines", "secrets"].map(|resource| cluster.writes(resource));
    let before = writes();
    for controller in &replicas {
        report(&cluster, controller, &token, Some(&real)).ok();
        assert!(report(&cluster, controller, &token, None).stderr.contains("403 ProofRequired"));
    }
    cluster.until_event("a", "ProofRequired");
    assert_eq!((writes(), cluster.label("a", RACK)), (before, "r12".into()));

    let copy = cluster.admin.delete(&format!("{NODES}/a")).ok();
    assert!(!copy.is_null());
    cluster.add_node("a", json!({"metadata": {"labels": {MACHINE: "attested", RACK: "r12"}}}));
    cluster.until_label("a", RACK, "-");
    let token = cluster.agent_token("a");
    report(&cluster, &replicas[1], &token, Some(&other)).ok();
    until_equal(|| reason(&cluster, "a"), "OtherKey");
    report(&cluster, &replicas[1], &token, Some(&real)).ok();
    cluster.until_label("a", RACK, "r12");

    // The same TPM under a second name, whose Node is enrolled as it runs.
    report(&cluster, &replicas[0], &new_node(&cluster, "0-second"), Some(&real)).ok();
    let printed = cluster.plugin(&["enroll", "0-second"], "");
    assert!(printed.stdout.contains(&real.key_hash("rsa")) && printed.stderr.contains("this trusts the machine"));
    cluster.apply_machine("0-second", json!({"endorsementKeys": [real.key_hash("ecc")]}));
    until_equal(|| reason(&cluster, "0-second"), "KeyInUse");
    assert!(cluster.findings().contains("EndorsementKeyShared") && cluster.label("a", MACHINE) == "attested");
    cluster.apply_machine("a", json!({"endorsementKeys": [other.key_hash("rsa")], "attributes": {"rack": "r12"}}));
    cluster.until_label("0-second", MACHINE, "attested");
    cluster.until_label("a", RACK, "-");
}

#[test]
fn a_tpm_that_hangs_or_is_missing_stops_no_report_and_a_proof_ends_at_its_maximum_age() {
    let (cluster, tpm) = (Cluster::start(), Tpm::start());
    let identity = cluster.ca.server(&["127.0.0.1"]);
    let files = [("cert", identity.certificate), ("key", identity.key), ("ca", cluster.ca.pem())];
    let mut flags = files
        .map(|(name, pem)| format!("--tls-{name}-file={}", cluster.folder.write(&format!("own-{name}"), pem)))
        .to_vec();
    flags.push("--attestation-max-age=8s".to_owned());
    let mut controller = cluster.controller(&flags.iter().map(String::as_str).collect::<Vec<_>>());
    until("the bundle is published", || !cluster.bundle().is_empty());
    output(agent(&cluster, &controller, &cluster.join("missing"), Some("/nonexistent")).arg("--once"), "").ok();

    apply_rack_rule(&cluster);
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("rsa")], "attributes": {"rack": "r12"}}));
    let _agent = cluster
        .start_agent("a", agent(&cluster, &controller, &cluster.join("a"), Some(&tpm.socket)).arg("--interval=1s"));
    cluster.until_label("a", RACK, "r12");
    let recorder = Recorder::start(&cluster);
    let proven_at = || cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"]["provenAt"].as_u64().unwrap();
    let first = proven_at();
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    until("the proof has been renewed past its first age", || proven_at() > first + 8);
    assert_eq!(recorder.lines(), [""; 0]);

    tpm.process.signal(Signal::SIGSTOP);
    let hung = output(agent(&cluster, &controller, &cluster.join("hung"), Some(&tpm.socket)).arg("--once"), "");
    assert!(hung.status.success() && hung.stderr.contains("did not answer"), "{}", hung.stderr);
    cluster.until_label("a", RACK, "-");
    cluster.until_event("a", "--attestation-max-age");
    tpm.process.signal(Signal::SIGCONT);
    cluster.until_label("a", RACK, "r12");
}
