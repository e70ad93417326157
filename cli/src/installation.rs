//! What the controller has stored and published in its namespace.

use std::collections::BTreeMap;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use nodevouch_api::owned_keys::{self, StoredKeys, UnreadableKeys};
use nodevouch_api::settings::{Settings, Writable};
use nodevouch_api::status::{self, Status};
use nodevouch_api::{INSTALLATION_LEASE, NAME};

use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::Source;

pub struct Installation<'a> {
    source: &'a Source,
    pub namespace: String,
    /// Whether a controller has claimed the cluster, as far as the user may read that.
    pub is_claimed: bool,
}

impl<'a> Installation<'a> {
    pub fn find(flags: &Flags, source: &'a Source) -> Self {
        let claim = source.get::<Lease>(INSTALLATION_LEASE.0, INSTALLATION_LEASE.1).ok();
        let claimed = claim.and_then(|claim| claim.spec?.holder_identity);
        let is_claimed = claimed.is_some();
        Self { source, namespace: claimed.or(flags.namespace.clone()).unwrap_or_else(|| NAME.to_owned()), is_claimed }
    }

    fn data(&self, name: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.source.get::<ConfigMap>(&self.namespace, name)?.data.unwrap_or_default())
    }

    pub fn stored_keys(&self) -> Result<std::result::Result<StoredKeys, UnreadableKeys>> {
        Ok(StoredKeys::parse(&self.data(owned_keys::CONFIG_MAP)?))
    }

    pub fn status(&self) -> Result<Status> {
        let text = self.data(status::CONFIG_MAP)?.remove(status::ENTRY).unwrap_or_default();
        serde_json::from_str(&text)
            .map_err(|error| Error::Input(format!("the ConfigMap {}: {error}", status::CONFIG_MAP)))
    }
}

/// For where the controller's settings are not known: its defaults, with every key writable and measured boot on.
pub fn permissive_settings() -> Settings {
    Settings { writable: Writable::everything(), measured_boot: true, ..Settings::default() }
}
