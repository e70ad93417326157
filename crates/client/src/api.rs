//! The objects of one kind, read into one type.

use std::marker::PhantomData;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Builder;
use http::{Method, Request};
use kube::Resource;
use nodevouch_api::{NAME, Node};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::Client;
use crate::error::{ApiError, optional};
use crate::kind::{Kind, Object, escape};
use crate::protobuf;
use crate::wire::{self, Protobuf};

const JSON: &str = "application/json";
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";

pub struct Api<K: 'static> {
    pub kind: Kind,
    pub(crate) client: Client,
    pub(crate) path: String,
    /// The selectors of a list or a watch, each after a `&`.
    pub(crate) selectors: String,
    pub(crate) protobuf: Option<&'static Protobuf<K>>,
    object: PhantomData<fn() -> K>,
}

impl Client {
    /// In a namespace, unless that is empty.
    pub fn api<K: Object>(&self, namespace: &str) -> Api<K> {
        self.api_of(K::KIND, namespace)
    }

    /// For a type that holds only a part of its kind, or that fits several kinds.
    pub fn api_of<K>(&self, kind: Kind, namespace: &str) -> Api<K> {
        let path = kind.path(namespace);
        Api { kind, client: self.clone(), path, selectors: String::new(), protobuf: None, object: PhantomData }
    }

    /// Nodes come as protobuf, which the API server writes several times faster than JSON.
    pub fn nodes(&self) -> Api<Node> {
        Api { protobuf: Some(&protobuf::NODES), ..self.api("") }
    }
}

impl<K: DeserializeOwned> Api<K> {
    /// Lists and watches only the objects whose labels match.
    #[must_use]
    pub fn with_labels(self, selector: &str) -> Self {
        Self { selectors: format!("{}&labelSelector={}", self.selectors, escape(selector)), ..self }
    }

    /// Lists and watches only the object of this name.
    #[must_use]
    pub fn with_name(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    /// Lists and watches only the objects that have this value in a field.
    #[must_use]
    pub fn with_field(self, field: &str, value: &str) -> Self {
        Self { selectors: format!("{}&fieldSelector={field}%3D{}", self.selectors, escape(value)), ..self }
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{}", self.path, escape(name))
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> Builder {
        let accept = if self.protobuf.is_some() { protobuf::ACCEPT } else { JSON };
        Request::builder().method(method).uri(path).header(ACCEPT, accept)
    }

    pub(crate) async fn send(
        &self,
        request: Builder,
        content_type: &str,
        body: &impl Serialize,
    ) -> Result<K, ApiError> {
        let body = serde_json::to_vec(body).expect("our objects have only strings as keys");
        self.read(self.client.fetch(request.header(CONTENT_TYPE, content_type).body(body)).await?)
    }

    fn read(&self, body: Bytes) -> Result<K, ApiError> {
        let object = match self.protobuf {
            Some(reader) if protobuf::is_protobuf(&body) => (reader.object)(body),
            _ => wire::json(&body),
        };
        object.map_err(|cause| ApiError::Unreadable(format!("{}: {cause}", self.path)))
    }

    pub async fn get(&self, name: &str) -> Result<K, ApiError> {
        self.read(self.client.fetch(self.request(Method::GET, &self.path_of(name)).body(Vec::new())).await?)
    }

    pub async fn find(&self, name: &str) -> Result<Option<K>, ApiError> {
        optional(self.get(name).await)
    }

    /// An object that is gone already is no error.
    pub async fn delete(&self, name: &str) -> Result<(), ApiError> {
        optional(self.client.fetch(Request::delete(self.path_of(name)).body(Vec::new())).await).map(drop)
    }

    pub async fn merge(&self, name: &str, patch: &impl Serialize) -> Result<K, ApiError> {
        self.send(self.request(Method::PATCH, &self.path_of(name)), MERGE_PATCH, patch).await
    }

    pub async fn merge_status(&self, name: &str, patch: &impl Serialize) -> Result<K, ApiError> {
        self.send(self.request(Method::PATCH, &format!("{}/status", self.path_of(name))), MERGE_PATCH, patch).await
    }
}

impl<K: Resource + Serialize + DeserializeOwned> Api<K> {
    fn path_to(&self, object: &K) -> String {
        self.path_of(object.meta().name.as_deref().unwrap_or_default())
    }

    pub async fn create(&self, object: &K) -> Result<K, ApiError> {
        self.send(self.request(Method::POST, &self.path), JSON, object).await
    }

    pub async fn replace(&self, object: &K) -> Result<K, ApiError> {
        self.send(self.request(Method::PUT, &self.path_to(object)), JSON, object).await
    }

    /// Replaces a subresource.
    pub async fn replace_part(&self, object: &K, part: &str) -> Result<K, ApiError> {
        self.send(self.request(Method::PUT, &format!("{}/{part}", self.path_to(object))), JSON, object).await
    }

    /// Compare-and-swap. An object with no resource version is created, and any other replaces exactly that version.
    pub async fn save(&self, object: &K) -> Result<K, ApiError> {
        if object.meta().resource_version.is_some() { self.replace(object).await } else { self.create(object).await }
    }

    /// The same as [`Self::save`], but it reads only the new resource version of the answer.
    pub async fn save_for_version(&self, object: &K) -> Result<String, ApiError> {
        let request = match object.meta().resource_version {
            Some(_) => self.request(Method::PUT, &self.path_to(object)),
            None => self.request(Method::POST, &self.path),
        };
        let written: wire::Versioned = self.client.api_of(self.kind, "").send(request, JSON, object).await?;
        Ok(written.metadata.resource_version)
    }

    /// Server-side apply. Unlike a create, RBAC can grant it for one name.
    pub async fn apply(&self, object: &K) -> Result<K, ApiError> {
        let path = format!("{}?fieldManager={NAME}&force=true", self.path_to(object));
        self.send(self.request(Method::PATCH, &path), "application/apply-patch+yaml", object).await
    }
}
