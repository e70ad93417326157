//! Every decision that nodevouch makes. It does no I/O and reads no clock: time is an argument.
//!
//! ```text
//! Node, report -> evidence -> the evaluators: rules, nfd -> ownership -> the brake -> plan -> outputs
//! ```
//!
//! It has no stable interface.

pub mod answers;
pub mod boot;
pub mod brake;
pub mod denial;
mod digest;
pub mod evidence;
pub mod facts;
pub mod hosts;
pub mod join;
pub mod leader;
pub mod machine_list;
pub mod nfd;
pub mod node_port;
pub mod outputs;
pub mod ownership;
pub mod plan;
pub mod rules;
pub mod serving;
pub mod signing_request;
pub mod time;
pub mod watched_rules;
