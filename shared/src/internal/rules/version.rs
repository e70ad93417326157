//! Leading dotted integers, as in `6.10.2-arch1` and `v1.9`.

use std::cmp::Ordering;

/// The numbers that the text starts with, without leading zeros. They stay text, so that none can overflow.
fn numbers(text: &str) -> Vec<&str> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    text[..end].split('.').take_while(|part| !part.is_empty()).map(|part| part.trim_start_matches('0')).collect()
}

/// None if either starts with no number. A missing part is zero, so `6.9` equals `6.9.0`.
pub fn compare(left: &str, right: &str) -> Option<Ordering> {
    let (left, right) = (numbers(left), numbers(right));
    let order = |index| {
        let [a, b] = [&left, &right].map(|numbers: &Vec<&str>| numbers.get(index).copied().unwrap_or(""));
        (a.len(), a).cmp(&(b.len(), b))
    };
    let first_difference = (0..left.len().max(right.len())).map(order).find(|order| order.is_ne());
    (!left.is_empty() && !right.is_empty()).then(|| first_difference.unwrap_or(Ordering::Equal))
}

#[cfg(test)]
mod tests {
    use super::Ordering::{Equal, Greater, Less};
    use super::*;

    #[test]
    fn numbers_compare_as_numbers_whatever_follows_them() {
        for (left, right, order) in [
            ("6.10.2-arch1", "6.9", Some(Greater)),
            ("v1.9.0", "1.9", Some(Equal)),
            ("22.04", "22.4", Some(Equal)),
            ("9", "100000000000000000000000", Some(Less)),
            ("6..7", "6", Some(Equal)),
            ("rolling", "1", None),
            ("", "0", None),
        ] {
            assert_eq!(compare(left, right), order, "{left} {right}");
        }
    }
}
