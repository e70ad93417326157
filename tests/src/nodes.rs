//! Nodes, their pods and their tokens.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::client::Client;
use crate::cluster::{Cluster, request_token};
use crate::{NAMESPACE, until, until_equal};

pub const AGENT: &str = "nodevouch-agent";
pub const NODES: &str = "/api/v1/nodes";
pub const REPORTS: &str = "/apis/nodevouch.io/v1/nodereports";
pub const RULES: &str = "/apis/nodevouch.io/v1/nodelabelrules";
pub const MACHINES: &str = "/apis/nodevouch.io/v1/nodemachines";
pub const OWNED_KEYS: &str = "/api/v1/namespaces/nodevouch/configmaps/nodevouch-owned-keys";

pub type Labels = BTreeMap<String, String>;

/// A Ready worker, with a merge patch over it.
pub fn node(name: &str, patch: Value) -> Value {
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "250"});
    let hostname = nodevouch_api::syntax::LabelValue::new(name);
    let host = 1 + name.bytes().fold(0_u32, |sum, byte| (sum * 31 + u32::from(byte)) % 250);
    let mut node = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": hostname, "kubernetes.io/os": "linux"}},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": format!("192.0.2.{host}")}],
            "capacity": room, "allocatable": room,
        },
    });
    merge(&mut node, patch);
    node
}

/// The patch that marks a control plane as kubeadm does.
pub fn kubeadm_marks() -> Value {
    let role = "node-role.kubernetes.io/control-plane";
    let labels = json!({role: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""});
    json!({"metadata": {"labels": labels}, "spec": {"taints": [{"key": role, "effect": "NoSchedule"}]}})
}

/// The patch that marks a master as Kubernetes 1.5 did.
pub fn legacy_marks() -> Value {
    let taints = json!([{"key": "dedicated", "value": "master", "effect": "NoSchedule"}]).to_string();
    json!({"metadata": {"annotations": {"scheduler.alpha.kubernetes.io/taints": taints}}})
}

pub fn with_labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// RFC 7386.
pub fn merge(target: &mut Value, patch: Value) {
    match (target.as_object_mut(), patch) {
        (Some(fields), Value::Object(patch)) => patch.into_iter().for_each(|(key, value)| match value {
            Value::Null => drop(fields.remove(&key)),
            value => merge(fields.entry(key).or_insert(json!({})), value),
        }),
        (_, patch) => *target = patch,
    }
}

pub fn labels_of(node: &Value) -> Labels {
    serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn rule(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "nodevouch.io/v1", "kind": "NodeLabelRule", "metadata": {"name": name}, "spec": spec})
}

impl Cluster {
    /// A client with a kubelet's real identity.
    pub fn kubelet(&self, name: &str) -> Client {
        Client::new(&self.url, &self.ca.pem(), Some(&self.ca.kubelet(name)))
    }

    /// Made by the administrator, so with any labels.
    pub fn add_node(&self, name: &str, patch: Value) -> Value {
        self.admin.post(NODES, &node(name, patch)).ok()
    }

    /// A worker that has registered itself. Gives its agent's token.
    pub fn join(&self, name: &str) -> String {
        self.kubelet(name).post(NODES, &node(name, json!({}))).ok();
        self.agent_token(name)
    }

    /// The token of a new agent pod, as that node's kubelet gets it.
    pub fn agent_token(&self, node: &str) -> String {
        self.pod_token(&self.kubelet(node), node, (NAMESPACE, AGENT), "nodevouch")
    }

    /// Binds a new pod of this namespace and account to a node, and has `asker` get its token.
    pub fn pod_token(&self, asker: &Client, node: &str, (namespace, account): (&str, &str), audience: &str) -> String {
        let volume = json!({"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token", "audience": audience}}]}});
        let spec = json!({"nodeName": node, "serviceAccountName": account, "automountServiceAccountToken": false, "volumes": [volume], "containers": [{"name": "agent", "image": "none"}]});
        let pod = json!({"metadata": {"name": format!("agent-{:016x}", fastrand::u64(..))}, "spec": spec});
        let pod = self.admin.post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).ok();
        let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": name_of(&pod), "uid": pod["metadata"]["uid"]});
        let uid = self.admin.get(&format!("{NODES}/{node}")).json()["metadata"]["uid"].as_str().map(str::to_owned);
        let mut token = None;
        // The API server learns of the pod and of the Node through caches of its own.
        until("the token is issued", || {
            token = request_token(asker, namespace, account, json!({"audiences": [audience], "boundObjectRef": bound}));
            token.as_ref().is_some_and(|token| {
                claims(token)["kubernetes.io"].get("node").is_none_or(|node| node["uid"].as_str() == uid.as_deref())
            })
        });
        token.unwrap()
    }

    pub fn node(&self, name: &str) -> Value {
        self.admin.get(&format!("{NODES}/{name}")).ok()
    }

    pub fn patch_node(&self, name: &str, patch: Value) {
        self.admin.merge(&format!("{NODES}/{name}"), &patch).ok();
    }

    /// `-` if it is absent.
    pub fn label(&self, node: &str, key: &str) -> String {
        self.node(node)["metadata"]["labels"][key].as_str().unwrap_or("-").to_owned()
    }

    #[track_caller]
    pub fn until_label(&self, node: &str, key: &str, value: &str) {
        until_equal(|| self.label(node, key), value);
    }

    pub fn all_labels(&self) -> BTreeMap<String, Labels> {
        self.admin.items(NODES).iter().map(|node| (name_of(node).to_owned(), labels_of(node))).collect()
    }

    /// How many Nodes a label selector finds.
    pub fn count(&self, selector: &str) -> usize {
        self.admin.items(&format!("{NODES}?labelSelector={}", selector.replace('=', "%3D"))).len()
    }

    /// Applies a rule, waits for its status, and gives the reason of its `Accepted` condition.
    pub fn apply_rule(&self, name: &str, spec: Value) -> String {
        let generation = self.admin.apply(&rule(name, spec)).ok()["metadata"]["generation"].clone();
        until_equal(|| self.rule_status(name)["observedGeneration"].clone(), generation);
        self.rule_status(name)["conditions"][0]["reason"].as_str().unwrap().to_owned()
    }

    pub fn apply_machine(&self, name: &str, spec: Value) {
        let machine =
            json!({"apiVersion": "nodevouch.io/v1", "kind": "NodeMachine", "metadata": {"name": name}, "spec": spec});
        self.admin.apply(&machine).ok();
    }

    /// The stored list of owned labels, or nothing.
    pub fn owned_keys(&self) -> String {
        self.admin.get(OWNED_KEYS).json()["data"]["keys.json"].as_str().unwrap_or_default().to_owned()
    }

    pub fn rule_status(&self, name: &str) -> Value {
        self.admin.get(&format!("{RULES}/{name}")).ok()["status"].take()
    }
}

/// Before Kubernetes 1.30, only the time shows which Node a token was for, and that is in whole seconds.
pub fn until_older_than_a_new_node(token: &str) {
    let issued = claims(token)["iat"].as_i64().unwrap();
    until("the second is over", || time::OffsetDateTime::now_utc().unix_timestamp() > issued);
}

pub fn claims(token: &str) -> Value {
    use base64::Engine;
    serde_json::from_slice(&base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap())
        .unwrap()
}

impl Cluster {
    /// Has an admission webhook that cannot be reached refuse every update of one Node. Gives what ends that.
    pub fn refuse_writes_to(&self, node: &str) -> impl FnOnce() + use<> {
        let webhook = json!({
            "name": "refuse.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://127.0.0.1:{}", crate::process::free_port())},
            "objectSelector": {"matchLabels": {"kubernetes.io/hostname": node}},
            "rules": [{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"]}],
        });
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "refuse"}, "webhooks": [webhook]});
        let (admin, probe) = (self.admin.clone(), format!("{NODES}/{node}?dryRun=All"));
        admin.apply(&object).ok();
        until_equal(|| admin.merge(&probe, &with_labels(json!({"probe": ""}))).status, 500);
        move || {
            admin.delete(&crate::client::path_of(&object)).ok();
            until_equal(|| admin.merge(&probe, &with_labels(json!({"probe": ""}))).status, 200);
        }
    }
}
