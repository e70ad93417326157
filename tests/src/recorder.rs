//! Records every change to every Node's labels, across restarts of the API server.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::client::Client;
use crate::nodes::{Labels, NODES, labels_of, name_of};
use crate::{Cluster, until};

#[derive(Clone, Debug)]
pub struct Change {
    pub node: String,
    pub uid: String,
    pub key: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub at: Instant,
}

#[derive(Default)]
struct State {
    /// By UID.
    labels: BTreeMap<String, Labels>,
    changes: Vec<Change>,
    version: u64,
}

impl State {
    /// A Node's labels at its creation are no change.
    fn see(&mut self, node: &Value) {
        let (uid, new) = (node["metadata"]["uid"].as_str().unwrap().to_owned(), labels_of(node));
        let old = self.labels.insert(uid.clone(), new.clone()).unwrap_or_else(|| new.clone());
        let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
        for key in keys.filter(|key| old.get(*key) != new.get(*key)) {
            let (from, to) = (old.get(key).cloned(), new.get(key).cloned());
            self.changes.push(Change {
                node: name_of(node).to_owned(),
                uid: uid.clone(),
                key: key.clone(),
                from,
                to,
                at: Instant::now(),
            });
        }
        self.version = self.version.max(version(node));
    }

    fn list(&mut self, list: &Value) {
        list["items"].as_array().into_iter().flatten().for_each(|node| self.see(node));
        self.version = self.version.max(version(list));
    }
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or(0)
}

pub struct Recorder {
    client: Client,
    state: Arc<Mutex<State>>,
}

impl Recorder {
    pub fn start(cluster: &Cluster) -> Self {
        let (client, state) = (cluster.admin.clone(), Arc::new(Mutex::new(State::default())));
        state.lock().unwrap().list(&client.get(NODES).ok());
        let (watcher, weak) = (client.clone(), Arc::downgrade(&state));
        std::thread::spawn(move || {
            while watch(&watcher, &weak).is_some() {
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        Self { client, state }
    }

    /// Those that have arrived.
    pub fn so_far(&self) -> Vec<Change> {
        self.state.lock().unwrap().changes.clone()
    }

    /// Every change up to now.
    pub fn changes(&self) -> Vec<Change> {
        let newest = self.client.items(NODES).iter().map(version).max().unwrap_or(0);
        until("the recorder has caught up", || self.state.lock().unwrap().version >= newest);
        self.so_far()
    }

    /// Every change but those of [`Cluster::flush`], as `node key from->to`.
    pub fn lines(&self) -> Vec<String> {
        let text = |value: Option<String>| value.unwrap_or("-".to_owned());
        let changes = self.changes().into_iter().filter(|change| change.key != "nodevouch.io/probe");
        changes
            .map(|change| format!("{} {} {}->{}", change.node, change.key, text(change.from), text(change.to)))
            .collect()
    }
}

/// None once the recorder has been dropped.
fn watch(client: &Client, state: &Weak<Mutex<State>>) -> Option<()> {
    let from = state.upgrade()?.lock().unwrap().version;
    let Some(stream) = client.stream(&format!("{NODES}?watch=true&resourceVersion={from}&timeoutSeconds=20")) else {
        return Some(());
    };
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        let event: Value = serde_json::from_str(&line).unwrap_or_default();
        match event["type"].as_str() {
            // A restarted API server has no history. The list still shows any change that has lasted.
            Some("ERROR") => state.upgrade()?.lock().unwrap().list(&client.get(NODES).json()),
            Some(_) => state.upgrade()?.lock().unwrap().see(&event["object"]),
            None => {}
        }
    }
    Some(())
}
