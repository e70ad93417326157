//! Go's classes of characters. Each is worked out here, and written as a plain list of ranges.

use std::sync::LazyLock;

use nodevouch_api::text::excerpt;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange as Range, HirKind};

use super::{RefusalCode, Result, Rewriter};

/// A search reads a class's ranges one by one. This many take as long as one state does.
const RANGES_IN_A_STATE: usize = 32;
/// To find a class by its name, apart from copying it.
const STEPS_FOR_A_NAME: usize = 200;
/// Every other name of four letters is a script's short name, which Go does not take.
const SCRIPTS_OF_FOUR_LETTERS: [&str; 9] = ["ahom", "cham", "kawi", "lisu", "miao", "modi", "newa", "thai", "toto"];

/// Only these can have another case. To look at no others saves milliseconds on a wide range.
static CASED: LazyLock<ClassUnicode> =
    LazyLock::new(|| known_class(r"[\p{Cased}\p{Changes_When_Casemapped}]").expect("regex-syntax has these tables"));

impl Rewriter<'_> {
    /// What follows a `[`.
    pub(super) fn class(&mut self) -> Result {
        let (start, is_negated) = (self.rest, self.take("^"));
        let (mut plain, mut named) = (Vec::new(), Vec::new());
        // A `]` that comes first is a plain character.
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.take("]") {
            match self.named_class()? {
                Some(class) => named.extend(class.iter()),
                None => plain.push(self.range()?),
            }
            self.spend(4)?;
        }
        let source = &start[..start.len() - self.rest.len()];
        if !self.group.flags.ignores_case && means_the_same_to_both(source) {
            return self.atom(&format!("[{source}"), 1 + source.len() / RANGES_IN_A_STATE);
        }
        let mut class = self.folded(ClassUnicode::new(plain))?;
        class.union(&ClassUnicode::new(named));
        self.class_atom(&negated_if(is_negated, class))
    }

    fn range(&mut self) -> Result<Range> {
        let low = self.class_char()?;
        let high = if !self.rest.starts_with("-]") && self.take("-") { self.class_char()? } else { low };
        if high < low { Err(self.invalid("a range in a class runs backwards")) } else { Ok(Range::new(low, high)) }
    }

    fn class_char(&mut self) -> Result<char> {
        match self.next() {
            None => Err(self.invalid("a [ is not closed")),
            Some('\\') => self.escaped_char(),
            Some(c) => Ok(c),
        }
    }

    /// `[:alpha:]`, `\d` or `\pL` in a class.
    fn named_class(&mut self) -> Result<Option<ClassUnicode>> {
        if let Some(inside) = self.rest.strip_prefix("[:") {
            self.spend(inside.len() / 4)?;
            let Some((name, rest)) = inside.split_once(":]") else { return Ok(None) };
            self.rest = rest;
            let plain_name = name.strip_prefix('^').unwrap_or(name);
            let class = posix_class(plain_name)
                .ok_or_else(|| self.invalid(&format!("there is no class [:{}:]", excerpt(name, 40))))?;
            return Ok(Some(negated_if(plain_name != name, self.folded(class)?)));
        }
        let start = self.rest;
        let class = if self.take("\\") { self.escaped_class()? } else { None };
        if class.is_none() {
            self.rest = start;
        }
        Ok(class)
    }

    /// What follows a `\`, if that is a class.
    pub(super) fn escaped_class(&mut self) -> Result<Option<ClassUnicode>> {
        let Some(letter) = self.rest.chars().next().filter(|letter| "dDsSwWpP".contains(*letter)) else {
            return Ok(None);
        };
        self.next();
        let mut is_negated = letter.is_uppercase();
        let class = match letter.to_ascii_lowercase() {
            'd' => ranges("09"),
            's' => ranges("\t\n\x0c\r  "),
            'w' => ranges("09AZ__az"),
            _ => {
                let name = self.unicode_name()?;
                is_negated ^= name.starts_with('^');
                self.spend(STEPS_FOR_A_NAME)?;
                unicode_class(name.strip_prefix('^').unwrap_or(&name)).ok_or_else(|| {
                    self.refusal(
                        RefusalCode::Unsupported,
                        &format!("the class \\p{{{}}} is not known", excerpt(&name, 40)),
                    )
                })?
            }
        };
        Ok(Some(negated_if(is_negated, self.folded(class)?)))
    }

    fn unicode_name(&mut self) -> Result<String> {
        let name = if self.take("{") {
            self.rest.split_once('}').map(|(name, rest)| {
                self.rest = rest;
                name.to_owned()
            })
        } else {
            self.next().map(String::from)
        };
        name.ok_or_else(|| self.invalid(r"\p needs a letter, or a name in braces"))
    }

    /// With the other cases of its letters, if case is ignored.
    fn folded(&mut self, mut class: ClassUnicode) -> Result<ClassUnicode> {
        self.spend(8 + 2 * class.ranges().len())?;
        if self.group.flags.ignores_case {
            let mut cased = class.clone();
            cased.intersect(&CASED);
            self.spend(32 + 4 * cased.iter().map(Range::len).sum::<usize>())?;
            cased.case_fold_simple();
            class.union(&cased);
        }
        Ok(class)
    }

    pub(super) fn in_any_case(&mut self, c: char) -> Result {
        let class = self.folded(ClassUnicode::new([Range::new(c, c)]))?;
        self.class_atom(&class)
    }

    pub(super) fn class_atom(&mut self, class: &ClassUnicode) -> Result {
        const SPECIAL: &str = r"\[]^-&~";
        let mut text = String::new();
        for range in class.iter() {
            write_char(&mut text, range.start(), SPECIAL);
            if range.end() > range.start() {
                text.push('-');
                write_char(&mut text, range.end(), SPECIAL);
            }
        }
        let text = if text.is_empty() { r"[^\x00-\x{10FFFF}]".to_owned() } else { format!("[{text}]") };
        self.atom(&text, 1 + class.ranges().len() / RANGES_IN_A_STATE)
    }
}

/// A selection has an expression on each line, so what cannot be printed is written as its number.
pub fn write_char(text: &mut String, c: char, special: &str) {
    if special.contains(c) {
        text.extend(['\\', c]);
    } else if c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric() {
        text.push(c);
    } else {
        text.push_str(&format!("\\x{{{:X}}}", u32::from(c)));
    }
}

/// `source` is a class without its `[`.
fn means_the_same_to_both(source: &str) -> bool {
    let inside = &source[..source.len() - 1];
    !inside.contains("--") && inside.bytes().all(|b| b.is_ascii_alphanumeric() || b"^-_.".contains(&b))
}

fn negated_if(is_negated: bool, mut class: ClassUnicode) -> ClassUnicode {
    if is_negated {
        class.negate();
    }
    class
}

/// `ends` has the first and the last character of each range.
fn ranges(ends: &str) -> ClassUnicode {
    ClassUnicode::new(ends.as_bytes().chunks(2).map(|range| Range::new(range[0].into(), range[1].into())))
}

fn posix_class(name: &str) -> Option<ClassUnicode> {
    Some(ranges(match name {
        "alnum" => "09AZaz",
        "alpha" => "AZaz",
        "ascii" => "\0\x7f",
        "blank" => "\t\t  ",
        "cntrl" => "\0\x1f\x7f\x7f",
        "digit" => "09",
        "graph" => "!~",
        "lower" => "az",
        "print" => " ~",
        "punct" => "!/:@[`{~",
        "space" => "\t\r  ",
        "upper" => "AZ",
        "word" => "09AZ__az",
        "xdigit" => "09AFaf",
        _ => return None,
    }))
}

/// A general category, such as `Lu`, or a script, such as `Greek`.
fn unicode_class(name: &str) -> Option<ClassUnicode> {
    let name = name.replace(['_', '-', ' '], "").to_ascii_lowercase();
    if name.starts_with("is") || !name.bytes().all(|b| b.is_ascii_alphabetic()) {
        return None;
    }
    let may_be_script = name.len() != 4 || SCRIPTS_OF_FOUR_LETTERS.contains(&name.as_str());
    let script = || known_class(&format!(r"\p{{sc={name}}}")).filter(|_| may_be_script);
    known_class(&format!(r"\p{{gc={name}}}")).or_else(script)
}

fn known_class(pattern: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(pattern).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        // A class of one character.
        HirKind::Literal(text) => {
            Some(ClassUnicode::new(str::from_utf8(&text.0).ok()?.chars().map(|c| Range::new(c, c))))
        }
        _ => None,
    }
}
