//! The budget and the limits of NFD's templates, and Go's regular expressions. What Go gives is compared in the tests
//! that have helm.

use std::collections::BTreeMap;

use nodevouch_api::nfd::Selection;
use nodevouch_engine::nfd::template::{Budget, Context, Data, Template, TemplateError, function_names};
use nodevouch_engine::rules::{RefusalCode, compile_go_pattern, compile_pattern};

type Pairs = Result<BTreeMap<String, String>, TemplateError>;

fn devices(count: usize) -> Context {
    let device = |index: usize| {
        let attributes = [
            ("class", "0300"),
            ("vendor", "10de"),
            ("device", &format!("{index:04x}")),
            ("subsystem_vendor", "10de"),
            ("subsystem_device", "0001"),
            ("sriov_totalvfs", "8"),
        ];
        attributes.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    };
    let mut data = Data::default();
    data.add("pci.device", (0..count).map(device).collect());
    data.into_context()
}

fn run(text: &str, context: &Context) -> Pairs {
    Template::parse(text, &mut 0).unwrap().pairs(context, &mut Budget::default())
}

fn refusal_of(text: &str) -> RefusalCode {
    Template::parse(text, &mut 0).unwrap_err().code
}

/// Half of what tokio gives a thread, so that the callers have room too.
fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(1024 * 1024).spawn(test).unwrap().join().unwrap();
}

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inside, &close.repeat(depth)].concat()
}

#[test]
fn nesting_past_the_limit_is_refused_and_up_to_it_runs() {
    on_a_small_stack(|| {
        let parentheses = |open, depth| format!("a={{{{{}}}}}", nested(open, "1", ")", depth));
        let block = |open, depth| nested(open, "a=1", "{{end}}", depth);
        let shapes = |depth| {
            let blocks = ["{{if 1}}", "{{with 1}}", "{{range 1}}", "{{if 0}}{{else}}"].map(|open| block(open, depth));
            blocks.into_iter().chain(["(", "(or ", "(int "].map(|open| parentheses(open, depth)))
        };
        for text in shapes(100) {
            assert_eq!(run(&text, &devices(1)).unwrap()["a"], "1", "{text}");
        }
        let deepest = [parentheses("(", 4000), parentheses("(", 10_000), block(r#"{{block "a" 1}}"#, 2000)];
        for text in shapes(101).chain(shapes(2500)).chain(deepest).chain([format!("{{{{{}", "(".repeat(60_000))]) {
            assert_eq!(refusal_of(&text), RefusalCode::LimitExceeded, "{text:.40}");
        }
    });
}

#[test]
fn long_chains_are_not_nesting() {
    on_a_small_stack(|| {
        let chains = [
            format!("a={{{{if 0}}}}{}{{{{else}}}}1{{{{end}}}}", "{{else if 0}}".repeat(4000)),
            format!("a={{{{with 0}}}}{}{{{{else}}}}1{{{{end}}}}", "{{else with 0}}".repeat(4000)),
            format!("a={{{{1{}}}}}", "|int".repeat(15_000)),
        ];
        for text in chains {
            assert_eq!(run(&text, &devices(1)).unwrap()["a"], "1", "{text:.40}");
        }
        let fields = format!("{{{{{}}}}}", ".a".repeat(30_000));
        assert_eq!(run(&fields, &devices(1)), Err(TemplateError::Failed("there is no field \"a\"".to_owned())));
    });
}

const RUNAWAYS: &str = r#"{{printf (repeat 5000 "%[1]s") (repeat 60000 "a")}}
{{printf "%999999d" 1}}
{{printf "%.70000f" 1.0}}
{{printf "%60000v" (until 9000)}}
{{define "r"}}{{template "r"}}{{end}}{{template "r"}}
{{template ""}}
{{define "r"}}{{if .}}{{template "r" sub . 1}}{{template "r" sub . 1}}{{end}}{{end}}{{template "r" 40}}
{{regexFindAll "a*b|a" (repeat 20000 "a") -1}}
{{regexReplaceAll "a*b|a" (repeat 20000 "a") ""}}
{{regexSplit "a*b|a" (repeat 20000 "a") -1}}
{{regexMatch "(?:a?){150}b" (repeat 60000 "a")}}
{{regexReplaceAll "" (repeat 100 "a") (repeat 30000 "$9")}}
{{range 9999}}{{$_ := regexMatch (print "(?i)\\pL" .) "a"}}{{end}}
{{range 9999}}{{$_ := regexMatch "(?i)\\pL(" "a"}}{{end}}
{{range 999999999999}}{{end}}
{{range 10000}}{{range 10000}}{{end}}{{end}}
{{range 999999}}a=b{{end}}
{{range 16000}}a{{.}}=b{{"\n"}}{{end}}
{{repeat 999999999999 "x"}}
{{until 9999999999}}
{{seq 9999999999}}
{{indent 60000 (repeat 60000 "\n")}}
{{replace "" (repeat 60000 "a") (repeat 60000 "a")}}
{{trimAll (print (repeat 60000 "b") "a") (repeat 60000 "a")}}
{{semverCompare (repeat 5000 ">1-a ") (print "1.0.0-" (repeat 9000 "a.") "a")}}
{{split "" (repeat 60000 "a")}}
{{fromJson (print "[" (repeat 9000 "{\"\":0},") "0]")}}
{{$x := "x"}}{{range 99}}{{$x = cat $x $x}}{{end}}
{{$x := list 1}}{{range 99}}{{$x = concat $x $x}}{{end}}
{{$x := list}}{{range 9999}}{{$x = list $x}}{{end}}
{{$x := list}}{{range 9999}}{{$x = append $x $x}}{{end}}
{{$x := dict}}{{range 9999}}{{$x = dict "a" $x}}{{end}}
{{$x := list 1}}{{range 9999}}{{$x = chunk 1 $x}}{{end}}
{{$x := list}}{{range 999}}{{$x = append $x (repeat 60000 "a")}}{{end}}
{{$x := list}}{{range 90}}{{$x = list $x $x}}{{end}}{{$x}}
{{$x := list}}{{range 90}}{{$x = list $x $x}}{{end}}{{deepEqual $x $x}}"#;

#[test]
fn a_template_that_runs_away_is_stopped_by_the_budget() {
    on_a_small_stack(|| {
        let copies = |function| format!("{{{{$x := until 9000}}}}{{{{{function}{}}}}}", " $x".repeat(200));
        let kept_copies = format!("{{{{$x := until 9000}}}}{}", "{{$y := rest $x}}".repeat(200));
        let made = [copies("concat"), copies("list"), copies("print"), kept_copies];
        for text in RUNAWAYS.lines().chain(made.iter().map(String::as_str)) {
            let result = run(text, &devices(1));
            assert!(matches!(result, Err(TemplateError::OverBudget(_))), "{text:.99}: {result:?}");
        }
    });
}

/// A function that read one of these without paying would never end, or would use up the memory.
#[test]
fn every_function_ends_on_the_largest_values() {
    on_a_small_stack(|| {
        let start = r#"{{$tree := list}}{{range 90}}{{$tree = list $tree $tree}}{{end}}{{$text := repeat 3000 "a."}}"#;
        let values = ["$tree", r#"(dict "a" $tree)"#, "$text", "9223372036854775807", "-9223372036854775808", "1e308"];
        let pairs = values.map(|a| values.map(|b| format!("{a} {b}")));
        let triples = values.map(|value| [format!("$text {value} $text"), format!("$text $text {value}")]);
        let lists =
            values.into_iter().chain(pairs.iter().flatten().chain(triples.iter().flatten()).map(String::as_str));
        let (context, mut stopped) = (devices(1), 0);
        for arguments in lists {
            for name in function_names().filter(|name| !name.starts_with("must")) {
                let result = run(&format!("{start}{{{{$_ := {name} {arguments}}}}}"), &context);
                stopped += usize::from(matches!(result, Err(TemplateError::OverBudget(_))));
            }
        }
        assert!(stopped > 100, "{stopped}");
    });
}

#[test]
fn honest_templates_over_the_most_devices_fit() {
    let each = |body: &str| format!("{{{{range $i, $device := .pci.device}}}}{body}\n{{{{end}}}}");
    let cases = [
        (each("gpu.example.com/device-id.{{.class}}-{{.device}}.present=true"), 2048),
        (each(r#"{{printf "example.com/%s-%04d" (.vendor | upper) $i}}={{index . "numa" | default "none"}}"#), 2048),
        (each(r#"{{if regexMatch "^0[23]" .class}}a-{{regexReplaceAll "[^a-z0-9]+" .device "-"}}=b{{end}}"#), 2048),
        (each(r#"{{if has .vendor (list "8086" "10de")}}a-{{(index $.pci.device $i).device}}=b{{end}}"#), 2048),
        (format!("{{{{$n := 0}}}}{}n={{{{$n}}}}", each("{{$n = add $n .sriov_totalvfs}}")), 1),
        (format!("{{{{$all := list}}}}{}n={{{{uniq $all | len}}}}", each("{{$all = append $all .device}}")), 1),
    ];
    let context = devices(2048);
    for (text, count) in cases {
        assert_eq!(run(&text, &context).map(|pairs| pairs.len()), Ok(count), "{text}");
    }
}

#[test]
fn memory_that_a_run_no_longer_holds_is_given_back() {
    let (made, context) = (r#"{{$x := repeat 50000 "a"}}"#, devices(1));
    assert_eq!(run(&format!("{{{{range 30}}}}{made}{{{{end}}}}"), &context), Ok(BTreeMap::new()));
    let all_held = run(&made.repeat(30), &context);
    assert_eq!(all_held, Err(TemplateError::OverBudget("it needs more than 1048576 bytes of memory".to_owned())));
}

#[test]
fn runs_share_a_budget_and_each_takes_the_same_steps() {
    let template = Template::parse(r#"{{range 9000}}{{$_ := regexMatch "a" "b"}}{{end}}a=b"#, &mut 0).unwrap();
    let (context, mut budget) = (devices(1), Budget::default());
    template.pairs(&context, &mut budget).unwrap();
    let (steps, mut another) = (budget.steps_used(), Budget::default());
    template.pairs(&context, &mut another).unwrap();
    assert_eq!(another.steps_used(), steps);
    let more_runs = std::iter::from_fn(|| template.pairs(&context, &mut budget).ok()).take(100).count();
    assert_eq!(1 + more_runs, Budget::STEPS / steps);
    assert_eq!(budget.steps_used(), Budget::STEPS);
}

#[test]
fn a_refusal_has_its_code_whatever_words_the_template_holds() {
    assert_eq!(refusal_of("{{now}}"), RefusalCode::Unsupported);
    assert_eq!(refusal_of("{{1i}}"), RefusalCode::Unsupported);
    assert_eq!(refusal_of("{{$x}}"), RefusalCode::InvalidRule);
    assert_eq!(refusal_of("{{1,not defined}}"), RefusalCode::InvalidRule);
    assert_eq!(refusal_of(&"a".repeat(65 * 1024)), RefusalCode::LimitExceeded);
}

#[test]
fn what_go_has_and_we_lack_is_named_and_never_taken_for_a_result() {
    let cases = [
        (r#"printf "%T" 1"#, "%T is not supported"),
        (r#"printf "%#v" 1"#, "%#v is not supported"),
        (r#"printf "%x" 1.5"#, "%x of a float is not supported"),
        (r#"regexMatch "\\x{D800}" "a""#, "surrogates are not supported"),
        (r#"regexMatch "a*(?i)*" "a""#, "a repetition of a repetition"),
        (r#"regexMatch "\\pL{9}" "a""#, "size limit"),
    ];
    for (action, cause) in cases {
        let error = run(&format!("a={{{{{action}}}}}"), &devices(1)).unwrap_err().to_string();
        assert!(error.contains(cause), "{action}: {error}");
    }
}

#[test]
fn a_regular_expression_means_what_it_does_in_go_here_and_to_an_agent() {
    // Each with a text that it matches, and one that it does not.
    let cases = [
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^\pL+$", "Ré", "R2"),
        (r"\QQ.MU\E", "Q.MU", "QEMU"),
        ("^[Q[]$", "[", "]"),
        ("^a{,2}$", "a{,2}", "aa"),
        ("^[a&&b]$", "&", "c"),
        (r"\<a\>", "<a>", "a"),
        (r"\s", "\t", "\x0b"),
        ("(?i)^é$", "É", "e"),
        ("a\nb", "a\nb", "ab"),
    ];
    for (pattern, matching, other) in cases {
        let ours = compile_go_pattern(pattern, &mut 0).unwrap();
        let sent = Selection::of_patterns(&[ours.as_str().to_owned()]);
        let of_agent = compile_pattern(sent.patterns().next().unwrap(), &mut 0).unwrap();
        for regex in [ours, of_agent] {
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
    }
}

#[test]
fn a_plain_expression_is_sent_as_it_is_written() {
    for pattern in [r"^AVX(512|10).*$", r"^[A-Z_0-9]+\d{1,3}?\.\w\-x", "^nvidia[^_]"] {
        assert_eq!(compile_go_pattern(pattern, &mut 0).unwrap().as_str(), pattern);
    }
}

#[test]
fn a_node_label_rule_keeps_its_own_syntax() {
    assert!(compile_pattern(r"(?x) \< a \>", &mut 0).unwrap().is_match("a"));
    assert_eq!(compile_go_pattern("(?x)a", &mut 0).unwrap_err().code, RefusalCode::InvalidRule);
}

#[test]
fn a_regular_expression_that_is_too_large_or_too_deep_is_refused() {
    on_a_small_stack(|| {
        let deep = |open, close| [60, 20_000].map(|depth| nested(open, "a", close, depth));
        let wide = [r"(?i)[\x00-\x{10FFFF}]", r"\pL", "[[:a]"].map(|class| class.repeat(5000));
        for pattern in [deep("(", ")"), deep("(?:", "){999}")].iter().flatten().chain(&wide) {
            assert_eq!(
                compile_go_pattern(pattern, &mut 0).unwrap_err().code,
                RefusalCode::LimitExceeded,
                "{pattern:.40}"
            );
        }
    });
}
