//! Finds the cluster as kubectl does.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;

use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::error::{Error, Result};
use crate::flags::Connection;

/// kubectl passes over a file in the search path that does not exist.
fn files(flags: &Connection) -> Vec<PathBuf> {
    let search_path =
        env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()).map(|paths| env::split_paths(&paths).collect());
    let found: Vec<_> =
        search_path.unwrap_or_else(|| env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect());
    flags
        .kubeconfig
        .clone()
        .map_or_else(|| found.into_iter().filter(|path| path.is_file()).collect(), |path| vec![path])
}

fn explain(files: &[PathBuf], error: KubeconfigError) -> Error {
    let names: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
    let named = |cause: &dyn std::fmt::Display| format!("the kubeconfig {}: {cause}", names.join(", "));
    match error {
        KubeconfigError::LoadContext(name) if !name.is_empty() => {
            Error::Input(named(&format!("it has no context {name}")))
        }
        KubeconfigError::CurrentContextNotSet => Error::Unreachable(named(&"it has no current context")),
        KubeconfigError::ReadConfig(cause, _) => Error::Unreachable(named(&cause)),
        other => Error::Unreachable(named(&other)),
    }
}

/// A context that does not exist is an input error: the user meant some cluster, and has mistyped it.
pub async fn load(flags: &Connection) -> Result<Config> {
    let files = files(flags);
    let mut merged = Kubeconfig::default();
    for path in &files {
        merged = Kubeconfig::read_from(path)
            .and_then(|next| merged.merge(next))
            .map_err(|error| explain(std::slice::from_ref(path), error))?;
    }
    let proxy_is_chosen =
        |url: &http::Uri| {
            merged.clusters.iter().flat_map(|named| &named.cluster).any(|cluster| {
                cluster.proxy_url.as_ref().is_some_and(|chosen| chosen.parse().ok().as_ref() == Some(url))
            })
        };
    let options =
        KubeConfigOptions { context: flags.context.clone(), cluster: flags.cluster.clone(), user: flags.user.clone() };
    let mut config = match &flags.server {
        _ if !files.is_empty() => {
            Config::from_custom_kubeconfig(merged.clone(), &options).await.map_err(|error| explain(&files, error))?
        }
        Some(server) => Config::new(server.clone()),
        None => Config::incluster().map_err(|_| {
            Error::Unreachable("there is no kubeconfig; pass --kubeconfig, or -f to read a file".to_owned())
        })?,
    };
    config.cluster_url = flags.server.clone().unwrap_or(config.cluster_url);
    // Go never takes a proxy from the environment for loopback, where kind and minikube listen.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    config.proxy_url.take_if(|url| is_loopback && !proxy_is_chosen(url));
    if let Some(token) = &flags.token {
        config.auth_info = AuthInfo { token: Some(token.clone().into()), ..AuthInfo::default() };
    }
    if flags.as_user.is_some() {
        config.auth_info.impersonate = flags.as_user.clone();
        config.auth_info.impersonate_groups = Some(flags.as_group.clone());
    }
    Ok(config)
}
