//! No annotation gives trust, and one that does not parse blocks nothing.

#![no_main]

use nodevouch::internal::{LEGACY_TAINTS, parse_legacy_taints};
use nodevouch::{ReasonCode, Trust, classify};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let node = json!({"metadata": {"name": "a", "annotations": {LEGACY_TAINTS: text}}});
    let verdict = classify(&serde_json::from_value(node).unwrap());
    assert_ne!(verdict.control_plane_trust, Some(Trust::Trusted));
    if parse_legacy_taints(text).is_err() {
        assert!(
            verdict.evidence.is_empty() && verdict.reasons.iter().all(|reason| reason.code != ReasonCode::LegacyTaint)
        );
    }
});
