//! Cuts a node's features down to what a report holds, so that a rule which selects too much harms no other rule.

use std::cmp::Reverse;
use std::io;

use nodevouch_api::nfd::{Feature, Selection};
use nodevouch_api::report::Report;

use super::filter::Filter;
use super::sources::Source;
use crate::collect::host::Host;
use crate::collect::reading::Reading;

/// A feature with all that was asked of it, which may be more than fits.
pub struct Measured {
    pub name: &'static str,
    reading: Reading<Feature>,
    selection: Selection,
    selectors: Vec<Selector>,
    left_out: Selection,
}

struct Selector {
    selection: Selection,
    /// Of what it selects on this host.
    bytes: usize,
}

impl Measured {
    pub fn read(source: &Source, host: &Host, selection: Selection) -> io::Result<Self> {
        let reading = source.read(host, &Filter::new(selection.clone())?)?;
        reading.found.check().map_err(|limit| io::Error::other(format!("it has {limit}")))?;
        let measure = |selection: Selection| {
            let filter = Filter::new(selection.clone())?;
            Ok(Selector { selection, bytes: reading.found.filter(|name| filter.passes(name)).bytes() })
        };
        let selectors = selection.each().map(measure).collect::<io::Result<_>>()?;
        Ok(Self { name: source.feature, reading, selection, selectors, left_out: Selection::default() })
    }

    /// What the report is to hold.
    pub fn feature(&self) -> io::Result<Feature> {
        let feature = if self.left_out == Selection::default() {
            self.reading.found.clone()
        } else {
            let filter = Filter::new(self.selection.without(&self.left_out))?;
            filter.mark(self.reading.found.filter(|name| filter.passes(name))).with_too_large(&self.left_out)
        };
        Ok(if self.reading.gap.is_some() { feature.into_partial() } else { feature })
    }

    /// Why some of it is unknown, if it is.
    pub fn gap(self) -> Option<io::Error> {
        let count = self.left_out.each().count();
        let too_large = || io::Error::other(format!("the report has no room for what {count} of its selectors give"));
        self.reading.gap.or_else(|| (count > 0).then(too_large))
    }
}

/// Leaves out as few selectors as it takes for all features to fit in this report, the widest first.
pub fn fit(features: &mut [Measured], report: &Report) {
    struct Candidate {
        feature: usize,
        selector: Selector,
    }
    let mut widest_first = Vec::new();
    for (feature, measured) in features.iter_mut().enumerate() {
        widest_first.extend(measured.selectors.drain(..).map(|selector| Candidate { feature, selector }));
    }
    widest_first.sort_by_key(|candidate| Reverse(candidate.selector.bytes));
    let mut fits_without = |count: usize| {
        for measured in features.iter_mut() {
            measured.left_out = Selection::default();
        }
        for Candidate { feature, selector } in &widest_first[..count] {
            features[*feature].left_out.add(&selector.selection);
        }
        let mut fuller = report.clone();
        for measured in features.iter() {
            if let Ok(feature) = measured.feature() {
                fuller.nfd.insert(measured.name, feature.into());
            }
        }
        fuller.check().is_ok()
    };
    if !fits_without(0) {
        let counts = Vec::from_iter(0..widest_first.len());
        let fewest = counts.partition_point(|count| !fits_without(*count));
        fits_without(fewest);
    }
}
