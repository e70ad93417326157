//! The rules that an administrator writes in a history, with what each means in terms that owe nothing to the engine.

use nodevouch_api::owned_keys::{Key, Output};
use serde_json::{Value, json};

pub const PROTECTED: &str = "node-role.kubernetes.io/gpu";
/// Only a rule that is deleted with `Orphan` ever names it.
pub const ORPHANED: &str = "example.com/orphaned";

pub fn keys() -> [Key; 5] {
    [
        Key::new(Output::Label, "example.com/open"),
        Key::new(Output::Label, PROTECTED),
        Key::new(Output::Taint, "example.com/taint:NoExecute"),
        Key::new(Output::Annotation, "example.com/note"),
        Key::new(Output::Resource, "example.com/slots"),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nodes {
    All,
    Even,
    Odd,
    WithGpu,
    Verified,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    pub nodes: Nodes,
    pub key: Key,
    pub value: u8,
    pub is_malformed: bool,
    pub trusts_claims: bool,
    pub orphans: bool,
}

impl Model {
    pub fn random(random: &mut fastrand::Rng) -> Self {
        Self {
            nodes: random.choice([Nodes::All, Nodes::Even, Nodes::Odd, Nodes::WithGpu, Nodes::Verified]).unwrap(),
            key: random.choice(keys()).unwrap(),
            value: random.u8(1..3),
            is_malformed: random.u8(..8) == 0,
            trusts_claims: random.u8(..5) > 0,
            orphans: false,
        }
    }

    pub fn is_refused(&self) -> bool {
        let node_could_gain = match self.key.output {
            Output::Taint => matches!(self.nodes, Nodes::WithGpu | Nodes::Verified),
            _ => self.key.name == PROTECTED && self.nodes == Nodes::WithGpu,
        };
        self.is_malformed || (node_could_gain && !self.trusts_claims)
    }

    pub fn spec(&self) -> Value {
        let named = |pattern| json!([{"field": "name", "operator": "Matches", "values": [pattern]}]);
        let terms = match self.nodes {
            _ if self.is_malformed => named("("),
            Nodes::All => json!([]),
            Nodes::Even => json!([{"field": "name", "operator": "In", "values": ["n0", "n2", "n4"]}]),
            Nodes::Odd => json!([{"field": "name", "operator": "NotIn", "values": ["n0", "n2", "n4"]}]),
            Nodes::WithGpu => json!([{"fact": "gpu", "operator": "Exists"}]),
            Nodes::Verified => json!([{"field": "verified", "operator": "In", "values": ["true"]}]),
        };
        let policy = if self.orphans { "Orphan" } else { "Delete" };
        let mut spec =
            json!({"match": terms, "trustNodeClaims": self.trusts_claims, "adopt": true, "deletionPolicy": policy});
        let (name, value) = (&self.key.name, self.value.to_string());
        match self.key.output {
            Output::Taint => {
                spec["taints"] = json!([{"key": "example.com/taint", "value": value, "effect": "NoExecute"}])
            }
            Output::Annotation => spec["annotations"] = json!({name: value}),
            Output::Resource => spec["extendedResources"] = json!({name: value}),
            _ => spec["labels"] = json!({name: value}),
        }
        spec
    }
}
