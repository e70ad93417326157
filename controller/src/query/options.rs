//! A query's parameters.

use axum::extract::Query;
use http::request::Parts;
use nodevouch::Verdict;
use nodevouch_api::Node;
use nodevouch_api::selector::Selector;
use nodevouch_api::text::excerpt;

use crate::ingest::{Code, Refusal};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Parameters {
    trusted: bool,
    label_selector: String,
    service: Option<String>,
    port: Option<String>,
    fact: Option<String>,
}

pub struct Options {
    trusted: bool,
    selector: Selector,
    pub has_selector: bool,
    pub service: Option<String>,
    pub port: Option<String>,
    pub facts: Vec<String>,
}

impl Options {
    /// A mistyped `trusted` must not quietly let claims in, so what is not known is refused. `extra` is the parameter
    /// that only this route takes, if any.
    pub fn read(head: &Parts, extra: &str) -> Result<Self, Refusal> {
        let invalid = |message: String| Refusal::new(Code::InvalidQuery, excerpt(&message, 300));
        let Query(Parameters { trusted, label_selector, service, port, fact }) =
            Query::try_from_uri(&head.uri).map_err(|error| invalid(error.body_text()))?;
        let given = [("service", &service), ("fact", &fact)];
        if let Some((name, _)) = given.into_iter().find(|(name, value)| value.is_some() && *name != extra) {
            return Err(invalid(format!("this route takes no {name}")));
        } else if port.is_some() && service.is_none() {
            return Err(invalid("port needs service".to_owned()));
        }
        let selector = label_selector.parse().map_err(|error| invalid(format!("labelSelector: {error}")))?;
        let facts = fact.iter().flat_map(|names| names.split(',')).filter(|name| !name.is_empty());
        Ok(Self {
            trusted,
            selector,
            has_selector: !label_selector.is_empty(),
            service,
            port,
            facts: facts.map(str::to_owned).collect(),
        })
    }

    pub fn apply(&self, verdict: Verdict) -> Verdict {
        if self.trusted { verdict.without_claims() } else { verdict }
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.selector.matches(|key| node.label(key))
    }
}
