//! Go's `printf`, which writes a mistake in the format into its output.

use super::budget::{Budget, Result, failed};
use super::value::Value;
use super::writer::{Format, Writer};

/// Go's limit on a width, a precision and an index.
const MAX_NUMBER: usize = 1_000_000;

pub fn printf(format: &str, values: &[Value], budget: &Budget) -> Result<Value> {
    // An index with no end makes each verb search the rest of the format.
    budget.copy(format.matches('[').count() * format.len())?;
    let writer = Writer::new(budget);
    let mut printer = Printer { writer, rest: format, values, next: 0, has_indexes: false, is_index_bad: false };
    while let Some((text, rest)) = printer.rest.split_once('%') {
        printer.writer.push(text)?;
        printer.rest = rest;
        budget.spend(2)?;
        printer.verb()?;
    }
    printer.finish()
}

struct Printer<'a> {
    writer: Writer<'a>,
    rest: &'a str,
    values: &'a [Value],
    next: usize,
    has_indexes: bool,
    is_index_bad: bool,
}

impl Printer<'_> {
    fn take(&mut self, c: char) -> bool {
        let rest = self.rest.strip_prefix(c);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// What follows a `%`.
    fn verb(&mut self) -> Result<()> {
        self.is_index_bad = false;
        let mut format = self.flags();
        let mut is_after_index = self.index();
        if self.take('*') {
            let width = self.number_from_values();
            self.writer.push(if width.is_some() { "" } else { "%!(BADWIDTH)" })?;
            format.minus |= width.is_some_and(i64::is_negative);
            format.width = width.map_or(0, |width| width.unsigned_abs() as usize);
            is_after_index = false;
        } else if let Some(width) = self.number() {
            format.width = width;
            self.is_index_bad |= is_after_index;
        }
        if self.rest.len() > 1 && self.take('.') {
            self.is_index_bad |= is_after_index;
            is_after_index = self.index();
            if self.take('*') {
                format.precision = self.number_from_values().and_then(|number| usize::try_from(number).ok());
                self.writer.push(if format.precision.is_some() { "" } else { "%!(BADPREC)" })?;
                is_after_index = false;
            } else {
                format.precision = Some(self.number().unwrap_or(0));
            }
        }
        if !is_after_index {
            self.index();
        }
        let Some(verb) = self.rest.chars().next() else { return self.writer.push("%!(NOVERB)") };
        self.take(verb);
        match self.values.get(self.next) {
            _ if verb == '%' => self.writer.push("%"),
            _ if self.is_index_bad => self.writer.push(&format!("%!{verb}(BADINDEX)")),
            None => self.writer.push(&format!("%!{verb}(MISSING)")),
            Some(value) => {
                self.next += 1;
                self.writer.formatted(value, Format { verb, plus: format.plus && verb != 'v', ..format })
            }
        }
    }

    fn flags(&mut self) -> Format {
        let rest = self.rest.trim_start_matches(['+', '-', '#', ' ', '0']);
        let flags = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        let [plus, minus, sharp, space, zero] = ['+', '-', '#', ' ', '0'].map(|flag| flags.contains(flag));
        Format { plus, minus, sharp, space, zero, ..Format::default() }
    }

    /// A number that is too large takes the rest of the format with it.
    fn number(&mut self) -> Option<usize> {
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &self.rest[..self.rest.len() - rest.len()];
        let number = digits.parse::<usize>().ok().filter(|&number| number / 10 <= MAX_NUMBER);
        self.rest = if number.is_none() && !digits.is_empty() { "" } else { rest };
        number
    }

    fn number_from_values(&mut self) -> Option<i64> {
        let value = self.values.get(self.next)?;
        self.next += 1;
        let Value::Integer(number) = value else { return None };
        (number.unsigned_abs() <= MAX_NUMBER as u64).then_some(*number)
    }

    /// Reads `[2]`, which chooses the second value. True if there was an index with a number.
    fn index(&mut self) -> bool {
        if !self.take('[') {
            return false;
        }
        self.has_indexes = true;
        let (digits, rest) = self.rest.split_once(']').filter(|_| self.rest.len() > 1).unwrap_or(("", self.rest));
        self.rest = rest;
        let number =
            digits.parse::<usize>().ok().filter(|&number| !digits.starts_with('+') && number / 10 <= MAX_NUMBER);
        match number {
            Some(number) if (1..=self.values.len()).contains(&number) => self.next = number - 1,
            _ => self.is_index_bad = true,
        }
        number.is_some()
    }

    fn finish(mut self) -> Result<Value> {
        self.writer.push(self.rest)?;
        if self.has_indexes || self.next == self.values.len() {
            return self.writer.finish();
        }
        for (index, value) in self.values[self.next..].iter().enumerate() {
            self.writer.push(if index == 0 { "%!(EXTRA " } else { ", " })?;
            match value {
                Value::Nil => {}
                // Go would write the name of its type.
                Value::List(_) | Value::Dict(_) => return Err(failed("the format has no verb for a list or a dict")),
                _ => self.writer.push(&format!("{}=", value.kind()))?,
            }
            self.writer.value(value)?;
        }
        self.writer.push(")")?;
        self.writer.finish()
    }
}
