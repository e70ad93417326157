//! Regular expressions of a bounded size.

use nodevouch_api::text::excerpt;
use regex_lite::{Regex, RegexBuilder};

use super::refusal::Refusal;

/// regex-lite does not tell a compiled expression's size, so each of these limits is tried in turn.
const SIZES: [usize; 3] = [1024, 4 * 1024, 16 * 1024];

/// Adds an upper estimate of its memory to `bytes`.
pub fn compile_pattern(pattern: &str, bytes: &mut usize) -> Result<Regex, Refusal> {
    compile_as(pattern, pattern, bytes)
}

/// Compiles `rewritten`. A refusal quotes `pattern`, which is what the user wrote.
pub fn compile_as(pattern: &str, rewritten: &str, bytes: &mut usize) -> Result<Regex, Refusal> {
    let build = |size| RegexBuilder::new(rewritten).size_limit(size).build().map(|regex| (regex, size));
    let [small, medium, large] = SIZES;
    let (regex, size) = build(small)
        .or_else(|_| build(medium))
        .or_else(|_| build(large))
        .map_err(|error| Refusal::invalid(format!("the regular expression \"{}\": {error}", excerpt(pattern, 80))))?;
    // Matching keeps a table as large as the expression for each capture group, on each of two threads.
    *bytes += 2 * size * (1 + regex.captures_len());
    Ok(regex)
}
