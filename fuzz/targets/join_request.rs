//! A request for a kubelet's credential is read without a panic, and none from the join token is left to the guard.

#![no_main]

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::join::{GROUP, KEYS, KUBELET_SIGNER, OWN_SIGNER, PROOF};
use nodevouch_api::settings::Settings;
use nodevouch_api::syntax::is_dns_subdomain;
use nodevouch_engine::join::{Kind, Request, read};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((mode, bytes)) = bytes.split_first() else { return };
    let is_set = |bit: u8| mode & (1 << bit) != 0;
    let wrapped = format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        BASE64_STANDARD.encode(bytes)
    );
    let object = json!({
        "metadata": {"annotations": {(if is_set(0) { PROOF } else { KEYS }): String::from_utf8_lossy(bytes)}},
        "spec": {
            "request": BASE64_STANDARD.encode(if is_set(1) { wrapped.as_bytes() } else { bytes }),
            "signerName": if is_set(2) { KUBELET_SIGNER } else { OWN_SIGNER },
            "groups": [if is_set(3) { GROUP } else { "system:nodes" }],
            "username": "system:node:a", "usages": ["digital signature", "client auth"], "expirationSeconds": 600,
        },
    });
    let settings = Settings { join: true, join_guard: true, ..Settings::default() };
    match read(&serde_json::from_value(object).unwrap(), &settings) {
        Some(Request { kind: Kind::Guarded { is_renewal }, node }) => {
            assert!(!is_set(3) && is_dns_subdomain(&node) && is_renewal == (node == "a"))
        }
        Some(Request { kind: Kind::Answer, node }) => assert!(is_set(0) && is_set(3) && is_dns_subdomain(&node)),
        _ => {}
    }
});
