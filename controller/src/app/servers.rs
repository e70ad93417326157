//! The two ports: HTTPS for reports and queries, and plain HTTP for probes and metrics.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use crate::flags::Flags;
use crate::index::{Index, Watcher};
use crate::ingest::serve::{self, Connections};
use crate::ingest::verify::{ClientCa, Verifier};
use crate::ingest::{Code, Refusal, report};
use crate::telemetry::Telemetry;
use crate::{pki, query};

/// On each port. Each takes up to 100 kB. The rest wait, in the waiting room and then in the kernel's backlog.
const MAX_CONNECTIONS: usize = 32;
/// Enough for a handshake with a distant node.
const HTTPS_MIN_IDLE: Duration = Duration::from_millis(500);
/// A probe has no handshake, and must get past hundreds of silent addresses within its 3 s.
const ADMIN_MIN_IDLE: Duration = Duration::from_millis(50);

/// Gives the HTTPS port's connections.
pub fn start(
    flags: &Flags,
    namespace: &str,
    watcher: &Watcher,
    index: &Arc<Index>,
    telemetry: &Telemetry,
) -> Result<Arc<Connections>, Box<dyn Error>> {
    let tls = serve::tls(pki::start(&flags.tls, namespace, watcher, telemetry)?)?;
    let client_ca =
        flags.accept_kubelet_certificates.then(|| ClientCa::start(flags.client_ca_file.as_deref(), watcher));
    let verifier = Arc::new(Verifier::start(&watcher.client, namespace, index, telemetry, client_ca.transpose()?));
    let routes = query::routes(&verifier, &watcher.client, index, telemetry)
        .merge(report::routes(&verifier, (&watcher.client, namespace), index, telemetry))
        .method_not_allowed_fallback(async || {
            Refusal::new(Code::MethodNotAllowed, "a report is a POST, and a query a GET")
        })
        .fallback(async || Refusal::new(Code::NoSuchRoute, "there is no such route"));

    let (https, admin) = (serve::bind("--listen", flags.listen)?, serve::bind("--admin-listen", flags.admin_listen)?);
    tracing::info!(https = %https.local_addr()?, admin = %admin.local_addr()?, namespace, "listening");
    let connections = Connections::new(MAX_CONNECTIONS, HTTPS_MIN_IDLE);
    tokio::spawn(serve::accept(https, Some(tls), routes, Arc::clone(&connections)));
    let admin_routes = query::admin::routes(index, telemetry);
    tokio::spawn(serve::accept(admin, None, admin_routes, Connections::new(MAX_CONNECTIONS, ADMIN_MIN_IDLE)));
    Ok(connections)
}
