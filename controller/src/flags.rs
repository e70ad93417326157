//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgAction;
use ipnet::IpNet;
use nodevouch_api::labels::MAX_FACT_LABELS;
use nodevouch_api::nfd;
use nodevouch_api::settings::{BrakeSettings, Settings, Writable};
use nodevouch_api::syntax::{is_dns_label, is_dns_subdomain, is_label_key, is_label_name};
use nodevouch_api::text::printable;
use nodevouch_engine::hosts::Record;
use nodevouch_engine::serving::Policy;
use nodevouch_process::flags::{at_least, duration};
use nodevouch_process::logs::LogFlags;
use regex_lite::Regex;
use rustls_pki_types::ServerName;

use crate::nfd_config;

/// Verifies what nodes report, labels Nodes, and answers questions about them.
#[derive(Debug, clap::Parser)]
#[command(name = "nodevouch-controller", version)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The kubeconfig to use. Without it: $KUBECONFIG, ~/.kube/config, then the pod's service account
    #[arg(long, value_name = "FILE", global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The namespace of the controller and its agents. Without it: the pod's own, or nodevouch
    #[arg(long, value_name = "NAME", global = true, value_parser = namespace)]
    pub namespace: Option<String>,
    /// Change nothing. Log each change that would be made to a Node, or each object that prune would delete
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// Where to serve reports and queries, over HTTPS
    #[arg(long, value_name = "ADDRESS", default_value = ":8443", value_parser = listen)]
    pub listen: Listen,
    /// Where to serve /healthz, /readyz and /metrics, over HTTP
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = listen)]
    pub admin_listen: Listen,
    /// How long to keep serving after SIGTERM, so that the Service has time to stop sending requests here
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    pub shutdown_delay: Duration,
    /// Also take a kubelet's client certificate as proof of a node's name
    #[arg(long)]
    pub accept_kubelet_certificates: bool,
    /// The CA that signs kubelets' certificates. The default is the API server's client CA
    #[arg(long, value_name = "FILE", requires = "accept_kubelet_certificates")]
    pub client_ca_file: Option<PathBuf>,
    /// The facts that become labels, separated by commas. Empty for none
    #[arg(long, value_name = "FACTS", value_delimiter = ',', value_parser = fact)]
    #[arg(default_value = "hostname,kernel.version,os.id,os.version")]
    fact_labels: Vec<String>,
    /// Whether to set the label that holds the Node's name
    #[arg(long, value_name = "BOOL", default_value = "true", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(default_missing_value = "true")]
    name_label: bool,
    /// How long a Node stays verified after its NodeReport is deleted
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    pub report_grace: Duration,
    /// An agent is silent after this long with no report. Use at least three times the agents' --interval
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = at_least::<3>)]
    pub silent_after: Duration,
    /// How long a key stays after its rule is deleted or no longer names it. A renamed rule takes over in this time
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    rule_removal_delay: Duration,
    /// The key of the taint to remove from verified nodes
    #[arg(long, value_name = "KEY", default_value = "nodevouch.io/unverified", value_parser = taint_key)]
    startup_taint: String,
    /// How long a TPM's proof is valid. Use over three times the agents' --interval. The default is no limit
    #[arg(long, value_name = "DURATION", value_parser = at_least::<1>)]
    attestation_max_age: Option<Duration>,
    /// Have enrolled TPMs prove what their machines booted, for the term boot and the label secure-boot
    #[arg(long, requires = "attestation_max_age")]
    measured_boot: bool,
    /// Treat a Node that has no NodeMachine as unproven
    #[arg(long)]
    require_machines: bool,
    /// Mark the requests for a kubelet's credential that kube-controller-manager may approve. It needs the chart's policy
    #[arg(long)]
    join_guard: bool,
    /// Give a kubelet's credential to each machine that proves an enrolled TPM
    #[arg(long)]
    join: bool,
    /// Cordon the nodes that have a control-plane taint. Nothing is ever uncordoned
    #[arg(long)]
    mark_unschedulable: bool,
    #[command(flatten)]
    writable: WritableFlags,
    #[command(flatten)]
    pub nfd: NfdFlags,
    #[command(flatten)]
    pub serving: ServingFlags,
    #[command(flatten)]
    pub tls: TlsFlags,
    #[command(flatten)]
    pub brake: BrakeFlags,
    #[command(flatten)]
    pub hosts: HostsFlags,
    #[command(flatten)]
    pub logs: LogFlags,
}

#[derive(Clone, Copy, Debug, clap::Subcommand)]
pub enum Command {
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print the OpenAPI document of the HTTPS API
    Openapi,
    /// Remove everything that nodevouch owns from a cluster. Uninstall nodevouch first
    Prune,
}

#[derive(Debug, clap::Args)]
struct WritableFlags {
    /// The labels that rules may set: keys, or prefixes that end in *, separated by commas
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = key_pattern, default_value = "*")]
    writable_labels: Vec<String>,
    /// The taints that rules may set, in the same form
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = key_pattern)]
    writable_taints: Vec<String>,
    /// The annotations that rules may set
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = key_pattern)]
    writable_annotations: Vec<String>,
    /// The extended resources that rules may set
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = key_pattern)]
    writable_resources: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct NfdFlags {
    /// Replace Node Feature Discovery: set its labels and run its rules. With crds, also print the CRDs of its rules and NodeFeatures
    #[arg(long, global = true)]
    pub nfd: bool,
    /// Run beside NFD and write none of its labels, so that doctor can list the differences. Overrides --nfd
    #[arg(long)]
    nfd_compare: bool,
    /// NFD's nfd-worker.conf. Only the options that change labels are used
    #[arg(long, value_name = "FILE")]
    nfd_config: Option<PathBuf>,
    /// Read NodeFeatures only in these namespaces. By default, those in every namespace count
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    nfd_feature_namespaces: Vec<String>,
}

impl NfdFlags {
    fn settings(&self) -> Result<Option<nfd::Settings>, String> {
        if !self.nfd && !self.nfd_compare {
            let has_options = self.nfd_config.is_some() || !self.nfd_feature_namespaces.is_empty();
            let flag = if self.nfd_config.is_some() { "--nfd-config" } else { "--nfd-feature-namespaces" };
            return if has_options { Err(format!("{flag} needs --nfd or --nfd-compare")) } else { Ok(None) };
        }
        let (mut config, ignored) = self.nfd_config.as_deref().map(nfd_config::read).transpose()?.unwrap_or_default();
        config.feature_namespaces.extend(self.nfd_feature_namespaces.iter().cloned());
        for option in ignored {
            tracing::warn!(code = "NfdOptionIgnored", "--nfd-config: {} is ignored", printable(&option));
        }
        Ok(Some(nfd::Settings { compare_only: self.nfd_compare, config }))
    }
}

#[derive(Debug, clap::Args)]
pub struct ServingFlags {
    /// Approve the requests of verified kubelets for serving certificates
    #[arg(long)]
    approve_serving_certificates: bool,
    /// Allow a Node's name in its serving certificate if this matches the whole name. A NodeMachine's list overrides it
    #[arg(long, value_name = "REGEX", value_parser = whole_names)]
    serving_name_pattern: Option<Regex>,
    /// Allow a Node's addresses in its serving certificate if they are in these ranges
    #[arg(long, value_name = "CIDRS", value_delimiter = ',', value_parser = range)]
    serving_address_ranges: Vec<Option<IpNet>>,
    /// Leave these ranges out of --serving-address-ranges
    #[arg(long, value_name = "CIDRS", value_delimiter = ',', value_parser = range)]
    serving_excluded_ranges: Vec<Option<IpNet>>,
    /// Allow the DNS names in a Node's status that this matches whole. In it, ${name} stands for the Node's name
    #[arg(long, value_name = "REGEX", value_parser = dns_pattern)]
    serving_dns_pattern: Option<String>,
    /// The domain of the cluster's Services. No node gets a certificate for a name in it
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local", value_parser = cluster_domain)]
    cluster_domain: String,
}

impl ServingFlags {
    /// None unless requests are approved.
    pub fn policy(&self) -> Option<Policy> {
        self.approve_serving_certificates.then(|| Policy {
            cluster_domain: self.cluster_domain.clone(),
            name_pattern: self.serving_name_pattern.clone(),
            dns_pattern: self.serving_dns_pattern.clone(),
            address_ranges: self.serving_address_ranges.iter().flatten().copied().collect(),
            excluded_ranges: self.serving_excluded_ranges.iter().flatten().copied().collect(),
        })
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct TlsFlags {
    /// More names or addresses for the serving certificate
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = san)]
    pub tls_san: Vec<String>,
    /// Use this serving certificate. The controller then creates no CA
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    pub tls_cert_file: Option<PathBuf>,
    /// The key of --tls-cert-file
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub tls_key_file: Option<PathBuf>,
    /// The CA bundle that agents check --tls-cert-file against. The controller publishes it for them
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub tls_ca_file: Option<PathBuf>,
    /// How long each of the controller's CAs is valid. The next is created after half that time
    #[arg(long, value_name = "DURATION", default_value = "1460d", value_parser = at_least::<10>)]
    pub ca_lifetime: Duration,
    /// How long each serving certificate is valid. It is renewed after half that time
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = at_least::<4>)]
    pub certificate_lifetime: Duration,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct BrakeFlags {
    /// Whether to pause when a rule is about to remove its labels from many nodes at once
    #[arg(long, value_name = "BOOL", default_value = "true", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(default_missing_value = "true")]
    pub brake: bool,
    /// The brake engages only if the labels would leave more than this many nodes
    #[arg(long, value_name = "COUNT", default_value = "10")]
    pub brake_nodes: usize,
    /// The brake engages only if they would leave more than this percentage of the nodes that have them
    #[arg(long, value_name = "PERCENT", default_value = "25", value_parser = clap::value_parser!(u8).range(..=100))]
    pub brake_percent: u8,
    /// The period over which the brake counts removals
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = at_least::<1>)]
    pub brake_window: Duration,
}

#[derive(Debug, clap::Args)]
pub struct HostsFlags {
    /// Keep a hosts file of verified Node names in this ConfigMap, for CoreDNS
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = namespaced_name)]
    pub hosts_configmap: Option<(String, String)>,
    /// Put Node names with dots in the hosts file if they are under this domain
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',', requires = "hosts_configmap", value_parser = domain)]
    pub hosts_domain: Vec<String>,
    /// A static record for the hosts file. It overrides a Node of the same name
    #[arg(long, value_name = "NAME=ADDRESS", value_delimiter = ',', requires = "hosts_configmap")]
    pub hosts_record: Vec<Record>,
}

/// An address, or only a port on every address of either family.
#[derive(Clone, Copy, Debug)]
pub enum Listen {
    Address(SocketAddr),
    Port(u16),
}

impl Flags {
    pub fn settings(&self) -> Result<Settings, String> {
        let given = |all: &[String]| all.iter().filter(|item| !item.is_empty()).cloned().collect::<Vec<_>>();
        let (fact_labels, writable) = (given(&self.fact_labels), &self.writable);
        if fact_labels.len() > MAX_FACT_LABELS {
            return Err(format!("--fact-labels: {} facts are over the limit of {MAX_FACT_LABELS}", fact_labels.len()));
        }
        let BrakeFlags { brake: enabled, brake_nodes: nodes, brake_percent: percent, brake_window: window } =
            self.brake;
        Ok(Settings {
            name_label: self.name_label,
            fact_labels,
            report_grace: self.report_grace,
            rule_removal_delay: self.rule_removal_delay,
            startup_taint: self.startup_taint.clone(),
            mark_unschedulable: self.mark_unschedulable,
            brake: BrakeSettings { enabled, nodes, percent, window },
            writable: Writable {
                labels: given(&writable.writable_labels),
                taints: given(&writable.writable_taints),
                annotations: given(&writable.writable_annotations),
                resources: given(&writable.writable_resources),
            },
            attestation_max_age: self.attestation_max_age,
            measured_boot: self.measured_boot,
            require_machines: self.require_machines,
            join_guard: self.join_guard,
            join: self.join,
            nfd: self.nfd.settings()?,
        })
    }
}

fn key_pattern(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_prefix = |prefix: &str| prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    let valid = text.is_empty() || text.strip_suffix('*').map_or_else(|| is_label_key(text), is_prefix);
    checked(text, valid, "it is neither a key nor a prefix that ends in *")
}

/// It is compiled by itself first, or `a)|(b` would get out of the anchors.
fn whole_names(pattern: &str) -> Result<Regex, regex_lite::Error> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}

fn range(text: &str) -> Result<Option<IpNet>, &'static str> {
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    text.map(str::parse).transpose().map_err(|_| "it is not a range such as 10.0.0.0/16")
}

fn checked(text: &str, valid: bool, problem: &'static str) -> Result<String, &'static str> {
    if valid { Ok(text.to_owned()) } else { Err(problem) }
}

fn dns_pattern(text: &str) -> Result<String, regex_lite::Error> {
    Policy::compile_dns_pattern(text, None).map(|_| text.to_owned())
}

fn cluster_domain(text: &str) -> Result<String, &'static str> {
    checked(text, is_dns_subdomain(&text.trim_end_matches('.').to_ascii_lowercase()), "it is not a DNS name")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    checked(text, is_dns_label(text), "it is not a valid name for a namespace")
}

fn fact(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    checked(text, text.is_empty() || is_label_name(text), "it cannot be the name part of a label's key")
}

fn taint_key(text: &str) -> Result<String, &'static str> {
    checked(text, is_label_key(text), "it is not a valid key for a taint")
}

fn san(text: &str) -> Result<String, &'static str> {
    checked(text, ServerName::try_from(text).is_ok(), "it is not a DNS name or IP address")
}

fn domain(text: &str) -> Result<String, &'static str> {
    let text = text.trim_matches('.').to_ascii_lowercase();
    checked(&text, is_dns_subdomain(&text), "it is not a DNS name")
}

fn namespaced_name(text: &str) -> Result<(String, String), &'static str> {
    let valid = text.split_once('/').filter(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name));
    valid.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).ok_or("it is not NAMESPACE/NAME")
}

fn listen(text: &str) -> Result<Listen, &'static str> {
    let port = text.strip_prefix(':').unwrap_or(text).parse().map(Listen::Port);
    port.or_else(|_| text.parse().map(Listen::Address)).map_err(|_| "it is not :PORT or IP:PORT")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn the_defaults_are_those_that_the_plugin_assumes_where_no_controller_has_run() {
        assert_eq!(Flags::parse_from(["controller"]).settings(), Ok(Settings::default()));
    }
}
