//! Prometheus metrics. Every label has a small fixed set of values, except a node's or a rule's name.

use std::time::Duration;

use nodevouch_engine::evidence::changes::DEVICE_KINDS;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Vec<(&'static str, String)> {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

pub struct RuleState {
    pub name: String,
    pub is_accepted: bool,
    pub is_braked: bool,
}

pub struct Metrics {
    reports: Labelled<Counter>,
    report_seconds: Histogram,
    queries: Labelled<Counter>,
    patches: Labelled<Counter>,
    patch_seconds: Histogram,
    pub repairs: Counter,
    pub token_reviews: Counter,
    watch_errors: Labelled<Counter>,
    expiry: Labelled<Gauge>,
    rules_accepted: Labelled<Gauge>,
    rules_braked: Labelled<Gauge>,
    pub events_dropped: Counter,
    pub report_flaps: Counter,
    devices_lost: Labelled<Counter>,
    pub leader: Gauge,
    pub queue_depth: Gauge,
    pub nodes_denied: Gauge,
    pub owned_keys_broken: Gauge,
    pub serving_requests_pending: Gauge,
    pub serving_requests_approved: Counter,
    pub client_requests_pending: Gauge,
    client_requests: Labelled<Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        // 2 ms to 16 s.
        let histogram = || Histogram::new(exponential_buckets(0.002, 2.0, 14));
        let metrics = Self {
            reports: Family::default(),
            report_seconds: histogram(),
            queries: Family::default(),
            patches: Family::default(),
            patch_seconds: histogram(),
            repairs: Counter::default(),
            token_reviews: Counter::default(),
            watch_errors: Family::default(),
            expiry: Family::default(),
            rules_accepted: Family::default(),
            rules_braked: Family::default(),
            events_dropped: Counter::default(),
            report_flaps: Counter::default(),
            devices_lost: Labelled::default(),
            leader: Gauge::default(),
            queue_depth: Gauge::default(),
            nodes_denied: Gauge::default(),
            owned_keys_broken: Gauge::default(),
            serving_requests_pending: Gauge::default(),
            serving_requests_approved: Counter::default(),
            client_requests_pending: Gauge::default(),
            client_requests: Family::default(),
        };
        // A series that starts at zero shows its first increase.
        for outcome in ["cleared", "approved", "refused"] {
            drop(metrics.client_requests.get_or_create(&vec![("outcome", outcome.to_owned())]));
        }
        for kind in DEVICE_KINDS {
            metrics.devices_lost(kind, 0);
        }
        for outcome in ["ok", "conflict", "error"] {
            drop(metrics.patches.get_or_create(&labels([("outcome", outcome)])));
        }
        for resource in ["nodes", "nodereports", "nodelabelrules"] {
            drop(metrics.watch_errors.get_or_create(&labels([("resource", resource)])));
        }
        metrics
    }

    /// Starts a series at zero, so that its first increase shows.
    pub fn expect_report(&self, outcome: &str, code: &str) {
        drop(self.reports.get_or_create(&labels([("outcome", outcome), ("code", code)])));
    }

    pub fn report(&self, outcome: &str, code: &str, took: Duration) {
        self.reports.get_or_create(&labels([("outcome", outcome), ("code", code)])).inc();
        self.report_seconds.observe(took.as_secs_f64());
    }

    pub fn query(&self, status: u16) {
        self.queries.get_or_create(&labels([("status", &status.to_string())])).inc();
    }

    pub fn patch(&self, outcome: &str, took: Duration) {
        self.patches.get_or_create(&labels([("outcome", outcome)])).inc();
        self.patch_seconds.observe(took.as_secs_f64());
    }

    pub fn client_request(&self, outcome: &str) {
        self.client_requests.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
    }

    pub fn watch_error(&self, resource: &str) {
        self.watch_errors.get_or_create(&labels([("resource", resource)])).inc();
    }

    pub fn expires(&self, certificate: &str, unix_time: i64) {
        self.expiry.get_or_create(&labels([("certificate", certificate)])).set(unix_time);
    }

    /// Only the leader has any.
    pub fn rules(&self, rules: Vec<RuleState>) {
        self.rules_accepted.clear();
        self.rules_braked.clear();
        for RuleState { name, is_accepted, is_braked } in rules {
            self.rules_accepted.get_or_create(&labels([("rule", &name)])).set(is_accepted.into());
            self.rules_braked.get_or_create(&labels([("rule", &name)])).set(is_braked.into());
        }
    }

    pub fn devices_lost(&self, kind: &str, count: u64) {
        self.devices_lost.get_or_create(&labels([("kind", kind)])).inc_by(count);
    }

    /// Resets what only the leader knows.
    pub fn end_term(&self) {
        self.rules(Vec::new());
        for gauge in [
            &self.leader,
            &self.queue_depth,
            &self.nodes_denied,
            &self.owned_keys_broken,
            &self.serving_requests_pending,
            &self.client_requests_pending,
        ] {
            gauge.set(0);
        }
    }

    pub fn register(&self, all: &mut Registry) {
        all.register("reports", "Reports, by outcome and code", self.reports.clone());
        all.register("report_duration_seconds", "Time to answer a report", self.report_seconds.clone());
        all.register("devices_lost", "Times that a node reported fewer devices than before", self.devices_lost.clone());
        all.register("report_flaps", "Times that a node's report went back and forth", self.report_flaps.clone());
        all.register("queries", "Queries, by HTTP status", self.queries.clone());
        all.register("token_reviews", "TokenReviews sent to the API server", self.token_reviews.clone());
        all.register("patches", "Patches to Nodes, by outcome", self.patches.clone());
        all.register("patch_duration_seconds", "Time that a patch took", self.patch_seconds.clone());
        all.register("repairs", "Patches that undid someone else's change", self.repairs.clone());
        all.register("nodes_denied", "Nodes on which admission denies or undoes a change", self.nodes_denied.clone());
        all.register("queue_depth", "Nodes that wait to be planned", self.queue_depth.clone());
        all.register("leader", "Whether this replica writes Nodes", self.leader.clone());
        let expiry = "When the serving certificate and the CA expire";
        all.register("certificate_expiry_timestamp_seconds", expiry, self.expiry.clone());
        all.register("watch_errors", "Failed lists and watches, by resource", self.watch_errors.clone());
        all.register("events_dropped", "Events dropped rather than waited for", self.events_dropped.clone());
        all.register("owned_keys_broken", "Whether the owned keys cannot be read", self.owned_keys_broken.clone());
        let (pending, approved) = (self.serving_requests_pending.clone(), self.serving_requests_approved.clone());
        all.register("serving_requests_pending", "Kubelets' requests for serving certificates that wait", pending);
        all.register("serving_requests_approved", "Such requests that were approved", approved);
        let (pending, reviewed) = (self.client_requests_pending.clone(), self.client_requests.clone());
        all.register(
            "client_requests_pending",
            "Names whose newest request for a credential waits or is refused",
            pending,
        );
        all.register("client_requests", "Requests for a kubelet's credential, by outcome", reviewed);
        all.register("rule_accepted", "Whether a rule is accepted", self.rules_accepted.clone());
        all.register("rule_braked", "Whether a rule's brake is engaged", self.rules_braked.clone());
    }
}
