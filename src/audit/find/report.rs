//! The report of a search: a verdict and the hits of each term, and the limits of the search.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::form::Form;
use super::layers::Opaque;
use super::patterns::MatchRules;
use crate::audit::history::{Outlook, Scope};
use crate::diagnostic::{Coverage, Diagnostic};
use crate::log::TopicPartition;
use crate::query::TimeWindow;
use crate::util::text::escape;

/// It holds the terms and the names of headers, and no key or value.
#[derive(Serialize)]
pub struct FindReport {
    pub terms: Vec<TermReport>,
    pub searched: Searched,
    pub opaque_payloads: OpaquePayloads,
    pub scope: Scope,
    /// One for each gap that could hide a term.
    pub findings: Vec<Diagnostic>,
    #[serde(skip)]
    pub coverage: Coverage,
}

impl FindReport {
    pub fn count(&self, verdict: Verdict) -> usize {
        let terms = self.terms.iter();
        terms.filter(|term| term.verdict == verdict).count()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Found,
    NoTrace,
    /// It was not found, but something that could hold it was not read.
    Unproven,
}

#[derive(Serialize)]
pub struct TermReport {
    pub term: String,
    pub verdict: Verdict,
    /// All hits, of which `hits` lists the first.
    pub hit_count: u64,
    /// All hits by topic.
    pub topics: Vec<TopicHits>,
    pub hits: Vec<Hit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lookalikes: Option<Box<Lookalikes>>,
}

/// Binary payloads with bytes that would be the term, a number, in some binary format.
#[derive(Serialize)]
pub struct Lookalikes {
    pub count: u64,
    pub first: PayloadPlace,
}

#[derive(Serialize)]
pub struct TopicHits {
    pub topic: Arc<str>,
    pub hit_count: u64,
}

/// One field of one record, one stretch of damaged bytes or one file that holds a term.
#[derive(Serialize)]
pub struct Hit {
    /// `None` for a file outside any log.
    pub topic: Option<Arc<str>>,
    pub partition: Option<i32>,
    /// `None` for bytes that are no record.
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
    pub path: Arc<str>,
    /// Where the record's batch or the damage starts.
    pub position: usize,
    pub field: Field,
    /// The header's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Box<str>>,
    pub form: Form,
    /// Why no consumer would get the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leftover: Option<&'static str>,
    #[serde(flatten)]
    pub outlook: Option<Outlook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    Key,
    Value,
    /// Its name or its value.
    Header,
    DamagedBytes,
    /// A snapshot of the KRaft metadata log.
    Snapshot,
    UnreadFile,
}

impl Field {
    pub fn name(self) -> String {
        <&str>::from(self).replace('_', " ")
    }
}

/// How the search was made.
#[derive(Serialize)]
pub struct Searched {
    pub records: u64,
    pub forms: Vec<&'static str>,
    pub max_layers: usize,
    pub max_inflated_bytes: usize,
    pub max_hits: usize,
    #[serde(flatten)]
    pub rules: MatchRules,
    #[serde(flatten)]
    pub window: TimeWindow,
}

impl Searched {
    /// Whether a window left no record to search. A log without records does prove something.
    pub fn has_empty_window(&self) -> bool {
        self.window.is_set() && self.records == 0
    }
}

/// How many keys, values, headers and stray files the search could not see into, for each [`Opaque`] reason.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OpaquePayloads {
    pub total: u64,
    pub binary: u64,
    pub undecoded: u64,
    pub sealed: u64,
    pub over_limit: u64,
    /// The first few such files, and records of different logs, `binary` apart.
    pub examples: Vec<PayloadPlace>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum PayloadPlace {
    Record {
        topic: String,
        partition: i32,
        offset: i64,
    },
    File {
        path: String,
    },
}

impl PayloadPlace {
    pub(super) fn record(name: &TopicPartition, offset: i64) -> Self {
        Self::Record {
            topic: name.topic.clone(),
            partition: name.partition,
            offset,
        }
    }

    pub(super) fn file(path: &Path) -> Self {
        let path = path.display().to_string();
        Self::File { path }
    }

    pub(super) fn is_in(&self, name: &TopicPartition) -> bool {
        matches!(self, Self::Record { topic, partition, .. }
            if *topic == name.topic && *partition == name.partition)
    }
}

impl fmt::Display for PayloadPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record {
                topic,
                partition,
                offset,
            } => write!(f, "{topic}-{partition}, offset {offset}"),
            Self::File { path } => write!(f, "{}", escape(path)),
        }
    }
}

impl OpaquePayloads {
    /// Each reason that applies, in words, with its count.
    pub fn reasons(&self) -> impl Iterator<Item = (u64, &'static str)> {
        let all = [
            (
                self.binary,
                "binary, of an unknown format, and searched as bytes; -s names a format",
            ),
            (
                self.undecoded,
                "without a schema that fits, which hides numbers; --schemas adds schemas",
            ),
            (
                self.sealed,
                "compressed and damaged, or in a container such as zip",
            ),
            (
                self.over_limit,
                "too deep or too large; --max-inflated-bytes raises the size",
            ),
        ];
        all.into_iter().filter(|&(number, _)| number > 0)
    }

    pub(super) fn count(&mut self, reason: Opaque) {
        self.total += 1;
        *match reason {
            Opaque::Binary => &mut self.binary,
            Opaque::Undecoded => &mut self.undecoded,
            Opaque::Sealed => &mut self.sealed,
            Opaque::OverLimit => &mut self.over_limit,
        } += 1;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.total += other.total;
        self.binary += other.binary;
        self.undecoded += other.undecoded;
        self.sealed += other.sealed;
        self.over_limit += other.over_limit;
    }

    /// Whether `term` could be in a payload that is known to hide something. Avro and Protobuf
    /// keep strings as they are, so a missing schema hides only numbers, dates and times.
    pub(super) fn may_hide(&self, term: &str) -> bool {
        let is_number = || (term.bytes()).all(|b| b.is_ascii_digit() || b"+-.:TZ".contains(&b));
        self.sealed + self.over_limit > 0 || (self.undecoded > 0 && is_number())
    }
}
