//! Probes and metrics.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use futures::stream;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use nodevouch_engine::evidence::Machine;
use nodevouch_engine::outputs::built_in::{bool_value, role_value};
use nodevouch_engine::time::unix;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::index::Index;
use crate::lock::lock;
use crate::telemetry::Telemetry;
use crate::telemetry::metrics::{Labelled, labels};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Anyone can ask for metrics, and some take time for each node. Those are reused for this many times the time that they took.
const REUSE: u32 = 20;

pub fn routes(index: &Arc<Index>, telemetry: &Telemetry) -> Router {
    let readiness = Arc::clone(&telemetry.readiness);
    let ready = move || {
        let waiting = readiness.waiting();
        let status = if waiting.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        std::future::ready((status, if waiting.is_empty() { "ok\n".to_owned() } else { waiting.join("\n") + "\n" }))
    };
    let (index, telemetry) = (Arc::clone(index), telemetry.clone());
    let last = Arc::new(Mutex::new((Instant::now(), Bytes::new())));
    let metrics = move || {
        let (mut last, start) = (lock(&last), Instant::now());
        if start >= last.0 {
            // This part can have half a megabyte. The next one takes the last one's place, and does not grow by copying.
            let bytes = std::mem::take(&mut last.1).len();
            let page = of_nodes(&index, String::with_capacity(bytes + bytes / 4)).into();
            *last = (start + (start.elapsed() * REUSE).saturating_sub(Duration::from_millis(100)), page);
        }
        let parts = [of_replica(&telemetry).into(), last.1.clone()].map(Ok::<Bytes, Infallible>);
        std::future::ready(([(CONTENT_TYPE, OPEN_METRICS)], Body::from_stream(stream::iter(parts))))
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}

/// The start of the page, in the OpenMetrics text format.
fn of_replica(telemetry: &Telemetry) -> String {
    let (mut all, mut text) = (Registry::with_prefix("nodevouch"), String::new());
    telemetry.metrics.register(&mut all);
    let is_ready = i64::from(telemetry.readiness.waiting().is_empty());
    all.register("ready", "Whether this replica is ready", ConstGauge::new(is_ready));
    encode_registry(&mut text, &all).expect("a string takes any write");
    text
}

/// The rest of it.
fn of_nodes(index: &Arc<Index>, mut text: String) -> String {
    let nodes = Labelled::<Gauge>::default();
    let (mut counts, machines) = (BTreeMap::new(), Labelled::<Gauge>::default());
    let without_agent = Gauge::<i64>::default();
    for state in Machine::VALUES {
        machines.get_or_create(&labels([("state", state)])).set(0);
    }
    index.read(|cluster| {
        for record in cluster.records() {
            let verdict = record.node.classify();
            let flags = [record.is_verified(), verdict.schedulable, verdict.endpoint];
            *counts.entry((role_value(verdict.control_plane_trust), flags)).or_insert(0) += 1;
            if let Some(state) = record.machine_value() {
                machines.get_or_create(&labels([("state", state)])).inc();
            }
            without_agent.inc_by(i64::from(!record.is_verified() && !record.node.can_run_agent()));
        }
    });
    for ((role, flags), count) in counts {
        let [verified, schedulable, endpoint] = flags.map(bool_value);
        let verdict =
            [("verified", verified), ("control_plane", role), ("schedulable", schedulable), ("endpoint", endpoint)];
        nodes.get_or_create(&labels(verdict)).set(count);
    }
    let mut all = Registry::with_prefix("nodevouch");
    all.register("nodes", "Nodes, by verdict", nodes);
    all.register("machines", "Nodes that have a NodeMachine, by state", machines);
    all.register("nodes_without_agent", "Unverified Nodes that can run no agent", without_agent);
    all.register_collector(Box::new(LastReports(Arc::clone(index))));
    encode(&mut text, &all).expect("a string takes any write");
    text
}

/// A series for each node, written straight from the cache. A family of gauges would take a megabyte to build.
struct LastReports(Arc<Index>);

impl fmt::Debug for LastReports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LastReports")
    }
}

impl Collector for LastReports {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "When a node last reported, as far as this replica knows.";
        let mut family = encoder.encode_descriptor("last_report_timestamp_seconds", help, None, MetricType::Gauge)?;
        self.0.read(|cluster| {
            for record in cluster.records().filter(|record| record.is_verified()) {
                if let Some(time) = record.last_heard {
                    family.encode_family(&[("node", record.node.name())])?.encode_gauge(&(unix(time) as i64))?;
                }
            }
            Ok(())
        })
    }
}
