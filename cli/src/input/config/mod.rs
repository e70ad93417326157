//! Finds the cluster and the user as kubectl does. kube's own loader differs from kubectl in many small ways.

mod exec;
mod oidc;
mod proxy;

use std::env;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError};
use nodevouch_process::files::decode;
use nodevouch_process::pem;
use secrecy::ExposeSecret;

use crate::error::{Error, Result};
use crate::flags::Connection;

/// kubectl passes over a file in the search path that does not exist.
fn files(flags: &Connection) -> Vec<PathBuf> {
    let search_path =
        env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()).map(|paths| env::split_paths(&paths).collect());
    let found: Vec<_> =
        search_path.unwrap_or_else(|| env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect());
    flags.kubeconfig.clone().map_or_else(|| found.into_iter().filter(|path| path.exists()).collect(), |path| vec![path])
}

fn named(files: &[PathBuf], cause: impl std::fmt::Display) -> String {
    let names: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
    if names.is_empty() { cause.to_string() } else { format!("the kubeconfig {}: {cause}", names.join(", ")) }
}

/// To Go, an empty string is one that is not set.
fn filled(text: Option<&String>) -> Option<&String> {
    text.filter(|text| !text.is_empty())
}

/// kube has joined each path to the file's folder, so an empty one has become that folder.
fn without_empty_fields(mut config: Kubeconfig, file: &Path) -> Kubeconfig {
    let is_empty = |path: &mut String| path.is_empty() || Some(Path::new(path)) == file.parent();
    for cluster in config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority.take_if(is_empty);
    }
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
            path.take_if(is_empty);
        }
        for text in [&mut user.client_certificate_data, &mut user.username, &mut user.impersonate] {
            text.take_if(|text| text.is_empty());
        }
        for secret in [&mut user.token, &mut user.client_key_data, &mut user.password] {
            secret.take_if(|secret| secret.expose_secret().is_empty());
        }
    }
    config
}

fn merge(files: &[PathBuf]) -> Result<Kubeconfig> {
    files.iter().try_fold(Kubeconfig::default(), |mut merged, path| {
        merged.current_context.take_if(|name| name.is_empty());
        Kubeconfig::read_from(path)
            .map(|next| without_empty_fields(next, path))
            .and_then(|next| merged.merge(next))
            .map_err(|error| {
                let cause = if let KubeconfigError::ReadConfig(cause, _) = error {
                    cause.to_string()
                } else {
                    error.to_string()
                };
                Error::Unreachable(named(std::slice::from_ref(path), cause))
            })
    })
}

/// A context that does not exist is an input error: the user meant some cluster, and has mistyped it.
fn choose(flags: &Connection, files: &[PathBuf]) -> Result<(Context, Cluster, AuthInfo)> {
    let all = merge(files)?;
    let lacks = |what: &str, name: &str| named(files, format!("it has no {what} {name}"));
    let context = match filled(flags.context.as_ref()).or(filled(all.current_context.as_ref())) {
        Some(name) => all
            .contexts
            .iter()
            .find(|one| one.name == *name)
            .and_then(|one| one.context.clone())
            .ok_or_else(|| Error::Input(lacks("context", name)))?,
        None if flags.server.is_some() || flags.cluster.is_some() => Context::default(),
        None => return Err(Error::Unreachable(named(files, "it has no current context"))),
    };
    let cluster_name = flags.cluster.as_ref().unwrap_or(&context.cluster);
    let cluster = all.clusters.iter().find(|one| one.name == *cluster_name).and_then(|one| one.cluster.clone());
    let cluster = cluster.or(flags.server.as_ref().map(|_| Cluster::default()));
    let cluster = cluster.ok_or_else(|| Error::Unreachable(lacks("cluster", cluster_name)))?;
    let user_name = flags.user.as_ref().or(context.user.as_ref());
    let user = all.auth_infos.iter().find(|one| Some(&one.name) == user_name);
    if let (Some(name), None) = (&flags.user, user) {
        return Err(Error::Input(lacks("user", name)));
    }
    Ok((context, cluster, user.and_then(|one| one.auth_info.clone()).unwrap_or_default()))
}

/// Whether anything names a cluster. A kubeconfig that cannot be read may, so that is left for [`load`] to report.
pub fn names_a_cluster(flags: &Connection) -> bool {
    let files = files(flags);
    let is_in_flags = flags.server.is_some() || flags.cluster.is_some() || filled(flags.context.as_ref()).is_some();
    let is_in_pod = || files.is_empty() && Config::incluster().is_ok();
    is_in_flags || is_in_pod() || merge(&files).map_or(true, |all| filled(all.current_context.as_ref()).is_some())
}

pub fn load(flags: &Connection) -> Result<Config> {
    let files = files(flags);
    let mut config = if files.is_empty() && flags.server.is_none() {
        let none = "there is no kubeconfig; pass --kubeconfig, or -f to read a file";
        Config::incluster().map_err(|_| Error::Unreachable(none.to_owned()))?
    } else {
        let (context, cluster, user) = choose(flags, &files)?;
        let (cluster, failed) = (overridden(cluster, flags), |cause: String| Error::Unreachable(named(&files, cause)));
        let mut config = connection(&cluster).map_err(failed)?;
        config.default_namespace = filled(context.namespace.as_ref()).cloned().unwrap_or(config.default_namespace);
        config.auth_info = match &user.auth_provider {
            // kubectl sends no credential in the clear, and runs no program to get one.
            _ if config.cluster_url.scheme_str() == Some("http") => return Ok(config),
            _ if filled(flags.token.as_ref()).is_some() => user,
            Some(provider) if provider.name == "oidc" => {
                oidc::with_token(user, flags, || Some(choose(flags, &files).ok()?.2)).map_err(failed)?
            }
            _ => with_credential(user, &cluster).map_err(failed)?,
        };
        config
    };
    if let Some(token) = filled(flags.token.as_ref()) {
        let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } =
            config.auth_info;
        let token = Some(token.clone().into());
        config.auth_info = AuthInfo {
            token,
            impersonate,
            impersonate_uid,
            impersonate_groups,
            impersonate_user_extra,
            ..AuthInfo::default()
        };
    }
    if flags.as_user.is_some() {
        config.auth_info.impersonate = flags.as_user.clone();
        config.auth_info.impersonate_groups = Some(flags.as_group.clone());
    }
    Ok(config)
}

fn overridden(mut cluster: Cluster, flags: &Connection) -> Cluster {
    // A name in the kubeconfig is that of its own server.
    if flags.server.is_some() || flags.tls_server_name.is_some() {
        cluster.tls_server_name = flags.tls_server_name.clone();
    }
    if flags.insecure_skip_tls_verify == Some(true) || flags.certificate_authority.is_some() {
        (cluster.certificate_authority, cluster.certificate_authority_data) =
            (flags.certificate_authority.clone(), None);
        cluster.insecure_skip_tls_verify = None;
    }
    cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
    Cluster { server: flags.server.clone().or(cluster.server), ..cluster }
}

fn connection(cluster: &Cluster) -> std::result::Result<Config, String> {
    let server = filled(cluster.server.as_ref()).ok_or("its cluster has no server")?;
    let url = if server.contains("://") { server.clone() } else { format!("https://{server}") };
    let url = url.parse().ok().filter(|url: &http::Uri| matches!(url.scheme_str(), Some("http" | "https")));
    let mut config = Config::new(url.ok_or_else(|| format!("the server {server} is no URL, and no host and port"))?);
    let authorities =
        match (filled(cluster.certificate_authority_data.as_ref()), filled(cluster.certificate_authority.as_ref())) {
            (Some(data), _) => Some(
                BASE64_STANDARD
                    .decode(data.replace(['\r', '\n'], ""))
                    .map_err(|_| "certificate-authority-data is not base64")?,
            ),
            (None, Some(path)) => Some(std::fs::read(path).map_err(|error| format!("{path}: {error}"))?),
            (None, None) => None,
        };
    let certificates = authorities.map(|bytes| pem::certificates(&decode(&bytes))).transpose();
    let certificates = certificates.map_err(|cause| format!("the certificate authority: {cause}"))?;
    config.root_cert = certificates.map(|all| all.iter().map(|der| der.to_vec()).collect());
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    if config.accept_invalid_certs && config.root_cert.is_some() && config.cluster_url.scheme_str() == Some("https") {
        return Err("it has both a certificate authority and insecure-skip-tls-verify; take one of them out".to_owned());
    }
    config.tls_server_name = filled(cluster.tls_server_name.as_ref()).cloned();
    config.proxy_url = proxy::choose(filled(cluster.proxy_url.as_ref()), &config.cluster_url)?;
    Ok(config)
}

/// A command is short, so each credential is fetched once.
fn with_credential(mut user: AuthInfo, cluster: &Cluster) -> std::result::Result<AuthInfo, String> {
    if let Some(path) = user.token_file.take().filter(|path| !path.is_empty()) {
        match std::fs::read(&path) {
            Ok(bytes) => user.token = Some(decode(&bytes).trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => return Err(format!("the tokenFile {path}: {error}")),
        }
    }
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    match user.exec.take() {
        Some(plugin) if user.token.is_none() && !has_certificate => exec::with_credential(user, &plugin, cluster),
        _ => Ok(user),
    }
}
