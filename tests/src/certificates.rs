//! Certificates, made at test time.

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

pub struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Default for Ca {
    fn default() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "test CA");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, new_key()).unwrap())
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

pub fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}
