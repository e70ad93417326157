//! What a term is tested on.

pub type Row<'a> = Vec<(&'a str, &'a str)>;

/// As in NFD, one feature can have flags, attributes and devices.
pub trait Values {
    /// None if it has no flags at all.
    fn has_flag(&self, name: &str) -> Option<bool>;
    fn has_attributes(&self) -> bool;
    fn value(&self, name: &str) -> Option<&str>;
    /// Each name, with its value unless it is a flag.
    fn all(&self) -> Vec<(&str, Option<&str>)>;
    fn devices(&self) -> Option<&Devices<'_>>;
    fn is_unknown(&self, name: &str) -> bool;
    /// Whether no name and no device is unknown.
    fn is_complete(&self) -> bool;
}

#[derive(Default)]
pub struct Devices<'a> {
    /// Vendors' rules have hundreds of terms on `pci.device`, so devices that are alike are tested once.
    pub rows: Vec<Row<'a>>,
    /// Each device, as the index of its row.
    pub order: Vec<usize>,
}
