//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use nodevouch_api::report::MAX_VALUE_BYTES;
use nodevouch_process::flags::at_least;
use nodevouch_process::logs::LogFlags;
use rustls::pki_types::ServerName;

use crate::attest::Attester;
use crate::collect::{Collector, Hostname, SourceFlags};
use crate::health::Probe;
use crate::url::{ControllerUrl, server_name};

/// Reports this node's hostname and facts to the nodevouch controller.
#[derive(Debug, clap::Parser)]
#[command(name = "nodevouch-agent", version, subcommand_negates_reqs = true)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Where the controller is, such as https://nodevouch.nodevouch.svc
    #[arg(long, value_name = "URL", required_unless_present_any = ["print", "probe"])]
    #[allow(rustdoc::bare_urls)]
    pub controller_url: Option<ControllerUrl>,
    /// An address to try before looking up the URL's host. In a pod, the kubelet sets it to the Service's address
    #[arg(long, value_name = "IP")]
    pub service_host: Option<IpAddr>,
    /// The name to expect in the controller's certificate, if not the URL's host
    #[arg(long, value_name = "NAME", value_parser = server_name)]
    pub tls_server_name: Option<ServerName<'static>>,
    /// The CA bundle that the controller's certificate must chain to
    #[arg(long, value_name = "FILE", required_unless_present_any = ["print", "probe"])]
    pub ca_file: Option<PathBuf>,
    /// A pod-bound service account token for the audience nodevouch
    #[arg(long, value_name = "FILE", required_unless_present_any = ["print", "probe", "client_cert_file"])]
    pub token_file: Option<PathBuf>,
    /// The kubelet's client certificate, in place of a token
    #[arg(long, value_name = "FILE", conflicts_with = "token_file")]
    pub client_cert_file: Option<PathBuf>,
    /// The key of --client-cert-file, if it is not in the same file
    #[arg(long, value_name = "FILE", requires = "client_cert_file", conflicts_with = "token_file")]
    pub client_key_file: Option<PathBuf>,
    /// Prove this TPM 2.0 with each report. It is a device such as /dev/tpmrm0, or a Unix socket
    #[arg(long, value_name = "PATH")]
    pub tpm: Option<PathBuf>,
    /// A file with the password of the TPM's endorsement hierarchy. It is used only if the TPM has one
    #[arg(long, value_name = "FILE", requires = "tpm")]
    pub tpm_password_file: Option<PathBuf>,
    /// Where the host's /etc and /sys are
    #[arg(long, value_name = "DIR", default_value = "/")]
    pub host_root: PathBuf,
    /// Report this hostname, not the kernel's
    #[arg(long, value_name = "NAME", value_parser = hostname)]
    pub hostname: Option<String>,
    /// Report no hostname. Use this in a pod that is not on the host's network, which sees only its own name
    #[arg(long, conflicts_with = "hostname")]
    pub no_hostname: bool,
    /// The longest time between two reports. Keep it well under the controller's --report-grace
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = at_least::<1>)]
    pub interval: Duration,
    /// Try to report once, and exit with 0 only if the report was accepted
    #[arg(long)]
    pub once: bool,
    /// Print the report as JSON, and send nothing. With --tpm, it has the hashes of the keys that it can prove too
    #[arg(long)]
    pub print: bool,
    /// A file in which to keep the agent's health, for --probe
    #[arg(long, value_name = "FILE")]
    pub health_file: Option<PathBuf>,
    /// Exit with 0 if the agent that writes --health-file is in this state
    #[arg(long, value_name = "STATE", requires = "health_file")]
    pub probe: Option<Probe>,
    #[command(flatten)]
    pub sources: SourceFlags,
    #[command(flatten)]
    pub logs: LogFlags,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Get this machine's name and its kubelet's credential by its TPM, and print the name
    Join(JoinFlags),
}

#[derive(Debug, clap::Args)]
pub struct JoinFlags {
    /// The API server, such as https://192.0.2.1:6443
    #[arg(long, value_name = "URL")]
    #[allow(rustdoc::bare_urls)]
    pub server: ControllerUrl,
    /// The cluster's CA
    #[arg(long, value_name = "FILE")]
    pub ca_file: PathBuf,
    /// A bootstrap token of the group system:bootstrappers:nodevouch
    #[arg(long, value_name = "FILE")]
    pub token_file: PathBuf,
    /// The TPM 2.0. It is a device or a Unix socket
    #[arg(long, value_name = "PATH", default_value = "/dev/tpmrm0")]
    pub tpm: PathBuf,
    /// A file with the password of the TPM's endorsement hierarchy. It is used only if the TPM has one
    #[arg(long, value_name = "FILE")]
    pub tpm_password_file: Option<PathBuf>,
    /// Where to write the kubeconfig, for kubeadm join --discovery-file
    #[arg(long, value_name = "FILE")]
    pub output: PathBuf,
    /// While the machine is not enrolled, suggest this name for it, not the kernel's hostname
    #[arg(long, value_name = "NAME", value_parser = hostname)]
    pub hostname: Option<String>,
    /// Give up after this time
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = at_least::<1>)]
    pub timeout: Duration,
    #[command(flatten)]
    pub logs: LogFlags,
}

impl Flags {
    pub fn attester(&self) -> Option<Attester> {
        self.tpm.as_deref().map(|path| Attester::new(path, self.tpm_password_file.as_deref()))
    }

    pub fn collector(&self) -> Result<Collector, String> {
        let hostname = match &self.hostname {
            Some(name) => Hostname::Given(name.clone()),
            None if self.no_hostname => Hostname::None,
            None => Hostname::Kernel,
        };
        Collector::new(&self.host_root, &self.sources, hostname)
    }
}

fn hostname(text: &str) -> Result<String, String> {
    let fits = (1..=MAX_VALUE_BYTES).contains(&text.len());
    fits.then(|| text.to_owned()).ok_or(format!("a hostname has 1 to {MAX_VALUE_BYTES} bytes"))
}
