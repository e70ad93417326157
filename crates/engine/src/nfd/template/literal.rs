//! Go's ways of writing numbers and strings.

/// With a sign, a prefix such as `0x`, and `_` between digits. `010` is 8.
pub fn integer(text: &str) -> Option<i64> {
    let text = without_underscores(text)?.to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let bases = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let (digits, base) = bases.into_iter().find_map(|(prefix, base)| {
        unsigned.strip_prefix(prefix).filter(|digits| !digits.is_empty()).map(|digits| (digits, base))
    })?;
    let size = i128::from(u64::from_str_radix(digits, base).ok().filter(|_| !digits.starts_with('+'))?);
    i64::try_from(if text.starts_with('-') { -size } else { size }).ok()
}

/// As Go's `ParseFloat`, to which a number that is too large is an error.
pub fn float(text: &str) -> Option<f64> {
    let text = without_underscores(text)?.to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let number = match unsigned.strip_prefix("0x") {
        Some(digits) => hexadecimal_float(digits)? * if text.starts_with('-') { -1.0 } else { 1.0 },
        None => text.parse().ok()?,
    };
    (!number.is_infinite() || unsigned.starts_with("inf")).then_some(number)
}

fn hexadecimal_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    Some(mantissa as f64 * (f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64).exp2())
}

fn without_underscores(text: &str) -> Option<String> {
    let is_hexadecimal = text.contains(['x', 'X']);
    let is_digit = |c: char| c.is_ascii_digit() || (is_hexadecimal && c.is_ascii_hexdigit());
    let is_between_digits =
        |(at, _)| text[..at].ends_with(|c| is_digit(c) || "xXoObB".contains(c)) && text[at + 1..].starts_with(is_digit);
    text.match_indices('_').all(is_between_digits).then(|| text.replace('_', ""))
}

/// What one character or escape between quotes stands for.
pub enum Unquoted {
    Char(char),
    Byte(u8),
}

/// Takes it from the start of `rest`.
pub fn unquote(rest: &mut &str, quote: char) -> Option<Unquoted> {
    let mut chars = rest.chars();
    let first = chars.next().filter(|c| *c != '\n' && *c != quote)?;
    if first != '\\' {
        *rest = chars.as_str();
        return Some(Unquoted::Char(first));
    }
    let letter = chars.next()?;
    let mut number = |start, length, base| {
        (0..length).try_fold(start, |number: u32, _| Some(number * base + chars.next()?.to_digit(base)?))
    };
    let unquoted = match letter {
        'x' => Unquoted::Byte(u8::try_from(number(0, 2, 16)?).ok()?),
        '0'..='7' => Unquoted::Byte(u8::try_from(number(letter.to_digit(8)?, 2, 8)?).ok()?),
        'u' => Unquoted::Char(char::from_u32(number(0, 4, 16)?)?),
        'U' => Unquoted::Char(char::from_u32(number(0, 8, 16)?)?),
        _ if letter == quote || letter == '\\' => Unquoted::Char(letter),
        _ => Unquoted::Byte(b'\x07' + CONTROL_LETTERS.find(letter)? as u8),
    };
    *rest = chars.as_str();
    Some(unquoted)
}

/// The letters of the escapes for the characters 7 to 13.
const CONTROL_LETTERS: &str = "abtnvfr";

/// As Go's `strconv.Quote`.
pub fn quote(text: &str, quote: char, is_ascii_only: bool) -> String {
    let mut quoted = String::from(quote);
    for c in text.chars() {
        match u32::from(c) {
            _ if c == quote || c == '\\' => quoted.extend(['\\', c]),
            _ if is_printable(c) && (c.is_ascii() || !is_ascii_only) => quoted.push(c),
            code @ 7..=13 => quoted.extend(['\\', char::from(CONTROL_LETTERS.as_bytes()[code as usize - 7])]),
            code @ ..0x80 => quoted += &format!("\\x{code:02x}"),
            code @ ..0x1_0000 => quoted += &format!("\\u{code:04x}"),
            code => quoted += &format!("\\U{code:08x}"),
        }
    }
    quoted.push(quote);
    quoted
}

pub fn is_printable(c: char) -> bool {
    // Rust's `escape_debug` leaves alone the same characters as Go does, except at the start of a string.
    if c.is_ascii() { !c.is_ascii_control() } else { String::from_iter([' ', c]).escape_debug().nth(1) == Some(c) }
}
