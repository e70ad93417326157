//! Undoes all that a test has stored. It writes to etcd itself, past finalizers and admission, and the API server's
//! caches follow as they would follow a second API server.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::client::{Client, path_of};
use crate::servers::Servers;
use crate::{until, until_equal};

const CRDS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/";
const POLICIES: [&str; 2] = ["/registry/validatingadmissionpolicies/", "/registry/validatingadmissionpolicybindings/"];
const RBAC: [&str; 4] =
    ["/registry/clusterroles/", "/registry/clusterrolebindings/", "/registry/roles/", "/registry/rolebindings/"];
/// Nothing here tells when the API server has let go of one of these.
const LINGERING: [&str; 4] = [
    "/registry/validatingwebhookconfigurations/",
    "/registry/mutatingwebhookconfigurations/",
    "/registry/flowschemas/",
    "/registry/prioritylevelconfigurations/",
];
const API_SERVERS_OWN_LEASE: &str = "/registry/leases/kube-system/apiserver-";
/// The API server can be ready before it has made these.
const MADE_LATE: [&str; 4] = [
    "/api/v1/namespaces/kube-public",
    "/api/v1/namespaces/kube-node-lease",
    "/api/v1/namespaces/default/services/kubernetes",
    "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
];
/// etcd's limit for one transaction.
const MAX_OPERATIONS: usize = 128;

struct Stored {
    revision: Value,
    /// In base64.
    value: Value,
}

/// What etcd held before the first test, by key.
pub struct CleanState(BTreeMap<String, Stored>);

fn read(etcd: &Client, keys_only: bool) -> BTreeMap<String, Stored> {
    let [key, range_end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
    let mut answer =
        etcd.post("/v3/kv/range", &json!({"key": key, "range_end": range_end, "keys_only": keys_only})).ok();
    let mut stored = BTreeMap::new();
    for pair in answer["kvs"].as_array_mut().unwrap() {
        let key = String::from_utf8(BASE64_STANDARD.decode(pair["key"].as_str().unwrap()).unwrap()).unwrap();
        if !key.starts_with(API_SERVERS_OWN_LEASE) {
            stored.insert(key, Stored { revision: pair["mod_revision"].take(), value: pair["value"].take() });
        }
    }
    stored
}

fn has_any(keys: &[String], prefixes: &[&str]) -> bool {
    keys.iter().any(|key| prefixes.iter().any(|prefix| key.starts_with(prefix)))
}

fn group_of_crd(key: &str) -> Option<&str> {
    key.strip_prefix(CRDS)?.split_once('.').map(|(_plural, group)| group)
}

impl CleanState {
    pub fn of(servers: &Servers) -> Self {
        for path in MADE_LATE {
            until_equal(|| servers.admin.get(path).status, 200);
        }
        let is_established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
        until("each CRD has its last status", || {
            let crds = servers.admin.items("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
            crds.iter().all(|crd| crd["status"]["conditions"].as_array().into_iter().flatten().any(is_established))
        });
        Self(read(&servers.etcd_client, false))
    }

    /// False if the test has changed something that a running API server might not forget.
    pub fn restore(&mut self, servers: &Servers) -> bool {
        let now = read(&servers.etcd_client, true);
        let added: Vec<_> = now.keys().filter(|key| !self.0.contains_key(*key)).cloned().collect();
        let is_changed = |key: &&String| now.get(*key).is_none_or(|now| now.revision != self.0[*key].revision);
        let changed: Vec<_> = self.0.keys().filter(is_changed).cloned().collect();
        let touched = [&added[..], &changed[..]].concat();
        let groups: Vec<_> = touched.iter().filter_map(|key| group_of_crd(key)).collect();
        let has_touched_own_crds = self.0.keys().filter_map(|key| group_of_crd(key)).any(|own| groups.contains(&own));
        if has_touched_own_crds || has_any(&added, &LINGERING) {
            return false;
        }

        self.write_back(&servers.etcd_client, &touched);
        for group in groups {
            until("the CRD is no longer served", || servers.admin.get(&format!("/apis/{group}")).status == 404);
        }
        if has_any(&touched, &RBAC) {
            until_rbac_has_caught_up(&servers.admin);
        }
        if has_any(&touched, &POLICIES) {
            until_policies_have_caught_up(&servers.admin);
        }
        true
    }

    fn write_back(&mut self, etcd: &Client, keys: &[String]) {
        for keys in keys.chunks(MAX_OPERATIONS) {
            let operation = |key: &String| match self.0.get(key) {
                Some(clean) => json!({"request_put": {"key": BASE64_STANDARD.encode(key), "value": clean.value}}),
                None => json!({"request_delete_range": {"key": BASE64_STANDARD.encode(key)}}),
            };
            let answer =
                etcd.post("/v3/kv/txn", &json!({"success": keys.iter().map(operation).collect::<Vec<_>>()})).ok();
            for key in keys {
                if let Some(clean) = self.0.get_mut(key) {
                    clean.revision = answer["header"]["revision"].clone();
                }
            }
        }
    }
}

/// A cache takes changes in order. So once a new object is in force, so is every earlier change to its kind.
fn until_in_force(admin: &Client, markers: &[Value], is_in_force: impl FnMut() -> bool) {
    for marker in markers {
        admin.apply(marker).ok();
    }
    until("the API server has caught up with the reset", is_in_force);
    for marker in markers {
        admin.delete(&path_of(marker)).ok();
    }
}

fn marker_name() -> String {
    format!("marker-{:016x}", fastrand::u64(..))
}

fn until_rbac_has_caught_up(admin: &Client) {
    let (name, version) = (marker_name(), "rbac.authorization.k8s.io/v1");
    let role_and_binding = |kind: &str, metadata: Value| {
        // Each role gives its own kind as a verb.
        let rules = json!([{"apiGroups": [""], "resources": ["markers"], "verbs": [kind]}]);
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
        [
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": role, "subjects": [{"kind": "User", "name": name}],
            }),
        ]
    };
    let markers = [
        role_and_binding("ClusterRole", json!({"name": name})),
        role_and_binding("Role", json!({"name": name, "namespace": "default"})),
    ];
    let is_allowed = |verb: &str| {
        let action = json!({"namespace": "default", "resource": "markers", "verb": verb});
        let review = json!({"spec": {"user": name, "resourceAttributes": action}});
        admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).ok()["status"]["allowed"] == true
    };
    until_in_force(admin, &markers.concat(), || is_allowed("ClusterRole") && is_allowed("Role"));
}

fn until_policies_have_caught_up(admin: &Client) {
    let (name, version) = (marker_name(), "admissionregistration.k8s.io/v1");
    let object = |kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rule = json!({
        "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"],
        "resources": ["configmaps"], "resourceNames": [name],
    });
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let markers = [
        object("ValidatingAdmissionPolicy", policy),
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ];
    let config_map = json!({"metadata": {"name": name}});
    until_in_force(admin, &markers, || {
        admin.post("/api/v1/namespaces/default/configmaps?dryRun=All", &config_map).status == 422
    });
}
