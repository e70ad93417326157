//! Who gets a kubelet's client certificate: the guard on kube-controller-manager's approvals, and joining by TPM.

mod admission;
mod guard;
mod queue;
mod request;

pub use admission::{Admission, admit, check_live, question};
pub use guard::{Clearance, Live, clearance};
pub use queue::{Queue, Verdict};
pub use request::{APPROVED, Kind, Request, annotation, proof, read};
