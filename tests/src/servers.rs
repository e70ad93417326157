//! The processes of etcd and kube-apiserver.

use std::process::Command;

use crate::certificates::{self, Ca};
use crate::client::Client;
use crate::cluster::API_SERVER_NAME;
use crate::process::{Folder, Process, free_port};
use crate::{tools, until};

const ADMIN_TOKEN: &str = "admin-token";
/// The API server's metric that counts requests.
pub(crate) const REQUESTS: &str = "apiserver_request_total";

#[derive(Clone, PartialEq, Eq)]
pub struct Options {
    pub version: &'static str,
    /// Any but loopback must be in a network namespace of the test's own.
    pub address: &'static str,
    pub node_restriction: bool,
    pub token_signing: TokenSigning,
    /// The admission plugin OwnerReferencesPermissionEnforcement, which most clusters have off.
    pub checks_owners: bool,
    /// Check kubelets' serving certificates, as most clusters do not.
    pub verifies_kubelets: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TokenSigning {
    /// As most clusters do. Making the key takes kubeadm.
    Rs256,
    Es256,
    Es512,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: tools::default_version(),
            address: "127.0.0.1",
            node_restriction: true,
            token_signing: TokenSigning::Es256,
            checks_owners: true,
            verifies_kubelets: false,
        }
    }
}

pub struct Servers {
    pub api_server: Option<Process>,
    pub etcd: Process,
    etcd_command: Command,
    api_server_command: Command,
    pub(crate) etcd_client: Client,
    pub(crate) port: u16,
    pub(crate) url: String,
    pub(crate) ca: Ca,
    pub(crate) admin: Client,
    pub(crate) admin_token: String,
    folder: Folder,
}

impl Servers {
    pub(crate) fn start(options: &Options) -> Self {
        let (folder, ca) = (Folder::private(), Ca::default());
        let (client_url, peer_url) =
            (format!("http://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new(tools::kubernetes(options.version, "etcd"));
        etcd.args([
            "--listen-client-urls",
            &client_url,
            "--advertise-client-urls",
            &client_url,
            "--listen-peer-urls",
            &peer_url,
        ]);
        etcd.args(["--unsafe-no-fsync", "--data-dir"]).arg(folder.path("etcd")).env("ETCD_UNSUPPORTED_ARCH", "arm64");
        let mut etcd_command = etcd;
        let etcd = Process::start(&mut etcd_command, &folder.path("etcd.log"));

        write_signing_key(&folder, options.token_signing);
        let (port, serving) =
            (free_port(), ca.server(&[options.address, "10.96.0.1", "kubernetes.default.svc", API_SERVER_NAME]));
        let admin_token = format!("{ADMIN_TOKEN}-{:032x}", fastrand::u128(..));
        let plugins = [
            (options.node_restriction, "NodeRestriction"),
            (options.checks_owners, "OwnerReferencesPermissionEnforcement"),
        ];
        let plugins: Vec<_> = plugins.into_iter().filter_map(|(is_on, name)| is_on.then_some(name)).collect();
        let mut command = Command::new(tools::kubernetes(options.version, "kube-apiserver"));
        command.args([
            format!("--etcd-servers={client_url}"),
            format!("--bind-address={}", options.address),
            format!("--advertise-address={}", options.address),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", folder.write("serving.crt", serving.certificate)),
            format!("--tls-private-key-file={}", folder.write("serving.key", serving.key)),
            format!("--client-ca-file={}", folder.write("ca.crt", ca.pem())),
            format!(
                "--token-auth-file={}",
                folder.write("tokens.csv", format!("{admin_token},admin,admin,system:masters\n"))
            ),
            format!("--service-account-signing-key-file={}", folder.path("sa.key").display()),
            format!("--service-account-key-file={}", folder.path("sa.pub").display()),
            format!("--enable-admission-plugins={}", plugins.join(",")),
        ]);
        command.args(["--service-account-issuer=https://kubernetes.default.svc", "--authorization-mode=Node,RBAC"]);
        command.args([
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            "--enable-bootstrap-token-auth",
        ]);
        if options.verifies_kubelets {
            let client = ca.issue(&certificates::client("system:masters", "api-server"));
            command.args([
                format!("--kubelet-certificate-authority={}", folder.path("ca.crt").display()),
                format!("--kubelet-client-certificate={}", folder.write("kubelet-client.crt", client.certificate)),
                format!("--kubelet-client-key={}", folder.write("kubelet-client.key", client.key)),
                "--kubelet-preferred-address-types=InternalIP".to_owned(),
            ]);
        }
        if options.address == "127.0.0.1" {
            // Loopback cannot be an endpoint, and no controller manager is there to lift the not-ready taint.
            command.args(["--endpoint-reconciler-type=none", "--disable-admission-plugins=TaintNodesByCondition"]);
        }
        let url = format!("https://{}:{port}", options.address);
        let admin = Client::new(&url, &ca.pem(), None).with_token(&admin_token);
        let mut servers = Self {
            api_server: None,
            etcd,
            etcd_command,
            api_server_command: command,
            etcd_client: Client::new(&client_url, "", None),
            port,
            url,
            ca,
            admin,
            admin_token,
            folder,
        };
        servers.start_api_server();
        servers
    }

    /// Kills the one that runs, if any.
    pub fn start_api_server(&mut self) {
        self.api_server = None;
        let mut process = Process::start(&mut self.api_server_command, &self.folder.path("kube-apiserver.log"));
        until("the API server is ready", || {
            assert!(process.status().is_none(), "the API server has ended");
            self.admin.get("/readyz").status == 200
        });
        self.api_server = Some(process);
    }

    /// Stops the API server and etcd, runs `change` on etcd's folder, and starts both again.
    pub fn with_etcd_stopped(&mut self, change: impl FnOnce(&std::path::Path)) {
        self.api_server = None;
        self.etcd.stop(crate::process::Signal::SIGTERM);
        change(&self.folder.path("etcd"));
        self.etcd = Process::start(&mut self.etcd_command, &self.folder.path("etcd.log"));
        self.start_api_server();
    }

    /// The lines of [`REQUESTS`] in the API server's metrics.
    pub(crate) fn request_counts(&self) -> String {
        self.admin.get("/metrics").text.split_inclusive('\n').filter(|line| line.starts_with(REQUESTS)).collect()
    }
}

/// Writes `sa.key` and `sa.pub`.
fn write_signing_key(folder: &Folder, signing: TokenSigning) {
    let (private, public) = match signing {
        TokenSigning::Rs256 => return crate::kubeadm::write_signing_key(folder),
        TokenSigning::Es256 => {
            let key = certificates::new_key();
            (key.serialize_pem(), key.public_key_pem())
        }
        // The API server can take the public key from a private one in this encoding.
        TokenSigning::Es512 => {
            let key = certificates::new_p521_key();
            (key.clone(), key)
        }
    };
    folder.write("sa.key", private);
    folder.write("sa.pub", public);
}
