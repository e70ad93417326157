//! NFD mode's evaluator: what Node Feature Discovery's built-in labels, rules and files give a node.
//!
//! ```text
//! features -> built-in labels, config, files, NodeFeatures, then each NodeFeatureRule -> a statement from each owner
//! ```
//!
//! All of it rests on claims, so it gives no label that a kubelet could not set itself.

mod built_in;
mod catalog;
mod evaluation;
mod evaluator;
mod expression;
mod feature_rule;
mod features;
mod history;
mod matched;
mod permitted;
mod problems;
mod remembered;
mod rule;
mod rule_set;
pub mod template;
mod term;
mod values;
mod worker;

pub use catalog::{Catalog, Loader, WatchedRules};
pub use evaluation::{Evaluation, Problem, Statement};
pub use evaluator::RuleOutcome;
pub use feature_rule::{FeatureRule, FeatureRuleObject};
pub use problems::problems;
pub use rule::key;
pub use rule_set::{Before, RuleSet};
pub use worker::Worker;
