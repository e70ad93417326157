//! Data goes to standard output, and notes to standard error. Text from a Node passes through here, and stays text.

mod escape;
pub mod yaml;

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use nodevouch_api::text::printable;
use nodevouch_process::flags::print;
use serde::Serialize;
use serde_json::{Value, json};

use self::escape::escape_active;
use crate::flags::{Flags, Format};

pub(crate) fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "note: {}", printable(&text.to_string()));
}

/// Prints the value if JSON or YAML is asked for, and tells whether it was.
pub(crate) fn structured(flags: &Flags, value: &impl Serialize) -> bool {
    match flags.output {
        Some(Format::Json) => {
            print(&escape_active(&(serde_json::to_string_pretty(value).expect("keys are strings") + "\n")))
        }
        Some(Format::Yaml) => print(&yaml::write(&json!(value))),
        _ => return false,
    }
    true
}

/// As a YAML stream, or with `-o json` as one object or a List.
pub(crate) fn manifests(flags: &Flags, objects: &[Value]) {
    match (flags.output, objects) {
        (Some(Format::Json), [only]) => _ = structured(flags, only),
        (Some(Format::Json), _) => {
            _ = structured(flags, &json!({"apiVersion": "v1", "kind": "List", "items": objects}))
        }
        _ => print(&objects.iter().map(yaml::write).collect::<Vec<_>>().join("---\n")),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// Lines for people.
#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    pub fn line(&mut self, line: impl Display) {
        self.0 += printable(&line.to_string()).trim_end();
        self.0.push('\n');
    }

    pub fn coloured(&mut self, colour: Colour, line: impl Display) {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        if std::io::stdout().is_terminal()
            && set("NO_COLOR").is_none()
            && set("TERM").is_some_and(|term| term != "dumb")
        {
            self.0 += &format!("\x1b[{}m{}\x1b[0m\n", colour as u8, printable(&line.to_string()));
        } else {
            self.line(line);
        }
    }

    pub fn table(&mut self, indent: &str, rows: &[Vec<String>]) {
        let width = |cell: &String| printable(cell).chars().count();
        let columns = rows.first().map_or(0, Vec::len);
        let widths: Vec<_> =
            (0..columns).map(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0).min(253)).collect();
        for row in rows {
            let cells = row
                .iter()
                .zip(&widths)
                .map(|(cell, wanted)| format!("{cell}{}", " ".repeat(3 + wanted.saturating_sub(width(cell)))));
            self.line(format!("{indent}{}", cells.collect::<String>()));
        }
    }

    pub fn headed_table(&mut self, flags: &Flags, head: &[&str], rows: impl Iterator<Item = Vec<String>>) {
        let head = (!flags.no_headers).then(|| head.iter().map(|title| (*title).to_owned()).collect());
        self.table("", &head.into_iter().chain(rows).collect::<Vec<_>>());
    }

    pub fn print(self) {
        print(&self.0);
    }
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: &[impl AsRef<str>], count: usize) -> String {
    let shown: Vec<_> = names.iter().take(count).map(AsRef::as_ref).collect();
    let more = names.len() - shown.len();
    shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// One word of a command that a person may paste. A file's Node can have any name.
pub(crate) fn shell_word(text: &str) -> String {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
