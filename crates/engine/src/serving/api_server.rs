//! The names and addresses by which clients reach the API server. A node that had a certificate for one could pose as it.

use std::net::IpAddr;

use x509_parser::extensions::GeneralName;

use super::policy::{canonical, has};
use crate::signing_request::address;

#[derive(Clone, Debug, Default)]
pub struct ApiServer {
    names: Vec<String>,
    addresses: Vec<IpAddr>,
}

impl ApiServer {
    /// A name or an address. An IPv6 address may be in brackets.
    pub fn add_host(&mut self, host: &str) {
        match host.trim_matches(['[', ']']).parse() {
            Ok(address) => self.addresses.push(address),
            Err(_) => self.names.push(canonical(host)),
        }
    }

    pub fn add_certificate(&mut self, der: &[u8]) -> Result<(), &'static str> {
        let unreadable = "the API server's certificate cannot be read";
        let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| unreadable)?;
        let names = certificate.subject_alternative_name().map_err(|_| unreadable)?;
        for name in names.iter().flat_map(|names| &names.value.general_names) {
            match name {
                GeneralName::DNSName(name) => self.add_host(name),
                GeneralName::IPAddress(bytes) => self.addresses.extend(address(bytes)),
                _ => {}
            }
        }
        Ok(())
    }

    /// `name` is in its canonical form.
    pub(super) fn has_name(&self, name: &str) -> bool {
        let parent = name.split_once('.').map(|(_, parent)| parent);
        self.names.iter().any(|own| own == name || own.strip_prefix("*.").is_some_and(|domain| Some(domain) == parent))
    }

    pub(super) fn has_address(&self, address: IpAddr) -> bool {
        has(self.addresses.iter().copied(), address)
    }
}
