//! Our templates beside the real Go and Sprig, which are in helm.

use nodevouch_engine::nfd::template::{Budget, Data, Template, function_names};
use nodevouch_harness::cluster::helm;
use nodevouch_harness::process::{Folder, Output, output};

/// Separated by ` ; `. An alias that starts with `must` or `os` is the same function as its plain name.
const ACTIONS: &str = r#"trim "  a b " ; trimAll "$-" "-$5$" ; trimall "a" "aba" ; trimPrefix "a" "aab"
trimSuffix "b" "abb" ; upper "aß" | len | lt 0 ; lower "ÀB" ; nospace "a b\tc" ; contains "b" "abc"
hasPrefix "b" "abc" ; hasSuffix "c" "abc" ; replace " " "-" "a b c" ; replace "" "-" "ab" ; quote "a\"b" 1
squote "a" 2 ; cat "a" 1 nil true ; toString 5 ; toStrings (list 1 "a") ; indent 2 "a\nb" | quote
nindent 1 "a" | quote ; plural "one" "many" 1 ; plural "one" "many" 0 ; splitList "." "1.2.3" ; splitList "" "abc"
splitList "," "" | len ; (split "." "1.2")._1 ; (splitn "." 2 "1.2.3")._1 ; join "_" (list 1 "a") ; join "_" "a"
repeat 3 "ab" ; trunc 2 "abc" ; trunc -2 "abc" ; trunc 9 "abc" ; substr 1 9 "abc" ; substr -1 2 "abc"
substr 1 -1 "abc" ; abbrev 5 "hello world" ; abbrev 3 "hello" ; base "a/b/" ; base "" ; dir "a/b/c" ; dir "a"
clean "/../a//b/../c/." ; clean "../a/../.." ; isAbs "/a" ; ext "a.b/c" ; ext "a.tar.gz" ; title "hello wide-world a_b"
untitle "Hello World" ; initials "First Try" ; swapcase "This Is A.Test" ; snakecase "FirstName"
snakecase "HTTPServer" ; snakecase "Dell Inc." ; snakecase "Bld4Floor3rd" ; snakecase "http2xx" ; kebabcase "NoHTTPS"
kebabcase "PowerEdge R760" ; kebabcase "HTTP20xOK" ; kebabcase "GO_PATH" ; atoi "08" ; atoi "x" ; int "010" ; int "08"
int64 "0x1f" ; int "3.0" ; int 3.9 ; int "-4" ; float64 "1.5" ; toDecimal "0777" ; add 1 "2" 3 ; add1 "4" ; sub 1 3
mul 2 "3" 4 ; div 7 2 ; mod 7 2 ; max 1 "9" 3 ; biggest 1 2 ; min 4 2 ; addf 0.1 0.2 ; add1f 1.5 ; subf 1 0.9
mulf 1.1 3 ; divf 10 4 ; maxf 1 2.5 ; minf 1.5 2 ; floor 1.9 ; ceil "1.1" ; round 123.555555 3 ; until 3 ; until -2
untilStep 3 9 2 ; untilStep 3 0 1 ; seq 3 ; seq 2 -1 ; seq 0 2 5 ; seq 0 -2 5 ; default "d" "" ; default "d" 0
default "d" "x" ; default "d" (list) ; empty false ; coalesce 0 "" "x" ; all 1 "" ; any 0 1 ; ternary "y" "n" false
deepCopy (list 1) ; deepEqual (list 1) (list 1) ; kindOf "a" ; kindOf 1 ; kindIs "slice" (list) ; index (list 1 2) 1
index (dict "a" (list 5)) "a" 0 ; tuple 1 2 ; first (list 1 2) ; last (list 1 2) ; rest (list 1 2) ; initial (list 1 2)
reverse (list 1 2) ; compact (list 1 "" 0) ; uniq (list 1 "1" 1) ; append (list 1) 2 ; push (list) 1
prepend (list 1) 2 ; concat (list 1) (list 2 3) ; without (list 1 2 3) 1 3 ; has 2 (list 1 2) ; slice (list 1 2 3) 1
slice (list 1 2 3) 0 2 ; chunk 2 (list 1 2 3) ; sortAlpha (list "b" 10 2) ; dict "a" 1 "b" ; get (dict "a" 1) "b"
hasKey (dict "a" 1) "a" ; keys (dict "b" 1 "a" 2) | sortAlpha ; values (dict "a" 1) ; pick (dict "a" 1 "b" 2) "a"
omit (dict "a" 1 "b" 2) "a" ; pluck "a" (dict "a" 1) (dict) ; dig "a" "b" "none" (dict "a" (dict "b" 1))
dig "x" 0 (dict) ; regexMatch "^a+$" "aa" ; regexMatch "(" "a" ; regexQuoteMeta "1.2-3" ; regexFind "[0-9]+" "a12b3"
regexFindAll "[0-9]" "1a2b3" 2 ; regexSplit "z+" "pizza" -1 ; regexReplaceAll "a(x*)b" "-ab-axxb-" "${1}W"
regexReplaceAllLiteral "a(x*)b" "-ab-" "${1}" ; sha256sum "a" ; sha512sum "a" ; adler32sum "hello" ; b64enc "a?"
b64dec "YT8=" ; toRawJson (dict "b" (list 1 1.5) "a" nil) ; toJson (list "a") ; toPrettyJson (dict "a" 1) | quote
(fromJson "{\"a\": 1}").a ; semverCompare ">=5.14" "5.15.0" ; semverCompare ">=5.14" "5.15.0-91"
semverCompare ">= 5.14.0-0" "5.15.0-91" ; semverCompare ">1.2" "1.2.5" ; semverCompare "<=1.2" "1.2.5"
semverCompare "~1.2.3" "1.3.0" ; semverCompare "^0.2.3" "0.3.0" ; semverCompare "^1.2" "1.9.0"
semverCompare "1.x || 3" "3.1" ; semverCompare "1.2 - 1.4" "1.4.9" ; semverCompare "!=1.2, <2" "1.2.1"
printf "%03d-%s" 7 "a" ; and 1 0 ; eq "a" "b" "a" ; ne 1 2 ; le 1 1 ; gt "b" "a" ; ge 1.5 2.5 ; not 0 ; or 0 ""
or 1 (fail "") ; print 1 2 "a" 3 nil ; println 1 "a" | quote ; html "<a&'>" ; js "<'é\n" ; urlquery "a b/é"
index "a" 0 ; upper "ß" ; quote "\x01\u00a0é\u0301" ; toJson "<\u2028\b" ; toRawJson "<"
toPrettyJson (list (list) (dict "a" (list 1))) | quote ; splitn "" 0 "ab" ; splitn "" 2 "abc" ; slice (list) 1 | print
has 1 nil ; int "1_000" ; int "+5" ; int "3." ; indent 1 "" | quote ; div -9223372036854775808 -1
index (split "." "a") "_9" ; index (dict) "a" | print ; dict "a" 1 "a" 2 ; snakecase "a123456b""#;

const FLOATS: &str = r#"float64 "25000000" ; 100000.0 ; 1000000.0 ; 1e21 ; 0.0001 ; 0.00001 ; -0.0 ; 1.0 ; 0x1p-2
1_0.5 ; .5 ; list 2.5e7 ; toString 2.5e7 ; cat 2.5e7 ; quote 2.5e7 ; join "," (list 2.5e7) ; kindOf 1.0
kindOf (floor 1) ; int 2.5e7 ; toJson (list 2.5e7 1e21 1e-7 0.000001 1.0) ; mustFromJson "[25000000]" ; float64 "inf"
float64 "1e999" ; float64 "nan" ; divf 1 3 ; divf 2 3 ; divf -2 3 ; divf 1 3000000 ; addf 1e15 1
mulf 0.123456789 0.123456789 ; mulf 1024 1024 ; addf 1e300 1e-300 ; round 2.5 0 ; round -2.5 0 ; ceil 1234567.1
repeat 2.0 "a" ; printf "%d|%s|%v" 1.0 2.5e7 2.5e7
printf "%f|%.2f|%08.3f|%+.0f|%e|%.1E|%g|%.3g|%-8.2v|" 1.5 0.125 -1.5 2.5 1234.5 0.0 1e-7 1234.5 100.0"#;

const FORMATS: &str = r#"printf "%5d|%-5d|%05d|%+d|% d|%.3d|%x|%#X|%#o|%b|%c|%q|%U" 1 2 -3 4 5 6 255 255 8 5 233 97 233
printf "%5s|%-5s|%05s|%.1s|%q|%+q|%#q|%x|% #x|%t|%%" "é" "b" "c" "éd" "a\"" "é" "a" "hi" "hi" true
printf "%[2]s %[1]s %s" "a" "b" ; printf "%*d|%.*f" 3 1 1 2.25 ; printf "%d" "a" ; printf "%s" 1 ; printf "%s %s" "a"
printf "%s" "a" 1 nil ; printf "%[3]s" 1 ; printf "%" ; printf "%z" 1 ; printf "%02d" (list 1 "a" nil) ; printf "%s" nil
printf "%q" (dict "a" "b") ; printf "%*d" "a" 1 ; printf "%[x]d" 1 ; printf "%[1]d%d" 1 2 3"#;

/// Whole templates, one on each line.
const LANGUAGE: &str = r#"{{with 0}}a{{else with "b"}}{{.}}{{else}}c{{end}}
{{with 0}}a{{else with ""}}b{{else}}c{{end}}
{{if $a := 0}}a{{else if $b := 2}}{{$a}}{{$b}}{{end}}
{{range $i, $v := list "a" "b"}}{{$i}}{{$v}}{{.}}{{end}}{{range $k, $v := dict "b" 1 "a" 2}}{{$k}}{{$v}}{{end}}
{{range 5}}{{if eq . 1}}{{continue}}{{else if eq . 3}}{{break}}{{end}}{{.}}{{end}}{{range list}}a{{else}}b{{end}}
{{$v := 0}}{{range $v = list 1 2}}{{end}}{{$v}}{{range $i := 2}}{{$i}}{{end}}{{range -1}}{{else}}none{{end}}
{{$a := 1}}{{if true}}{{$a := 2}}{{$a = 3}}{{end}}{{$a}}{{with 1}}{{$a = 4}}{{end}}{{$a}}{{($b := 5)}}{{$b}}
{{$a := list 1}}{{$b := $a}}{{$a = append $a 2}}{{$a = append $a $a}}{{$a}}{{$b}}
{{block "b" 3}}{{if .}}{{.}}{{template "b" sub $ 1}}{{end}}{{end}}
a {{- 1 -}} b {{-1}} {{- /* }} */ -}} c{{/**/}} {{1  -}} d
{{'a'}} {{'\n'}} {{0x1F}} {{0o17}} {{017}} {{0b11}} {{1_000}} {{+1}} {{1e3}} {{`a\n}}`}} {{"\101\x42\u00e9"}}
{{(dict "a" (dict "b" 1)).a.b}}{{with dict "é" 2}}{{.é}}{{end}}{{"a"|upper|printf "%s%s" "b"}}{{0|and 1}}{{list|len}}"#;

/// Each is run on `TEXT`. Some are not valid.
const PATTERNS: &str = r"[\w-.]+ \pL+ \PL \p{Greek} \p{^Lu}+ [\pN\p{Lu}] \Qa.\E+ \Q[ a{,2} a{2} a{01} a{1,}? { a{ } ]
[a&&b] [[] [a~~b] [+--] []a] [^]a] [a-] [a-c-e] [[:alpha:]-]+ [[:^alpha:]] [[:a] \s+ [\S] \<a \b{start} \101 \0 \x41
\x{3B1} \_ (?i)é (?i)k (?i)[^k] (?i)\W (?i:A)a (?i)a(?-i)A (?U)a+ (?U)a+? (?s). (?m)^. (?m).$ (?)a (?ii)a
(?P<1>a)(?P<1>b)? (?<n>a) a* \b ^* (|a)+ [^\s\S] (?x)a \u0041 \1 \Z \C a** a{2}{3} a{1001} a{2,1} *a (?=a) (?<=a) (?-)a
[b-a] [a-\d] [\b] [[:a:]] [] ( ) \ \é";
const TEXT: &str = r#""aaAb a.. a{,2} a{01} <a> [&~,-]_ éÉ α\u212a\v\n1""#;

/// Separated by ` ; `. Go refuses each, or fails on it.
const MISTAKES: &str = r#"{{if 1}} ; {{end}} ; {{if 1}}{{else with 1}}{{end}} ; {{range 1}}{{else if 1}}{{end}}
{{break}} ; {{$a}} ; {{$a = 1}} ; {{1 | 2}} ; {{1 2}} ; {{nil}} ; {{}} ; {{(1}} ; {{08}} ; {{"a}} ; {{/* a */ }}
{{print"a"}} ; {{eq 1 1.0}} ; {{lt 1 "a"}} ; {{range 1.5}}{{end}} ; {{range "a"}}{{end}} ; {{range $a, $b := 2}}{{end}}
{{len 1}} ; {{index nil}} ; {{index (list) 0}} ; {{template "none"}} ; {{divf 1 0}} ; {{call 1}} ; {{fail "a"}}
{{mustRegexMatch "(" "a"}}"#;

fn split(table: &str) -> impl Iterator<Item = &str> {
    table.lines().flat_map(|line| line.split(" ; "))
}

fn ours(text: &str) -> Result<String, String> {
    let template = Template::parse(text, &mut 0).map_err(|refusal| refusal.message)?;
    template.text(&Data::default().into_context(), &mut Budget::default()).map_err(|error| error.to_string())
}

fn helm_template(text: &str) -> Output {
    let folder = Folder::default();
    folder.write("chart/Chart.yaml", "apiVersion: v2\nname: sprig\nversion: 1.0.0\n");
    folder.write("chart/templates/all.yaml", format!("{text}a: b\n"));
    output(helm(&["template"]).arg(folder.path("chart")), "")
}

#[track_caller]
fn assert_same_as_helm(templates: impl Iterator<Item = String>) {
    let lines: Vec<_> = templates.map(|text| format!("# <{text}>\n")).collect();
    let rendered = helm_template(&lines.concat()).ok();
    let theirs: Vec<_> = rendered.lines().filter(|line| line.starts_with("# <")).collect();
    assert_eq!(theirs.len(), lines.len());
    let compare = |(line, theirs): (&String, &str)| {
        let ours = ours(line).unwrap_or_else(|why| why);
        (ours.trim_end() != theirs).then(|| format!("{line}: ours is {ours:?}, and Go's {theirs:?}"))
    };
    assert_eq!(lines.iter().zip(theirs).filter_map(compare).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_function_gives_what_sprig_gives() {
    let is_tried = |name: &str| split(ACTIONS).any(|action| action.split([' ', '(']).any(|word| word == name));
    let plain_names = function_names().filter(|name| !name.starts_with("must") && !name.starts_with("os"));
    assert_eq!(plain_names.filter(|name| !is_tried(name)).collect::<Vec<_>>(), ["call"]);
    assert_same_as_helm(split(ACTIONS).map(|action| format!("{{{{ {action} }}}}")));
}

#[test]
fn floats_and_formats_are_written_as_in_go() {
    assert_same_as_helm(split(FLOATS).chain(split(FORMATS)).map(|action| format!("{{{{ {action} }}}}")));
}

#[test]
fn the_language_is_the_same_as_in_go() {
    assert_same_as_helm(LANGUAGE.lines().map(str::to_owned));
}

#[test]
fn a_regular_expression_matches_what_it_does_in_go() {
    // `regexMatch` is false for an expression that is not valid, and one that starts with `|` matches any text.
    assert_same_as_helm(PATTERNS.split_whitespace().map(|pattern| {
        let uses = format!(
            r#"(regexReplaceAll `{pattern}` {TEXT} "($0,$1,${{n}}$$$)") (regexSplit `{pattern}` {TEXT} 3)
               (regexSplit `{pattern}` {TEXT} -1) (regexFindAll `{pattern}` {TEXT} -1)"#
        );
        format!(
            r#"{{{{if regexMatch `|{pattern}` ""}}}}{{{{list {uses} | printf "%+q"}}}}{{{{else}}}}invalid{{{{end}}}}"#
        )
    }));
}

#[test]
fn what_is_a_mistake_to_go_is_a_mistake_to_us() {
    for text in split(MISTAKES) {
        assert!(!helm_template(&format!("# {text}\n")).status.success(), "{text}");
        assert!(ours(text).is_err(), "{text}");
    }
}
