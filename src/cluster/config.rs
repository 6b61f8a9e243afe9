//! Settings as Kafka stores them, and the value of `cleanup.policy`.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

/// Settings by name.
pub type Config = BTreeMap<String, String>;

/// Sets an entry, or with `None` removes it.
pub fn set<T>(map: &mut BTreeMap<String, T>, name: &str, value: Option<T>) {
    match value {
        Some(value) => map.insert(name.to_owned(), value),
        None => map.remove(name),
    };
}

/// Whether the text of a `cleanup.policy` includes compaction.
pub fn lists_compact(policy: &str) -> bool {
    policy
        .split(',')
        .any(|part| part.trim().eq_ignore_ascii_case("compact"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupPolicy {
    pub compact: bool,
    pub delete: bool,
}

impl CleanupPolicy {
    pub const COMPACT: Self = Self {
        compact: true,
        delete: false,
    };
}

impl fmt::Display for CleanupPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.compact, self.delete) {
            (true, true) => "compact,delete",
            (true, false) => "compact",
            (false, true) => "delete",
            (false, false) => "none",
        })
    }
}

impl Serialize for CleanupPolicy {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
