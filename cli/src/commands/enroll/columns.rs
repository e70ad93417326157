//! What each column of an inventory stands for.

use nodevouch_api::machine::MAX_ATTRIBUTES;
use nodevouch_api::text::excerpt;

/// A word of a header that ends with one of these marks a secret, as in `bmc_password` or `ipmipass`.
const SECRET_ENDS: [&str; 4] = ["pass", "pwd", "pw", "psk"];
const HARMLESS_WORDS: [&str; 2] = ["bypass", "compass"];
/// So does one of these anywhere in it.
const SECRET_PARTS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "secret",
    "token",
    "credential",
    "privatekey",
    "apikey",
    "accesskey",
];

/// What the command line says about the file.
#[derive(Debug, Default, clap::Args)]
pub struct Choices {
    /// Take this field or attribute from the column with this header
    #[arg(long = "column", value_name = "FIELD=HEADER", value_parser = pair, requires = "csv")]
    columns: Vec<(String, String)>,
    /// Take only the rows that have this value. For one header, any of several values will do
    #[arg(long = "where", value_name = "HEADER=VALUE", value_parser = pair, requires = "csv")]
    conditions: Vec<(String, String)>,
    /// Take rows whose key and UID are blank too. Any machine can then take such a name
    #[arg(long, requires = "csv")]
    pub allow_missing_keys: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (left, right) =
        text.split_once('=').filter(|(left, _)| !left.trim().is_empty()).ok_or("it needs a name and a =")?;
    Ok((left.trim().to_owned(), right.trim().to_owned()))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Name,
    Keys,
    NodeUid,
    DnsNames,
    Addresses,
    Revoked,
    Attribute(String),
    /// It is left out.
    Secret,
    NoHeader,
}

/// Headers are compared without case, spaces, dashes and underscores.
fn squashed(header: &str) -> String {
    header.to_lowercase().replace(|c: char| c.is_whitespace() || c == '-' || c == '_', "")
}

fn is_secret(header: &str) -> bool {
    let mut words = vec![String::new()];
    for (before, letter) in [' '].into_iter().chain(header.chars()).zip(header.chars()) {
        if !letter.is_alphabetic() || (before.is_lowercase() && letter.is_uppercase()) {
            words.push(String::new());
        }
        words.last_mut().into_iter().for_each(|word| word.extend(letter.to_lowercase().filter(|c| c.is_alphabetic())));
    }
    let is_marked =
        |word: &String| SECRET_ENDS.iter().any(|end| word.ends_with(end)) && !HARMLESS_WORDS.contains(&&**word);
    words.iter().any(is_marked) || SECRET_PARTS.iter().any(|part| words.concat().contains(part))
}

impl Column {
    fn new(header: &str) -> Self {
        match squashed(header).as_str() {
            "name" => Self::Name,
            "endorsementkey" | "endorsementkeys" => Self::Keys,
            "nodeuid" => Self::NodeUid,
            "dnsnames" => Self::DnsNames,
            "addresses" => Self::Addresses,
            "revoked" => Self::Revoked,
            _ if header.is_empty() => Self::NoHeader,
            _ if is_secret(header) => Self::Secret,
            _ => Self::Attribute(header.to_lowercase()),
        }
    }
}

impl Choices {
    /// The headers that can have the names, the best first.
    pub fn name_headers(&self) -> Vec<&str> {
        let mapped = self.columns.iter().find(|(field, _)| Column::new(field) == Column::Name);
        mapped.map_or_else(|| vec!["name", "hostname"], |(_, header)| vec![header])
    }

    pub fn is_header(&self, cells: &[String]) -> bool {
        self.name_headers().iter().any(|header| position(cells, header).is_ok())
    }

    pub fn columns(&self, headers: &[String]) -> Result<Vec<Column>, String> {
        let headers = &headers[..headers.len().min(4 * MAX_ATTRIBUTES)];
        let mut columns: Vec<_> = headers.iter().map(|header| Column::new(header)).collect();
        for (index, column) in columns.iter().enumerate() {
            if ![Column::Secret, Column::NoHeader].contains(column) && columns[..index].contains(column) {
                return Err(format!("the column \"{}\" is there twice", excerpt(&headers[index], 80)));
            }
        }
        if let Some(index) = self.name_headers().iter().find_map(|header| position(headers, header).ok()) {
            for other in columns.iter_mut().filter(|column| **column == Column::Name) {
                *other = Column::Attribute("name".to_owned());
            }
            columns[index] = Column::Name;
        }
        for (field, header) in &self.columns {
            let (index, column) = (position(headers, header)?, Column::new(field));
            let takes_several = [Column::Keys, Column::DnsNames, Column::Addresses].contains(&column);
            if !takes_several && columns[index] != column && columns.contains(&column) {
                return Err(format!("--column {field}={header}: another column gives {field} already"));
            }
            columns[index] = column;
        }
        Ok(columns)
    }

    /// A test of a row's cells.
    pub fn filter(&self, headers: &[String]) -> Result<impl Fn(&[String]) -> bool + use<>, String> {
        let condition = |(header, value): &(String, String)| Ok((position(headers, header)?, value.to_lowercase()));
        let conditions = self.conditions.iter().map(condition).collect::<Result<Vec<_>, String>>()?;
        Ok(move |cells: &[String]| {
            let holds = |(index, value): &(usize, String)| {
                cells.get(*index).map(|cell| cell.to_lowercase()).unwrap_or_default() == *value
            };
            conditions.iter().all(|(index, _)| conditions.iter().any(|other| other.0 == *index && holds(other)))
        })
    }
}

fn position(headers: &[String], wanted: &str) -> Result<usize, String> {
    let found = headers.iter().position(|header| squashed(header) == squashed(wanted));
    found.ok_or_else(|| format!("there is no column \"{}\"", excerpt(wanted, 80)))
}
