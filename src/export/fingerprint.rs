//! The flags of a run as one opaque text.

use twox_hash::XxHash3_128;

use crate::query::decode::RecordDecoder;
use crate::query::{Filter, Query};

/// Tells queries apart without repeating the keys in them. It is stored in each file, and a false
/// difference makes another broker's file a conflict. So the text for the flags of the first
/// release stays as it is, and a later flag adds to it only when it is given.
pub fn fingerprint(query: &Query, leftovers: bool) -> String {
    let Query {
        range,
        isolation,
        filter:
            Filter {
                keys,
                headers,
                pattern,
                window,
            },
        latest,
        control,
        limit,
        decoder,
    } = query;
    let filter = format!("Filter {{ keys: {keys:?}, headers: {headers:?}, pattern: {pattern:?} }}");
    let decodes = decoder.is_some();
    let mut flags =
        format!("({range:?}, {isolation:?}, {filter}, {latest}, {control}, {limit:?}, {decodes})");
    if window.is_set() {
        flags += &format!("{window:?}");
    }
    let chosen = decoder.as_ref().map(RecordDecoder::options);
    if let Some(options) = chosen.filter(|options| !options.formats.is_empty()) {
        flags += &format!("{:?}{}", options.formats, options.only_chosen);
    }
    if leftovers {
        flags += "leftovers";
    }
    format!("{:032x}", XxHash3_128::oneshot(flags.as_bytes()))
}
