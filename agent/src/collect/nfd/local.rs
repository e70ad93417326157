//! `local.label` and `local.feature`: the files of `features.d`, read as NFD reads them. Quotes and comments after a
//! value are part of it, and a line that makes no sense costs only itself.

use std::collections::BTreeMap;
use std::io;

use nodevouch_api::nfd::Feature;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::filter::Filter;
use crate::collect::host::Host;
use crate::collect::local_files;
use crate::collect::reading::Reading;

pub fn labels(host: &Host, filter: &Filter) -> io::Result<Reading<Feature>> {
    read_all(host, filter, "no-label")
}

pub fn features(host: &Host, filter: &Filter) -> io::Result<Reading<Feature>> {
    read_all(host, filter, "no-feature")
}

fn read_all(host: &Host, filter: &Filter, skip_directive: &str) -> io::Result<Reading<Feature>> {
    let parse = |text: &str| Ok(parse(text, skip_directive, OffsetDateTime::now_utc()));
    let Reading { found, gap } = local_files::read(host, |name| name.starts_with('.'), parse)?;
    Ok(Reading { found: filter.attributes(found), gap })
}

/// `skip_directive` takes out the line that follows it. An expiry time holds for all lines until the next one.
pub fn parse(text: &str, skip_directive: &str, now: OffsetDateTime) -> BTreeMap<String, String> {
    let (mut pairs, mut is_expired, mut is_skipped) = (BTreeMap::new(), false, false);
    for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
        if let Some(directive) = line.strip_prefix("# +") {
            let (name, value) = directive.split_once('=').unwrap_or((directive, ""));
            is_skipped |= name == skip_directive;
            if let ("expiry-time", Ok(time)) = (name, OffsetDateTime::parse(value.trim(), &Rfc3339)) {
                is_expired = time < now;
            }
        } else if !line.starts_with('#') && !is_expired {
            let (key, value) = line.split_once('=').unwrap_or((line, "true"));
            if std::mem::take(&mut is_skipped) {
                pairs.remove(key);
            } else {
                pairs.insert(key.to_owned(), value.to_owned());
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_hold_for_the_lines_that_nfd_applies_them_to() {
        let text = "a\n# +no-label\nb=1\nc=x=y\n# +expiry-time=1999-01-01T00:00:00Z\nd\n# +expiry-time=soon\ne\n\
                    # +expiry-time=2999-01-01T00:00:00Z\n# +no-feature\na=2\n#+no-label\nf=\"q\"";
        let read = |directive| {
            let pairs = parse(text, directive, OffsetDateTime::now_utc());
            pairs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>()
        };
        assert_eq!(read("no-label"), ["a=2", "c=x=y", "f=\"q\""]);
        assert_eq!(read("no-feature"), ["b=1", "c=x=y", "f=\"q\""]);
    }
}
