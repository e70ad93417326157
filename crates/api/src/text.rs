//! Keeps text from a node or a user from acting on a terminal or a log.

use std::borrow::Cow;

/// The text with control characters, line separators and bidirectional overrides written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The first `limit` characters of the printable text, with a mark where it was cut.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", printable(&text[..end])),
        None => printable(text).into_owned(),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// Whether a terminal would act on this character rather than show it.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_shown_and_other_text_is_kept() {
        assert_eq!(printable("a\x1b[2J\nb\u{9b}\u{202e}é"), r"a\u{1b}[2J\nb\u{9b}\u{202e}é");
        assert_eq!(excerpt("ééé\n", 2), "éé...");
    }
}
