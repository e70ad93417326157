//! Reads a CertificateSigningRequest for a kubelet's certificate, of either kind.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestCondition, CertificateSigningRequestSpec,
};
use nodevouch_api::syntax::is_dns_subdomain;
use x509_parser::asn1_rs::Any;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::prelude::FromDer;

const NODES_GROUP: &str = "system:nodes";
/// The API server takes a request's name of any length. A kubelet's is short.
const MAX_NAME_BYTES: usize = 253;

/// All that a request asks to have in its certificate.
#[derive(Debug, Default)]
pub struct Contents {
    /// Its subject is this Node's kubelet.
    pub node: String,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
}

fn node_of(user: &str) -> Option<&str> {
    user.strip_prefix("system:node:").filter(|name| is_dns_subdomain(name))
}

pub fn is_in_group(spec: &CertificateSigningRequestSpec, wanted: &str) -> bool {
    spec.groups.iter().flatten().any(|group| group == wanted)
}

/// The Node whose kubelet sent the request, if one did.
pub fn sender(spec: &CertificateSigningRequestSpec) -> Option<&str> {
    node_of(spec.username.as_deref()?).filter(|_| is_in_group(spec, NODES_GROUP))
}

/// None if it is too long to be kept. Such a request is never looked at.
pub fn name(object: &CertificateSigningRequest) -> Option<&String> {
    object.metadata.name.as_ref().filter(|name| name.len() <= MAX_NAME_BYTES)
}

/// What kube-controller-manager asks before it approves a request by this sender.
pub fn access_review(spec: &CertificateSigningRequestSpec, subresource: &str) -> SubjectAccessReview {
    let [verb, group, resource, subresource] =
        ["create", "certificates.k8s.io", "certificatesigningrequests", subresource].map(|text| Some(text.to_owned()));
    let spec = SubjectAccessReviewSpec {
        user: spec.username.clone(),
        uid: spec.uid.clone(),
        groups: spec.groups.clone(),
        extra: spec.extra.clone(),
        resource_attributes: Some(ResourceAttributes { verb, group, resource, subresource, ..Default::default() }),
        non_resource_attributes: None,
    };
    SubjectAccessReview { spec, ..SubjectAccessReview::default() }
}

/// In Unix time.
pub fn created(object: &CertificateSigningRequest) -> i64 {
    object.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second())
}

pub fn conditions(object: &CertificateSigningRequest) -> impl Iterator<Item = &CertificateSigningRequestCondition> {
    object.status.iter().flat_map(|status| status.conditions.iter().flatten())
}

pub fn is_pending(object: &CertificateSigningRequest) -> bool {
    !conditions(object).any(|condition| ["Approved", "Denied", "Failed"].contains(&condition.type_.as_str()))
}

/// Whether its usages are digital signature and `purpose`, with or without key encipherment.
pub fn has_only_usage(spec: &CertificateSigningRequestSpec, purpose: &str) -> bool {
    let (usages, allowed) =
        (spec.usages.as_deref().unwrap_or_default(), ["digital signature", purpose, "key encipherment"]);
    allowed[..2].iter().all(|needed| usages.iter().any(|usage| usage == needed))
        && usages.iter().all(|usage| allowed.contains(&usage.as_str()))
}

/// The API server has checked the request's signature.
pub fn contents(pem: &[u8]) -> Result<Contents, &'static str> {
    let der = only_block(pem).ok_or("it is not one PEM block")?;
    let parsed = X509CertificationRequest::from_der(&der).ok().map(|(_, parsed)| parsed);
    let parsed = parsed.filter(|parsed| is_read_whole(&der, parsed) == Some(true)).ok_or("it cannot be parsed")?;
    let (info, subject) = (&parsed.certification_request_info, &parsed.certification_request_info.subject);
    let is_kubelets = subject.iter_attributes().count() == 2
        && subject.iter_organization().any(|group| group.as_str() == Ok(NODES_GROUP));
    let node = subject.iter_common_name().find_map(|user| node_of(user.as_str().ok()?)).filter(|_| is_kubelets);
    let node = node.ok_or("its subject is not O=system:nodes with system:node: and a Node's name as CN")?.to_owned();
    let mut contents = Contents { node, ..Contents::default() };
    for attribute in info.iter_attributes() {
        let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute() else {
            return Err("it has an attribute other than a request for extensions");
        };
        for extension in &requested.extensions {
            add_extension(&mut contents, extension.parsed_extension())?;
        }
    }
    Ok(contents)
}

/// The contents of each value in `der`.
fn parts(mut der: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Vec::new();
    while !der.is_empty() {
        let (rest, part) = Any::from_der(der).ok()?;
        parts.push(part.data);
        der = rest;
    }
    Some(parts)
}

/// Our parser ends a list at the first entry that it cannot read, where the signer's passes over that entry and reads
/// on. So each list must have just as many entries as we have seen.
fn is_read_whole(der: &[u8], parsed: &X509CertificationRequest<'_>) -> Option<bool> {
    let (info, count) = (&parsed.certification_request_info, |der| Some(parts(der)?.len()));
    let [request] = parts(der)?[..] else { return None };
    let [_version, subject, _key, attributes] = parts(parts(request)?.first()?)?[..] else { return None };
    let (names, attributes) = (parts(subject)?, parts(attributes)?);
    let mut is_whole = names.len() == info.subject.iter_attributes().count()
        && names.iter().all(|name| count(name) == Some(1))
        && attributes.len() == info.attributes().len();
    for (attribute, seen) in attributes.into_iter().zip(info.attributes()) {
        let ParsedCriAttribute::ExtensionRequest(seen) = seen.parsed_attribute() else { continue };
        let [_type, values] = parts(attribute)?[..] else { return None };
        let [extensions] = parts(values)?[..] else { return None };
        is_whole &= count(extensions)? == seen.extensions.len();
        for extension in &seen.extensions {
            if let ParsedExtension::SubjectAlternativeName(seen) = extension.parsed_extension() {
                is_whole &= count(parts(extension.value)?.first()?)? == seen.general_names.len();
            }
        }
    }
    Some(is_whole)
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
fn add_extension(request: &mut Contents, extension: &ParsedExtension<'_>) -> Result<(), &'static str> {
    match extension {
        ParsedExtension::SubjectAlternativeName(names) => {
            names.general_names.iter().try_for_each(|name| add_name(request, name))
        }
        ParsedExtension::BasicConstraints(constraints) if !constraints.ca => Ok(()),
        ParsedExtension::KeyUsage(usage) if !usage.key_cert_sign() && !usage.crl_sign() => Ok(()),
        _ => Err("it asks for an extension other than its alternative names"),
    }
}

fn add_name(request: &mut Contents, name: &GeneralName<'_>) -> Result<(), &'static str> {
    match name {
        GeneralName::DNSName(name) if name.len() <= 253 => request.dns_names.push((*name).to_owned()),
        GeneralName::IPAddress(bytes) => request.addresses.push(address(bytes).ok_or("it has a malformed address")?),
        _ => return Err("it has an alternative name that is neither a DNS name nor an address"),
    }
    Ok(())
}

pub(crate) fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
