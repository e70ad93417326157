//! The pool of connections to the API server.

use std::time::Duration;

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Builder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// In kube's own pool, a connection that has carried a list keeps a buffer of 400 kB.
const BUFFER_BYTES: usize = 32 * 1024;

pub(crate) fn pool(mut config: Config) -> Result<kube::Client, kube::Error> {
    if config.proxy_url.is_some() {
        // kube would try any verb 15 times, so that one call could take minutes.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        return config.try_into();
    }
    let layers = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from);
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // It is shared out among a name's addresses, so that one that is silent leaves time for the next.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // The pool can go on with a handshake after its call has ended, so the call's timeout is not enough.
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut pool = Builder::new(TokioExecutor::new());
    pool.pool_timer(TokioTimer::new()).http1_max_buf_size(BUFFER_BYTES);
    Ok(kube::Client::new(layers.service(pool.build(connector)), config.default_namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_handshake_that_gets_no_answer_is_given_up() {
        nodevouch_process::pem::make_provider_the_default();
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut config = Config::new(format!("https://{}", silent.local_addr().unwrap()).parse().unwrap());
        config.root_cert = Some(Vec::new());
        let client = pool(config).unwrap();
        let answer = tokio::time::timeout(2 * CONNECT_TIMEOUT, client.apiserver_version()).await;
        assert!(answer.expect("it still waits").is_err());
    }
}
