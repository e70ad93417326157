//! Sprig's functions that change the case of words.

use super::arguments::{Table, ok};

pub const FUNCTIONS: Table = &[
    ("upper", |all| ok(all.slow_text(1)?.chars().map(|c| case(c, true)).collect::<String>())),
    ("lower", |all| ok(all.slow_text(1)?.chars().map(|c| case(c, false)).collect::<String>())),
    ("title", |all| ok(after(all.slow_text(1)?, |c| !c.is_alphanumeric() && c != '_', true))),
    ("untitle", |all| ok(after(all.slow_text(1)?, char::is_whitespace, false))),
    ("initials", |all| {
        ok(all.slow_text(1)?.split_whitespace().filter_map(|word| word.chars().next()).collect::<String>())
    }),
    ("swapcase", |all| ok(all.slow_text(1)?.chars().map(|c| case(c, !c.is_uppercase())).collect::<String>())),
    ("snakecase", |all| ok(lower_words(all.slow_text(2)?, '_'))),
    ("kebabcase", |all| ok(lower_words(all.slow_text(2)?, '-'))),
];

/// Go maps a character to one character, so `ß` has no capital.
fn case(c: char, upper: bool) -> char {
    let changed = match upper {
        true if c.to_uppercase().len() > 1 => None,
        true => c.to_uppercase().next(),
        false => c.to_lowercase().next(),
    };
    changed.unwrap_or(c)
}

/// Changes the case of the first character, and of each that follows a separator.
fn after(text: &str, is_separator: impl Fn(char) -> bool, upper: bool) -> String {
    let pairs = [' '].into_iter().chain(text.chars()).zip(text.chars());
    pairs.map(|(before, c)| if is_separator(before) { case(c, upper) } else { c }).collect()
}

/// A word starts at a capital, and at a number that small letters follow: `Bld4Floor3rd` is `bld4_floor_3rd`.
fn lower_words(text: &str, connector: char) -> String {
    let (all, mut result): (Vec<_>, _) = (text.chars().collect(), String::new());
    let mut is_after_number = false;
    for (index, c) in all.iter().copied().enumerate() {
        let before = index.checked_sub(1).map_or(' ', |index| all[index]);
        // This reads to the end of a number, so it is asked only at a number's first digit.
        let next = || all[index..].iter().skip(1).find(|next| !(c.is_numeric() && next.is_numeric()));
        let small_follows = || next().is_some_and(|next| next.is_lowercase());
        let starts_word = if c.is_uppercase() {
            before.is_alphanumeric() && (!before.is_uppercase() || small_follows())
        } else {
            c.is_numeric() && before.is_alphabetic() && !is_after_number && small_follows()
        };
        is_after_number = c.is_numeric() || (is_after_number && c.is_lowercase());
        result.extend(starts_word.then_some(connector));
        if c.is_whitespace() || c == '-' || c == '_' { result.push(connector) } else { result.extend(c.to_lowercase()) }
    }
    result
}
