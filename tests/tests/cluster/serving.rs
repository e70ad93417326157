//! Which requests for a serving certificate are approved.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::labels::MACHINE;
use nodevouch_harness::certificates::{client, new_key};
use nodevouch_harness::nodes::NODES;
use nodevouch_harness::proxy::Proxy;
use nodevouch_harness::{Client, Cluster, NAMESPACE, until};
use rcgen::{CertificateParams, CustomExtension, SanType};
use serde_json::{Value, json};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

fn parameters(node: &str, names: &[&str]) -> CertificateParams {
    let mut parameters =
        CertificateParams::new(names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>()).unwrap();
    parameters.distinguished_name = client("system:nodes", &format!("system:node:{node}")).distinguished_name;
    parameters
}

fn send(sender: &Client, name: &str, parameters: &CertificateParams, patch: Value) {
    let mut request = nodevouch_harness::join::serving_request(name, parameters);
    nodevouch_harness::nodes::merge(&mut request["spec"], patch);
    sender.post(REQUESTS, &request).ok();
}

pub fn ask(cluster: &Cluster, name: &str, node: &str, names: &[&str]) {
    send(&cluster.kubelet(node), name, &parameters(node, names), json!({}));
}

fn is_approved(cluster: &Cluster, name: &str) -> bool {
    cluster.admin.get(&format!("{REQUESTS}/{name}")).ok()["status"]["conditions"][0]["type"] == "Approved"
}

fn with_addresses(addresses: &[&str]) -> Value {
    json!({"status": {"addresses": addresses.iter().map(|address| json!({"type": "InternalIP", "address": address})).collect::<Vec<_>>()}})
}

/// Waits until the request is approved, or an Event says why it is not. Tells whether it is approved.
pub fn ends_approved(cluster: &Cluster, name: &str, why_not: &str) -> bool {
    until(&format!("{name} is approved, or has an Event with {why_not}"), || {
        is_approved(cluster, name) || cluster.events(name).iter().any(|event| event.contains(why_not))
    });
    is_approved(cluster, name)
}

/// Kubelets may send requests, and the controller may approve them.
pub fn cluster_with_rights() -> Cluster {
    let cluster = Cluster::start();
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:node-bootstrapper"});
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "nodes"}, "roleRef": role, "subjects": [{"kind": "Group", "name": "system:nodes"}]});
    cluster.admin.apply(&binding).ok();
    assert_eq!(cluster.as_controller().get(REQUESTS).status, 403);
    cluster.apply_rbac(NAMESPACE, &["servingCertificates.approve=true"]);
    cluster
}

#[test]
fn only_a_verified_kubelets_own_request_for_its_own_names_is_approved() {
    let cluster = cluster_with_rights();
    let flags = [
        "--approve-serving-certificates",
        "--serving-name-pattern=node-[0-9]|kubernetes",
        "--serving-address-ranges=10.0.0.0/8,127.0.0.0/8",
    ];
    let controller = cluster.controller(&flags);
    let own = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.96.0.1", "192.0.2.1", "127.0.0.1"];
    for (name, addresses) in [("node-1", &own[..]), ("node-10", &["10.0.0.2"]), ("kubernetes", &[]), ("listed", &[])] {
        cluster.add_node(name, with_addresses(addresses));
    }
    cluster.apply_machine(
        "listed",
        json!({"serving": {"dnsNames": ["Listed.example.com"], "addresses": ["10.0.0.3", "2001:db8:0::1"]}}),
    );
    let ask = |name: &str, node: &str, names: &[&str]| ask(&cluster, name, node, names);
    let report = |node| cluster.report(&controller, &cluster.agent_token(node), json!({})).ok();

    ask("early", "node-1", &["node-1", "10.0.0.1"]);
    cluster.until_event("early", "not verified yet");
    for node in ["node-1", "node-10", "kubernetes", "listed"] {
        report(node);
    }
    until("the early request is approved", || is_approved(&cluster, "early"));
    ask("listed", "listed", &["listed.example.com", "2001:db8::1"]);
    until("the listed names are approved", || is_approved(&cluster, "listed"));

    let mut refused = Vec::new();
    for (node, name, why) in [
        ("node-1", "node-10", "is not the Node's name"),
        ("node-10", "node-10", "does not match --serving-name-pattern"),
        ("kubernetes", "kubernetes", "a name of the API server"),
        ("node-1", "10.0.0.9", "not in the Node's status"),
        ("node-1", "10.0.0.2", "the Node node-10 has"),
        ("node-1", "10.0.0.3", "belongs to the NodeMachine listed"),
        ("node-1", "10.96.0.1", "is an API server's"),
        ("node-1", "192.0.2.1", "outside --serving-address-ranges"),
        ("node-1", "127.0.0.1", "outside --serving-address-ranges"),
        ("listed", "listed", "is not in the serving"),
    ] {
        ask(&format!("r{}", refused.len()), node, &[name]);
        refused.push(why);
    }
    let (kubelet, good) = (cluster.kubelet("node-1"), parameters("node-1", &["node-1"]));
    let (mut with_uri, mut with_extension) = (good.clone(), good.clone());
    with_uri.subject_alt_names.push(SanType::URI("spiffe://a/b".try_into().unwrap()));
    with_extension.custom_extensions.push(CustomExtension::from_oid_content(&[1, 2, 3], vec![5, 0]));
    let mut as_master = good.clone();
    as_master.distinguished_name = client("system:masters", "system:node:node-1").distinguished_name;
    let client_usage = json!({"usages": ["digital signature", "server auth", "client auth"]});
    // Go takes a first line with a colon in it for a header, and so signs the second request.
    let [harmless, hostile] = [&good, &parameters("node-1", &["kubernetes"])]
        .map(|parameters| BASE64_STANDARD.encode(parameters.serialize_request(&new_key()).unwrap().der()));
    let end = "-----END CERTIFICATE REQUEST-----";
    let two_in_one = format!("-----BEGIN CERTIFICATE REQUEST-----\n{harmless}{end}:\n{hostile}\n{end}\n");
    for (sender, parameters, patch, why) in [
        (&kubelet, &good, json!({"request": BASE64_STANDARD.encode(two_in_one)}), "not one PEM block"),
        (&cluster.admin, &good, json!({}), "no kubelet sent it"),
        (&kubelet, &as_master, json!({}), "its subject"),
        (&kubelet, &good, client_usage, "its usages"),
        (&kubelet, &with_uri, json!({}), "neither a DNS name nor an address"),
        (&kubelet, &with_extension, json!({}), "an extension other than"),
        (&kubelet, &parameters("node-1", &[]), json!({}), "1 to 64"),
    ] {
        send(sender, &format!("r{}", refused.len()), parameters, patch);
        refused.push(why);
    }
    for (index, why) in refused.iter().enumerate() {
        assert!(!ends_approved(&cluster, &format!("r{index}"), why), "{why}");
    }

    // An impostor's request is still there when the real machine has its name back.
    cluster.apply_machine("node-1", json!({"nodeUID": "another"}));
    cluster.until_label("node-1", MACHINE, "unproven");
    ask("impostor", "node-1", &["node-1"]);
    cluster.until_event("impostor", "the node is unproven");
    cluster.admin.delete(&format!("{NODES}/node-1")).ok();
    let uid = cluster.add_node("node-1", json!({}))["metadata"]["uid"].take();
    cluster.apply_machine("node-1", json!({"nodeUID": uid}));
    report("node-1");
    ask("real", "node-1", &["node-1"]);
    until("the real machine's request is approved", || is_approved(&cluster, "real"));
    cluster.until_event("impostor", "older than the Node");
    assert!(!is_approved(&cluster, "impostor"));
}

#[test]
fn a_wildcard_or_a_services_name_is_refused_even_where_the_inventory_or_the_pattern_allows_it() {
    let cluster = cluster_with_rights();
    let controller = cluster.controller(&["--approve-serving-certificates", "--serving-name-pattern=.*"]);
    let listed = [
        "listed.example.com",
        "*",
        "*.example.com",
        "a*.example.com",
        "web.shop.svc",
        "Web.Shop.SVC.",
        "web.shop.svc.cluster.local",
        "kubernetes.default",
    ];
    let node_names = ["own.example.com", "db.shop.svc", "db.shop.svc.cluster.local"];
    cluster.apply_machine("listed", json!({"serving": {"dnsNames": listed}}));
    for node in node_names.iter().chain(&["listed"]) {
        cluster.join_verified(&controller, node, json!({}));
    }
    cluster.until_label("listed", MACHINE, "listed");

    let mut approved = Vec::new();
    let requests = listed.map(|name| ("listed", name)).into_iter().chain(node_names.map(|name| (name, name)));
    for (index, (node, name)) in requests.enumerate() {
        let request = format!("r{index}");
        send(&cluster.kubelet(node), &request, &parameters(node, &[name]), json!({}));
        if ends_approved(&cluster, &request, "stays pending") {
            approved.push(name);
        }
    }
    assert_eq!(approved, ["listed.example.com", "own.example.com"]);
}

/// Each request is one that the controller's caches would approve, and the API server's objects would not.
#[test]
fn a_request_is_not_approved_if_it_or_its_node_or_its_entry_has_changed_unseen() {
    let cluster = cluster_with_rights();
    let proxy = Proxy::start(&cluster);
    let flags = ["--approve-serving-certificates", "--serving-name-pattern=.*"];
    let controller = cluster.start_controller(&proxy.url, NAMESPACE, &flags).ready();
    let ask = |name: &str, node: &str, names: &[&str]| ask(&cluster, name, node, names);
    cluster.apply_machine("revoked", json!({}));
    for node in ["revoked", "replaced", "deleted", "unchanged"] {
        cluster.join_verified(&controller, node, json!({}));
    }
    cluster.until_label("revoked", MACHINE, "listed");
    let late_token = cluster.join("late");
    for name in ["swapped", "kept"] {
        ask(name, "late", &["late"]);
        cluster.until_event(name, "not verified yet");
    }

    proxy.hold_back(&["certificatesigningrequests"]);
    cluster.admin.delete(&format!("{REQUESTS}/swapped")).ok();
    ask("swapped", "late", &["another.example.com"]);
    cluster.report(&controller, &late_token, json!({})).ok();
    until("the request that waited with it is approved", || is_approved(&cluster, "kept"));

    proxy.hold_back(&["nodes", "nodemachines"]);
    cluster.apply_machine("revoked", json!({"revoked": true}));
    for node in ["replaced", "deleted"] {
        cluster.admin.delete(&format!("{NODES}/{node}")).ok();
    }
    cluster.add_node("replaced", json!({}));
    for node in ["revoked", "replaced", "deleted", "unchanged"] {
        ask(&format!("of-{node}"), node, &[node]);
    }
    until("the last request is approved", || is_approved(&cluster, "of-unchanged"));

    proxy.heal();
    let mut approved = Vec::new();
    for (name, why_not) in [
        ("swapped", "is not the Node's name"),
        ("of-revoked", "stays pending"),
        ("of-replaced", "stays pending"),
        ("of-deleted", "stays pending"),
    ] {
        if ends_approved(&cluster, name, why_not) {
            approved.push(name);
        }
    }
    assert_eq!(approved, [""; 0]);
}
