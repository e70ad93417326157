//! A cluster in which kubelets get their credentials as in kubeadm's, and the requests for them.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::join::{self, KEYS, KUBELET_SIGNER, OWN_SIGNER, PROOF, REFUSED, REPLY};
use rcgen::CertificateParams;
use serde_json::{Value, json};

use crate::certificates::{client, new_key};
use crate::cluster::helm;
use crate::nodes::name_of;
use crate::pretend_tpm::PretendTpm;
use crate::process::output;
use crate::programs::program;
use crate::{Client, Cluster, NAMESPACE, repository, until, until_equal};

pub const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
pub const KUBEADM_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
pub const GUARD: &str = "join.guard=true";
/// The chart's values for joining by TPM, with the guard.
pub const JOIN: [&str; 3] =
    [GUARD, "join.enabled=true", r"controller.nodeSelector.node-role\.kubernetes\.io/control-plane="];
pub const FLAGS: [&str; 2] = ["--join-guard", "--join"];

impl Cluster {
    /// With kubeadm's bindings, the chart's rights and policies for these values, and kube-controller-manager's approver
    /// and signer under their own account.
    pub fn for_joining(values: &[&str]) -> Self {
        let mut cluster = Self::start_for_policies();
        cluster.kubeadm_init("bootstrap-token");
        cluster.apply_yaml(&cluster.join_objects(values));
        cluster.until_guarded(true);
        cluster.start_signer(&["--controllers=csrapproving,csrsigning"]);
        cluster
    }

    pub fn join_objects(&self, values: &[&str]) -> String {
        let mut helm = helm(&["template", "nodevouch", "--kube-version", self.version, "--namespace", NAMESPACE]);
        helm.arg("--show-only=templates/join.yaml").arg(repository("deploy/chart"));
        output(helm.args(values.iter().map(|value| format!("--set={value}"))), "").ok()
    }

    /// Starts kube-controller-manager with the cluster's CA.
    pub fn start_signer(&mut self, args: &[&str]) {
        let certificate = format!("--cluster-signing-cert-file={}", self.folder.path("ca.crt").display());
        let key = format!("--cluster-signing-key-file={}", self.folder.write("ca.key", self.ca.key_pem()));
        let own = [&certificate, &key, "--use-service-account-credentials"];
        self.start_component("kube-controller-manager", &[&own, args].concat());
    }

    pub fn until_guarded(&self, is_guarded: bool) {
        let mut probe = self.admin.post(REQUESTS, &request("probe", &subject("probe"))).ok();
        probe["status"] = json!({"conditions": [{"type": "Approved", "status": "True"}]});
        let approver =
            self.admin.with_header("impersonate-user", "system:serviceaccount:kube-system:certificate-controller");
        let approve = || {
            approver.send(
                "PUT",
                &format!("{REQUESTS}/probe/approval?dryRun=All"),
                "application/json",
                probe.to_string(),
            )
        };
        until_equal(|| approve().text.contains("has not cleared"), is_guarded);
        self.admin.delete(&format!("{REQUESTS}/probe")).ok();
    }

    /// A new bootstrap token, which can already send requests.
    pub fn bootstrap_token(&self, group: &str) -> String {
        let [id, secret] =
            [6, 16].map(|length| std::iter::repeat_with(fastrand::lowercase).take(length).collect::<String>());
        let data = json!({"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true", "auth-extra-groups": group});
        let object = json!({"metadata": {"name": format!("bootstrap-token-{id}")}, "type": "bootstrap.kubernetes.io/token", "stringData": data});
        self.admin.post("/api/v1/namespaces/kube-system/secrets", &object).ok();
        let token = format!("{id}.{secret}");
        until_equal(|| self.admin.with_token(&token).get(&format!("{REQUESTS}/none")).status, 404);
        token
    }

    /// It writes `join.conf`.
    pub fn join_command(&self, token: &str, tpm: &str) -> Command {
        let mut join = program("nodevouch-agent");
        join.args([
            "join",
            "--server",
            &self.url,
            "--tpm",
            tpm,
            "--token-file",
            &self.folder.write("join-token", token),
        ]);
        join.arg("--ca-file").arg(self.folder.path("ca.crt")).arg("--output").arg(self.folder.path("join.conf"));
        join
    }

    /// Waits for what becomes of a request: `signed`, `waits`, or why it is refused.
    pub fn outcome(&self, name: &str) -> String {
        let mut outcome = None;
        until(&format!("the request {name} is signed, is refused or waits"), || {
            let object = self.admin.get(&format!("{REQUESTS}/{name}")).ok();
            let waits = || self.events(name).iter().any(|event| event.starts_with("ClientCertificatePending"));
            let signed = object["status"]["certificate"].as_str().map(|_| "signed");
            outcome = signed
                .or(object["metadata"]["annotations"][REFUSED].as_str())
                .or_else(|| waits().then_some("waits"))
                .map(str::to_owned);
            outcome.is_some()
        });
        outcome.unwrap()
    }
}

pub fn subject(node: &str) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = client("system:nodes", &format!("system:node:{node}")).distinguished_name;
    parameters
}

pub fn pem(parameters: &CertificateParams) -> String {
    parameters.serialize_request(&new_key()).unwrap().pem().unwrap()
}

/// For a kubelet's client certificate.
pub fn request(name: &str, parameters: &CertificateParams) -> Value {
    let spec = json!({
        "signerName": KUBELET_SIGNER, "usages": ["digital signature", "client auth"], "expirationSeconds": 3600,
        "request": BASE64_STANDARD.encode(pem(parameters)),
    });
    json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name}, "spec": spec})
}

pub fn serving_request(name: &str, parameters: &CertificateParams) -> Value {
    let mut request = request(name, parameters);
    request["spec"]["signerName"] = json!("kubernetes.io/kubelet-serving");
    request["spec"]["usages"][1] = json!("server auth");
    request["spec"]["expirationSeconds"].take();
    request
}

impl PretendTpm {
    pub fn question(&self, name: &str) -> Value {
        let mut question = request(name, &CertificateParams::default());
        question["spec"]["signerName"] = json!(OWN_SIGNER);
        question["metadata"]["annotations"] = json!({KEYS: self.challenge_request().to_string()});
        question
    }

    /// Sends a question, and gives the ticket in its reply.
    pub fn ask(&self, host: &Client, name: &str) -> String {
        host.post(REQUESTS, &self.question(name)).ok();
        let mut ticket = None;
        until("the question has a reply", || {
            ticket = ticket_in(&host.get(&format!("{REQUESTS}/{name}")).ok());
            ticket.is_some()
        });
        ticket.unwrap()
    }

    /// The request, with the proof of a challenge for this Node's name.
    pub fn answer(&self, mut request: Value, node: &str, ticket: &str) -> Value {
        let pem = BASE64_STANDARD.decode(request["spec"]["request"].as_str().unwrap()).unwrap();
        let proof = self.prove(&format!("join 1\n{node}"), ticket, &join::message(name_of(&request), &pem));
        request["metadata"]["annotations"] = json!({PROOF: proof});
        request
    }
}

pub fn ticket_in(question: &Value) -> Option<String> {
    let reply: Value = serde_json::from_str(question["metadata"]["annotations"][REPLY].as_str()?).unwrap();
    reply["challenge"]["ticket"].as_str().map(str::to_owned)
}
