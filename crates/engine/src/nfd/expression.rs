//! One of NFD's operators, with its values.

use nodevouch_api::nfd::Selection;
use nodevouch_api::nfd::crd::ExpressionSpec;
use nodevouch_api::text::excerpt;
use regex_lite::Regex;

use super::feature_rule::MAX_COMPILED_KIB;
use crate::rules::{Refusal, compile_go_pattern};

/// A whole number has only the first part.
type Number = [i128; 3];

#[derive(Clone, Debug)]
pub enum Expression {
    Any,
    Exists,
    DoesNotExist,
    In(Vec<String>),
    NotIn(Vec<String>),
    Matches(Vec<Regex>),
    /// Each bound with whether it is itself inside.
    Between {
        is_version: bool,
        low: Option<(Number, bool)>,
        high: Option<(Number, bool)>,
    },
    /// As in NFD, it does no harm until it is tried. For most operators, that takes a value to try it on.
    Invalid {
        refusal: Refusal,
        needs_value: bool,
    },
}

/// Why a rule fails on a node.
#[derive(Debug)]
pub enum Fault<'a> {
    Invalid(&'a Refusal),
    /// A comparison has met a value that is no number.
    Value(String),
}

/// What an expression is tried on.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    Nothing,
    /// It is there, and has no value.
    Flag,
    Value(&'a str),
}

impl<'a> From<Option<&'a str>> for Found<'a> {
    fn from(value: Option<&'a str>) -> Self {
        value.map_or(Self::Nothing, Self::Value)
    }
}

impl Expression {
    /// Adds an upper estimate of the memory of its regular expressions to `bytes`.
    pub fn new(spec: &ExpressionSpec, bytes: &mut usize) -> Self {
        let with_value = ["In", "NotIn", "InRegexp", "Gt", "Ge", "Lt", "Le", "GtLt", "GeLe", "IsTrue", "IsFalse"];
        let needs_value = with_value.contains(&spec.op.as_str());
        Self::valid(spec, bytes).unwrap_or_else(|refusal| Self::Invalid { refusal, needs_value })
    }

    fn valid(ExpressionSpec { op, value, value_type }: &ExpressionSpec, bytes: &mut usize) -> Result<Self, Refusal> {
        let is_version = value_type == "version";
        let bound = |index: usize, is_inside| match number(&value[index], is_version) {
            _ if !is_version && !value_type.is_empty() => Err(Refusal::invalid("the only type is \"version\"")),
            Ok(number) => Ok(Some((number, is_inside))),
            Err(why) => Err(Refusal::invalid(why)),
        };
        let between = |low, high| Self::Between { is_version, low, high };
        Ok(match (op.as_str(), value.len()) {
            ("", 0) => Self::Any,
            ("Exists", 0) => Self::Exists,
            ("DoesNotExist", 0) => Self::DoesNotExist,
            ("IsTrue", 0) => Self::In(vec!["true".to_owned()]),
            ("IsFalse", 0) => Self::In(vec!["false".to_owned()]),
            ("In", 1..) => Self::In(value.clone()),
            ("NotIn", 1..) => Self::NotIn(value.clone()),
            ("InRegexp", 1..) => {
                Self::Matches(value.iter().map(|pattern| compile(pattern, bytes)).collect::<Result<_, _>>()?)
            }
            ("Gt" | "Ge", 1) => between(bound(0, op == "Ge")?, None),
            ("Lt" | "Le", 1) => between(None, bound(0, op == "Le")?),
            ("GtLt" | "GeLe", 2) => match (bound(0, op == "GeLe")?, bound(1, op == "GeLe")?) {
                (low, high) if !is_version && low >= high => {
                    return Err(Refusal::invalid(format!("{op} needs its lower value first")));
                }
                (low, high) => between(low, high),
            },
            (_, count) => {
                return Err(Refusal::invalid(format!(
                    "there is no operator \"{}\" with {count} values",
                    excerpt(op, 40)
                )));
            }
        })
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        if let Self::Invalid { refusal, .. } = self { Some(refusal) } else { None }
    }

    /// Unlike ours, `NotIn` needs a value.
    pub fn holds(&self, found: Found<'_>) -> Result<bool, Fault<'_>> {
        Ok(match (self, found) {
            (Self::Invalid { refusal, needs_value: false }, _) | (Self::Invalid { refusal, .. }, Found::Value(_)) => {
                return Err(Fault::Invalid(refusal));
            }
            (Self::Any, _) => true,
            (Self::Exists, found) => !matches!(found, Found::Nothing),
            (Self::DoesNotExist, found) => matches!(found, Found::Nothing),
            (_, Found::Nothing | Found::Flag) => false,
            (Self::In(values), Found::Value(value)) => values.iter().any(|listed| listed == value),
            (Self::NotIn(values), Found::Value(value)) => values.iter().all(|listed| listed != value),
            (Self::Matches(patterns), Found::Value(value)) => patterns.iter().any(|pattern| pattern.is_match(value)),
            (Self::Between { is_version, low, high }, Found::Value(value)) => {
                let value = number(value, *is_version).map_err(Fault::Value)?;
                low.is_none_or(|(low, is_inside)| value > low || (is_inside && value == low))
                    && high.is_none_or(|(high, is_inside)| value < high || (is_inside && value == high))
            }
        })
    }

    /// The names that it can hold for, as a test of names.
    pub fn selection(&self) -> Selection {
        match self {
            Self::In(names) => Selection::of_names(names),
            Self::Matches(patterns) => {
                Selection::of_patterns(&patterns.iter().map(|pattern| pattern.as_str().to_owned()).collect::<Vec<_>>())
            }
            Self::DoesNotExist | Self::Invalid { .. } => Selection::default(),
            _ => Selection::all(),
        }
    }
}

/// The limit on a whole NodeFeatureRule is checked here too, since one list of patterns can take far more.
fn compile(pattern: &str, bytes: &mut usize) -> Result<Regex, Refusal> {
    Refusal::limit(bytes.div_ceil(1024), MAX_COMPILED_KIB, "KiB of compiled rules")?;
    compile_go_pattern(pattern, bytes)
}

fn number(text: &str, is_version: bool) -> Result<Number, String> {
    let parsed = if is_version {
        version(text).map(|(numbers, _)| numbers.map(i128::from))
    } else {
        text.parse::<i64>().ok().map(|number| [number.into(), 0, 0])
    };
    parsed
        .ok_or_else(|| format!("\"{}\" is not a {}", excerpt(text, 80), if is_version { "version" } else { "number" }))
}

/// A semantic version in which the minor and the patch may be left out. Gives its numbers and its pre-release.
pub fn version(text: &str) -> Option<([u64; 3], &str)> {
    let is_suffix = |text: &str| {
        text.split('.').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'))
    };
    let split = |text, at| match str::split_once(text, at) {
        Some((start, suffix)) => is_suffix(suffix).then_some((start, suffix)),
        None => Some((text, "")),
    };
    let (core, pre_release) = split(split(text.strip_prefix('v').unwrap_or(text), '+')?.0, '-')?;
    let mut numbers = [0; 3];
    for (index, part) in core.split('.').enumerate() {
        *numbers.get_mut(index)? = part.parse().ok()?;
    }
    Some((numbers, pre_release))
}
