//! Reads a CertificateSigningRequest, and checks all that does not rest on the cluster: who sent it, its subject, its
//! usages and what it asks to have in the certificate.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec};
use nodevouch_api::syntax::is_dns_subdomain;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::prelude::FromDer;

pub const SIGNER: &str = "kubernetes.io/kubelet-serving";
const NODES_GROUP: &str = "system:nodes";
const USAGES: [&str; 3] = ["digital signature", "server auth", "key encipherment"];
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

/// The Node whose kubelet sent the request, if one did.
pub fn sender(spec: &CertificateSigningRequestSpec) -> Option<&str> {
    let name = spec.username.as_deref()?.strip_prefix("system:node:").filter(|name| is_dns_subdomain(name))?;
    spec.groups.iter().flatten().any(|group| group == NODES_GROUP).then_some(name)
}

/// The API server has checked the request's signature.
pub fn read(
    CertificateSigningRequest { metadata, spec, .. }: &CertificateSigningRequest,
) -> Result<Request, &'static str> {
    let node = sender(spec).filter(|_| spec.signer_name == SIGNER).ok_or("no kubelet sent it")?;
    let usages = spec.usages.as_deref().unwrap_or_default();
    let has_usage = |wanted: &&str| usages.iter().any(|usage| usage == wanted);
    if !USAGES[..2].iter().all(has_usage) || !usages.iter().all(|usage| USAGES.contains(&usage.as_str())) {
        return Err("its usages are not digital signature and server auth, with or without key encipherment");
    }
    let der = only_block(&spec.request.0).ok_or("it is not one PEM block")?;
    let Ok(([], parsed)) = X509CertificationRequest::from_der(&der) else {
        return Err("it cannot be parsed");
    };
    let (info, subject) = (&parsed.certification_request_info, &parsed.certification_request_info.subject);
    let is_own = subject.iter_attributes().count() == 2
        && subject.iter_organization().any(|group| group.as_str() == Ok(NODES_GROUP))
        && subject.iter_common_name().any(|user| user.as_str().ok() == spec.username.as_deref());
    if !is_own {
        return Err("its subject is not O=system:nodes with the sender's own name as CN");
    }
    let created = metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second());
    let mut request = Request { node: node.to_owned(), created, ..Request::default() };
    for attribute in info.iter_attributes() {
        let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute() else {
            return Err("it has an attribute other than a request for extensions");
        };
        requested
            .extensions
            .iter()
            .try_for_each(|extension| add_extension(&mut request, extension.parsed_extension()))?;
    }
    match request.dns_names.len() + request.addresses.len() {
        1..=MAX_NAMES => Ok(request),
        _ => Err("it must have 1 to 64 DNS names and addresses"),
    }
}

/// PEM readers differ in what they pass over, so a kubelet could show us one request and the signer another. With
/// nothing but base64 between the first line and the last, they cannot differ.
fn only_block(text: &[u8]) -> Option<Vec<u8>> {
    let lines: Vec<_> = str::from_utf8(text).ok()?.trim_ascii().lines().collect();
    match &lines[..] {
        ["-----BEGIN CERTIFICATE REQUEST-----", body @ .., "-----END CERTIFICATE REQUEST-----"] => {
            BASE64_STANDARD.decode(body.concat()).ok()
        }
        _ => None,
    }
}

/// Kubernetes' own signer copies only the names. Another may copy any extension.
fn add_extension(request: &mut Request, extension: &ParsedExtension<'_>) -> Result<(), &'static str> {
    match extension {
        ParsedExtension::SubjectAlternativeName(names) => {
            names.general_names.iter().try_for_each(|name| add_name(request, name))
        }
        ParsedExtension::BasicConstraints(constraints) if !constraints.ca => Ok(()),
        ParsedExtension::KeyUsage(usage) if !usage.key_cert_sign() && !usage.crl_sign() => Ok(()),
        _ => Err("it asks for an extension other than its alternative names"),
    }
}

fn add_name(request: &mut Request, name: &GeneralName<'_>) -> Result<(), &'static str> {
    match name {
        GeneralName::DNSName(name) if name.len() <= 253 => request.dns_names.push((*name).to_owned()),
        GeneralName::IPAddress(bytes) => request.addresses.push(address(bytes).ok_or("it has a malformed address")?),
        _ => return Err("it has an alternative name that is neither a DNS name nor an address"),
    }
    Ok(())
}

pub(super) fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
