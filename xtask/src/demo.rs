//! `cargo xtask demo`

use nodevouch_api::join::GROUP;
use nodevouch_api::labels::{CONTROL_PLANE, ENDPOINT, MACHINE, NAME, SCHEDULABLE, VERIFIED};
use nodevouch_harness::join::{FLAGS, JOIN, KUBEADM_GROUP, REQUESTS, request, subject};
use nodevouch_harness::nodes::{NODES, kubeadm_marks, legacy_marks, with_labels};
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::tools::{self, KUBERNETES};
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, Controller, programs};
use serde_json::{Value, json};

const FOR_THE_RECIPES: [&str; 4] = [
    "--writable-taints=example.com/*",
    "--writable-resources=example.com/*",
    "--measured-boot",
    "--attestation-max-age=1h",
];
const HOSTNAME: &str = "facts.nodevouch.io/hostname";

fn nodes() -> [(&'static str, Value); 7] {
    let mut kops = kubeadm_marks();
    kops["metadata"]["labels"]["kops.k8s.io/kops-controller-pki"] = json!("");
    [
        ("kubeadm-cp", kubeadm_marks()),
        ("kops-cp", kops),
        (
            "minikube",
            with_labels(json!({"minikube.k8s.io/primary": "true", "node-role.kubernetes.io/control-plane": ""})),
        ),
        ("legacy-master", legacy_marks()),
        ("cordoned", json!({"spec": {"unschedulable": true}})),
        ("worker-1", json!({})),
        ("worker-2", json!({})),
    ]
}

pub fn run(keep: bool) -> bool {
    tools::kubernetes(KUBERNETES[0], "kube-apiserver");
    eprintln!("[1/4] Building the programs");
    programs::build();
    eprintln!("[2/4] Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let cluster = Cluster::for_joining(&JOIN);
    cluster.apply_rbac(nodevouch_harness::NAMESPACE, &["writable.resources={example.com/*}"]);
    eprintln!("[3/4] Starting the controller");
    let controller = cluster.controller(&[&FLAGS[..], &FOR_THE_RECIPES].concat());
    eprintln!("[4/4] Registering nodes, each with an agent and a pod-bound token");
    let start = |(name, marks)| {
        cluster.add_node(name, marks);
        let token = cluster.agent_token(name);
        (
            cluster.start_agent(name, cluster.agent(&controller, &token).arg(format!("--hostname={name}.example.com"))),
            token,
        )
    };
    let mut agents = nodes().map(start);
    nodes().iter().for_each(|(name, _)| cluster.until_label(name, VERIFIED, "true"));

    println!("\nThe labels on the Nodes:\n");
    let row = |cells: [&str; 6]| {
        println!("{:<15}{:<10}{:<15}{:<13}{:<10}{}", cells[0], cells[1], cells[2], cells[3], cells[4], cells[5])
    };
    row(["name", "verified", "control-plane", "schedulable", "endpoint", "hostname"]);
    for labels in cluster.all_labels().values() {
        row([NAME, VERIFIED, CONTROL_PLANE, SCHEDULABLE, ENDPOINT, HOSTNAME].map(|key| labels[key].as_str()));
    }
    println!("\n$ kubectl nodevouch nodes\n{}", cluster.plugin(&["nodes"], "").ok());

    println!("Forgery 1: the agent on worker-2 reports the hostname of kubeadm-cp.");
    let ((honest, token), before) = (&mut agents[6], cluster.node("kubeadm-cp"));
    honest.stop(Signal::SIGTERM);
    output(cluster.agent(&controller, token).args(["--once", "--hostname=kubeadm-cp.example.com"]), "").ok();
    cluster.until_label("worker-2", HOSTNAME, "kubeadm-cp.example.com");
    let (name, role) = (cluster.label("worker-2", NAME), cluster.label("worker-2", CONTROL_PLANE));
    let untouched = cluster.node("kubeadm-cp") == before;
    println!("  It is kept as a fact about worker-2, which still has name={name} and control-plane={role}.");
    println!("  kubeadm-cp is {}.", if untouched { "unchanged" } else { "CHANGED" });
    *honest = cluster.start_agent("worker-2", cluster.agent(&controller, token).arg("--hostname=worker-2.example.com"));

    println!("\nForgery 2: the kubelet on worker-2 sets {CONTROL_PLANE}=true.");
    let answer =
        cluster.kubelet("worker-2").merge(&format!("{NODES}/worker-2"), &with_labels(json!({CONTROL_PLANE: "true"})));
    println!("  {}: {}", answer.status, answer.json()["message"].as_str().unwrap_or_default());
    let impostor_failed = impostor(&cluster, &controller) & thief(&cluster);

    if keep {
        // Installing it prints a line, which must not land among those to paste.
        let kubectl = tools::tool("kubectl");
        println!("\nIt stays up until Ctrl-C, with nodevouch installed. In another terminal:\n");
        println!("  export KUBECONFIG={}", cluster.kubeconfig);
        println!("  export PATH={}:{}:$PATH", programs::build().display(), kubectl.parent().unwrap().display());
        println!("  export NODEVOUCH_URL={}", controller.url());
        loop {
            std::thread::park();
        }
    }
    untouched && name == "worker-2" && role == "false" && answer.status == 403 && impostor_failed
}

/// Gives whether the impostor went without the label that the real machine gets.
fn impostor(cluster: &Cluster, controller: &Controller) -> bool {
    const SCOPE: &str = "example.node-restriction.kubernetes.io/scope";
    let (real, other) = (Tpm::start(), Tpm::start());
    let join = |tpm: &Tpm| {
        cluster.admin.delete(&format!("{NODES}/vault"));
        let args = ["--once", "--hostname=vault.example.com", "--tpm", &tpm.socket];
        output(cluster.agent(controller, &cluster.join("vault")).args(args), "").ok();
        cluster.until_label("vault", VERIFIED, "true");
    };
    let printed = output(programs::program("nodevouch-agent").args(["--print", "--tpm", &real.socket]), "").ok();
    let keys = serde_json::from_str::<Value>(&printed).unwrap()["endorsementKeys"].take();
    cluster.apply_machine("vault", json!({"endorsementKeys": keys, "attributes": {"scope": "payments"}}));
    cluster.apply_rule("scope", json!({"labels": {SCOPE: "${inventory:scope}"}}));
    let labels = || [VERIFIED, MACHINE, SCOPE].map(|key| cluster.label("vault", key));

    join(&real);
    cluster.until_label("vault", SCOPE, "payments");
    let [_, machine, scope] = labels();
    println!("\nForgery 3: vault is enrolled by its TPM's key, and has machine={machine} and scope={scope}.");
    println!("  Its Node is deleted, and an impostor with another TPM joins as vault.");
    join(&other);
    let [verified, machine, scope] = labels();
    let has_failed = scope == "-";
    println!(
        "  The impostor has verified={verified}, machine={machine}, and {} scope.",
        if has_failed { "no" } else { "A" }
    );
    join(&real);
    cluster.until_label("vault", SCOPE, "payments");
    println!("  The real machine joins again, and has scope={}.", cluster.label("vault", SCOPE));
    has_failed
}

/// Gives whether a bootstrap token went without the credential that a machine has got by its TPM.
fn thief(cluster: &Cluster) -> bool {
    let tpm = Tpm::start();
    cluster.apply_machine("rack-1", json!({"endorsementKeys": [tpm.key_hash("rsa")]}));
    println!("\nForgery 4: rack-1 is enrolled, and its machine has only its TPM and the join token.");
    let name = output(&mut cluster.join_command(&cluster.bootstrap_token(GROUP), &tpm.socket), "").ok();
    println!("  `nodevouch-agent join` gets a kubelet's credential, and the name {}.", name.trim());
    let thief = cluster.admin.with_token(&cluster.bootstrap_token(KUBEADM_GROUP));
    thief.post(REQUESTS, &request("thief", &subject("rack-1"))).ok();
    let outcome = cluster.outcome("thief");
    let has_failed = outcome != "signed";
    let result = if has_failed { format!("is refused, because {outcome}") } else { "is SIGNED".to_owned() };
    println!("  A stolen bootstrap token asks for the same name. Its request {result}.");
    has_failed
}
