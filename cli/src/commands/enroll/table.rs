//! Reads an inventory from CSV, as a spreadsheet saves it.

use std::collections::BTreeMap;

use nodevouch_api::machine::NodeMachine;
use nodevouch_api::text::excerpt;

pub use super::columns::Choices;
use super::columns::Column;
use super::row::{self, Row};
use crate::output::some_of;

/// Several times what 50,000 machines take.
pub const MAX_BYTES: u64 = 64 * 1024 * 1024;
const DELIMITERS: [u8; 3] = *b",;\t";
/// The rows in which the header is looked for.
const MAX_TITLE_ROWS: usize = 50;
/// It is added as a last row. If it does not come back as one, a quote has swallowed the end of the file.
const END: &str = "\0";

#[derive(Default)]
pub struct Inventory {
    pub machines: Vec<NodeMachine>,
    /// What has been left out or assumed.
    pub notes: Vec<String>,
}

/// The rows that are not empty, each with its number in a spreadsheet and its trimmed cells.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, Vec<String>)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut number = 0;
    let numbered = reader.into_records().flatten().map(move |record| {
        // The reader passes over empty lines, which a spreadsheet counts.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        number += 1 + text.as_bytes()[start..].iter().take_while(|byte| **byte == b'\n').count();
        (number, record.iter().map(|cell| cell.trim().to_owned()).collect::<Vec<_>>())
    });
    numbered.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()))
}

/// An error has a line for each row that is bad.
pub fn parse(text: &str, choices: &Choices) -> Result<Inventory, Vec<String>> {
    if let Some(offset) = text.find(['\u{fffd}', '\0']) {
        let line = text[..offset].split('\n').count();
        return Err(vec![format!("line {line} is not UTF-8 text; save the file as \"CSV UTF-8\"")]);
    }
    let text = format!("{}\n{END}", text.replace("\r\n", "\n").replace('\r', "\n"));
    let find_header = |delimiter| {
        let found = rows(&text, delimiter).take(MAX_TITLE_ROWS).find(|(_, cells)| choices.is_header(cells));
        found.map(|(number, cells)| (number, delimiter, cells))
    };
    let first = DELIMITERS.into_iter().filter_map(find_header).min_by_key(|(number, ..)| *number);
    let (header_row, delimiter, headers) = first.ok_or_else(|| {
        let wanted = choices.name_headers().join("\" or \"");
        vec![format!("it has no header with the column \"{wanted}\"; --column name=HEADER names another")]
    })?;
    let in_header = |problem| vec![format!("row {header_row}: {problem}")];
    let (columns, is_chosen) =
        (choices.columns(&headers).map_err(in_header)?, choices.filter(&headers).map_err(in_header)?);
    let (mut inventory, mut problems, mut seen) = (Inventory::default(), Vec::new(), BTreeMap::new());
    let (mut noted, mut last_row) = (BTreeMap::<_, Vec<_>>::new(), (header_row, headers.clone()));
    for (number, cells) in rows(&text, delimiter).skip_while(|(number, _)| *number <= header_row) {
        if is_chosen(&cells) && cells.last().is_none_or(|cell| !cell.ends_with(END)) {
            match row::read(&columns, &cells, choices.allow_missing_keys) {
                Ok(Row { machine, notes }) => {
                    if let Some(earlier) = seen.insert(machine.name().to_owned(), number) {
                        problems.push(format!("row {number}: the name {} is in row {earlier} too", machine.name()));
                    }
                    for note in notes {
                        noted.entry(note).or_default().push(machine.name().to_owned());
                    }
                    inventory.machines.push(machine);
                }
                Err(problem) => problems.push(format!("row {number}: {problem}")),
            }
        }
        last_row = (number, cells);
    }
    if last_row.1 != [END] {
        problems.push(format!("row {}: a quote is not closed", last_row.0));
    }
    let secrets = headers.iter().zip(&columns).filter(|(_, column)| **column == Column::Secret);
    inventory.notes.extend(
        secrets.map(|(header, _)| {
            format!("the column \"{}\" is left out, since it may hold a secret", excerpt(header, 80))
        }),
    );
    inventory.notes.extend(noted.iter().map(|(note, names)| format!("for {}: {note}", some_of(names, 5))));
    if problems.is_empty() { Ok(inventory) } else { Err(problems) }
}
