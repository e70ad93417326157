//! Certificates, made at test time.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// As a kubelet keeps them.
    pub fn combined(&self) -> String {
        format!("{}{}", self.certificate, self.key)
    }
}

#[derive(Clone)]
pub struct Ca(Arc<CertifiedIssuer<'static, KeyPair>>);

impl Default for Ca {
    fn default() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "test CA");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(Arc::new(CertifiedIssuer::self_signed(parameters, new_key()).unwrap()))
    }
}

impl Ca {
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn key_pem(&self) -> String {
        self.0.key().serialize_pem()
    }

    pub fn issue(&self, parameters: &CertificateParams) -> Identity {
        let key = new_key();
        Identity { certificate: parameters.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }

    /// As MicroK8s issues them: with no version and no extensions, which rcgen cannot write.
    pub fn issue_version_1(&self, parameters: &CertificateParams) -> Identity {
        let key = new_key();
        let modern = parameters.signed_by(&key, &self.0).unwrap();
        let parts = der_parts(modern.der());
        let body = der(0x30, &der_parts(parts[0])[1..7].concat());
        let signature = der(0x03, &[vec![0], rcgen::SigningKey::sign(self.0.key(), &body).unwrap()].concat());
        let text = base64::Engine::encode(
            &base64::prelude::BASE64_STANDARD,
            der(0x30, &[&body, parts[1], &signature].concat()),
        );
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
        Identity { certificate, key: key.serialize_pem() }
    }

    pub fn server(&self, names: &[&str]) -> Identity {
        self.issue(&CertificateParams::new(names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>()).unwrap())
    }

    pub fn kubelet(&self, node: &str) -> Identity {
        self.issue(&client("system:nodes", &format!("system:node:{node}")))
    }
}

pub fn client(group: &str, user: &str) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, user);
    parameters.distinguished_name.push(DnType::OrganizationName, group);
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    parameters
}

/// In PEM, as SEC 1 encodes it. rcgen lacks this curve.
pub fn new_p521_key() -> String {
    const BEFORE: &[u8] = b"\x30\x50\x02\x01\x01\x04\x42\x00";
    const CURVE: &[u8] = b"\xa0\x07\x06\x05\x2b\x81\x04\x00\x23";
    let secret = [(); 65].map(|()| fastrand::u8(..));
    let key = BASE64_STANDARD.encode([BEFORE, &secret, CURVE].concat());
    format!("-----BEGIN EC PRIVATE KEY-----\n{key}\n-----END EC PRIVATE KEY-----\n")
}

pub fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn der(tag: u8, contents: &[u8]) -> Vec<u8> {
    let length = match u16::try_from(contents.len()).unwrap().to_be_bytes() {
        [0, short @ 0..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], &length[..], contents].concat()
}

/// The elements of a DER sequence.
fn der_parts(sequence: &[u8]) -> Vec<&[u8]> {
    let lengths = |element: &[u8]| match element[1] {
        0x81 => (3, usize::from(element[2])),
        0x82 => (4, usize::from(u16::from_be_bytes([element[2], element[3]]))),
        short => (2, usize::from(short)),
    };
    let (mut rest, mut parts) = (&sequence[lengths(sequence).0..], Vec::new());
    while !rest.is_empty() {
        let (head, contents) = lengths(rest);
        parts.push(rest.split_off(..head + contents).unwrap());
    }
    parts
}
