//! Sprig's `semverCompare`.

use std::cmp::Ordering;

use super::arguments::{Result, Table, failed, ok, texts};
use crate::nfd::expression::version;

pub const FUNCTIONS: Table = &[("semverCompare", |all| {
    let [wanted, text] = texts(all)?;
    // Each condition is parsed, and compared with the whole version.
    let conditions = wanted.split([' ', ',', '|']).count();
    all.budget.spend((2 * wanted.len()).saturating_add(conditions.saturating_mul(16 + text.len())))?;
    ok(compare(wanted, text)?)
})];

type Version<'a> = ([u64; 3], &'a str);

/// Alternatives are separated by `||`, and the conditions of one by commas or spaces.
fn compare(wanted: &str, text: &str) -> Result<bool> {
    let found = version(text).ok_or_else(|| failed("it takes a semantic version"))?;
    let mut holds = false;
    for alternative in wanted.split("||") {
        let alternative = match alternative.split_once(" - ") {
            Some((low, high)) => format!(">={low} <={high}"),
            None => alternative.to_owned(),
        };
        let (mut operator, mut holds_all) = (String::new(), true);
        for word in alternative.split([' ', ',']).filter(|word| !word.is_empty()) {
            let bound = word.trim_start_matches(['<', '>', '=', '!', '~', '^']);
            operator += &word[..word.len() - bound.len()];
            if !bound.is_empty() {
                holds_all &= meets(found, &std::mem::take(&mut operator), bound)
                    .ok_or_else(|| failed("it takes a constraint"))?;
            }
        }
        holds |= holds_all;
    }
    Ok(holds)
}

fn meets(found: Version<'_>, operator: &str, bound: &str) -> Option<bool> {
    let (core, suffix) = bound.split_at(bound.find(['-', '+']).unwrap_or(bound.len()));
    let given: Vec<_> = core.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*")).collect();
    let whole = format!("{}{suffix}", if given.is_empty() { "0".to_owned() } else { given.join(".") });
    let bound = version(&whole)?;
    // A pre-release meets only a bound that names one.
    if !found.1.is_empty() && bound.1.is_empty() {
        return Some(operator == "!=" && given.len() == 3);
    }
    let order = found.0.cmp(&bound.0).then_with(|| order_of_pre_releases(found.1, bound.1));
    let agrees_in = |parts: usize| found.0[..parts] == bound.0[..parts];
    let is_equal = if given.len() < 3 { order.is_ge() && agrees_in(given.len()) } else { order.is_eq() };
    let first_that_counts = bound.0.iter().position(|number| *number > 0).map_or(3, |index| index + 1);
    Some(match operator {
        "" | "=" => is_equal,
        "!=" => !is_equal,
        ">" => order.is_gt() && !is_equal,
        "<" => order.is_lt(),
        ">=" | "=>" => order.is_ge(),
        "<=" | "=<" => order.is_le() || is_equal,
        "~" | "~>" => order.is_ge() && agrees_in(given.len().min(2)),
        "^" => order.is_ge() && agrees_in(given.len().min(first_that_counts)),
        _ => return None,
    })
}

/// A release comes after its pre-releases. In those, numbers come before words.
fn order_of_pre_releases(a: &str, b: &str) -> Ordering {
    let parts =
        |text: &str| text.split('.').map(|part| part.parse::<u64>().map_err(|_| part.to_owned())).collect::<Vec<_>>();
    (a.is_empty(), parts(a)).cmp(&(b.is_empty(), parts(b)))
}
