//! The flags that every command takes.

use std::path::PathBuf;
use std::time::Duration;

use nodevouch_api::selector::Selector;
use nodevouch_api::syntax::is_dns_label;

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Read objects from this file, or with - from standard input
    #[arg(short, long, value_name = "FILE", global = true)]
    pub filename: Vec<PathBuf>,
    /// The output's format
    #[arg(short, long, value_name = "FORMAT", global = true)]
    pub output: Option<Format>,
    /// Only Nodes whose labels match. For pin, spread and topology, only the workloads that match
    #[arg(short = 'l', long, value_name = "SELECTOR", global = true, value_parser = selector)]
    pub selector: Option<(String, Selector)>,
    /// Print no table headers
    #[arg(long, global = true)]
    pub no_headers: bool,
    /// The namespace, if not the context's
    #[arg(short, long, value_name = "NAME", global = true, value_parser = namespace)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
    Wide,
    Csv,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The kubeconfig. Without it: the files in $KUBECONFIG, ~/.kube/config, then the pod's service account
    #[arg(long, value_name = "FILE", global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME", global = true)]
    pub context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, value_name = "NAME", global = true)]
    pub cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, value_name = "NAME", global = true)]
    pub user: Option<String>,
    /// The API server's URL, in place of the cluster's
    #[arg(short, long, value_name = "URL", global = true)]
    pub server: Option<String>,
    /// The certificate authority that the API server is checked against, in place of the cluster's
    #[arg(long, value_name = "FILE", global = true)]
    pub certificate_authority: Option<String>,
    /// The name that the API server's certificate must have, if not the one in its URL
    #[arg(long, value_name = "NAME", global = true)]
    pub tls_server_name: Option<String>,
    /// Do not check the API server's certificate. Anyone who intercepts the connection can then steal your credential
    #[arg(long, value_name = "BOOL", global = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// A bearer token, in place of the user's credential
    #[arg(long, value_name = "TOKEN", global = true)]
    pub token: Option<String>,
    /// A user to act as
    #[arg(long = "as", value_name = "USER", global = true)]
    pub as_user: Option<String>,
    /// A group to act as
    #[arg(long, value_name = "GROUP", global = true, requires = "as_user")]
    pub as_group: Vec<String>,
    /// How long to wait for each request, such as 5s. 0 for no limit
    #[arg(long, value_name = "DURATION", global = true, default_value = "0", value_parser = timeout)]
    pub request_timeout: Duration,
}

impl Flags {
    pub fn selects<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.selector.as_ref().is_none_or(|(_, selector)| selector.matches(label))
    }
}

fn selector(text: &str) -> Result<(String, Selector), String> {
    Ok((text.to_owned(), text.parse()?))
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("it is no valid name for a namespace")
}

/// kubectl takes a bare number as seconds.
fn timeout(text: &str) -> Result<Duration, String> {
    text.parse::<u32>()
        .map(|seconds| Duration::from_secs(seconds.into()))
        .or_else(|_| nodevouch_process::flags::duration(text))
}
