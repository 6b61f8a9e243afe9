//! Which records are wanted, by their content.

use regex::bytes::Regex;

use super::render::Row;
use super::window::TimeWindow;
use crate::segment::Record;

/// A record must pass every test that is set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Any one of them.
    pub keys: Vec<Vec<u8>>,
    /// Each a name and, unless any will do, a value.
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Over the value's bytes, and over its decoded form.
    pub pattern: Option<Regex>,
    pub window: TimeWindow,
}

impl Filter {
    #[inline]
    pub(super) fn passes_key(&self, record: &Record<'_>) -> bool {
        self.keys.is_empty() || self.keys.iter().any(|key| Some(&key[..]) == record.key)
    }

    #[inline]
    pub(super) fn passes_headers(&self, record: &Record<'_>) -> bool {
        self.headers.iter().all(|(name, value)| {
            let mut headers = record.headers;
            headers.any(|found| found.0 == name && (value.is_none() || found.1 == value.as_deref()))
        })
    }
}

/// Each thread has its own copy of the pattern, since a shared one contends for its caches.
#[inline]
pub(super) fn passes_pattern(pattern: Option<&Regex>, row: &Row<'_>) -> bool {
    pattern.is_none_or(|pattern| {
        let matches = |value: Option<&[u8]>| value.is_some_and(|value| pattern.is_match(value));
        matches(row.record.value) || matches(row.decoded.and_then(|it| it.value.shown()))
    })
}

/// Whether `pattern` surely does not look at what surrounds a match. It then matches a batch's bytes
/// whenever it matches a value in them.
pub(super) fn has_no_anchor(pattern: &Regex) -> bool {
    const ANCHORS: [&str; 8] = ["^", "$", r"\A", r"\z", r"\b", r"\B", r"\<", r"\>"];
    !ANCHORS.iter().any(|it| pattern.as_str().contains(it))
}
