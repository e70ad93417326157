//! Builds a string under the budget, and writes values as Go's `fmt` does.

use super::budget::{Budget, Result, check_string, failed};
use super::literal::{is_printable, quote};
use super::value::Value;

/// What Rust's own formatting of a number takes.
const STEPS_FOR_A_NUMBER: usize = 6;
/// A digit of a very large or small float is found by long division.
const STEPS_FOR_AN_EXACT_DIGIT: usize = 8;

/// What stands between `%` and the end of a verb.
#[derive(Clone, Copy, Default)]
pub struct Format {
    pub verb: char,
    pub plus: bool,
    pub minus: bool,
    pub sharp: bool,
    pub space: bool,
    pub zero: bool,
    pub width: usize,
    pub precision: Option<usize>,
}

pub struct Writer<'a> {
    pub text: String,
    pub budget: &'a Budget,
}

impl<'a> Writer<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { text: String::new(), budget }
    }

    pub fn text_of(value: &Value, budget: &'a Budget) -> Result<String> {
        let mut writer = Self::new(budget);
        writer.value(value)?;
        Ok(writer.text)
    }

    pub fn finish(self) -> Result<Value> {
        Ok(self.text.into())
    }

    pub fn push(&mut self, text: &str) -> Result<()> {
        self.repeat(text, 1)
    }

    pub fn repeat(&mut self, text: &str, times: usize) -> Result<()> {
        let bytes = text.len().saturating_mul(times);
        check_string(bytes.saturating_add(self.text.len()))?;
        self.budget.copy(bytes)?;
        match times {
            0 => {}
            1 => self.text.push_str(text),
            _ => self.text.push_str(&text.repeat(times)),
        }
        Ok(())
    }

    /// As `%v`.
    pub fn value(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::String(text) => self.push(text),
            _ => self.formatted(value, Format { verb: 'v', ..Format::default() }),
        }
    }

    /// The verb applies to each item of a list, and to each key and value of a dict.
    pub fn formatted(&mut self, value: &Value, format: Format) -> Result<()> {
        match (value, format.verb) {
            (_, 'T' | 'p' | 'w') => Err(failed(format!("%{} is not supported", format.verb))),
            (_, 'v') if format.sharp => Err(failed("%#v is not supported")),
            (Value::Float(_), 'b' | 'x' | 'X') => Err(failed(format!("%{} of a float is not supported", format.verb))),
            (Value::Float(_), _) if format.sharp => Err(failed("%# of a float is not supported")),
            (Value::List(list), _) => {
                self.push("[")?;
                for (index, item) in list.items.iter().enumerate() {
                    self.repeat(" ", index.min(1))?;
                    self.inner(item, format)?;
                }
                self.push("]")
            }
            (Value::Dict(dict), _) => {
                self.push("map[")?;
                for (index, entry) in dict.entries.iter().enumerate() {
                    self.repeat(" ", index.min(1))?;
                    self.inner(&entry.key.clone().into(), format)?;
                    self.push(":")?;
                    self.inner(&entry.value, format)?;
                }
                self.push("]")
            }
            (Value::Nil, 'v') => self.padded("<nil>", format),
            (Value::Nil, verb) => self.push(&format!("%!{verb}(<nil>)")),
            (Value::Bool(value), 'v' | 't') => self.padded(if *value { "true" } else { "false" }, format),
            (Value::Integer(number), 'v' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X') => self.integer(*number, format),
            (Value::Integer(number), 'c' | 'q' | 'U') => self.character(*number, format),
            (Value::Float(number), 'v' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G') => self.float(number.0, format),
            (Value::String(text), 'v' | 's' | 'q') => self.string(text, format),
            (Value::String(text), 'x' | 'X') => self.hexadecimal(text, format),
            (_, verb) => {
                self.push(&format!("%!{verb}({}=", value.kind()))?;
                self.formatted(value, Format { verb: 'v', sharp: false, ..format })?;
                self.push(")")
            }
        }
    }

    fn inner(&mut self, value: &Value, format: Format) -> Result<()> {
        if *value == Value::Nil { self.push("<nil>") } else { self.formatted(value, format) }
    }

    fn padded(&mut self, text: &str, format: Format) -> Result<()> {
        if format.width == 0 {
            return self.push(text);
        }
        let missing = format.width.saturating_sub(text.chars().count());
        self.repeat(if format.zero { "0" } else { " " }, if format.minus { 0 } else { missing })?;
        self.push(text)?;
        self.repeat(" ", if format.minus { missing } else { 0 })
    }

    fn string(&mut self, text: &str, format: Format) -> Result<()> {
        self.budget.read(text.len())?;
        let end = format.precision.and_then(|precision| text.char_indices().nth(precision));
        let text = end.map_or(text, |(end, _)| &text[..end]);
        if format.verb != 'q' {
            return self.padded(text, format);
        }
        self.budget.spend(4 * text.len())?;
        let needs_escape = |c: char| (c.is_ascii_control() && c != '\t') || c == '`' || c == '\u{feff}';
        let is_raw = format.sharp && !text.contains(needs_escape);
        self.padded(&if is_raw { format!("`{text}`") } else { quote(text, '"', format.plus) }, format)
    }

    fn hexadecimal(&mut self, text: &str, format: Format) -> Result<()> {
        let mut digits = Writer::new(self.budget);
        for (index, byte) in text.bytes().take(format.precision.unwrap_or(usize::MAX)).enumerate() {
            let space = if format.space && index > 0 { " " } else { "" };
            let prefix = if format.sharp && (format.space || index == 0) { "0x" } else { "" };
            self.budget.spend(STEPS_FOR_A_NUMBER)?;
            digits.push(&format!("{space}{prefix}{byte:02x}"))?;
        }
        self.padded(&in_case_of(format.verb, digits.text), format)
    }

    fn character(&mut self, number: i64, format: Format) -> Result<()> {
        self.budget.spend(2 * STEPS_FOR_A_NUMBER)?;
        let valid = u32::try_from(number).ok().and_then(char::from_u32);
        let text = valid.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        match format.verb {
            'c' => self.padded(&text, format),
            'q' => self.padded(&quote(&text, '\'', format.plus), format),
            _ => {
                let digits = self.with_zeros(&format!("{number:04X}"), format.precision.unwrap_or(0))?;
                let is_shown = format.sharp && valid.is_some_and(is_printable);
                let shown = if is_shown { format!(" '{text}'") } else { String::new() };
                self.padded(&format!("U+{digits}{shown}"), Format { zero: false, ..format })
            }
        }
    }

    fn with_zeros(&self, digits: &str, width: usize) -> Result<String> {
        check_string(width)?;
        Ok("0".repeat(width.saturating_sub(digits.len())) + digits)
    }

    fn integer(&mut self, number: i64, format: Format) -> Result<()> {
        self.budget.spend(STEPS_FOR_A_NUMBER)?;
        let spaced = Format { zero: false, ..format };
        if number == 0 && format.precision == Some(0) {
            return self.padded("", spaced);
        }
        let (sign, size) = (sign(number < 0, format), number.unsigned_abs());
        let digits = match format.verb {
            'b' => format!("{size:b}"),
            'o' | 'O' => format!("{size:o}"),
            'x' | 'X' => in_case_of(format.verb, format!("{size:x}")),
            _ => size.to_string(),
        };
        let digits = self.with_zeros(&digits, format.precision.unwrap_or(zero_width(format, sign)))?;
        let prefix = match (format.verb, format.sharp) {
            ('b', true) => "0b",
            ('x', true) => "0x",
            ('X', true) => "0X",
            ('o', true) if !digits.starts_with('0') => "0",
            ('O', true) if !digits.starts_with('0') => "0o0",
            ('O', _) => "0o",
            _ => "",
        };
        self.padded(&[sign, prefix, &digits].concat(), spaced)
    }

    fn float(&mut self, number: f64, format: Format) -> Result<()> {
        let spaced = Format { zero: false, ..format };
        let sign = sign(number.is_sign_negative() && !number.is_nan(), format);
        if number.is_nan() {
            return self.padded(&format!("{sign}NaN"), spaced);
        } else if number.is_infinite() {
            return self.padded(&format!("{}Inf", if sign.is_empty() { "+" } else { sign }), spaced);
        }
        let (size, places) = (number.abs(), format.precision.unwrap_or(6));
        let whole_digits = if matches!(format.verb, 'f' | 'F') { size.log10() as usize } else { 0 };
        // This also keeps the precision under 65,536, past which Rust's formatting panics.
        self.budget.spend(2 * STEPS_FOR_A_NUMBER + STEPS_FOR_AN_EXACT_DIGIT * (places + whole_digits))?;
        let digits = match format.verb {
            'f' | 'F' => format!("{size:.places$}"),
            'e' | 'E' => Scientific::new(size, Some(places)).with_exponent(),
            _ => general(size, format.precision),
        };
        let digits = self.with_zeros(&in_case_of(format.verb, digits), zero_width(format, sign))?;
        self.padded(&[sign, &digits].concat(), spaced)
    }
}

fn sign(is_negative: bool, format: Format) -> &'static str {
    match format {
        _ if is_negative => "-",
        Format { plus: true, .. } => "+",
        Format { space: true, .. } => " ",
        _ => "",
    }
}

/// How many digits a number must have, where the flag `0` asks for zeros between the sign and the digits.
fn zero_width(format: Format, sign: &str) -> usize {
    if format.zero && !format.minus { format.width.saturating_sub(sign.len()) } else { 0 }
}

fn in_case_of(verb: char, mut text: String) -> String {
    if verb.is_ascii_uppercase() {
        text.make_ascii_uppercase();
    }
    text
}

/// `%g`, which is also how Go prints a float: 25000000 is `2.5e+07`.
fn general(size: f64, precision: Option<usize>) -> String {
    let precision = precision.map(|precision| precision.max(1));
    let mut number = Scientific::new(size, precision.map(|precision| precision - 1));
    number.digits.truncate(number.digits.trim_end_matches('0').len().max(1));
    let is_plain = (-4..precision.unwrap_or(6) as i64).contains(&number.exponent);
    if is_plain { number.without_exponent() } else { number.with_exponent() }
}

/// A number that is not negative, with the point after its first digit.
pub struct Scientific {
    pub digits: String,
    pub exponent: i64,
}

impl Scientific {
    /// With no `places`, it has the fewest digits that tell it from every other float.
    pub fn new(size: f64, places: Option<usize>) -> Self {
        let text = places.map_or_else(|| format!("{size:e}"), |places| format!("{size:.places$e}"));
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        Self { digits: digits.replace('.', ""), exponent: exponent.parse().unwrap_or(0) }
    }

    fn with_exponent(&self) -> String {
        let (first, rest) = self.digits.split_at(1);
        format!("{first}{}{rest}e{:+03}", if rest.is_empty() { "" } else { "." }, self.exponent)
    }

    fn without_exponent(&self) -> String {
        let (digits, zeros) = (&self.digits, |count| "0".repeat(count));
        match usize::try_from(self.exponent + 1) {
            Ok(whole) if whole >= digits.len() => format!("{digits}{}", zeros(whole - digits.len())),
            Ok(whole @ 1..) => format!("{}.{}", &digits[..whole], &digits[whole..]),
            _ => format!("0.{}{digits}", zeros(self.exponent.unsigned_abs() as usize - 1)),
        }
    }
}
