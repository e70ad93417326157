//! Joining by TPM.

use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::join::{GROUP, KEYS, PROOF};
use nodevouch_harness::join::{FLAGS, JOIN, REQUESTS, pem, request, subject};
use nodevouch_harness::nodes::{MACHINES, NODES, merge, name_of};
use nodevouch_harness::pretend_tpm::PretendTpm;
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, blocks, until, until_equal};
use rcgen::{DnType, SanType};
use serde_json::{Value, json};

#[test]
fn a_machine_is_enrolled_while_it_waits_and_joins_again_unless_its_node_is_ready_or_revoked() {
    let (cluster, tpm) = (Cluster::for_joining(&JOIN), Tpm::start());
    let mut controller = cluster.controller(&FLAGS);
    cluster.shell(&blocks("docs/joining.md", "## 2. Make the image", "sh")[0]).ok();
    let token = std::fs::read_to_string(cluster.folder.path("join-token")).unwrap();
    let start =
        |log: &str| cluster.start_agent(log, cluster.join_command(&token, &tpm.socket).arg("--hostname=Rack-1"));
    let mut join = start("first");
    join.until_logged("no NodeMachine lists its TPM");
    until("it is listed", || cluster.plugin(&["enroll", "--waiting"], "").status.success());
    for commands in blocks("docs/joining.md", "## 3. Enroll the machines", "sh") {
        cluster.shell(&commands).ok();
    }
    assert!(join.wait().success() && join.log().ends_with("\nrack-1\n"), "{}", join.log());
    controller.process.until_logged(r#"code="JoinedByTPM" object="nodevouch-join-"#);
    let key = tpm.key_hash("rsa");
    assert!(join.log().contains(&key));
    assert_eq!(cluster.admin.get(&format!("{MACHINES}/rack-1")).ok()["spec"], json!({"endorsementKeys": [key]}));
    assert_eq!(cluster.plugin(&["enroll", "--waiting"], "").answer().0, 1);
    let kubeconfig = cluster.folder.path("join.conf");
    assert_eq!(kubeconfig.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(cluster.shell("kubectl --kubeconfig join.conf auth whoami").ok().contains("system:node:rack-1"));

    // The kubelet's first renewal comes before its Node does, and a new leader knows of the join too.
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    cluster.kubelet("rack-1").post(REQUESTS, &request("renewal", &subject("rack-1"))).ok();
    assert_eq!(cluster.outcome("renewal"), "signed");

    cluster.add_node("rack-1", json!({}));
    std::fs::remove_file(&kubeconfig).unwrap();
    let mut join = start("imaged-again");
    join.until_logged("the Node rack-1 is still Ready");
    cluster
        .admin
        .merge(
            &format!("{NODES}/rack-1/status"),
            &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
        )
        .ok();
    assert!(join.wait().success() && kubeconfig.exists());

    cluster.apply_machine("rack-1", json!({"endorsementKeys": [key], "revoked": true}));
    std::fs::remove_file(&kubeconfig).unwrap();
    let mut join = start("revoked");
    join.until_logged("its NodeMachine rack-1 is revoked");
    assert!(!join.stop(Signal::SIGTERM).success() && !kubeconfig.exists());
    let late = output(cluster.join_command(&token, "/nonexistent").arg("--timeout=1s"), "");
    assert!(late.answer() == (1, "") && late.stderr.contains("within --timeout: --tpm /nonexistent"), "{late:?}");
}

#[test]
fn no_request_but_the_enrolled_tpms_own_answer_is_approved() {
    let cluster = Cluster::for_joining(&JOIN);
    let _controller = cluster.controller(&FLAGS);
    let host = cluster.admin.with_token(&cluster.bootstrap_token(GROUP));
    let (tpm, other) = (PretendTpm::new(&cluster), PretendTpm::new(&cluster));
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash()]}));
    cluster.apply_machine("b", json!({"endorsementKeys": [other.key_hash()]}));
    let (ticket, others_ticket) = (tpm.ask(&host, "question"), other.ask(&host, "other-question"));
    let answer = |request: Value| tpm.answer(request, "a", &ticket);
    let patched = |mut object: Value, patch: Value| {
        merge(&mut object, patch);
        object
    };
    let with_spec = |name: &str, spec: Value| answer(patched(request(name, &subject("a")), json!({"spec": spec})));
    let good = answer(request("good", &subject("a")));
    let (mut with_name, mut with_group) = (subject("a"), subject("a"));
    with_name.subject_alt_names.push(SanType::DnsName("kubernetes".try_into().unwrap()));
    with_group.distinguished_name.push(DnType::OrganizationName, "system:masters");
    let mut parts: Vec<_> = ticket.split('.').map(str::to_owned).collect();
    parts[1] = (parts[1].parse::<u64>().unwrap() - 121).to_string();
    let two_names = BASE64_STANDARD.encode(pem(&subject("b")) + &pem(&subject("a")));
    let not_its_own = "it is not for this Node and this request";
    let table = [
        (patched(good.clone(), json!({"metadata": {"name": "copy"}})), not_its_own),
        (
            patched(answer(request("other-key", &subject("a"))), json!({"spec": {"request": good["spec"]["request"]}})),
            not_its_own,
        ),
        (answer(request("other-name", &subject("b"))), not_its_own),
        (other.answer(request("other-tpm", &subject("a")), "b", &others_ticket), not_its_own),
        (tpm.answer(request("not-enrolled", &subject("a")), "", &ticket), not_its_own),
        (other.answer(request("unlisted-key", &subject("a")), "a", &others_ticket), "does not list its key"),
        (tpm.answer(request("expired", &subject("a")), "a", &parts.join(".")), "has expired"),
        (request("no-proof", &subject("a")), "the join token sent it"),
        (
            patched(request("garbled", &subject("a")), json!({"metadata": {"annotations": {PROOF: "\u{1b} x"}}})),
            "does not hold",
        ),
        (with_spec("long", json!({"expirationSeconds": 3601})), "an hour or less"),
        (with_spec("unlimited", json!({"expirationSeconds": null})), "an hour or less"),
        (with_spec("usages", json!({"usages": ["digital signature", "client auth", "server auth"]})), "its usages"),
        (with_spec("two-names", json!({"request": two_names})), "not one PEM block"),
        (answer(request("alternative-name", &with_name)), "alternative names"),
        (answer(request("group", &with_group)), "its subject"),
        (patched(tpm.question("no-keys"), json!({"metadata": {"annotations": {KEYS: "{}"}}})), "endorsement keys"),
    ];
    for (request, _) in &table {
        host.post(REQUESTS, request).ok();
    }
    for (request, words) in &table {
        let outcome = cluster.outcome(name_of(request));
        assert!(outcome.contains(words), "{}: {outcome}", name_of(request));
    }
    let large = "x".repeat(13_000);
    for patch in [
        json!({"spec": {"signerName": "kubernetes.io/kube-apiserver-client"}}),
        json!({"spec": {"request": BASE64_STANDARD.encode(pem(&subject("a")) + &large)}}),
        json!({"metadata": {"annotations": {KEYS: large}}}),
        json!({"metadata": {"name": "x".repeat(254)}}),
        json!({"metadata": {"annotations": {"other": ""}}}),
        json!({"metadata": {"finalizers": ["example.com/stays"]}}),
    ] {
        let answer = host.post(REQUESTS, &patched(request("past-the-policy", &subject("a")), patch));
        assert!(answer.text.contains("may send only small requests"), "{}", answer.text);
    }
    assert_eq!([host.get(REQUESTS).status, host.get(NODES).status], [403; 2]);

    // The checks at the approval are live, whatever held when the challenge was made.
    let late = |name: &str| {
        host.post(REQUESTS, &answer(request(name, &subject("a")))).ok();
        cluster.outcome(name)
    };
    cluster.apply_machine("twin", json!({"endorsementKeys": [tpm.key_hash()]}));
    assert!(late("shared-key").contains("twin lists its key too"));
    cluster.admin.delete(&format!("{MACHINES}/twin")).ok();
    cluster.add_node("a", json!({}));
    assert!(late("ready").contains("still Ready"));
    cluster.admin.delete(&format!("{NODES}/a")).ok();
    host.post(REQUESTS, &good).ok();
    assert_eq!(cluster.outcome("good"), "signed");

    assert!(!cluster.findings().contains("JoinTokenTooStrong"));
    let role = "--clusterrole=system:certificates.k8s.io:certificatesigningrequests:nodeclient";
    cluster.run("kubectl", &["create", "clusterrolebinding", "all", role, "--group=system:bootstrappers"], "").ok();
    until_equal(|| cluster.findings().contains("JoinTokenTooStrong"), true);
}

#[test]
fn in_a_flood_a_renewal_does_not_wait_for_kube_controller_managers_approver() {
    let mut cluster = Cluster::start_for_policies();
    cluster.kubeadm_init("bootstrap-token");
    cluster.apply_yaml(&cluster.join_objects(&JOIN));
    cluster.start_signer(&["--controllers=csrsigning"]);
    let (controller, host) = (cluster.controller(&FLAGS), cluster.admin.with_token(&cluster.bootstrap_token(GROUP)));
    let renew = |name: &str| {
        let cleared = controller.metric("client_requests_total", &["cleared"]);
        cluster.kubelet("a").post(REQUESTS, &request(name, &subject("a"))).ok();
        until_equal(|| controller.metric("client_requests_total", &["cleared"]), cleared + 1.0);
    };
    renew("calm");
    nodevouch_harness::in_parallel(201, |number| {
        host.post(REQUESTS, &request(&format!("junk-{number}"), &subject("a"))).ok()
    });
    renew("in-flood");
    assert_eq!(cluster.outcome("in-flood"), "signed");
    assert!(cluster.admin.get(&format!("{REQUESTS}/calm")).ok()["status"]["conditions"].is_null());
}
