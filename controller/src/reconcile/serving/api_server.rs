//! Reads the names and addresses by which clients reach the API server.

use k8s_openapi::api::core::v1::{ConfigMap, Endpoints, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::client::ConfigExt;
use kube::config::Kubeconfig;
use nodevouch_client::{ApiError, Client};
use nodevouch_engine::serving::ApiServer;
use rustls_pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const SERVICE: &str = "kubernetes";

pub async fn read(client: &Client) -> Result<ApiServer, ApiError> {
    let mut found = ApiServer::default();
    for host in of_service(client).await?.iter().chain(&of_cluster_info(client).await?) {
        found.add_host(host);
    }
    let failed = |cause: String| ApiError::Unreachable(format!("reading the API server's certificate: {cause}"));
    let certificate = tokio::time::timeout(client.options.timeout, certificate(client.config())).await;
    if let Some(der) =
        certificate.map_err(|error| failed(error.to_string()))?.map_err(|error| failed(error.to_string()))?
    {
        found.add_certificate(&der).map_err(|cause| failed(cause.to_owned()))?;
    }
    Ok(found)
}

/// Of the Service `default/kubernetes`, and of its backends.
async fn of_service(client: &Client) -> Result<Vec<String>, ApiError> {
    let service = client.api::<Service>("default").find(SERVICE).await?;
    let service = service.and_then(|service| service.spec).unwrap_or_default();
    let selector = format!("kubernetes.io/service-name={SERVICE}");
    let slices = client.api::<EndpointSlice>("default").with_labels(&selector).list().await?;
    let subsets = client.api::<Endpoints>("default").find(SERVICE).await?.and_then(|endpoints| endpoints.subsets);
    let of_slices = slices.into_iter().flat_map(|slice| slice.endpoints).flat_map(|endpoint| endpoint.addresses);
    let of_endpoints =
        subsets.into_iter().flatten().filter_map(|subset| subset.addresses).flatten().map(|address| address.ip);
    let of_service = [service.cluster_ips, service.external_ips].into_iter().flatten().flatten();
    Ok(of_service.chain(of_slices).chain(of_endpoints).collect())
}

/// What a joining node is told. With several control planes, it is their virtual address or load balancer.
async fn of_cluster_info(client: &Client) -> Result<Vec<String>, ApiError> {
    let object = client.api::<ConfigMap>("kube-public").find("cluster-info").await?;
    let Some(text) = object.and_then(|object| object.data?.remove("kubeconfig")) else { return Ok(Vec::new()) };
    let unreadable = |cause: String| ApiError::Unreadable(format!("the ConfigMap kube-public/cluster-info: {cause}"));
    let clusters = Kubeconfig::from_yaml(&text).map_err(|error| unreadable(error.to_string()))?.clusters;
    let host = |server: String| {
        let host = server.parse::<http::Uri>().ok().and_then(|url| url.host().map(str::to_owned));
        host.ok_or_else(|| unreadable("its server is no URL".to_owned()))
    };
    clusters
        .into_iter()
        .filter_map(|named| named.cluster?.server)
        .filter(|server| !server.is_empty())
        .map(host)
        .collect()
}

/// None where the controller reaches the API server without TLS.
async fn certificate(config: &kube::Config) -> Result<Option<Vec<u8>>, Box<dyn std::error::Error>> {
    let url = &config.cluster_url;
    let Some(host) = url.host().filter(|_| url.scheme_str() == Some("https")) else { return Ok(None) };
    let host = host.trim_matches(['[', ']']);
    let name = ServerName::try_from(config.tls_server_name.as_deref().unwrap_or(host).to_owned())?;
    let connector = TlsConnector::from(std::sync::Arc::new(config.rustls_client_config()?));
    let stream = connector.connect(name, TcpStream::connect((host, url.port_u16().unwrap_or(443))).await?).await?;
    Ok(stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|der| der.to_vec()))
}
