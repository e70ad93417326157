//! `local.*`: files of `key=value` lines, in the format of Node Feature Discovery's `features.d`.

use std::io;

use nodevouch_api::report::check_name;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::facts::{Facts, fact, unquote};
use super::host::Host;
use super::local_files;
use super::reading::Reading;

/// A writer makes a hidden file and renames it. Editors and package managers leave copies, which sort after the file.
fn is_leftover(name: &str) -> bool {
    const ENDS: [&str; 11] =
        ["bak", "old", "orig", "rej", "save", "swp", "tmp", "rpmnew", "rpmorig", "rpmsave", "apk-new"];
    let is_copy = |end: &str| {
        ENDS.contains(&end) || ["dpkg-", "ucf-", "pacnew", "pacsave"].iter().any(|start| end.starts_with(start))
    };
    name.starts_with(['.', '#']) || name.ends_with('~') || name.rsplit_once('.').is_some_and(|(_, end)| is_copy(end))
}

pub fn facts(host: &Host) -> io::Result<Reading<Facts>> {
    local_files::read(host, is_leftover, |text| parse(text, OffsetDateTime::now_utc()))
}

/// A line that cannot be read fails the file: passing over it would make its fact absent, and remove labels.
pub fn parse(text: &str, now: OffsetDateTime) -> Result<Facts, String> {
    let (mut facts, mut expired) = (Facts::new(), false);
    for line in
        text.split(['\n', '\r']).map(|line| line.trim().trim_start_matches('\u{feff}')).filter(|line| !line.is_empty())
    {
        if let Some(comment) = line.strip_prefix('#') {
            // It holds for the lines after it, until the next one.
            if let Some(time) = comment.trim_start().strip_prefix("+expiry-time=") {
                let time = OffsetDateTime::parse(time.trim(), &Rfc3339);
                expired = time.map_err(|_| "an expiry-time is not written as 2030-01-02T15:04:05Z")? < now;
            }
        } else if !expired {
            let pair = line.split_once('=').filter(|(key, _)| !key.contains('#'));
            let (key, value) = pair.unwrap_or((unquote(line), "true"));
            check_name(key.trim()).map_err(|error| error.to_string())?;
            facts.push(fact(format!("local.{}", key.trim()), unquote(value.trim())));
        }
    }
    Ok(facts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_holds_until_the_next_and_a_bare_key_is_true() {
        let now = OffsetDateTime::parse("2026-01-01T12:00:00Z", &Rfc3339).unwrap();
        let text = "a\r\n\r\n# a comment\r\n# +expiry-time=2026-01-01T13:00:00+02:00\nb=1\nc\n# \
                    +expiry-time=2026-01-01T13:00:00Z\n x.io/d = e=f \n";
        assert_eq!(parse(text, now), Ok(vec![fact("local.a", true), fact("local.x.io/d", "e=f")]));
        for line in ["a=\"r#1\"", "a='r#1' # checked", "a=r#1  # checked", "a=r#1\t# checked"] {
            assert_eq!(parse(line, now), Ok(vec![fact("local.a", "r#1")]));
        }
        assert_eq!(parse("a # b=c\nd=\"x\" y", now), Ok(vec![fact("local.a", true), fact("local.d", "\"x\" y")]));
        assert!(["# +expiry-time=soon", "=1", "a b=1"].iter().all(|text| parse(text, now).is_err()));
    }
}
