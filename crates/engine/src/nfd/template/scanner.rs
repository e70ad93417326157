//! Takes the words and literals of a template from its text.

use nodevouch_api::text::excerpt;

use super::literal::{self, Unquoted};
use super::value::Value;
use crate::rules::{Refusal, RefusalCode};

const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    whole: &'a str,
    pub rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(whole: &'a str) -> Self {
        Self { whole, rest: whole }
    }

    pub fn refusal(&self, code: RefusalCode, why: &str) -> Refusal {
        let line = 1 + self.whole[..self.whole.len() - self.rest.len()].matches('\n').count();
        Refusal::new(code, format!("line {line} of its template: {}", excerpt(why, 200)))
    }

    pub fn invalid(&self, why: &str) -> Refusal {
        self.refusal(RefusalCode::InvalidRule, why)
    }

    pub fn expected(&self, what: &str) -> Refusal {
        match self.rest {
            "" => self.invalid(&format!("expected {what}, but the template ends")),
            rest => self.invalid(&format!("expected {what}, but found \"{}\"", excerpt(rest, 20))),
        }
    }

    pub fn take(&mut self, start: &str) -> bool {
        let rest = self.rest.strip_prefix(start);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_bytes(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// The text before the next action.
    pub fn text(&mut self) -> &'a str {
        let text = self.take_bytes(self.rest.find("{{").unwrap_or(self.rest.len()));
        if self.is_at_trimming_start() { text.trim_end_matches(SPACES) } else { text }
    }

    fn is_at_trimming_start(&self) -> bool {
        self.rest.strip_prefix("{{-").is_some_and(|rest| rest.starts_with(SPACES))
    }

    fn is_at_trimming_end(&self) -> bool {
        self.rest.strip_prefix(SPACES).is_some_and(|rest| rest.starts_with("-}}"))
    }

    /// False at the end of the template.
    pub fn start_action(&mut self) -> bool {
        if self.is_at_trimming_start() {
            self.take_bytes("{{- ".len());
            return true;
        }
        self.take("{{")
    }

    pub fn is_at_end_of_action(&self) -> bool {
        self.rest.starts_with("}}") || self.is_at_trimming_end()
    }

    pub fn end_action(&mut self) -> Result<(), Refusal> {
        self.skip_spaces();
        if self.is_at_trimming_end() {
            self.rest = self.rest[" -}}".len()..].trim_start_matches(SPACES);
        } else if !self.take("}}") {
            return Err(self.expected("}}"));
        }
        Ok(())
    }

    /// What follows `/*`.
    pub fn end_comment(&mut self) -> Result<(), Refusal> {
        self.rest = self.rest.split_once("*/").ok_or_else(|| self.invalid("a comment has no end"))?.1;
        if self.is_at_end_of_action() { self.end_action() } else { Err(self.expected("}}")) }
    }

    /// Whether there were any.
    pub fn skip_spaces(&mut self) -> bool {
        let before = self.rest.len();
        while self.rest.starts_with(SPACES) && !self.is_at_trimming_end() {
            self.take_bytes(1);
        }
        self.rest.len() < before
    }

    /// It may be empty.
    pub fn word(&mut self) -> &'a str {
        self.take_bytes(self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()))
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_spaces();
        self.rest.strip_prefix(keyword).is_some_and(|rest| !rest.starts_with(is_in_word)) && self.take(keyword)
    }

    /// The name in `.name`.
    pub fn field(&mut self) -> Option<&'a str> {
        let starts_name = |c: char| is_in_word(c) && !c.is_ascii_digit();
        self.rest = self.rest.strip_prefix('.').filter(|rest| rest.starts_with(starts_name))?;
        Some(self.word())
    }

    pub fn string(&mut self) -> Result<String, Refusal> {
        if self.take("`") {
            let (text, rest) = self.rest.split_once('`').ok_or_else(|| self.invalid("a string has no end"))?;
            self.rest = rest;
            return Ok(text.replace('\r', ""));
        } else if !self.take("\"") {
            return Err(self.expected("a string"));
        }
        let mut bytes = Vec::new();
        while !self.take("\"") {
            match literal::unquote(&mut self.rest, '"').ok_or_else(|| self.expected("the rest of a string"))? {
                Unquoted::Char(c) => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
                Unquoted::Byte(byte) => bytes.push(byte),
            }
        }
        String::from_utf8(bytes).map_err(|_| self.refusal(RefusalCode::Unsupported, "a string is not UTF-8"))
    }

    /// None if no string, character or number comes next.
    pub fn literal(&mut self) -> Result<Option<Value>, Refusal> {
        Ok(Some(match self.rest.as_bytes() {
            [b'"' | b'`', ..] => self.string()?.into(),
            [b'\'', ..] => self.character()?.into(),
            [b'+' | b'-' | b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
            _ => return Ok(None),
        }))
    }

    fn character(&mut self) -> Result<i64, Refusal> {
        self.take("'");
        match literal::unquote(&mut self.rest, '\'').filter(|_| self.take("'")) {
            Some(Unquoted::Char(c)) => Ok(u32::from(c).into()),
            Some(Unquoted::Byte(byte)) => Ok(byte.into()),
            None => Err(self.expected("one character between quotes")),
        }
    }

    fn number(&mut self) -> Result<Value, Refusal> {
        let end = self.rest.find(|c| !is_in_word(c) && !matches!(c, '.' | '+' | '-'));
        let text = self.take_bytes(end.unwrap_or(self.rest.len()));
        let float = || literal::float(text).filter(|_| text.contains(['.', 'e', 'E', 'p', 'P']));
        match literal::integer(text).map(Value::from).or_else(|| float().map(Value::from)) {
            Some(number) => Ok(number),
            None if text.ends_with('i') => {
                Err(self.refusal(RefusalCode::Unsupported, "complex numbers are not supported"))
            }
            None => Err(self.invalid(&format!("\"{text}\" is not a number of 64 bits"))),
        }
    }
}

fn is_in_word(c: char) -> bool {
    c == '_' || c.is_alphanumeric()
}
