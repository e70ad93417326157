//! NodeLabelRules: which are accepted, and what each says about a node.
//!
//! ```text
//! RuleObject --compile--> Rule or Refusal --with the other rules and the owned keys--> Rules
//! ```

mod accept;
mod boot_claims;
mod claims;
mod compile;
mod go_pattern;
mod limits;
mod load;
mod operand;
mod pattern;
mod refusal;
mod rule;
mod subject;
mod template;
mod term;
mod test;
pub mod version;

pub use accept::{Rules, accept};
pub use compile::{check_key, compile, named_keys, wanted_by};
pub(crate) use go_pattern::GoPattern;
pub use go_pattern::compile_go_pattern;
pub use limits::MAX_RULES;
pub use load::{LoadedRule, Loader, brake_control};
pub use operand::Operand;
pub use pattern::compile_pattern;
pub use refusal::{Refusal, RefusalCode};
pub use rule::{Outcome, Rule};
pub use subject::Subject;
pub use template::{Rendered, Template};
