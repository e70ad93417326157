//! Admission that gets in the controller's way, and the chart's own policy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_process::pem;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::client::{Client, path_of};
use crate::cluster::{Options, helm};
use crate::nodes::{NODES, with_labels};
use crate::process::output;
use crate::tools::{KUBERNETES, default_version};
use crate::{Cluster, NAMESPACE, repository, until};

const API: &str = "admissionregistration.k8s.io/v1";
const IS_CONTROLLER: &str = "request.userInfo.username.endsWith(':nodevouch-controller')";

fn node_updates() -> Value {
    json!([{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"]}])
}

/// The oldest version has no admission policies.
fn has_policies(version: &str) -> bool {
    version != KUBERNETES[2]
}

impl Options {
    pub fn for_policies() -> Self {
        let version = if has_policies(default_version()) { default_version() } else { KUBERNETES[1] };
        Self { version, ..Self::default() }
    }
}

impl Cluster {
    pub fn start_for_policies() -> Self {
        Self::start_with(Options::for_policies())
    }

    /// A client with the controller's own token.
    pub fn as_controller(&self) -> Client {
        self.admin.with_token(&self.token(NAMESPACE, "nodevouch-controller", &[]))
    }

    /// Waits until admission is in force: until the controller's patch of a scratch Node is or is not `refused`.
    fn until_admission(&self, patch: &Value, refused: bool) {
        let (client, path) = (self.as_controller(), format!("{NODES}/admission-probe"));
        self.add_node("admission-probe", json!({}));
        until("admission is in force", || {
            (client.merge(&format!("{path}?dryRun=All"), patch).status != 200) == refused
        });
        self.admin.delete(&path).ok();
    }

    /// Applies the chart's RBAC and policies for these values.
    pub fn confine(&self, values: &[&str]) {
        let mut helm = helm(&["template", "nodevouch", "--kube-version", self.version, "--namespace", NAMESPACE]);
        helm.args(["--show-only=templates/rbac.yaml", "--show-only=templates/policy.yaml"]);
        helm.arg(repository("deploy/chart")).args(values.iter().map(|value| format!("--set={value}")));
        self.apply_yaml(&output(&mut helm, "").ok());
        self.until_admission(&json!({"metadata": {"finalizers": ["example.com/x"]}}), true);
    }

    /// As [`Self::confine`], but with the RBAC alone on a version that has no policies.
    pub fn confine_if_possible(&self, values: &[&str]) {
        if has_policies(self.version) { self.confine(values) } else { self.apply_rbac(NAMESPACE, values) }
    }

    /// Denies the controller every update of a Node for which this CEL expression is false. Gives what ends that.
    pub fn allow_only(&self, expression: &str) -> impl FnOnce() + use<> {
        let spec = json!({
            "matchConstraints": {"resourceRules": node_updates()},
            "matchConditions": [{"name": "controller", "expression": IS_CONTROLLER}],
            "validations": [
                {"expression": expression, "message": "the provider says no"},
                {"expression": "!('probe' in object.metadata.labels)"},
            ],
        });
        let object = |kind, spec| json!({"apiVersion": API, "kind": kind, "metadata": {"name": "deny"}, "spec": spec});
        let binding =
            object("ValidatingAdmissionPolicyBinding", json!({"policyName": "deny", "validationActions": ["Deny"]}));
        self.admin.apply(&object("ValidatingAdmissionPolicy", spec)).ok();
        self.admin.apply(&binding).ok();
        self.until_admission(&with_labels(json!({"probe": ""})), true);
        let admin = self.admin.clone();
        move || drop(admin.delete(&path_of(&binding)).ok())
    }

    /// Has a webhook put back the spec of every Node that the controller updates. Gives what ends that.
    pub fn undo_spec_changes(&self) -> impl FnOnce() + use<> {
        let identity = self.ca.server(&["127.0.0.1"]);
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(pem::provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![certificate], key);
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("https://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().flatten().filter_map(|stream| answer(&config, stream)).count());

        let webhook = json!({
            "name": "undo.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(self.ca.pem())},
            "matchConditions": [{"name": "controller", "expression": IS_CONTROLLER}],
            "rules": node_updates(),
        });
        let kind = "MutatingWebhookConfiguration";
        let object = json!({"apiVersion": API, "kind": kind, "metadata": {"name": "undo"}, "webhooks": [webhook]});
        self.admin.apply(&object).ok();
        self.until_admission(&with_labels(json!({"probe": ""})), true);
        let admin = self.admin.clone();
        move || drop(admin.delete(&path_of(&object)).ok())
    }
}

/// Answers one AdmissionReview. It refuses the label `probe`, which shows that the webhook is in force.
fn answer(config: &Arc<rustls::ServerConfig>, stream: TcpStream) -> Option<()> {
    let connection = rustls::ServerConnection::new(Arc::clone(config)).ok()?;
    let mut reader = BufReader::new(rustls::StreamOwned::new(connection, stream));
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())?;
    let review: Value = serde_json::from_reader(reader.by_ref().take(length)).ok()?;
    let request = &review["request"];
    let patch = json!([{"op": "replace", "path": "/spec", "value": request["oldObject"]["spec"]}]);
    let response = json!({
        "uid": request["uid"], "allowed": request["object"]["metadata"]["labels"]["probe"].is_null(),
        "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
    write!(reader.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok()?;
    reader.get_mut().flush().ok()
}
