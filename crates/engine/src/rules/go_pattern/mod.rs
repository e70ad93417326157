//! Go's regular expressions, which NFD uses, rewritten so that they mean the same to regex-lite.
//!
//! Agents compile the rewritten text too. What the two already agree on is left as it is, so that an agent's stored
//! report still covers it.

mod class;

use nodevouch_api::text::excerpt;
use regex_lite::Regex;

use self::class::write_char;
use super::pattern::compile_as;
use super::refusal::{Refusal, RefusalCode};

/// Of rewriting and compiling one expression, in the steps of a template's budget. That is a few milliseconds.
const MAX_STEPS: usize = 100_000;
/// regex-lite reads the rewritten text up to three times.
const STEPS_PER_BYTE: usize = 4;
/// Go's limit.
const MAX_COUNT: usize = 1000;

type Result<T = ()> = std::result::Result<T, Refusal>;

/// Adds an upper estimate of its memory to `bytes`. The result's `as_str` is what to send to an agent.
pub fn compile_go_pattern(pattern: &str, bytes: &mut usize) -> Result<Regex> {
    GoPattern::new(pattern, bytes, &mut 0).map(|compiled| compiled.regex)
}

pub struct GoPattern {
    pub regex: Regex,
    /// By the groups' numbers. A group with no name has the empty name.
    pub group_names: Vec<String>,
    /// An upper estimate of the work that a search does for each character.
    pub states: usize,
}

impl GoPattern {
    /// The code of a refusal is `InvalidRule` only where Go refuses the expression too.
    pub fn new(pattern: &str, bytes: &mut usize, steps: &mut usize) -> Result<Self> {
        let mut rewriter = Rewriter { pattern, rest: pattern, group_names: vec![String::new()], ..Rewriter::default() };
        let rewritten = rewriter.rewrite();
        *steps += rewriter.steps;
        rewritten?;
        // Even a short expression can fill regex-lite's limit on size before it is refused.
        let states = rewriter.group.states.saturating_add(2);
        *steps += 64 + 8 * states.min(MAX_COUNT);
        // The text is valid, so regex-lite can only find it too large or too deep.
        let regex = compile_as(pattern, &rewriter.text, bytes)
            .map_err(|refusal| Refusal { code: RefusalCode::LimitExceeded, ..refusal })?;
        *bytes += pattern.len() + rewriter.text.len();
        // Each state carries a copy of where every group has matched.
        let states = states.saturating_mul(1 + rewriter.group_names.len() / 16);
        Ok(Self { regex, group_names: rewriter.group_names, states })
    }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_matches_newline: bool,
    is_lazy: bool,
}

/// What a `*` would apply to.
#[derive(Clone, Copy, Default)]
enum Last {
    #[default]
    Nothing,
    Atom {
        states: usize,
    },
    Repetition,
}

#[derive(Clone, Copy, Default)]
struct Group {
    flags: Flags,
    states: usize,
    last: Last,
}

#[derive(Clone, Copy)]
struct Count {
    least: usize,
    most: Option<usize>,
}

#[derive(Default)]
struct Rewriter<'a> {
    pattern: &'a str,
    rest: &'a str,
    text: String,
    group: Group,
    outer_groups: Vec<Group>,
    group_names: Vec<String>,
    steps: usize,
}

impl Rewriter<'_> {
    fn refusal(&self, code: RefusalCode, why: &str) -> Refusal {
        Refusal::new(code, format!("the regular expression \"{}\": {why}", excerpt(self.pattern, 80)))
    }

    fn invalid(&self, why: &str) -> Refusal {
        self.refusal(RefusalCode::InvalidRule, why)
    }

    fn spend(&mut self, steps: usize) -> Result {
        self.steps += steps;
        if self.steps > MAX_STEPS { Err(self.refusal(RefusalCode::LimitExceeded, "it is too large")) } else { Ok(()) }
    }

    fn take(&mut self, start: &str) -> bool {
        let rest = self.rest.strip_prefix(start);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn rewrite(&mut self) -> Result {
        let flags = |rewriter: &Self| rewriter.group.flags;
        let mut is_after_repetition = false;
        self.spend(self.pattern.len())?;
        loop {
            let start = self.rest;
            if let Some(count) = self.count() {
                if std::mem::replace(&mut is_after_repetition, true) {
                    return Err(self.invalid("one repetition follows another"));
                }
                self.repetition(count, &start[..start.len() - self.rest.len()])?;
                continue;
            }
            is_after_repetition = false;
            match self.next() {
                None if self.outer_groups.is_empty() => return Ok(()),
                None => return Err(self.invalid("a ( is not closed")),
                Some('(') => self.open_group()?,
                Some(')') => self.close_group()?,
                Some('|') => {
                    self.atom("|", 2)?;
                    self.group.last = Last::Nothing;
                }
                Some('^') => self.atom(if flags(self).is_multiline { "(?m:^)" } else { "^" }, 1)?,
                Some('$') => self.atom(if flags(self).is_multiline { "(?m:$)" } else { "$" }, 1)?,
                Some('.') => self.atom(if flags(self).dot_matches_newline { "(?s:.)" } else { "." }, 1)?,
                Some('[') => self.class()?,
                Some('\\') => self.escape()?,
                Some(c) => self.literal(c)?,
            }
        }
    }

    fn atom(&mut self, text: &str, states: usize) -> Result {
        self.text.push_str(text);
        self.group.states = self.group.states.saturating_add(states);
        self.group.last = Last::Atom { states };
        self.spend(STEPS_PER_BYTE * text.len())
    }

    fn literal(&mut self, c: char) -> Result {
        if self.group.flags.ignores_case && !c.is_ascii_punctuation() && !c.is_ascii_digit() {
            return self.in_any_case(c);
        }
        let mut text = String::new();
        write_char(&mut text, c, r"\.+*?()|[]{}^$");
        self.atom(&text, 1)
    }

    /// Reads `*`, `+`, `?` or `{2,3}`. To Go, a `{` that starts no such count is a plain character.
    fn count(&mut self) -> Option<Count> {
        let operators = [("*", 0, None), ("+", 1, None), ("?", 0, Some(1))];
        if let Some((_, least, most)) = operators.into_iter().find(|(operator, ..)| self.take(operator)) {
            return Some(Count { least, most });
        }
        let inside = self.rest.strip_prefix('{')?;
        let (inside, rest) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit() && c != ',')?);
        let number = |digits: &str| match digits.as_bytes() {
            [] | [b'0', _, ..] => None,
            _ => (!digits.contains(',')).then(|| digits.parse().unwrap_or(usize::MAX)),
        };
        let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
        let count = Count { least: number(least)?, most: if most.is_empty() { None } else { Some(number(most)?) } };
        self.rest = rest.strip_prefix('}')?;
        Some(count)
    }

    fn repetition(&mut self, count: Count, text: &str) -> Result {
        let copies = count.most.unwrap_or(count.least);
        if copies > MAX_COUNT || copies < count.least {
            return Err(self.invalid(&format!("the count {} is not valid", excerpt(text, 20))));
        }
        let states = match self.group.last {
            Last::Atom { states } => states,
            Last::Nothing => return Err(self.invalid(&format!("{text} has nothing to repeat"))),
            Last::Repetition => {
                return Err(self.refusal(RefusalCode::Unsupported, "a repetition of a repetition needs parentheses"));
            }
        };
        let is_lazy = self.take("?") != self.group.flags.is_lazy;
        let more_states = states.saturating_add(1).saturating_mul(copies.max(1)) - states.min(usize::MAX - 1);
        self.atom(&format!("{text}{}", if is_lazy { "?" } else { "" }), more_states)?;
        self.group.last = Last::Repetition;
        Ok(())
    }

    fn open_group(&mut self) -> Result {
        let mut flags = self.group.flags;
        let opening = if self.take("?P<") || self.take("?<") {
            let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b == b'_' || b.is_ascii_alphanumeric());
            let named = self.rest.split_once('>').filter(|(name, _)| is_name(name));
            let (name, rest) = named.ok_or_else(|| self.invalid("(?< needs a name and >; Go has no look-behind"))?;
            // regex-lite refuses some names that Go takes, so we keep the names ourselves.
            self.group_names.push(name.to_owned());
            self.rest = rest;
            "("
        } else if self.take("?") {
            flags = self.flags()?;
            if self.take(")") {
                self.group.flags = flags;
                return Ok(());
            } else if !self.take(":") {
                return Err(self.invalid("(? needs the flags i, m, s or U, and then : or ); Go has no look-ahead"));
            }
            "(?:"
        } else {
            self.group_names.push(String::new());
            "("
        };
        self.outer_groups.push(std::mem::replace(&mut self.group, Group { flags, ..Group::default() }));
        self.atom(opening, 2)?;
        self.group.last = Last::Nothing;
        Ok(())
    }

    fn flags(&mut self) -> Result<Flags> {
        let mut flags = self.group.flags;
        for value in [true, false] {
            if !value && !self.take("-") {
                break;
            }
            let rest = self.rest.trim_start_matches(['i', 'm', 's', 'U']);
            let letters = &self.rest[..self.rest.len() - rest.len()];
            if !value && letters.is_empty() {
                return Err(self.invalid("a flag must follow the - in (?"));
            }
            let Flags { ignores_case, is_multiline, dot_matches_newline, is_lazy } = &mut flags;
            for (letter, flag) in "imsU".chars().zip([ignores_case, is_multiline, dot_matches_newline, is_lazy]) {
                if letters.contains(letter) {
                    *flag = value;
                }
            }
            self.rest = rest;
        }
        Ok(flags)
    }

    fn close_group(&mut self) -> Result {
        let outer = self.outer_groups.pop().ok_or_else(|| self.invalid("a ) closes nothing"))?;
        let inner = std::mem::replace(&mut self.group, outer);
        self.atom(")", inner.states)
    }

    /// What follows a `\` outside a class.
    fn escape(&mut self) -> Result {
        // To Go, `\s` is narrower, and `\w` takes in two more letters where case is ignored.
        let shared = if self.group.flags.ignores_case { "AbBzdD" } else { "AbBzdDwW" };
        if let Some(letter) = self.rest.chars().next().filter(|letter| shared.contains(*letter)) {
            self.next();
            self.atom(&format!("\\{letter}"), 1)
        } else if self.take("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().try_for_each(|c| self.literal(c))
        } else if let Some(class) = self.escaped_class()? {
            self.class_atom(&class)
        } else if self.take("-") {
            self.atom(r"\-", 1)
        } else {
            self.escaped_char().and_then(|c| self.literal(c))
        }
    }

    fn escaped_char(&mut self) -> Result<char> {
        let letter = self.next().ok_or_else(|| self.invalid(r"it ends with \"))?;
        let is_octal = |c: char| c.is_digit(8);
        let code = match letter {
            '0'..='7' if letter == '0' || self.rest.starts_with(is_octal) => {
                let (more, rest) = self.rest.split_at(self.rest.chars().take(2).take_while(|c| is_octal(*c)).count());
                self.rest = rest;
                u32::from_str_radix(&format!("{letter}{more}"), 8).ok()
            }
            'x' => self.hexadecimal(),
            'a' => Some(7),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            _ => (letter.is_ascii() && !letter.is_ascii_alphanumeric()).then(|| letter.into()),
        };
        let no_such_escape = || self.invalid(&format!("Go has no such escape as \\{}", letter.escape_debug()));
        char::from_u32(code.ok_or_else(no_such_escape)?)
            .ok_or_else(|| self.refusal(RefusalCode::Unsupported, "UTF-16's surrogates are not supported"))
    }

    fn hexadecimal(&mut self) -> Option<u32> {
        let (digits, rest) = if self.take("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(2) }?;
        self.rest = rest;
        u32::from_str_radix(digits, 16).ok().filter(|code| !digits.starts_with('+') && *code <= char::MAX.into())
    }
}
