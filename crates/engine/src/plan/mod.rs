//! The two functions that the controller, the plugin and the simulation all call: [`review`] for the rules as a whole,
//! and [`plan`] for one Node.

mod built_in;
mod node;
mod review;
mod status;

pub use node::{Inputs, LiveRead, Plan, Step, plan, plan_with_fates};
pub use review::{Catalog, Review, review, rule_set};
pub use status::{machine_status, rule_status};
