//! The report on one key, with the limits of the search.

use std::path::PathBuf;

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::outlook::Outlook;
use super::search::{Conclusion, History};
use crate::audit::key::ReportedKey;
use crate::diagnostic::Diagnostic;
use crate::query::render::JsonWriter;
use crate::source::Selection;

const LIMITS: &str = "Only whole keys in segment files were compared: not values or headers, other replicas, backups or a remote tier.";

#[derive(Serialize)]
pub struct HistoryReport<'a> {
    #[serde(flatten)]
    pub key: ReportedKey,
    pub conclusion: Conclusion,
    pub scope: Scope,
    #[serde(serialize_with = "versions")]
    pub versions: &'a History<'a>,
    pub findings: &'a [Diagnostic],
}

#[derive(Serialize)]
pub struct Scope {
    pub directories: Vec<String>,
    /// The topics and partitions that the search was limited to. Empty means all.
    pub topics: Vec<String>,
    pub partitions: Vec<i32>,
    pub partition_directories: usize,
    pub size_bytes: u64,
    pub not_searched: Vec<String>,
    pub limits: &'static str,
}

impl<'a> HistoryReport<'a> {
    pub fn new(
        history: &'a History<'a>,
        key: &[u8],
        directories: &[PathBuf],
        selection: Selection,
    ) -> Self {
        let display = |path: &PathBuf| path.display().to_string();
        Self {
            key: ReportedKey::new("", Some(key)),
            conclusion: history.conclusion(),
            scope: Scope {
                directories: directories.iter().map(display).collect(),
                topics: selection.topics,
                partitions: selection.partitions,
                partition_directories: history.folders,
                size_bytes: history.bytes,
                not_searched: history.not_searched.iter().map(display).collect(),
                limits: LIMITS,
            },
            versions: history,
            findings: &history.findings,
        }
    }
}

/// Writes each version as it is read.
fn versions<S: Serializer>(history: &History<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Version {
        #[serde(flatten)]
        record: Map<String, Value>,
        #[serde(flatten)]
        outlook: Outlook,
    }
    let (mut list, mut written) = (serializer.serialize_seq(None)?, Ok(()));
    let (mut writer, mut line) = (JsonWriter::default(), Vec::new());
    history.each_version(|_, row, outlook| {
        if written.is_ok() {
            line.clear();
            writer.write(&mut line, row);
            let record = serde_json::from_slice(&line).map_err(S::Error::custom);
            written =
                record.and_then(|record| list.serialize_element(&Version { record, outlook }));
        }
    });
    written.and_then(|()| list.end())
}
