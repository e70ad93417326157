//! A cluster full of Nodes, and what the measurements do to it.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use nodevouch_harness::client::{Answer, metric};
use nodevouch_harness::cluster::{Options, TokenSigning};
use nodevouch_harness::nodes::{NODES, with_labels};
use nodevouch_harness::wait::PATIENCE;
use nodevouch_harness::{Client, Cluster, Controller, in_parallel, until};
use serde_json::{Value, json};

use super::fixtures::{self, name};
use super::timed;

pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// A floor patches as the controller does.
pub const QUERY: &str = "?fieldValidation=Ignore";

pub struct Fleet {
    pub cluster: Cluster,
    pub count: usize,
    /// Each node's agent's.
    pub tokens: Vec<String>,
    /// Each Node, with only its name and its UID.
    pub identities: Vec<Value>,
    /// How often a floor is measured.
    pub rounds: usize,
}

impl Fleet {
    /// The admission policy is installed, with these values of the chart.
    pub fn start(count: usize, rounds: usize, values: &[&str]) -> Self {
        let cluster = Cluster::start_with(Options { token_signing: TokenSigning::Rs256, ..Options::default() });
        let (mut tokens, mut identities) = (Vec::new(), Vec::new());
        timed(&format!("Making {count} Nodes, each with an agent's pod and token"), || {
            identities = in_parallel(count, |index| {
                let uid = cluster.admin.post(NODES, &fixtures::node(index)).ok()["metadata"]["uid"].take();
                json!({"metadata": {"name": name(index), "uid": uid}})
            });
            let account = (nodevouch_harness::NAMESPACE, nodevouch_harness::nodes::AGENT);
            tokens = in_parallel(count, |index| cluster.pod_token(&cluster.admin, &name(index), account, "nodevouch"));
        });
        cluster.confine(values);
        Self { cluster, count, tokens, identities, rounds }
    }

    /// Gives the client of the agent with an index. Each has a connection of its own, as a real agent does.
    pub fn agents(&self, controller: &Controller) -> impl Fn(usize) -> Client + Sync + use<'_> {
        let (url, bundle, tokens) = (controller.url(), self.cluster.bundle(), &self.tokens);
        move |index| Client::new(&url, &bundle, None).with_token(&tokens[index])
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

pub fn until_planned(controller: Controller) -> Controller {
    // This is timed, and `until` would pause for up to 200 ms between two looks.
    let start = Instant::now();
    loop {
        let page = (controller.admin.get("/readyz").status == 200).then(|| controller.admin.get("/metrics").text);
        let value = |name| metric(page.as_deref()?, name, &[]);
        if [value("nodevouch_leader"), value("nodevouch_queue_depth")] == [Some(1.0), Some(0.0)] {
            break;
        }
        assert!(start.elapsed() < PATIENCE, "not every Node was planned");
        std::thread::sleep(Duration::from_millis(25));
    }
    controller
}

/// The writes of a large cluster take longer than one wait allows.
pub fn until_labelled(controller: &Controller) {
    let depth = || controller.metric("queue_depth", &[]);
    while let before @ 1.0.. = depth() {
        // Metrics take the controller time for each node.
        std::thread::sleep(Duration::from_secs_f64((before / 1000.0).min(3.0)));
        until("the queue is shorter", || depth() < before);
    }
}

/// Lists in pages of 500, as kubectl does, and parses nothing.
pub fn bare_list(client: &Client, path: &str, accept: &str) {
    // In JSON and protobuf alike, the token for the next page is base64 that starts so.
    const TOKEN: &[u8] = b"eyJ2IjoibWV0YS5rOHMuaW8v";
    let mut next = String::new();
    loop {
        let page = client.bytes(&format!("{path}?limit=500&continue={next}"), accept);
        assert!(page.len() > 1000, "{}", String::from_utf8_lossy(&page));
        // It comes before the items, but after them for a custom resource.
        let ends = [&page[..1000], &page[page.len() - 1000..]];
        let token = |end: &'_ [u8]| {
            let rest = &end[end.windows(TOKEN.len()).position(|window| window == TOKEN)?..];
            let base64 = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
            Some(base64.copied().map(char::from).collect())
        };
        let Some(token) = ends.into_iter().find_map(token) else { return };
        next = token;
    }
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
