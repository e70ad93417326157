//! What nodevouch's programs have in common: flags, logs, signals, backoff, PEM files and protobuf.

pub mod backoff;
pub mod files;
pub mod flags;
pub mod logs;
pub mod pem;
pub mod protobuf;
pub mod signals;

/// The name of the Service, and so of the audience of tokens and of the leader's Lease.
pub const NAME: &str = "nodevouch";

/// An error and its causes on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
