//! Types of objects, and their paths.

use k8s_openapi::api::{authentication, authorization, certificates, coordination, core, discovery};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::rule::RuleObject;
use nodevouch_api::{API_VERSION, Node};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub const FEATURE_RULES: Kind = Kind::new(nodevouch_api::nfd::API_VERSION, "NodeFeatureRule", "nodefeaturerules");
pub const FEATURE_OBJECTS: Kind = Kind::new(nodevouch_api::nfd::API_VERSION, "NodeFeature", "nodefeatures");

/// For a segment of a path, or a value in a query.
pub(crate) fn escape(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Kind {
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }

    pub const fn of<R: k8s_openapi::Resource>() -> Self {
        Self::new(R::API_VERSION, R::KIND, R::URL_PATH_SEGMENT)
    }

    /// The path of the collection, in a namespace unless that is empty.
    pub(crate) fn path(&self, namespace: &str) -> String {
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        let namespace = if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
        format!("/{root}/{}{namespace}/{}", self.api_version, self.plural)
    }
}

/// A Rust type into which the objects of one kind are read.
pub trait Object: DeserializeOwned + Send + 'static {
    const KIND: Kind;
}

impl Object for Node {
    const KIND: Kind = Kind::of::<core::v1::Node>();
}

impl Object for NodeReport {
    const KIND: Kind = Kind::new(API_VERSION, "NodeReport", "nodereports");
}

impl Object for NodeMachine {
    const KIND: Kind = Kind::new(API_VERSION, "NodeMachine", "nodemachines");
}

impl Object for RuleObject {
    const KIND: Kind = Kind::new(API_VERSION, "NodeLabelRule", "nodelabelrules");
}

impl Object for PartialObjectMeta<CustomResourceDefinition> {
    const KIND: Kind = Kind::of::<CustomResourceDefinition>();
}

macro_rules! built_in {
    ($($resource:ty),*) => {$(
        impl Object for $resource {
            const KIND: Kind = Kind::of::<Self>();
        }
    )*};
}

built_in!(
    authentication::v1::TokenReview,
    authorization::v1::SubjectAccessReview,
    certificates::v1::CertificateSigningRequest,
    coordination::v1::Lease,
    core::v1::ConfigMap,
    core::v1::Endpoints,
    core::v1::Event,
    core::v1::Pod,
    core::v1::Secret,
    core::v1::Service,
    discovery::v1::EndpointSlice
);
