//! What a kubelet can put in its own Node must cost no other node anything, and keep it no label.

use nodevouch_api::labels::{CONTROL_PLANE, SCHEDULABLE, VERIFIED};
use nodevouch_client::protobuf::CONTENT_TYPE;
use nodevouch_harness::nodes::{NODES, with_labels};
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Cluster, until_equal};
use serde_json::json;

/// A protobuf field of under 16 KiB.
fn field(tag: u8, value: &[u8]) -> Vec<u8> {
    [&[tag << 3 | 0x82, tag >> 4, value.len() as u8 | 0x80, (value.len() >> 7) as u8], value].concat()
}

fn pair(key: &[u8], value: &[u8]) -> Vec<u8> {
    [field(1, key), field(2, value)].concat()
}

fn envelope(node: &[u8]) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, &pair(b"v1", b"Node")), field(2, node)].concat()
}

/// `fieldsV1` is the one part of a Node that the API server puts into JSON as raw bytes.
#[test]
fn bytes_that_are_no_text_stop_nothing() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&[]);
    let deep = format!("{}{{}}{}", "{\"f:a\":".repeat(500), "}".repeat(500));
    let hostile: [&[u8]; 3] = [b"{\"f:\xff\xe2\x82\":{}}", br#"{"f:\ud800":{}}"#, deep.as_bytes()];
    for (index, fields) in hostile.into_iter().enumerate() {
        let name = format!("hostile-{index}");
        cluster.join(&name);
        // The kubelet writes the whole Node back, and may not drop a protected label that has come since it was read.
        cluster.until_label(&name, CONTROL_PLANE, "false");
        let head = br#"[{"manager":"m","operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":"#;
        let mut node = cluster.node(&name);
        node["metadata"]["managedFields"] = json!("HERE");
        node["metadata"]["resourceVersion"].take();
        let text = node.to_string();
        let (before, after) = text.split_once("\"HERE\"").unwrap();
        let body = [before.as_bytes(), head, fields, b"}]", after.as_bytes()].concat();
        cluster.kubelet(&name).send("PUT", &format!("{NODES}/{name}"), "application/json", body).ok();
    }
    assert!(
        cluster.admin.get(&format!("{NODES}/hostile-0")).text.contains("f:\u{fffd}"),
        "the API server kept no such byte"
    );
    // Protobuf, which we list Nodes in, carries any bytes in any string.
    let node = field(1, &[field(1, b"binary"), field(12, &pair(b"note", b"\xff"))].concat());
    assert_eq!(cluster.kubelet("binary").send("POST", NODES, CONTENT_TYPE, envelope(&node)).status, 201);
    cluster.join_verified(&controller, "seen-by-watch", json!({}));
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    controller.until_ready();
    assert_eq!(cluster.plugin(&["nodes", "--no-headers"], "").ok().lines().count(), 5);
    controller.process.stop(Signal::SIGTERM);
    cluster.prune(&[]).ok();
}

/// Protobuf can say the year 36812, which the API server writes into JSON and cannot read back.
#[test]
fn a_node_with_a_time_that_json_cannot_hold_still_loses_a_protected_label() {
    let cluster = Cluster::start_for_policies();
    cluster.confine(&crate::outputs::WRITABLE_VALUES);
    let mut controller = cluster.controller(&crate::outputs::WRITABLE_FLAGS);
    // Its resource cannot be written to such a status, which must hold up nothing else.
    cluster.apply_rule("resource", json!({"extendedResources": {"example.com/r": "1"}}));
    controller.process.stop(Signal::SIGTERM);
    let time = [8, 0x80, 0x80, 0x80, 0x80, 0x80, 0x20];
    let owned = field(7, &field(1, br#"{"f:metadata":{"f:name":{}}}"#));
    let manager = [pair(b"m", b"Update"), field(3, b"v1"), field(4, &time), field(6, b"FieldsV1"), owned].concat();
    let condition = [pair(b"Ready", b"True"), field(3, &time)].concat();
    for (name, subresource, metadata, status) in
        [("condition", "/status", Vec::new(), field(4, &condition)), ("manager", "", field(17, &manager), Vec::new())]
    {
        cluster.add_node(name, with_labels(json!({CONTROL_PLANE: "true"})));
        let label = field(11, &pair(CONTROL_PLANE.as_bytes(), b"true"));
        let node = [field(1, &[field(1, name.as_bytes()), label, metadata].concat()), field(3, &status)].concat();
        let path = format!("{NODES}/{name}");
        cluster.kubelet(name).send("PUT", &format!("{path}{subresource}"), CONTENT_TYPE, envelope(&node)).ok();
        assert_eq!(cluster.admin.merge(&path, &with_labels(json!({"a": "b"}))).status, 422, "{name}");
    }
    let status = cluster.node("condition")["status"].take();
    cluster.restart(&mut controller);
    ["condition", "manager"].into_iter().for_each(|name| cluster.until_label(name, CONTROL_PLANE, "false"));
    controller.process.stop(Signal::SIGTERM);
    cluster.prune(&[]).ok();
    assert_eq!(
        (cluster.label("condition", CONTROL_PLANE), &cluster.node("condition")["status"]),
        ("-".into(), &status)
    );
}

#[test]
fn a_node_that_fills_itself_to_the_size_limit_still_loses_a_protected_label() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&[]);
    let role = "node-role.kubernetes.io/control-plane";
    cluster.add_node("full", with_labels(json!({role: ""})));
    cluster.until_label("full", CONTROL_PLANE, "true");
    controller.process.stop(Signal::SIGTERM);

    // It drops the labels that it may, so that putting them back needs room, and then takes all the room.
    cluster.patch_node("full", with_labels(json!({role: null})));
    let kubelet = cluster.kubelet("full");
    kubelet
        .merge(&format!("{NODES}/full"), &with_labels(json!({SCHEDULABLE: null, "nodevouch.io/endpoint": null})))
        .ok();
    let fits = |bytes: &usize| {
        kubelet
            .merge(&format!("{NODES}/full/status"), &json!({"status": {"nodeInfo": {"osImage": "x".repeat(*bytes)}}}))
            .status
            == 200
    };
    let sizes: Vec<_> = (1_500_000..1_600_000).step_by(8).collect();
    assert!(fits(&sizes[sizes.partition_point(fits) - 1]));

    cluster.restart(&mut controller);
    until_equal(|| cluster.label("full", CONTROL_PLANE) == "true", false);
    assert_eq!(
        (cluster.label("full", SCHEDULABLE), cluster.label("full", VERIFIED)),
        ("-".to_owned(), "false".to_owned())
    );
}

#[test]
fn a_node_can_flood_neither_the_log_nor_its_own_route() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let token = cluster.join_verified(&controller, "big", json!({}));
    let planted: serde_json::Value = (0..2000).map(|n| (format!("nodevouch.io/planted-{n}"), json!(""))).collect();
    cluster.kubelet("big").merge(&format!("{NODES}/big"), &with_labels(planted)).ok();
    controller.process.until_logged("LabelsRepaired");
    assert!(controller.process.log().lines().all(|line| line.len() < 1500));

    let own = cluster.https(&controller, None).with_token(&token);
    let statuses: Vec<_> = (0..300).map(|_| own.get("/v1/self").status).collect();
    let answered = if cluster.version.starts_with("1.25") { 403 } else { 200 };
    assert!(statuses[..20] == [answered; 20] && statuses.contains(&429), "{statuses:?}");
}
