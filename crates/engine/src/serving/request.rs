//! Checks all of a request for a serving certificate that does not rest on the cluster.

use std::net::IpAddr;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use crate::signing_request::{Contents, contents, created, has_only_usage, sender};

pub const SIGNER: &str = "kubernetes.io/kubelet-serving";
/// A node has a few. It is as many as a NodeMachine can list.
const MAX_NAMES: usize = 64;

/// A request that a kubelet sent for itself, and that asks for nothing but DNS names and addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub node: String,
    /// In Unix time.
    pub created: i64,
    /// The UID that the Node had when the request was first seen.
    pub node_uid: Option<String>,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
}

pub fn read(object: &CertificateSigningRequest) -> Result<Request, &'static str> {
    let spec = &object.spec;
    let sender = sender(spec).filter(|_| spec.signer_name == SIGNER).ok_or("no kubelet sent it")?;
    if !has_only_usage(spec, "server auth") {
        return Err("its usages are not digital signature and server auth, with or without key encipherment");
    }
    let Contents { node, dns_names, addresses } = contents(&spec.request.0)?;
    if node != sender {
        Err("its subject is not the sender's own")
    } else if (1..=MAX_NAMES).contains(&(dns_names.len() + addresses.len())) {
        Ok(Request { node, created: created(object), node_uid: None, dns_names, addresses })
    } else {
        Err("it must have 1 to 64 DNS names and addresses")
    }
}
