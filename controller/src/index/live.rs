//! Reads rules live, and tells a deleted object from a deleted CRD.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use nodevouch_api::nfd::RULES_CRD;
use nodevouch_client::{ApiError, Client, FEATURE_RULES};
use nodevouch_engine::nfd::{Catalog, Loader};

/// None if the CRD is missing or is being deleted.
pub async fn crd_uid(client: &Client, name: &str) -> Result<Option<String>, ApiError> {
    let crd = client.api::<PartialObjectMeta<CustomResourceDefinition>>("").find(name).await?;
    let metadata = crd.map(|crd| crd.metadata).filter(|metadata| metadata.deletion_timestamp.is_none());
    Ok(metadata.and_then(|metadata| metadata.uid))
}

/// Deleting the CRD deletes every rule first. So a list shows what an administrator wants only if the same CRD was
/// there before the list and after it.
pub async fn check_same_crd(client: &Client, name: &str, before: Option<&str>) -> Result<(), ApiError> {
    if crd_uid(client, name).await?.as_deref() == before {
        Ok(())
    } else {
        Err(ApiError::Conflict(format!("the CRD {name} is being deleted or made")))
    }
}

/// `loader` is given the CRD's UID.
pub async fn feature_rules(client: &Client, loader: impl FnOnce(Option<&str>) -> Loader) -> Result<Catalog, ApiError> {
    let uid = crd_uid(client, RULES_CRD).await?;
    let mut loader = loader(uid.as_deref());
    if uid.is_some() {
        client.api_of(FEATURE_RULES, "").visit(|object| loader.add(&object)).await?;
    }
    check_same_crd(client, RULES_CRD, uid.as_deref()).await?;
    Ok(loader.finish())
}
