//! The query routes.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequestParts, Path, State};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use nodevouch::Verdict;
use nodevouch_api::text::excerpt;
use nodevouch_client::Client;
use nodevouch_engine::answers::{self, VerdictList};
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::node_port;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::live;
use super::options::Options;
use crate::index::Index;
use crate::ingest::serve::Peer;
use crate::ingest::verify::{Listed, Verifier};
use crate::ingest::{Code, Refusal, check_ready};
use crate::telemetry::Telemetry;
use crate::telemetry::readiness::Readiness;

/// A list of 5,000 takes 3 MiB until its reader has read it.
const MAX_LISTS: usize = 3;
/// A verdict is under 1 kB, unless its node has made it up to a thousand times that.
const LARGE_BYTES: usize = 32 * 1024;
const MAX_LARGE: usize = 4;
/// Each can list every Node's name.
const MAX_COMPARED: usize = 8;
const MAX_WAIT: Duration = Duration::from_secs(10);

pub type Filter = fn(Vec<Verdict>) -> VerdictList;

/// Each route that gives a list, what it holds, and how that is picked.
pub const LISTS: [(&str, &str, Filter); 3] = [
    ("/v1/nodes", "Every node", answers::all),
    ("/v1/control-plane", "The control-plane nodes", answers::control_plane),
    (ENDPOINTS, "The nodes to send NodePort traffic to", answers::endpoints),
];
pub const ENDPOINTS: &str = "/v1/endpoints";
pub const FACTS: &str = "/v1/facts";
pub const FACTS_OF_ONE: &str = "/v1/nodes/{name}/facts";
pub const MACHINES: &str = "/v1/machines";
pub const ONE: &str = "/v1/nodes/{name}";
pub const OWN: &str = "/v1/self";

struct Server {
    client: Client,
    verifier: Arc<Verifier>,
    index: Arc<Index>,
    readiness: Arc<Readiness>,
    lists: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

pub fn routes(verifier: &Arc<Verifier>, client: &Client, index: &Arc<Index>, telemetry: &Telemetry) -> Router {
    let server = Server {
        client: client.clone(),
        verifier: Arc::clone(verifier),
        index: Arc::clone(index),
        readiness: Arc::clone(&telemetry.readiness),
        lists: Arc::new(Semaphore::new(MAX_LISTS)),
        large: Arc::new(Semaphore::new(MAX_LARGE)),
    };
    let add = |router: Router<_>, (path, _, filter): (&'static str, _, _)| {
        router.route(path, get(move |server, head| list(server, head, (path, filter))))
    };
    let metrics = Arc::clone(&telemetry.metrics);
    let count = move |response: Response| {
        metrics.query(response.status().as_u16());
        std::future::ready(response)
    };
    LISTS
        .into_iter()
        .fold(Router::new(), add)
        .route(ONE, get(one))
        .route(FACTS, get(facts))
        .route(FACTS_OF_ONE, get(facts_of_one))
        .route(MACHINES, get(machines))
        .route(OWN, get(own))
        .route_layer(map_response(count))
        .with_state(Arc::new(server))
}

fn peer(head: &Parts) -> &Peer {
    head.extensions.get::<Arc<Peer>>().expect("the listener adds it to every request")
}

async fn authorize(server: &Server, head: &Parts, extra: &str) -> Result<Options, Refusal> {
    check_ready(&server.readiness)?;
    let listed = if head.uri.path() == MACHINES { Listed::Machines } else { Listed::Reports };
    server.verifier.reader(&head.headers, peer(head), listed).await?;
    Options::read(head, extra)
}

/// JSON, and its place among the large answers until it has been read.
struct Held(Vec<u8>, #[allow(dead_code, reason = "it is held to be dropped")] Option<OwnedSemaphorePermit>);

impl IntoResponse for Held {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json")], Bytes::from_owner(self)).into_response()
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Waits for a place among the lists, and gives the Nodes that the query selects.
async fn select(server: &Server, options: &Options) -> Result<(Vec<NodeRecord>, OwnedSemaphorePermit), Refusal> {
    let permit =
        tokio::time::timeout(MAX_WAIT, Arc::clone(&server.lists).acquire_owned()).await.ok().and_then(Result::ok);
    let permit = permit.ok_or_else(|| Refusal::new(Code::Overloaded, "too many lists are being read"))?;
    let is_selected = |record: &&NodeRecord| options.selects(&record.node);
    Ok((server.index.read(|cluster| cluster.records().filter(is_selected).cloned().collect()), permit))
}

fn to_json(answer: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(answer).expect("every key is a string")
}

async fn list(State(server): State<Arc<Server>>, head: Parts, (path, filter): (&str, Filter)) -> Result<Held, Refusal> {
    let options = authorize(&server, &head, if path == ENDPOINTS { "service" } else { "" }).await?;
    let (records, permit) = select(&server, &options).await?;
    let verdicts = records.into_iter().map(|record| options.apply(record.verdict())).collect();
    let Some(service) = &options.service else { return Ok(Held(to_json(&filter(verdicts)), Some(permit))) };
    let port = live::node_port(&server.client, service, options.port.as_deref()).await?;
    Ok(Held(to_json(&node_port::endpoints(verdicts, Some(&port), None)), Some(permit)))
}

async fn facts(State(server): State<Arc<Server>>, head: Parts) -> Result<Held, Refusal> {
    let options = authorize(&server, &head, "fact").await?;
    if !(1..=MAX_COMPARED).contains(&options.facts.len()) {
        return Err(Refusal::new(
            Code::InvalidQuery,
            format!("fact must name 1 to {MAX_COMPARED} facts, such as kernel.version"),
        ));
    }
    let (records, permit) = select(&server, &options).await?;
    let nodes = records.iter().map(|record| &*record.node).collect();
    Ok(Held(to_json(&live::comparison(&server.client, nodes, &options.facts).await?), Some(permit)))
}

async fn machines(State(server): State<Arc<Server>>, head: Parts) -> Result<Held, Refusal> {
    let options = authorize(&server, &head, "").await?;
    let (records, permit) = select(&server, &options).await?;
    Ok(Held(to_json(&live::machines(&server.client, &records, options.has_selector).await?), Some(permit)))
}

fn single(server: &Server, answer: &impl Serialize) -> Result<Held, Refusal> {
    let body = to_json(answer);
    let permit = (body.len() > LARGE_BYTES).then(|| Arc::clone(&server.large).try_acquire_owned()).transpose();
    Ok(Held(body, permit.map_err(|_| Refusal::new(Code::Overloaded, "too many large verdicts are being read"))?))
}

/// The Node that the path names.
async fn named(server: &Server, mut head: Parts, extra: &str) -> Result<(NodeRecord, Options), Refusal> {
    let options = authorize(server, &head, extra).await?;
    let name = Path::<String>::from_request_parts(&mut head, &()).await;
    let Path(name) = name.map_err(|error| Refusal::new(Code::InvalidQuery, error.body_text()))?;
    let record = server.index.record(&name);
    let such = if record.is_some() { " that matches the labelSelector" } else { "" };
    let missing = || Refusal::new(Code::NoSuchNode, format!("there is no Node \"{}\"{such}", excerpt(&name, 253)));
    Ok((record.filter(|record| options.selects(&record.node)).ok_or_else(missing)?, options))
}

async fn one(State(server): State<Arc<Server>>, head: Parts) -> Result<Held, Refusal> {
    let (record, options) = named(&server, head, "").await?;
    single(&server, &options.apply(record.verdict()))
}

async fn facts_of_one(State(server): State<Arc<Server>>, head: Parts) -> Result<Held, Refusal> {
    let (record, options) = named(&server, head, "fact").await?;
    single(&server, &live::facts(&server.client, &record.node, &options.facts).await?)
}

async fn own(State(server): State<Arc<Server>>, head: Parts) -> Result<Held, Refusal> {
    check_ready(&server.readiness)?;
    let node = server.verifier.own_node(&head.headers, peer(&head)).await?;
    let options = Options::read(&head, "")?;
    let verdict = match server.index.record(&node.name).filter(|record| record.node.uid == node.uid) {
        Some(record) => record.verdict(),
        // The cache is behind, so the Node is new and has no report yet.
        None => {
            let mut verdict = node.classify();
            verdict.verified = Some(false);
            verdict
        }
    };
    single(&server, &options.apply(verdict))
}
