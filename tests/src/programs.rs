//! nodevouch's own programs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use nodevouch_api::labels::VERIFIED;
use serde_json::{Value, json};

use crate::certificates::Identity;
use crate::client::{Answer, Client, metric};
use crate::nodes::with_labels;
use crate::pool::User;
use crate::process::{Output, Process, free_port, output};
use crate::{Cluster, NAMESPACE, tools, until};

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// Builds the programs, so that none is ever stale, and gives their folder.
pub fn build() -> &'static PathBuf {
    FOLDER.get_or_init(|| {
        // `cargo xtask test` has just built them, and a namespace with no network could not.
        if std::env::var_os("NODEVOUCH_TEST_BUILT").is_none() {
            assert!(tools::cargo(&["build", "--workspace"]).status().unwrap().success(), "the build failed");
        }
        tools::target_folder().join("debug")
    })
}

/// Has this process run the programs in this folder, in place of the debug build.
pub fn use_folder(folder: PathBuf) {
    FOLDER.set(folder).expect("no program has run yet");
}

pub fn program(name: &str) -> Command {
    let mut command = Command::new(build().join(name));
    command.env("KUBECONFIG", "/dev/null").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// The plugin, with no cluster in reach.
pub fn plugin(args: &[&str], input: impl AsRef<[u8]>) -> Output {
    output(program("kubectl-nodevouch").args(args), input)
}

pub struct Controller {
    pub process: Process,
    /// What [`Cluster::restart`] starts.
    pub command: Command,
    pub port: u16,
    pub admin_port: u16,
    pub admin: Client,
    _user: User,
}

impl Cluster {
    /// A controller that is ready.
    pub fn controller(&self, args: &[&str]) -> Controller {
        self.start_controller(&self.url, NAMESPACE, args).ready()
    }

    /// With its own service account, reaching the API server at `server`.
    pub fn start_controller(&self, server: &str, namespace: &str, args: &[&str]) -> Controller {
        let (port, admin_port) = (free_port(), free_port());
        let user = json!({"token": self.token(namespace, "nodevouch-controller", &[])});
        let mut command = program("nodevouch-controller");
        command.args([
            "--kubeconfig",
            &self.write_kubeconfig(&format!("controller-{port}"), server, user),
            "--namespace",
            namespace,
        ]);
        command.args([format!("--listen=127.0.0.1:{port}"), format!("--admin-listen=127.0.0.1:{admin_port}")]);
        let process = Process::start(
            command.arg("--tls-san=127.0.0.1").args(args),
            &self.folder.path(&format!("nodevouch-controller-{port}.log")),
        );
        Controller {
            process,
            command,
            port,
            admin_port,
            admin: Client::new(&format!("http://127.0.0.1:{admin_port}"), "", None),
            _user: self.servers.user(),
        }
    }

    /// Kills the process if it still runs, and starts another on the same ports.
    pub fn restart(&self, controller: &mut Controller) {
        if controller.process.status().is_none() {
            controller.process.stop(crate::process::Signal::SIGKILL);
        }
        let log = self.folder.path(&format!("nodevouch-controller-{}.log", controller.port));
        controller.process = Process::start(&mut controller.command, &log);
    }

    /// The published bundle, or nothing.
    pub fn bundle(&self) -> String {
        let config_map = self.admin.get(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/nodevouch-ca")).json();
        config_map["data"]["ca.crt"].as_str().unwrap_or_default().to_owned()
    }

    pub fn https(&self, controller: &Controller, identity: Option<&Identity>) -> Client {
        Client::new(&controller.url(), &self.bundle(), identity)
    }

    pub fn report(&self, controller: &Controller, token: &str, report: Value) -> Answer {
        self.https(controller, None).with_token(token).post("/v1/report", &report)
    }

    /// Joins a worker, has it report, and waits until it is verified. Gives its token.
    pub fn join_verified(&self, controller: &Controller, name: &str, report: Value) -> String {
        let token = self.join(name);
        self.report(controller, &token, report).ok();
        self.until_label(name, VERIFIED, "true");
        token
    }

    /// An agent with this token, which trusts the bundle as it is now. The file `agent-ca.crt` holds that.
    pub fn agent(&self, controller: &Controller, token: &str) -> Command {
        let token_file = self.folder.write(&format!("token-{:016x}", fastrand::u64(..)), format!("{token}\n"));
        let mut command = program("nodevouch-agent");
        command.args(["--controller-url", &controller.url(), "--token-file", &token_file]);
        command.args(["--ca-file", &self.folder.write("agent-ca.crt", self.bundle())]);
        command
    }

    pub fn start_agent(&self, name: &str, command: &mut Command) -> Process {
        Process::start(command, &self.folder.path(&format!("nodevouch-agent-{name}.log")))
    }

    /// The plugin, as the administrator.
    pub fn plugin(&self, args: &[&str], input: &str) -> Output {
        output(program("kubectl-nodevouch").env("KUBECONFIG", &self.kubeconfig).args(args), input)
    }

    /// Runs a shell's commands in the cluster's folder, with the administrator's kubectl and the plugin on the PATH.
    pub fn shell(&self, commands: &str) -> Output {
        let folders =
            ["kubectl", "kubeadm"].map(|name| tools::kubernetes(self.version, name).parent().unwrap().to_owned());
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([build().clone()].into_iter().chain(folders).chain(std::env::split_paths(&path)));
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", commands]).current_dir(self.folder.path("")).env("PATH", path.unwrap());
        output(bash.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.folder.path("home")), "")
    }

    /// What `doctor` finds, as JSON.
    pub fn findings(&self) -> String {
        let diagnosis: Value = serde_json::from_str(&self.plugin(&["doctor", "-o", "json"], "").stdout).unwrap();
        diagnosis["findings"].to_string()
    }

    pub fn prune(&self, args: &[&str]) -> Output {
        output(program("nodevouch-controller").args(["prune", "--kubeconfig", &self.kubeconfig]).args(args), "")
    }

    /// Waits until the leader has dealt with all that has happened to this Node so far, by giving it something to
    /// repair. This is how a test shows that something did *not* happen, with no sleep. It costs two writes.
    pub fn flush(&self, node: &str) {
        self.patch_node(node, with_labels(json!({"nodevouch.io/probe": "x"})));
        self.until_label(node, "nodevouch.io/probe", "-");
    }
}

impl Controller {
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn ready(mut self) -> Self {
        self.until_ready();
        self
    }

    pub fn until_ready(&mut self) {
        until("the controller is ready", || {
            assert!(self.process.status().is_none(), "the controller has ended");
            self.admin.get("/readyz").status == 200
        });
    }

    /// It fails if there is no such series.
    #[track_caller]
    pub fn metric(&self, name: &str, parts: &[&str]) -> f64 {
        until("the admin port answers", || self.admin.get("/healthz").status == 200);
        let Some(value) = self.find_metric(name, parts) else { panic!("there is no series {name} with {parts:?}") };
        value
    }

    /// For a series that is yet to appear.
    pub fn find_metric(&self, name: &str, parts: &[&str]) -> Option<f64> {
        metric(&self.admin.get("/metrics").text, &format!("nodevouch_{name}"), parts)
    }

    pub fn leads(&self) -> bool {
        self.metric("leader", &[]) == 1.0
    }
}

/// Waits until one of them leads, and gives its index.
pub fn leader(controllers: &[Controller]) -> usize {
    let mut index = None;
    until("a replica leads", || {
        index = controllers.iter().position(Controller::leads);
        index.is_some()
    });
    index.unwrap()
}
