//! The files that prove who we are and who the controller is. They rotate, so each attempt reads them afresh.

use std::path::Path;
use std::sync::Arc;

use http::HeaderValue;
use nodevouch_process::files::{FileError, FlagFile};
use nodevouch_process::pem;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::sign::SingleCertAndKey;

use crate::flags::Flags;

#[derive(Clone, Debug)]
enum Proof {
    Token(FlagFile),
    Certificate { certificate: FlagFile, key: FlagFile },
}

#[derive(Clone, Debug)]
pub struct CredentialFiles {
    ca: FlagFile,
    proof: Proof,
}

pub struct Credentials {
    pub tls: ClientConfig,
    pub authorization: Option<HeaderValue>,
}

impl CredentialFiles {
    pub fn from_flags(flags: &Flags) -> Option<Self> {
        let proof = match &flags.client_cert_file {
            Some(path) => {
                let certificate = FlagFile::new("--client-cert-file", path);
                let key = flags.client_key_file.as_ref().map(|path| FlagFile::new("--client-key-file", path));
                Proof::Certificate { key: key.unwrap_or_else(|| certificate.clone()), certificate }
            }
            None => Proof::Token(FlagFile::new("--token-file", flags.token_file.as_ref()?)),
        };
        Some(Self { ca: FlagFile::new("--ca-file", flags.ca_file.as_ref()?), proof })
    }

    pub fn with_token(ca_file: &Path, token_file: &Path) -> Self {
        Self { ca: FlagFile::new("--ca-file", ca_file), proof: Proof::Token(FlagFile::new("--token-file", token_file)) }
    }

    pub fn read(&self) -> Result<Credentials, FileError> {
        let builder = ClientConfig::builder_with_provider(pem::provider()).with_safe_default_protocol_versions();
        let builder = builder.expect("ring has TLS 1.3").with_root_certificates(self.ca.read(pem::roots)?);
        let (mut tls, authorization) = match &self.proof {
            Proof::Token(file) => (builder.with_no_client_auth(), Some(file.read(bearer)?)),
            Proof::Certificate { certificate, key } => {
                let identity = SingleCertAndKey::from(pem::certified_key(certificate, key)?);
                (builder.with_client_cert_resolver(Arc::new(identity)), None)
            }
        };
        tls.resumption = Resumption::disabled();
        Ok(Credentials { tls, authorization })
    }
}

fn bearer(text: &str) -> Result<HeaderValue, String> {
    let token = Some(text.trim()).filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
    let header = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
    let mut header = header.ok_or("it holds no token: a token is one line of ASCII with no spaces")?;
    header.set_sensitive(true);
    Ok(header)
}
