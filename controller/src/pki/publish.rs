//! Keeps the CA bundle in the ConfigMap that agents mount.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch::Receiver;
use tracing::warn;

use super::OBJECT_NAME;
use crate::api::{ApiError, CONFIG_MAPS};
use crate::context::Context;
use crate::readiness::{CA_BUNDLE, CA_PUBLISHED};
use crate::watch;

/// Replicas can see a new bundle a moment apart. This keeps them from undoing each other's write in a tight loop.
const PAUSE: Duration = Duration::from_secs(2);

pub fn start(context: &Arc<Context>, mut bundle: Receiver<Option<String>>) {
    context.readiness.block(CA_BUNDLE, "the first list");
    context.readiness.block(CA_PUBLISHED, format!("ca.crt in the ConfigMap {OBJECT_NAME}"));
    let mut config_map = watch::one(context, CONFIG_MAPS, &context.namespace, OBJECT_NAME, Some(CA_BUNDLE));
    let context = Arc::clone(context);
    tokio::spawn(async move {
        loop {
            let seen = config_map.borrow_and_update().or_blank(CONFIG_MAPS, OBJECT_NAME);
            let wanted = bundle.borrow_and_update().clone();
            match seen.zip(wanted) {
                Some((object, wanted)) if object["data"]["ca.crt"] != wanted => {
                    write(&context, object, &wanted).await;
                    continue;
                }
                Some(_) => context.readiness.clear(CA_PUBLISHED),
                None => {}
            }
            tokio::select! {
                Ok(()) = config_map.changed() => {}
                Ok(()) = bundle.changed() => {}
                else => return,
            }
        }
    });
}

async fn write(context: &Context, mut object: Value, bundle: &str) {
    object["data"]["ca.crt"] = json!(bundle);
    match context.api.save::<Value>(CONFIG_MAPS, &context.namespace, &object).await {
        Ok(_) => context.readiness.clear(CA_PUBLISHED),
        Err(ApiError::Conflict(_)) => return tokio::time::sleep(PAUSE / 10).await,
        Err(error) => {
            warn!("{error}");
            context.readiness.explain(CA_PUBLISHED, error);
        }
    }
    tokio::time::sleep(PAUSE).await;
}
