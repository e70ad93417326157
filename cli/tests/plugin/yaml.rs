use kubectl_nodevouch::input::dump::parse;
use kubectl_nodevouch::output::yaml::write;
use nodevouch_api::text::is_active;
use nodevouch_harness::process::output;
use nodevouch_harness::tools;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

fn any_value() -> impl Strategy<Value = Value> {
    let text = prop_oneof![any::<String>(), "(on|No|010|1e3|~|<<|a: b|#|- |[a-c \n\t]){0,4}"];
    let leaf = prop_oneof![
        text.clone().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<Option<bool>>().prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        let fields = prop::collection::btree_map(text.clone(), inner.clone(), 0..4).prop_map(|fields| json!(fields));
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), fields]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_is_written_reads_back_the_same_and_has_no_control_character(value in any_value()) {
        let (object, mut read) = (json!({"kind": "X", "spec": value}), Vec::new());
        let text = write(&object);
        prop_assert_eq!(parse(&text, &mut |object| { read.push(object); Ok(()) }), Ok(()));
        prop_assert_eq!(read, [object]);
        prop_assert!(!text.replace('\n', "").contains(is_active));
    }
}

#[test]
fn kubectl_reads_what_is_written_as_the_same() {
    let scalars = "y N on Off ~ null 010 0o17 0x1f 0b1 1_0 1e3 .5 +1 .inf .NaN 1:30 2001-12-14 2001-12-14T21:59:43Z \
                   << = --- ... ? - a: @a *a &a !a %a a#b ${fact:os.id}";
    let texts = ["", " a", "a: b", "a #b", "a\n", "a\n\n", " a\nb", "a\n\tb\n", "a\n---\nb", "\u{85}\u{202e}\u{feff}"];
    let long = "k".repeat(1100);
    let mut values: Vec<_> =
        scalars.split(' ').chain(texts).chain([&*long]).map(|text| json!({text: [text]})).collect();
    let (strategy, mut runner) = (any_value(), TestRunner::deterministic());
    values.extend((0..300).map(|_| strategy.new_tree(&mut runner).unwrap().current()));
    let object = json!({"apiVersion": "example.com/v1", "kind": "X", "metadata": {"name": "x"}, "spec": values});

    let mut kubectl = std::process::Command::new(tools::tool("kubectl"));
    kubectl.env("KUBECONFIG", "/dev/null").args(["label", "--local", "-f", "-", "-o", "json", "a=b"]);
    let read: Value = serde_json::from_str(&output(&mut kubectl, write(&object)).ok()).unwrap();
    assert_eq!(read["spec"].as_array().unwrap().len(), values.len());
    for (index, value) in values.iter().enumerate() {
        assert_eq!(read["spec"][index], *value, "{}", write(value));
    }
}

/// Once this fails, the library may be able to replace our own writer.
#[test]
fn serde_saphyr_cannot_keep_a_key_from_acting_on_a_terminal() {
    let key = "a\u{202e}b";
    let options = serde_saphyr::ser_options! { quote_all: true };
    assert!(serde_saphyr::to_string_with_options(&json!({key: 1}), options).unwrap().contains(is_active_in_a_line));
    assert!(!write(&json!({key: 1})).contains(is_active_in_a_line));
}

fn is_active_in_a_line(c: char) -> bool {
    c != '\n' && is_active(c)
}

#[test]
fn a_files_depth_is_counted_outside_its_strings_and_only_a_limit_is_called_one() {
    let error = |text: &str| crate::plugin("nodes", text).stderr;
    let nested = |depth: usize| format!("{{\"a\": {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(error(&nested(100)).contains("no Node in"));
    assert!([101, 500].iter().all(|depth| error(&nested(*depth)).contains("limit of 100")));
    assert!(error(&json!({"a": "\"[".repeat(500)}).to_string()).contains("no Node in"));
    assert!(error("budget: 1\nbudget: 2").contains("it is not valid YAML"));
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for text in [format!("a: {}", nested(101)), format!("a: {}", nested(5000)), format!("a0: &a0 [x]\n{aliases}")] {
        assert!(error(&text).contains("it is past a limit"), "{}", error(&text));
    }
}
