//! Kubernetes Events. Nothing depends on them, so an Event that would have to wait is dropped.
//!
//! kube's `Recorder` makes an API call for every Event that is published, with no limit.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{self, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use nodevouch_api::Node;
use nodevouch_api::text::excerpt;
use nodevouch_client::{Client, Kind, Object};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::mpsc;
use tracing::{debug, info, warn};

use crate::limit::{Limiter, Rate};
use crate::lock::lock;

/// Each reason is given once in this time for an object.
const REPEATS: Rate = Rate { burst: 1, every: Duration::from_mins(10) };
const RATE: Rate = Rate { burst: 50, every: Duration::from_millis(500) };
/// Objects with no namespace have their Events here.
const NAMESPACE: &str = "default";

#[derive(Debug)]
pub struct Event {
    about: ObjectReference,
    reason: String,
    message: String,
    /// Events with different topics are no repeats of each other.
    topic: String,
    action: Option<&'static str>,
    is_warning: bool,
}

impl Event {
    pub fn new(kind: Kind, (name, uid): (&str, &str), reason: &str, message: &str) -> Self {
        let [api_version, kind, name, uid] = [kind.api_version, kind.kind, name, uid].map(|text| Some(text.to_owned()));
        let about = ObjectReference { api_version, kind, name, uid, ..ObjectReference::default() };
        Self {
            about,
            reason: reason.to_owned(),
            message: excerpt(message, 1000),
            topic: String::new(),
            action: None,
            is_warning: false,
        }
    }

    pub fn on_node(node: &Node, reason: &str, message: &str) -> Self {
        Self::new(Node::KIND, (&node.name, &node.uid), reason, message)
    }

    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.about.namespace = Some(namespace.to_owned());
        self
    }

    pub fn with_topic(self, topic: &str) -> Self {
        Self { topic: excerpt(topic, 200), ..self }
    }

    pub fn with_action(self, action: &'static str) -> Self {
        Self { action: Some(action), ..self }
    }

    pub fn warning(self) -> Self {
        Self { is_warning: true, ..self }
    }

    fn is_about_node(&self) -> bool {
        self.about.kind.as_deref() == Some(Node::KIND.kind)
    }

    fn can_be_caused_by_nodes(&self) -> bool {
        self.is_about_node() || self.about.kind.as_deref() == Some(CertificateSigningRequest::KIND.kind)
    }

    fn into_object(self) -> v1::Event {
        let now = Some(Time(Timestamp::now()));
        v1::Event {
            metadata: ObjectMeta { generate_name: Some("nodevouch-".to_owned()), ..ObjectMeta::default() },
            involved_object: self.about,
            reason: Some(self.reason),
            message: Some(self.message),
            action: self.action.map(str::to_owned),
            type_: Some(if self.is_warning { "Warning" } else { "Normal" }.to_owned()),
            source: Some(EventSource { component: Some("nodevouch-controller".to_owned()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..v1::Event::default()
        }
    }
}

struct Limits {
    repeats: Limiter<String>,
    /// For Nodes and for the rest, so that 5,000 verifications cannot crowd out a brake.
    rates: Limiter<bool>,
}

pub struct Events {
    queue: mpsc::Sender<Event>,
    limits: Mutex<Limits>,
    dropped: Counter,
}

impl Events {
    pub fn start(client: Option<Client>, dropped: &Counter) -> Self {
        let (queue, receiver) = mpsc::channel(2 * RATE.burst as usize);
        tokio::spawn(send(client, receiver, dropped.clone()));
        let limits = Mutex::new(Limits { repeats: Limiter::new(REPEATS), rates: Limiter::new(RATE) });
        Self { queue, limits, dropped: dropped.clone() }
    }

    pub fn publish(&self, event: Event) {
        let (mut limits, now) = (lock(&self.limits), Instant::now());
        let key = format!("{}{}{:?}{:?}", event.reason, event.topic, event.about.uid, event.about.name);
        if limits.repeats.check(&key, now).is_err() {
            return;
        }
        let allowed =
            limits.rates.take(event.can_be_caused_by_nodes(), now).and_then(|()| limits.repeats.take(key, now));
        if allowed.is_err() || self.queue.try_send(event).is_err() {
            self.dropped.inc();
        }
    }

    /// Writes the Event's message to the log too, where no limit drops it.
    pub fn log_and_publish(&self, event: Event) {
        let Event { reason: code, message, .. } = &event;
        let name = event.about.name.as_deref();
        let (node, rule) = (name.filter(|_| event.is_about_node()), name.filter(|_| !event.is_about_node()));
        let (rule, object) = if event.about.kind.as_deref().is_some_and(|kind| kind.ends_with("Rule")) {
            (rule, None)
        } else {
            (None, rule)
        };
        if event.is_warning {
            warn!(code, node, rule, object, "{message}");
        } else {
            info!(code, node, rule, object, "{message}");
        }
        self.publish(event);
    }
}

async fn send(client: Option<Client>, mut queue: mpsc::Receiver<Event>, dropped: Counter) {
    while let Some(event) = queue.recv().await {
        let Some(client) = &client else { continue };
        let api = client.api::<v1::Event>(event.about.namespace.as_deref().unwrap_or(NAMESPACE));
        if let Err(error) = api.create(&event.into_object()).await {
            dropped.inc();
            debug!("{error}");
        }
    }
}
