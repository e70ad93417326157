//! A template's values. A copy shares its contents with the original, so it costs one step whatever its size.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::budget::{ALLOCATION_BYTES, Budget, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Nil,
    Bool(bool),
    /// Go has several types of whole number. Here there is one.
    Integer(i64),
    Float(Float),
    String(Arc<str>),
    List(Arc<List>),
    Dict(Arc<Dict>),
}

/// Compared by its bits, so that a value can be in a set.
#[derive(Clone, Copy, Debug)]
pub struct Float(pub f64);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct List {
    pub items: Vec<Value>,
    depth: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Dict {
    /// In the order of their keys.
    pub entries: Vec<Entry>,
    /// What `index` gives for a key that is not there. In Go, that is the zero of the values' type.
    pub zero: Value,
    depth: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub key: Arc<str>,
    pub value: Value,
}

impl Value {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let mut items: Vec<Self> = items.into_iter().map(Into::into).collect();
        items.shrink_to_fit();
        Self::List(Arc::new(List { depth: depth_around(items.iter()), items }))
    }

    /// Of two entries with one key, the later counts.
    pub fn dict(entries: impl IntoIterator<Item = Entry>, zero: Self) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.reverse();
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.dedup_by(|a, b| a.key == b.key);
        entries.shrink_to_fit();
        Self::Dict(Arc::new(Dict { depth: depth_around(entries.iter().map(|entry| &entry.value)), entries, zero }))
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth,
            Self::Dict(dict) => dict.depth,
            _ => 0,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Integer(number) => *number != 0,
            Self::Float(number) => number.0 != 0.0,
            Self::String(text) => !text.is_empty(),
            Self::List(list) => !list.items.is_empty(),
            Self::Dict(dict) => !dict.entries.is_empty(),
        }
    }

    pub fn has_memory(&self) -> bool {
        matches!(self, Self::String(_) | Self::List(_) | Self::Dict(_))
    }

    /// Go's name for it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Integer(_) => "int",
            Self::Float(_) => "float64",
            Self::String(_) => "string",
            Self::List(_) => "slice",
            Self::Dict(_) => "map",
        }
    }

    /// The memory that it shares with no other value. For a function's result, that is what the function has made.
    pub fn own_bytes(&self) -> usize {
        let of_text = |text: &Arc<str>| if Arc::strong_count(text) == 1 { ALLOCATION_BYTES + text.len() } else { 0 };
        let of_entry = |entry: &Entry| size_of::<Entry>() + of_text(&entry.key) + entry.value.own_bytes();
        let of_item = |item: &Self| size_of::<Self>() + item.own_bytes();
        match self {
            Self::String(text) => of_text(text),
            Self::List(list) if Arc::strong_count(list) == 1 => {
                2 * ALLOCATION_BYTES + size_of::<List>() + list.items.iter().map(of_item).sum::<usize>()
            }
            Self::Dict(dict) if Arc::strong_count(dict) == 1 => {
                2 * ALLOCATION_BYTES + size_of::<Dict>() + dict.entries.iter().map(of_entry).sum::<usize>()
            }
            _ => 0,
        }
    }

    /// Pays for comparing or hashing it. A list that holds another many times is small, and takes long to read.
    pub fn read_whole(&self, budget: &Budget) -> Result<()> {
        match self {
            Self::String(text) => budget.copy(text.len()),
            Self::List(list) => {
                budget.spend(1)?;
                list.items.iter().try_for_each(|item| item.read_whole(budget))
            }
            Self::Dict(dict) => {
                budget.spend(1)?;
                for entry in &dict.entries {
                    budget.copy(entry.key.len())?;
                    entry.value.read_whole(budget)?;
                }
                Ok(())
            }
            _ => budget.spend(1),
        }
    }
}

fn depth_around<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
    1 + values.map(Value::depth).max().unwrap_or(0)
}

impl List {
    pub fn push(&mut self, item: Value) {
        self.depth = self.depth.max(1 + item.depth());
        self.items.push(item);
    }
}

impl Dict {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.entries.binary_search_by(|entry| (*entry.key).cmp(key)).ok().map(|index| &self.entries[index].value)
    }
}

impl Entry {
    pub fn new(key: impl Into<Arc<str>>, value: impl Into<Value>) -> Self {
        Self { key: key.into(), value: value.into() }
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl Hash for Float {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

macro_rules! from {
    ($($source:ty => $make:expr,)*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                $make(source)
            }
        }
    )*};
}

from! {
    bool => Value::Bool,
    i64 => Value::Integer,
    f64 => |number| Value::Float(Float(number)),
    &str => |text| Value::String(Arc::from(text)),
    String => |text| Value::String(Arc::from(text)),
    Arc<str> => Value::String,
    &Value => Value::clone,
}
