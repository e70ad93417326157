//! A cluster full of Nodes, and what the measurements do to it.

use std::io::{BufRead, BufReader};
use std::time::Instant;

use nodevouch_harness::client::Answer;
use nodevouch_harness::cluster::Options;
use nodevouch_harness::nodes::{NODES, with_labels};
use nodevouch_harness::{Cluster, in_parallel};
use serde_json::{Value, json};

use super::fixtures::{self, name};
use super::timed;

pub struct Fleet {
    pub cluster: Cluster,
    pub count: usize,
    /// Each node's agent's.
    pub tokens: Vec<String>,
}

impl Fleet {
    pub fn start(count: usize) -> Self {
        let cluster = Cluster::bare(&Options { rsa_tokens: true, ..Options::default() }).with_nodevouch();
        let mut tokens = Vec::new();
        timed(&format!("Making {count} Nodes, each with an agent's pod and token"), || {
            in_parallel(count, |index| succeeded(&cluster.admin.post(NODES, &fixtures::node(index))));
            let account = (nodevouch_harness::NAMESPACE, nodevouch_harness::nodes::AGENT);
            tokens = in_parallel(count, |index| cluster.pod_token(&cluster.admin, &name(index), account, "nodevouch"));
        });
        Self { cluster, count, tokens }
    }

    /// The writes that the API server has counted to all that the controller could write, but for its Lease.
    pub fn writes(&self) -> f64 {
        let resources = ["nodes", "nodereports", "nodelabelrules", "configmaps", "secrets", "events"];
        resources.map(|resource| self.cluster.writes(resource)).iter().sum::<u64>() as f64
    }
}

#[track_caller]
pub fn succeeded(answer: &Answer) {
    assert!((200..300).contains(&answer.status), "{} {}", answer.status, answer.text);
}

/// Removes a label, and gives the milliseconds from sending that until a watch shows it back.
pub fn repair(cluster: &Cluster, node: &str, key: &str) -> f64 {
    let query = format!("{NODES}?watch=true&fieldSelector=metadata.name%3D{node}&timeoutSeconds=120");
    let version = |node: &Value| node["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    let mut events = BufReader::new(cluster.admin.stream(&format!("{query}&resourceVersion=0")).unwrap()).lines();
    events.next();
    let start = Instant::now();
    let broken = version(&cluster.admin.merge(&format!("{NODES}/{node}"), &with_labels(json!({key: null}))).ok());
    let mut nodes = events.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["object"].take());
    nodes.find(|node| version(node) > broken && node["metadata"]["labels"][key].is_string()).expect("it is repaired");
    start.elapsed().as_secs_f64() * 1000.0
}
