//! The generated tables of the manual.

use nodevouch::{Marker, Source};
use nodevouch_harness::process::output;
use nodevouch_harness::programs::program;

/// Replaces what is between `<!-- generated: NAME -->` and `<!-- end -->`.
pub fn replace(page: &str, name: &str, text: &str) -> String {
    let start = format!("<!-- generated: {name} -->\n");
    let (before, rest) = page.split_once(&start).unwrap_or_else(|| panic!("the page has no {start}"));
    format!("{before}{start}{text}{}", &rest[rest.find("<!-- end -->").unwrap()..])
}

pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    [head.map(str::to_owned), [(); N].map(|()| "---".to_owned())].into_iter().chain(rows).map(line).collect()
}

pub fn markers() -> String {
    let row = |marker: &Marker| {
        let mut text = match (marker.source, marker.value) {
            (Source::Name, _) => "ends in `-master` or `-master-xyz`, on a cordoned Node".to_owned(),
            (_, Some(value)) => format!("`{}={value}`", marker.key),
            (_, None) => format!("`{}`", marker.key),
        };
        text.extend(marker.kubelet_before.map(|minor| format!(", with a kubelet before 1.{minor}")));
        if !marker.unless_labels.is_empty() {
            text += &format!(", unless it has the label `{}`", marker.unless_labels.join("` or `"));
        }
        [
            marker.role.to_string(),
            marker.trust().to_string(),
            marker.source.to_string(),
            text,
            marker.seen_on.to_owned(),
        ]
    };
    table(["Role", "Trust", "Source", "Marker", "Seen on"], nodevouch::markers().iter().map(row))
}

/// From the program's own `-h`.
pub fn flags(command: &str) -> String {
    let words: Vec<_> = command.split(' ').collect();
    let help = output(program(words[0]).args(&words[1..]).arg("-h"), "").ok();
    let options = help.split_once("Options:\n").unwrap().1.split_whitespace().collect::<Vec<_>>().join(" ");
    // Each of our flags has a variable, and its entry is the text from the flag to there, and the default after it.
    let mut rows = Vec::new();
    for (index, _) in options.match_indices(" [env: NODEVOUCH_") {
        let (variable, after) = options[index..].trim_start_matches(" [env: NODEVOUCH_").split_once(']').unwrap();
        let flag = format!("--{}", variable.to_lowercase().replace('_', "-"));
        let entry = &options[options[..index].rfind(&format!("] {flag} ")).map_or(0, |start| start + 2)..index];
        let words: Vec<_> = entry.split(' ').collect();
        let (usage, text) = words.split_at(if words[1].starts_with(['<', '[']) { 2 } else { 1 });
        let default = after.strip_prefix(" [default: ").and_then(|rest| rest.split(']').next());
        let default = default.map(|value| format!("`{}`", value.replace(',', "`, `"))).unwrap_or_default();
        rows.push([format!("`{}`", usage.join(" ").replace(['<', '>'], "")), default, text.join(" ")]);
    }
    table(["Flag", "Default", "Meaning"], rows)
}
