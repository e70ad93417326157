//! Nodes, reports, rules and pods of the size that production has.

use std::sync::LazyLock;

use nodevouch_harness::nodes::{self, kubeadm_marks, merge, rule};
use nodevouch_harness::repository;
use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";

pub fn name(index: usize) -> String {
    format!("ip-10-{}-{}-{}.compute.internal", index >> 16, (index >> 8) & 255, index & 255)
}

/// About 11 kB as the API server sends it, most of that being the images that a kubelet lists.
pub fn node(index: usize) -> Value {
    let mut random = fastrand::Rng::with_seed(index as u64);
    let mut hex = || format!("{:032x}", random.u128(..));
    let image = |n: usize| {
        let repository = format!("registry.example.com/team-{n}/service");
        json!({"names": [format!("{repository}@sha256:{}{}", hex(), hex()), format!("{repository}:v1.{n}.0")], "sizeBytes": 100_000_000 + n})
    };
    let images: Vec<_> = (0..42).map(image).collect();
    let condition = |kind: &str| {
        let time = "2026-01-01T00:00:00Z";
        let status = if kind == "Ready" { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": format!("KubeletReports{kind}"), "message": "the kubelet is posting its status", "lastHeartbeatTime": time, "lastTransitionTime": time})
    };
    let labels = json!({
        ZONE: format!("zone-{}", index % 3), "topology.kubernetes.io/region": "region-1",
        "kubernetes.io/arch": "amd64", "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": format!("type-{}", index % 7), "karpenter.sh/nodepool": format!("pool-{}", index % 10),
    });
    let address = format!("10.{}.{}.{}", index >> 16, (index >> 8) & 255, index & 255);
    let info = json!({
        "machineID": hex(), "systemUUID": hex(), "bootID": hex(), "kernelVersion": "6.12.9", "osImage": "Rocky Linux 9.4",
        "containerRuntimeVersion": "containerd://2.1.0", "kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64",
    });
    let status = json!({
        "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition)),
        "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name(index)}],
        "nodeInfo": info, "images": images,
    });
    let annotations =
        json!({"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    let spec = json!({"providerID": format!("example:///{}", hex())});
    let mut node = nodes::node(
        &name(index),
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec, "status": status}),
    );
    if index < 3 {
        merge(&mut node, kubeadm_marks());
    }
    node
}

/// The facts of the agent's two-socket server. No two nodes have the same memory, so none can share a whole report.
pub fn report(index: usize) -> Value {
    static SERVER: LazyLock<Value> = LazyLock::new(|| {
        serde_json::from_slice(&std::fs::read(repository("agent/tests/trees/server.json")).unwrap()).unwrap()
    });
    let mut report = SERVER.clone();
    let facts = json!({
        "cpu.arch": "x86_64", "kernel.version": format!("6.12.{}", index % 12), "kernel.major": "6", "kernel.minor": "12",
        "memory.bytes": (540_660_465_664 + 4096 * index).to_string(), "local.rack": format!("r{}", index / 40),
    });
    merge(&mut report, json!({"hostname": name(index), "facts": facts}));
    report
}

/// Twenty rules of every sort, of which about ten match on a node.
pub fn rules() -> Vec<Value> {
    let term = |n: usize| match n % 5 {
        0 => json!({"fact": "pci.0302_10de", "operator": if n < 10 { "Exists" } else { "DoesNotExist" }}),
        1 => json!({"fact": "kernel.version", "operator": "Ge", "values": [format!("6.12.{}", n / 2)]}),
        2 => json!({"fact": "local.rack", "operator": "Matches", "values": ["^r[0-9]*[02468]$"]}),
        3 => json!({"label": ZONE, "operator": "In", "values": [format!("zone-{}", n % 3)]}),
        _ => json!({"field": "control-plane", "operator": "In", "values": [if n < 10 { "false" } else { "true" }]}),
    };
    let value = |n: usize| if n % 5 == 1 { "${fact:kernel.major}.${fact:kernel.minor}" } else { "true" };
    let make = |n| {
        rule(&format!("rule-{n}"), json!({"match": [term(n)], "labels": {format!("example.com/rule-{n}"): value(n)}}))
    };
    (0..20).map(make).collect()
}

pub fn deployment(app: &str) -> Value {
    let requests = json!({"cpu": "100m", "memory": "128Mi"});
    let container = json!({"name": "app", "image": "registry.example.com/app:v1", "resources": {"requests": requests}, "ports": [{"containerPort": 8080}]});
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}});
    let metadata = json!({"name": app, "namespace": "default"});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"selector": {"matchLabels": {"app": app}}, "template": template}})
}

/// One of a Deployment's pods, as its ReplicaSet would make it.
pub fn pod(deployment: &Value, index: usize) -> Value {
    let (app, mut pod) = (nodes::name_of(deployment), deployment["spec"]["template"].clone());
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-5d8f7c"), "uid": app, "controller": true});
    let metadata = json!({"name": format!("{app}-5d8f7c-{index}"), "labels": {"pod-template-hash": "5d8f7c"}, "ownerReferences": [owner]});
    merge(&mut pod, json!({"metadata": metadata}));
    pod
}
