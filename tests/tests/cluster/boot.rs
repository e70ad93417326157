//! Measured boot, with the real agent on a software TPM.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use nodevouch_api::attestation::wire::Reader;
use nodevouch_api::attestation::{EndorsementKey, KeyKind};
use nodevouch_api::boot::MAX_LOG_BYTES;
use nodevouch_api::labels::{MACHINE, SECURE_BOOT};
use nodevouch_api::text::hex;
use nodevouch_harness::boot::{LOG, Log};
use nodevouch_harness::nodes::REPORTS;
use nodevouch_harness::process::output;
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, blocks, objects, repository, until, until_equal};
use serde_json::{Value, json};

use crate::api::reader;
use crate::attestation::agent;

const FLAGS: [&str; 3] = ["--measured-boot", "--attestation-max-age=1h", "--brake-nodes=0"];
const APPROVED: &str = "example.node-restriction.kubernetes.io/boot";
/// A folder with more logs to try, such as other people's.
const MORE_LOGS: &str = "NODEVOUCH_TEST_BOOT_LOGS";

fn stored(cluster: &Cluster) -> Value {
    cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"]["boot"].take()
}

#[test]
fn a_label_follows_the_boot_and_a_new_kernel_takes_none_away() {
    let (cluster, mut tpm) = (Cluster::start(), Tpm::start());
    let (controller, token) = (cluster.controller(&FLAGS), cluster.join("a"));
    let (old, new) = (Log::of_boot(true, "6.1"), Log::of_boot(true, "6.2"));
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("ecc")]}));
    cluster.until_label("a", MACHINE, "unproven");
    let (root, socket) = (tpm.boot(&old), tpm.socket.clone());
    let command = || {
        let mut command = agent(&cluster, &controller, &token, Some(&socket));
        command.args(["--host-root", &root, "--interval=1s"]);
        command
    };
    let running = cluster.start_agent("a", &mut command());
    cluster.until_label("a", SECURE_BOOT, "true");
    let keys = stored(&cluster)["values"]["keys"].take();
    let mut rule = objects(
        &blocks("docs/measured-boot.md", "## Keep a workload on machines that booted what you expect", "yaml")[0],
    )
    .remove(0);
    rule["spec"]["match"][1]["values"] = json!([keys]);
    rule["spec"]["match"][2]["values"] = json!([hex(&old.pcr(4)), hex(&new.pcr(4))]);
    assert_eq!(cluster.apply_rule("approved-boot", rule["spec"].take()), "Accepted");
    cluster.until_label("a", APPROVED, "approved");

    let values = json!({"secure": true, "keys": keys, "image": hex(&old.pcr(4))});
    let api = reader(&cluster, &controller);
    assert_eq!(
        [&api.get("/v1/nodes/a/facts").ok()["boot"], &api.get("/v1/machines").ok()["items"][0]["boot"]],
        [&values; 2]
    );
    for command in ["explain a", "facts --fact boot", "facts a", "machines -o csv"] {
        assert!(
            cluster.plugin(&command.split(' ').collect::<Vec<_>>(), "").ok().contains(&hex(&old.pcr(4))),
            "{command}"
        );
    }

    // At rest nothing is written, and no log is needed.
    std::fs::remove_file(tpm.folder.path(&format!("host/{LOG}"))).unwrap();
    let (writes, reports) = (cluster.writes("nodereports"), controller.metric("reports_total", &["accepted"]));
    until("it has reported twice more", || controller.metric("reports_total", &["accepted"]) >= reports + 2.0);
    assert_eq!((cluster.writes("nodereports"), running.log().contains("NoBootProof")), (writes, false));
    drop(running);

    let recorder = Recorder::start(&cluster);
    tpm.boot(&new);
    let running = cluster.start_agent("a", &mut command());
    cluster.until_event("a", "BootChanged: The machine's boot values have changed: boot.image went from");
    cluster.flush("a");
    assert_eq!((recorder.lines(), stored(&cluster)["values"]["keys"].take()), (vec![], keys));
    assert!(cluster.plugin(&["explain", "a"], "").ok().contains(&format!("to {}", hex(&new.pcr(4)))));

    tpm.tool(&format!("pcrextend 7:sha256={}", "1".repeat(64)));
    cluster.until_event("a", "BootUnproven: This node has lost its boot values: its firmware's log does not fit");
    assert_eq!([SECURE_BOOT, APPROVED, MACHINE].map(|key| cluster.label("a", key)), ["-", "-", "attested"]);
    drop(running);

    tpm.boot(&Log::of_boot(false, "6.2"));
    tpm.folder.write(&format!("host/{LOG}"), vec![0; MAX_LOG_BYTES + 1]);
    let _running = cluster.start_agent("a", &mut command());
    until("explain names the limit", || {
        cluster.plugin(&["explain", "a"], "").ok().contains("over the limit of 512 KiB")
    });
    tpm.folder.write(&format!("host/{LOG}"), Log::of_boot(false, "6.2").bytes());
    cluster.until_label("a", SECURE_BOOT, "false");
    assert_eq!(cluster.label("a", APPROVED), "-");
}

/// What tpm2_eventlog reads in a log.
#[derive(Default)]
struct Reading {
    /// Those of PCRs 4 and 7, for tpm2_pcrextend.
    measurements: Vec<String>,
    is_secure: Option<bool>,
    /// 4 and then 7, in hex. Empty for a log with only SHA-1.
    pcrs: Vec<String>,
}

fn read_with_tpm2_tools(tpm: &Tpm, path: &str) -> Reading {
    let text = tpm.tool(&format!("eventlog {path}"));
    let (events, pcrs) = text.split_once("\npcrs:").unwrap();
    let mut reading = Reading::default();
    for event in events.split("- EventNum: ").skip(1).filter(|event| !event.contains("EventType: EV_NO_ACTION")) {
        let after = |words: &str, count| {
            event
                .split_once(words)
                .and_then(|(_, rest)| rest.split_whitespace().nth(count))
                .map(|word| word.trim_matches('"'))
        };
        if let (Some(pcr @ ("4" | "7")), Some(digest)) = (after("PCRIndex:", 0), after("AlgorithmId: sha256", 1)) {
            reading.measurements.push(format!("{pcr}:sha256={digest}"));
            if after("UnicodeName:", 0) == Some("SecureBoot") {
                reading.is_secure.get_or_insert(after("VariableData:", 0) == Some("01"));
            }
        }
    }
    let values = pcrs.split("sha256:").skip(1).flat_map(|bank| bank.split("sha").next().unwrap().lines());
    reading.pcrs = values
        .filter_map(|line| line.split_once(": 0x").filter(|(pcr, _)| ["4", "7"].contains(&pcr.trim())))
        .map(|(_, value)| value.to_lowercase())
        .collect();
    reading
}

/// `public` is the answer to TPM2_CreatePrimary, and `quoted` that to TPM2_Quote.
fn check_with_tpm2_tools(tpm: &Tpm, public: &[u8], quoted: &[u8], pcrs: &[String]) {
    let public = Reader(&public[18..]).sized().unwrap();
    let mut numbers = Reader(&public[public.len() - 68..]);
    let point = [numbers.padded(32).unwrap(), numbers.padded(32).unwrap()].concat();
    let der = base64::Engine::encode(
        &base64::prelude::BASE64_STANDARD,
        EndorsementKey::new(KeyKind::P256, point).unwrap().to_der(),
    );
    tpm.folder.write(
        "key.pem",
        format!("-----BEGIN PUBLIC KEY-----\n{}\n{}\n-----END PUBLIC KEY-----\n", &der[..64], &der[64..]),
    );
    // The answer ends with its session's five bytes.
    let mut rest = Reader(&quoted[14..quoted.len() - 5]);
    let attest = rest.sized().unwrap();
    tpm.folder.write("attest", attest);
    tpm.folder.write("signature", rest.0);
    let digits = pcrs.concat();
    tpm.folder.write(
        "pcrs",
        (0..64).map(|index| u8::from_str_radix(&digits[2 * index..][..2], 16).unwrap()).collect::<Vec<_>>(),
    );
    let mut fields = Reader(&attest[6..]);
    let (_signer, nonce) = (fields.sized(), hex(fields.sized().unwrap()));
    tpm.tool(&format!("checkquote -u key.pem -m attest -s signature -g sha256 -q {nonce} -f pcrs -l sha256:4,7"));
}

#[test]
fn tpm2_tools_read_the_same_in_real_logs_and_accept_our_quotes() {
    let (cluster, mut tpm) = (Cluster::start(), Tpm::start());
    let (controller, token) = (cluster.controller(&FLAGS), cluster.join("a"));
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("ecc")]}));
    cluster.until_label("a", MACHINE, "unproven");
    let answers = Arc::new(Mutex::new(std::collections::HashMap::new()));
    let seen = Arc::clone(&answers);
    let relay = tpm.relay(move |command, answer| drop(seen.lock().unwrap().insert(command, answer.clone())));
    let more = std::env::var_os(MORE_LOGS).map(PathBuf::from).into_iter().flat_map(|folder| folder.read_dir().unwrap());
    for path in
        [repository("tests/fixtures/boot/secure.log")].into_iter().chain(more.map(|entry| entry.unwrap().path()))
    {
        let Reading { measurements, is_secure, pcrs } = read_with_tpm2_tools(&tpm, path.to_str().unwrap());
        tpm.reboot(&measurements);
        tpm.folder.write(&format!("host/{LOG}"), std::fs::read(&path).unwrap());
        output(
            agent(&cluster, &controller, &token, Some(&relay))
                .args(["--once", "--host-root"])
                .arg(tpm.folder.path("host")),
            "",
        )
        .ok();
        let boot = stored(&cluster);
        eprintln!("{}: {} {}", path.display(), boot["values"]["secure"], boot["problem"]);
        assert_eq!(
            [&boot["values"]["secure"], &boot["values"]["image"]],
            [&json!(is_secure), &json!(pcrs.first())],
            "{boot}"
        );
        until_equal(
            || cluster.label("a", SECURE_BOOT),
            is_secure.map_or("-".to_owned(), |is_secure| is_secure.to_string()),
        );
        if !pcrs.is_empty() {
            let answers = answers.lock().unwrap();
            check_with_tpm2_tools(&tpm, &answers[&0x131], &answers[&0x158], &pcrs);
        }
    }
}
