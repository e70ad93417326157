//! The ConfigMap of owned keys. No chart holds it, so it survives an uninstall for `prune` to read.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use nodevouch_api::owned_keys::{CONFIG_MAP, StoredKeys, UnreadableKeys};
use nodevouch_api::rule::RELEASE_ANNOTATION;
use nodevouch_client::ApiError;
use nodevouch_engine::leader::Stored;

use crate::objects::blank;
use crate::reconcile::writer::{WriteError, Writer};

pub struct KeysObject {
    object: ConfigMap,
    contents: StoredKeys,
}

impl KeysObject {
    /// One that cannot be read is never taken for an empty one, and is never written over.
    pub async fn load(writer: &Writer, namespace: &str) -> Result<Result<Self, UnreadableKeys>, ApiError> {
        let object: ConfigMap =
            writer.reader.api(namespace).find(CONFIG_MAP).await?.unwrap_or_else(|| blank(CONFIG_MAP));
        let contents = object.data.as_ref().map_or_else(|| Ok(StoredKeys::default()), StoredKeys::parse);
        Ok(contents.map(|contents| Self { object, contents }))
    }

    /// None if the ConfigMap does not exist.
    pub fn version(&self) -> Option<String> {
        self.object.resource_version()
    }

    pub fn to_stored(&self) -> Stored {
        let release = self.object.annotations().get(RELEASE_ANNOTATION).cloned();
        Stored { contents: self.contents.clone(), version: self.version(), release }
    }

    /// Compare-and-swap, and no write if nothing has changed.
    pub async fn store(&mut self, writer: &Writer, namespace: &str, contents: StoredKeys) -> Result<(), WriteError> {
        if contents != self.contents {
            let mut object = self.object.clone();
            contents.write(object.data.get_or_insert_default());
            let what = format_args!("store {} owned keys", contents.keys.len());
            if let Some(saved) = writer.write(what, async |client| client.api(namespace).save(&object).await).await? {
                self.object = saved;
            }
            self.contents = contents;
        }
        Ok(())
    }
}
