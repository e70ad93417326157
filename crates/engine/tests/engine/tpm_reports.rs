//! A report keeps what the last one said of a source that cannot be read, but only if the same machine sent both.

use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::report::{Fact, Report};
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;
use nodevouch_engine::evidence::next_spec;

fn spec(keys: &[&str], report: &str) -> NodeReportSpec {
    NodeReportSpec {
        endorsement_keys: keys.iter().map(|key| (*key).to_owned()).collect(),
        report: Report::parse(report.as_bytes()).unwrap(),
        ..NodeReportSpec::default()
    }
}

#[test]
fn what_came_with_no_proof_or_from_another_tpm_is_not_stored_under_this_tpms_keys() {
    let kept = Fact::Known("earlier");
    for (earlier_keys, keys, expected) in [
        (&[][..], &["rsa"][..], Fact::Unknown),
        (&["other-rsa", "other-ecc"], &["rsa", "ecc"], Fact::Unknown),
        (&["rsa", "ecc"], &["rsa", "ecc"], kept),
        (&["ecc"], &["rsa", "ecc"], kept),
        (&["rsa", "ecc"], &[], kept),
        (&[], &[], kept),
    ] {
        let earlier = spec(earlier_keys, r#"{"facts": {"os.id": "earlier"}}"#);
        let sent = spec(keys, r#"{"unknown": ["os"]}"#);
        let stored = next_spec(&earlier, &sent, &Wanted::default(), &Settings::default());
        assert_eq!(stored.report.fact("os.id"), expected, "{keys:?} after {earlier_keys:?}");
        assert_eq!(stored.endorsement_keys, keys);
    }
}
