//! The report on one key, with the limits of the search.

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::search::{Conclusion, History};
use super::stored::Scope;
use crate::audit::key::ReportedKey;
use crate::diagnostic::Diagnostic;
use crate::query::render::JsonWriter;

#[derive(Serialize)]
pub struct HistoryReport<'a> {
    #[serde(flatten)]
    pub key: ReportedKey,
    pub conclusion: Conclusion,
    pub scope: &'a Scope,
    #[serde(serialize_with = "versions")]
    pub versions: &'a History<'a>,
    pub findings: &'a [Diagnostic],
}

impl<'a> HistoryReport<'a> {
    pub fn new(history: &'a History<'a>, key: &[u8]) -> Self {
        Self {
            key: ReportedKey::new("", Some(key)),
            conclusion: history.conclusion(),
            scope: &history.scope,
            versions: history,
            findings: &history.findings,
        }
    }
}

/// Writes each version as it is read.
fn versions<S: Serializer>(history: &History<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    let (mut list, mut written) = (serializer.serialize_seq(None)?, Ok(()));
    let (mut writer, mut line) = (JsonWriter::default(), Vec::new());
    history.each_version(|_, row, outlook| {
        if written.is_ok() {
            line.clear();
            writer.write(&mut line, row);
            let version = with_fields(&mut line, &outlook).map_err(S::Error::custom);
            written = version.and_then(|version| list.serialize_element(version));
        }
    });
    written.and_then(|()| list.end())
}

/// Adds the fields of `more` to the object in `line`, whose tree could be many times its size.
fn with_fields<'a>(
    line: &'a mut Vec<u8>,
    more: &impl Serialize,
) -> serde_json::Result<&'a RawValue> {
    let end = line.len() - "}\n".len();
    line.truncate(end);
    serde_json::to_writer(&mut *line, more)?;
    line[end] = b',';
    serde_json::from_slice(line)
}
