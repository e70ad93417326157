//! Whatever a template and the facts hold, the result is a valid label value.

#![no_main]

use nodevouch_api::owned_keys::Output;
use nodevouch_api::report::Report;
use nodevouch_api::syntax::is_label_value;
use nodevouch_engine::rules::{Rendered, Subject, Template};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (template, value) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(template) = Template::parse(Output::Label, template, &Default::default()) else { return };
    let node =
        serde_json::from_value(serde_json::json!({"metadata": {"name": value, "labels": {"a": value}}})).unwrap();
    let report = Report { facts: [("a", value)].into_iter().collect(), ..Report::default() };
    if let Rendered::Value(value) = template.render(&Subject::new(&node, true, Some(&report))) {
        assert!(is_label_value(&value));
    }
    assert!(nodevouch_api::quantity::whole_number(value).is_none_or(|number| number >= 0));
});
