//! Any text is read as an inventory or refused, and what is read has valid names and keys.

#![no_main]

use nodevouch_api::attestation::is_key_hash;
use nodevouch_api::syntax::is_dns_subdomain;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for text in [text.to_owned(), format!("hostname;endorsement-key;addresses;revoked;rack\n{text}")] {
        for machine in kubectl_nodevouch::inventory::parse(&text, &Default::default()).unwrap_or_default().machines {
            assert!(
                is_dns_subdomain(machine.name())
                    && machine.spec.endorsement_keys.iter().flatten().all(|key| is_key_hash(key))
            );
        }
    }
});
