//! Probes and metrics.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use crate::context::{Context, lock};
use crate::metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Anyone can ask for metrics, and they take time for each node. A page is reused for this many times the time that it took.
const REUSE: u32 = 20;

pub fn routes(context: &Arc<Context>) -> Router {
    let for_readiness = Arc::clone(context);
    let ready = move || {
        let waiting = for_readiness.readiness.waiting();
        let status = if waiting.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        std::future::ready((status, if waiting.is_empty() { "ok\n".to_owned() } else { waiting.join("\n") + "\n" }))
    };
    let (context, last) = (Arc::clone(context), Arc::new(Mutex::new((Instant::now(), Bytes::new()))));
    let metrics = move || {
        let (mut last, start) = (lock(&last), Instant::now());
        if start >= last.0 {
            let page = metrics::render(&context).into();
            *last = (start + (start.elapsed() * REUSE).saturating_sub(Duration::from_millis(100)), page);
        }
        std::future::ready(([(CONTENT_TYPE, OPEN_METRICS)], last.1.clone()))
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}
