//! The names that kubelets really ask for, under the manual's values for each kind of cluster.

use nodevouch_harness::cluster::helm;
use nodevouch_harness::nodes::MACHINES;
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::{Cluster, Controller, objects, repository, until};
use serde_json::{Value, json};

use crate::serving::{ask, cluster_with_rights, ends_approved};

fn with_addresses(addresses: &Value) -> Value {
    let entries = addresses.as_array().unwrap().iter().map(|entry| json!({"type": entry[0], "address": entry[1]}));
    json!({"status": {"addresses": entries.collect::<Vec<_>>()}})
}

/// Joins a node as the case describes it, and tells whether its kubelet's request is approved.
fn is_approved(cluster: &Cluster, controller: &Controller, case: &Value) -> bool {
    let name = case["node"].as_str().unwrap();
    let mut node = with_addresses(&case["addresses"]);
    node["metadata"] = json!({"labels": case.get("labels").unwrap_or(&json!({}))});
    cluster.add_node(name, node);
    if let Some(addresses) = case["apiServer"].as_array() {
        let metadata = json!({"name": format!("of-{name}"), "namespace": "default", "labels": {"kubernetes.io/service-name": "kubernetes"}});
        let slice = json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "addressType": "IPv4", "endpoints": [{"addresses": addresses}]});
        cluster.admin.apply(&slice).ok();
    }
    if let Some(server) = case["clusterInfo"].as_str() {
        let kubeconfig = format!(
            "apiVersion: v1\nkind: Config\nclusters:\n- cluster:\n    server: {server}\n  name: \"\"\ncontexts: null\nusers: null\n"
        );
        let metadata = json!({"name": "cluster-info", "namespace": "kube-public"});
        cluster.admin.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"kubeconfig": kubeconfig}})).ok();
    }
    if case["agent"] != false {
        cluster.report(controller, &cluster.agent_token(name), json!({})).ok();
        cluster.until_label(name, nodevouch_api::labels::VERIFIED, "true");
    }
    let enrolled = match (case.get("machine"), case["csv"].as_str()) {
        (Some(spec), _) => Some(
            json!({"apiVersion": "nodevouch.io/v1", "kind": "NodeMachine", "metadata": {"name": name}, "spec": spec})
                .to_string(),
        ),
        (_, Some(csv)) => Some(cluster.plugin(&["enroll", "--csv", "-"], csv).ok()),
        _ => (case["enrollLive"] == true).then(|| cluster.plugin(&["enroll", name, "--serving"], "").ok()),
    };
    if let Some(yaml) = enrolled {
        cluster.apply_yaml(&yaml);
        until("the entry is read", || cluster.label(name, nodevouch_api::labels::MACHINE) != "-");
    }
    let mut asked: Vec<_> =
        case["addresses"].as_array().unwrap().iter().map(|entry| entry[1].as_str().unwrap()).collect();
    asked.sort_unstable();
    asked.dedup();
    ask(cluster, &format!("of-{name}"), name, &asked);
    ends_approved(cluster, &format!("of-{name}"), "stays pending")
}

fn case(node: &str, names: &[&str], addresses: &[&str]) -> Value {
    let entries = names
        .iter()
        .map(|name| json!(["InternalDNS", name]))
        .chain(addresses.iter().map(|ip| json!(["InternalIP", ip])));
    json!({"node": node, "addresses": entries.collect::<Vec<_>>()})
}

#[test]
fn each_reported_case_ends_as_it_should_and_the_plugin_says_why_one_is_pending() {
    let cluster = cluster_with_rights();
    let flags = [
        "--serving-name-pattern=.*",
        "--serving-dns-pattern=.*",
        "--serving-address-ranges=192.0.2.0/24,203.0.113.0/24",
    ];
    let controller = cluster.controller(
        &[&flags[..], &["--approve-serving-certificates", "--serving-excluded-ranges=192.0.2.200/29"]].concat(),
    );
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(repository("tests/fixtures/serving.json")).unwrap()).unwrap();
    for case in &cases {
        assert_eq!(is_approved(&cluster, &controller, case), case["right"] == "approved", "{case}");
    }
    let mut named_after_it = case("api.example.com", &["api.example.com"], &[]);
    named_after_it["clusterInfo"] = json!("https://API.example.com.:6443");
    let mut with_key = case("win-2", &["win-2"], &[]);
    with_key["machine"] =
        json!({"serving": {"dnsNames": ["win-2"]}, "endorsementKeys": [format!("sha256:{}", "0".repeat(64))]});
    (with_key["agent"], with_key["labels"]) = (json!(false), json!({"kubernetes.io/os": "windows"}));
    assert!(is_approved(&cluster, &controller, &case("first", &["first.example.com"], &[])));
    cluster.apply_machine("absent", json!({}));
    until("the entry is read", || {
        cluster.admin.get(&format!("{MACHINES}/absent")).ok()["status"]["observedGeneration"] == 1
    });
    for (case, why) in [
        (case("first.example.com", &["first.example.com"], &[]), "the Node first has first.example.com too"),
        (case("early", &["absent"], &[]), "absent belongs to the NodeMachine absent"),
        (named_after_it, "api.example.com is an API server's"),
        (case("in-certificate", &[nodevouch_harness::cluster::API_SERVER_NAME], &[]), "is an API server's"),
        (case("excluded", &[], &["192.0.2.201"]), "--serving-excluded-ranges"),
        (case("thief", &["IP-192-0-2-15."], &[]), "has ip-192-0-2-15 too"),
        (case("service", &["a.b.c.cluster.local"], &[]), "of a Service"),
        (with_key, "the node is unproven"),
    ] {
        assert!(!is_approved(&cluster, &controller, &case), "{case}");
        until("explain tells why", || {
            cluster.plugin(&["explain", case["node"].as_str().unwrap()], "").ok().contains(why)
        });
        assert!(cluster.findings().contains(why));
    }
    let long_name = "n".repeat(254);
    ask(&cluster, &long_name, "early", &["absent"]);
    ask(&cluster, "later", "first", &["unheard-of"]);
    until("doctor tells why", || cluster.findings().contains("unheard-of"));
    assert!(cluster.plugin(&["explain", "early"], "").ok().contains("of-early"));
}

#[test]
fn the_manuals_values_allow_each_kind_of_node_its_own_names_and_no_others() {
    let cluster = cluster_with_rights();
    let manual = std::fs::read_to_string(repository("docs/certificates.md")).unwrap();
    let aws =
        ["ip-10-1-0-7", "ip-10-1-0-7.eu-north-1.compute.internal", "ec2-203-0-113-7.eu-north-1.compute.amazonaws.com"];
    for (kind, own, other) in [
        ("kubeadm", case("worker-1", &["worker-1"], &["10.0.0.11"]), case("registry", &["registry"], &[])),
        ("kube-vip", case("worker-2", &["worker-2"], &["10.0.0.12"]), case("worker-3", &[], &["10.0.0.250"])),
        (
            "Talos",
            case("talos-a1b-2c3", &["talos-a1b-2c3"], &["10.0.0.14"]),
            case("talos-x", &["git.example.com"], &[]),
        ),
        (
            "AWS",
            case("i-0123456789abcdef0", &aws, &["10.1.0.7", "203.0.113.7"]),
            case("i-1", &["s3.amazonaws.com"], &[]),
        ),
        (
            "GCE",
            case("pool-a-1", &["pool-a-1", "pool-a-1.europe-north1-a.c.my-project.internal"], &["10.128.0.2"]),
            case("pool-a-2", &["pool-a-9.c.my-project.internal"], &[]),
        ),
    ] {
        let values = manual.split(&format!("**{kind}")).nth(1).unwrap().split("```").nth(1).unwrap();
        let file = cluster.folder.write("values.yaml", values.strip_prefix("yaml").unwrap());
        let mut render = helm(&["template", "nodevouch", "--show-only=templates/controller.yaml", "--values", &file]);
        let deployment = objects(&output(render.arg(repository("deploy/chart")), "").ok())
            .into_iter()
            .find(|object| object["kind"] == "Deployment")
            .unwrap();
        let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap().iter();
        let flags: Vec<_> = args.filter_map(Value::as_str).filter(|flag| flag.contains("serving")).collect();
        let mut controller = cluster.controller(&flags);
        assert_eq!([own, other].map(|case| is_approved(&cluster, &controller, &case)), [true, false], "{kind}");
        controller.process.stop(Signal::SIGTERM);
    }
}
