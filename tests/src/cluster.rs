//! A cluster for one test.

use std::fs::{self, Permissions};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::certificates::{self, Ca};
use crate::client::{Client, metric};
use crate::pool::{Borrowed, Setup};
use crate::process::{Folder, Output, Process, output};
use crate::servers::REQUESTS;
pub use crate::servers::{Options, Servers, TokenSigning};
use crate::{NAMESPACE, objects, repository, tools, until};

/// It is in the API server's certificate, and nowhere else.
pub const API_SERVER_NAME: &str = "control.example.com";

/// No other test uses it at the same time, and it holds nothing of an earlier test's.
pub struct Cluster {
    pub others: Vec<Process>,
    pub(crate) servers: Borrowed,
    pub version: &'static str,
    pub port: u16,
    pub url: String,
    pub ca: Ca,
    pub admin: Client,
    /// The administrator's.
    pub kubeconfig: String,
    /// It starts with `ca.crt` and `admin.kubeconfig`.
    pub folder: Folder,
}

impl Deref for Cluster {
    type Target = Servers;

    fn deref(&self) -> &Servers {
        self.servers.get()
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Servers {
        self.servers.keep_from_other_tests()
    }
}

impl Cluster {
    /// With nodevouch's CRDs and RBAC.
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Self {
        Self::set_up(Setup { options, has_nodevouch: true })
    }

    pub fn bare(options: &Options) -> Self {
        Self::set_up(Setup { options: options.clone(), has_nodevouch: false })
    }

    fn set_up(setup: Setup) -> Self {
        let (version, has_nodevouch) = (setup.options.version, setup.has_nodevouch);
        let servers = Borrowed::take(setup);
        let Servers { port, url, ca, admin, admin_token, .. } = servers.get();
        let user = json!({"token": admin_token});
        let mut cluster = Self {
            others: Vec::new(),
            version,
            port: *port,
            url: url.clone(),
            ca: ca.clone(),
            admin: admin.clone(),
            kubeconfig: String::new(),
            folder: Folder::private(),
            servers,
        };
        cluster.folder.write("ca.crt", cluster.ca.pem());
        cluster.kubeconfig = cluster.write_kubeconfig("admin", &cluster.url, user);
        if cluster.servers.is_new() {
            ["default", "kube-system"].into_iter().for_each(|name| cluster.add_namespace(name));
            if has_nodevouch {
                cluster = cluster.with_nodevouch();
            }
            cluster.servers.remember_as_clean();
        }
        cluster
    }

    /// Applies the committed CRDs and RBAC, so that the controller runs on the chart's own rights and no more.
    pub fn with_nodevouch(self) -> Self {
        self.add_namespace(NAMESPACE);
        self.apply_file("deploy/manifests/rbac.yaml");
        self.apply_crds();
        self
    }

    pub fn apply_crds(&self) {
        self.apply_file("deploy/manifests/crds.yaml");
        for plural in ["nodereports", "nodelabelrules", "nodemachines"] {
            until("the CRD is served", || self.admin.get(&format!("/apis/nodevouch.io/v1/{plural}")).status == 200);
        }
    }

    pub fn apply_file(&self, path: &str) {
        self.apply_yaml(&std::fs::read_to_string(repository(path)).unwrap());
    }

    pub fn apply_yaml(&self, yaml: &str) {
        objects(yaml).iter().for_each(|object| drop(self.admin.apply(object).ok()));
    }

    /// Applies the chart's RBAC as it is for this namespace and these values.
    pub fn apply_rbac(&self, namespace: &str, values: &[&str]) {
        self.add_namespace(namespace);
        let mut helm = helm(&["template", "nodevouch", "--show-only=templates/rbac.yaml", "--namespace", namespace]);
        self.apply_yaml(
            &output(helm.arg(repository("deploy/chart")).args(values.iter().map(|value| format!("--set={value}"))), "")
                .ok(),
        );
    }

    pub fn add_namespace(&self, name: &str) {
        self.admin.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).ok();
        self.add_account(name, "default");
    }

    pub fn add_account(&self, namespace: &str, name: &str) {
        self.admin.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": name}})).ok();
    }

    /// A token that is bound to nothing. With no audience, it is for the API server.
    pub fn token(&self, namespace: &str, account: &str, audiences: &[&str]) -> String {
        request_token(&self.admin, namespace, account, json!({"audiences": audiences})).unwrap()
    }

    pub fn write_kubeconfig(&self, name: &str, server: &str, user: Value) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority-data": BASE64_STANDARD.encode(self.ca.pem())}}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let path = self.folder.write(&format!("{name}.kubeconfig"), config.to_string());
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        path
    }

    pub fn kubeconfig_for(&self, group: &str, user: &str) -> String {
        let identity = self.ca.issue(&certificates::client(group, user));
        let [certificate, key] = [identity.certificate, identity.key].map(|pem| BASE64_STANDARD.encode(pem));
        self.write_kubeconfig(
            &user.replace(':', "-"),
            &self.url,
            json!({"client-certificate-data": certificate, "client-key-data": key}),
        )
    }

    /// Runs kubectl, kubeadm or helm as the administrator.
    pub fn run(&self, program: &str, args: &[&str], input: &str) -> Output {
        let mut command =
            if program == "helm" { helm(&[]) } else { Command::new(tools::kubernetes(self.version, program)) };
        output(command.args(args).env("KUBECONFIG", &self.kubeconfig).env("HOME", self.folder.path("home")), input)
    }

    /// Starts kube-scheduler or kube-controller-manager.
    pub fn start_component(&mut self, program: &str, args: &[&str]) {
        let mut command = Command::new(tools::kubernetes(self.version, program));
        command.args([
            "--kubeconfig",
            &self.kubeconfig,
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]);
        self.others.push(Process::start(command.args(args), &self.folder.path(&format!("{program}.log"))));
    }

    /// The API server's own count of the writes to a resource that were tried in this test, by anyone.
    pub fn writes(&self, resource: &str) -> u64 {
        let (page, resource) = (self.request_counts(), format!(",resource=\"{resource}\""));
        // A verb has no series until it is first used, but a resource that nobody has even read is a mistake.
        assert!(metric(&page, REQUESTS, &[&resource]).is_some(), "no request for{resource}");
        let writes_in = |page: &str| {
            let count = |verb| metric(page, REQUESTS, &[&resource, &format!("verb=\"{verb}\"")]);
            ["POST", "PUT", "PATCH", "APPLY", "DELETE"].into_iter().filter_map(count).sum::<f64>() as u64
        };
        writes_in(&page) - writes_in(self.servers.earlier_request_counts())
    }

    /// Each Event about this object, as `Reason: message`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let events = self.admin.items(&format!("/api/v1/events?fieldSelector=involvedObject.name%3D{name}"));
        events
            .iter()
            .map(|event| format!("{}: {}", event["reason"].as_str().unwrap(), event["message"].as_str().unwrap()))
            .collect()
    }

    #[track_caller]
    pub fn until_event(&self, name: &str, text: &str) {
        until(&format!("{name} has an Event with {text}"), || {
            self.events(name).iter().any(|event| event.contains(text))
        });
    }
}

pub fn helm(args: &[&str]) -> Command {
    let mut command = Command::new(tools::tool("helm"));
    command.args(args).env("KUBECONFIG", "/dev/null");
    command
}

pub fn request_token(client: &Client, namespace: &str, account: &str, mut spec: Value) -> Option<String> {
    // Long enough for a demo that is left up.
    spec["expirationSeconds"] = json!(7 * 24 * 3600);
    let answer =
        client.post(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"), &json!({"spec": spec}));
    answer.json()["status"]["token"].as_str().map(str::to_owned)
}
