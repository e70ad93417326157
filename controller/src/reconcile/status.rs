//! Publishes the leader's settings, the changes that admission denies, and what is wrong with NodeFeatureRules, for
//! `doctor` and `rules preview`.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use nodevouch_api::nfd::Owner;
use nodevouch_api::status::{CONFIG_MAP, ENTRY, NfdProblem, Status};
use nodevouch_client::FEATURE_RULES;
use tracing::warn;

use super::in_force::InForce;
use super::runner::{Outcome, changes, run_single};
use super::writer::{WriteError, Writer};
use crate::index::Index;
use crate::lock::lock;
use crate::objects::blank;
use crate::telemetry::events::{Event, Events};

/// Denials within this time go in one write.
const BATCH: Duration = Duration::from_secs(1);
/// Nothing depends on the ConfigMap, so it is not watched. It is put right after this time at the latest.
const RECHECK: Duration = Duration::from_mins(5);

pub async fn run(writer: &Writer, index: &Index, in_force: &InForce, events: &Events, namespace: &str) {
    let job = async || match publish(writer, index, in_force, events, namespace).await {
        Ok(()) => Outcome::Done(Some(RECHECK)),
        Err(error) => {
            warn!("the ConfigMap {CONFIG_MAP}, which the plugin reads, is out of date: {error}");
            Outcome::Failed
        }
    };
    run_single(changes(in_force.changed.subscribe()).map(|()| BATCH), job).await;
}

async fn publish(
    writer: &Writer,
    index: &Index,
    in_force: &InForce,
    events: &Events,
    namespace: &str,
) -> Result<(), WriteError> {
    let mut object =
        writer.reader.api::<ConfigMap>(namespace).find(CONFIG_MAP).await?.unwrap_or_else(|| blank(CONFIG_MAP));
    let old = object.data.as_ref().and_then(|data| serde_json::from_str::<Status>(data.get(ENTRY)?).ok());
    let known = old.filter(|_| index.settings.nfd.is_some()).unwrap_or_default().nfd;
    let nfd = lock(&in_force.nfd_problems).clone().unwrap_or_else(|| known.clone());
    // What the last leader has published is no news, so a restart makes no Event.
    for NfdProblem { rule, uid, code, message } in nfd.iter().filter(|problem| !known.contains(problem)) {
        let topic = if code == NfdProblem::BRAKED { "" } else { message };
        if rule == Owner::OBJECTS {
            warn!(code, "{message}");
        } else if uid.is_empty() {
            warn!(code, "--nfd-config: {message}");
        } else {
            events.log_and_publish(Event::new(FEATURE_RULES, (rule, uid), code, message).with_topic(topic).warning());
        }
    }
    let status = Status {
        settings: (*index.settings).clone(),
        denied: lock(&in_force.leader).denials.summary(),
        inventory_lost: index.read(|cluster| cluster.inventory().is_lost()),
        pending_requests: [&in_force.serving_requests, &in_force.client_requests].map(|all| lock(all).clone()).concat(),
        nfd,
    };
    let text = serde_json::json!(status).to_string();
    if object.data.get_or_insert_default().insert(ENTRY.to_owned(), text.clone()) != Some(text) {
        let what = format_args!("write the ConfigMap {CONFIG_MAP}");
        writer.write(what, async |client| client.api(namespace).save(&object).await).await?;
    }
    Ok(())
}
