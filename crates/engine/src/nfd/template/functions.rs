//! Every function, by name. Sprig's that read the clock, are random, or change their argument are left out.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::arguments::Function;
use super::{built_in, collections, encoding, numbers, patterns, strings, versions, words};

pub static BY_NAME: LazyLock<BTreeMap<&str, Function>> = LazyLock::new(|| {
    let tables = [
        built_in::FUNCTIONS,
        collections::FUNCTIONS,
        encoding::FUNCTIONS,
        numbers::FUNCTIONS,
        patterns::FUNCTIONS,
        strings::FUNCTIONS,
        versions::FUNCTIONS,
        words::FUNCTIONS,
    ];
    tables.into_iter().flatten().flat_map(|(names, function)| names.split(' ').map(|name| (name, *function))).collect()
});
