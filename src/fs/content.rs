//! What each file holds.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::error::{Errno, Result};
use super::jsonl::{self, JsonlFile, LineKind};
use super::node::{Node, Role};
use super::tree::Tree;
use crate::diagnostic::{Code, Diagnostic};
use crate::query::catalog::{CachedRecord, View};
use crate::query::decode::RecordDecoder;
use crate::query::inventory::PartitionRow;
use crate::query::render::{BatchInfo, JsonWriter};

const README: &str = include_str!("README.txt");
/// Where Confluent's Schema Registry keeps its schemas.
const SCHEMAS_TOPIC: &str = "_schemas";

/// A file at one moment.
pub enum Content {
    Value(CachedRecord),
    Key(CachedRecord),
    Json(CachedRecord, Arc<Vec<u8>>),
    Text(Cow<'static, [u8]>),
    Jsonl {
        view: Arc<View>,
        layout: Arc<JsonlFile>,
        modified: Option<SystemTime>,
    },
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::Jsonl { layout, .. } => layout.size(),
            _ => self.bytes().len() as u64,
        }
    }

    /// A record with no timestamp takes its segment's time, as it does for retention.
    pub fn modified(&self) -> Option<SystemTime> {
        match self {
            Self::Value(found) | Self::Key(found) | Self::Json(found, _) => {
                let (batch, record) = found.get();
                time_of(record.timestamp).or_else(|| batch.segment.modified())
            }
            Self::Text(_) => None,
            Self::Jsonl { modified, .. } => *modified,
        }
    }

    /// All of a file that is held in memory.
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Value(found) => found.get().1.value.unwrap_or_default(),
            Self::Key(found) => found.get().1.key.unwrap_or_default(),
            Self::Json(_, text) => text,
            Self::Text(text) => text,
            Self::Jsonl { .. } => &[],
        }
    }
}

impl Tree {
    pub(super) fn content(&self, node: &Node) -> Result<Content> {
        if node.role == Role::Readme {
            return Ok(Content::Text(README.as_bytes().into()));
        }
        self.with_view(&node.owner, |view| {
            let record = || self.catalog.records.get(view, node.offset);
            match node.role {
                Role::Value => Ok(Content::Value(record()?)),
                Role::Key => {
                    let found = record()?;
                    found.get().1.key.ok_or(Errno::ENOENT)?;
                    Ok(Content::Key(found))
                }
                Role::Json => self.json(view, record()?),
                Role::Summary => self.summary(view),
                Role::BatchLines | Role::RecordLines => self.jsonl(view, node),
                _ => Err(Errno::EINVAL),
            }
        })
    }

    /// The file as it is now. Under `--list ends`, opening adds a record to its folder's listing.
    pub(super) fn open(&self, node: &Node) -> Result<Content> {
        let content = self.content(node)?;
        if node.role == Role::Value && self.lists_ends(&node.with(Role::Itself, 0)) {
            self.opened.insert(node.owner.id, node.offset);
        }
        Ok(content)
    }

    /// Those of `bytes` that the file has.
    pub(super) fn read<'a>(&self, file: &'a Content, bytes: Range<u64>) -> Result<Cow<'a, [u8]>> {
        let bytes = bytes.start..bytes.end.min(file.size());
        match file {
            _ if bytes.is_empty() => Ok(Cow::default()),
            Content::Jsonl { view, layout, .. } => {
                Ok(layout.read(bytes, view, &self.catalog.records)?.into())
            }
            _ => Ok(file.bytes()[bytes.start as usize..bytes.end as usize].into()),
        }
    }

    fn json(&self, view: &View, found: CachedRecord) -> Result<Content> {
        let (batch, record) = found.get();
        let (text, _) = match self.json.get(view.id, record.offset) {
            Some(cached) => cached,
            None => {
                let info = BatchInfo::of_owned(&view.origin, batch, view.fate(batch)?);
                let (mut text, mut json) = (Vec::new(), JsonWriter::default());
                jsonl::write_record(&mut text, &mut json, &*self.decoder()?, &info, &record);
                self.json
                    .insert(view.id, record.offset..record.offset + 1, text)
            }
        };
        Ok(Content::Json(found, text))
    }

    /// The partition's row of `ls --json`.
    fn summary(&self, view: &View) -> Result<Content> {
        let (listing, name) = (self.catalog.listing(), &view.origin.name);
        let partition = listing.source.partition(&name.topic, name.partition);
        let replicas = partition.ok_or(Errno::ENOENT)?.replicas();
        let replica = replicas.iter().find(|r| **r.path() == **view.log.folder());
        let describe = || {
            let row = PartitionRow::new(replica.unwrap_or(&replicas[0]), &view.log, false);
            let mut text = serde_json::to_vec_pretty(&row).expect("plain fields go into memory");
            text.push(b'\n');
            view.check_current().map(|()| text)
        };
        let text = self.summaries.get_or_build(view.id, describe)?;
        Ok(Content::Text(text.to_vec().into()))
    }

    fn jsonl(&self, view: &Arc<View>, node: &Node) -> Result<Content> {
        let segment = view.segment(node.offset)?;
        let key = (view.id, self.inodes.number_of(node)?);
        let layout = self.jsonl_files.get_or_build(key, || {
            let kind = match node.role {
                Role::BatchLines => LineKind::Batches,
                _ => LineKind::Records(self.decoder()?),
            };
            JsonlFile::measure(view, segment, kind).map_err(Errno::from)
        })?;
        Ok(Content::Jsonl {
            view: Arc::clone(view),
            layout,
            modified: segment.modified(),
        })
    }

    /// The payload decoder. It is built on first use, and again when the schema topic has grown.
    fn decoder(&self) -> Result<Arc<RecordDecoder>> {
        let (source, mut slot) = (&self.catalog.listing().source, self.decoder.lock());
        let logs = source.topic(SCHEMAS_TOPIC).iter().filter_map(|p| p.log());
        let ends = Vec::from_iter(logs.map(|log| log.log_end_offset()));
        if let Some((_, decoder)) = slot.as_ref().filter(|(known, _)| *known == ends) {
            return Ok(Arc::clone(decoder));
        }
        let decoder = RecordDecoder::new(source, &self.options.decoding).map_err(|error| {
            let message = format!("cannot read the schemas: {error}");
            let problem = Diagnostic::error(Code::MissingSchemas, Path::new(""), message);
            self.catalog.diagnostics.report(problem);
            Errno::EIO
        })?;
        Ok(Arc::clone(&slot.insert((ends, Arc::new(decoder))).1))
    }
}

/// `None` for -1, which stands for no timestamp.
fn time_of(timestamp: i64) -> Option<SystemTime> {
    let distance = Duration::from_millis(timestamp.unsigned_abs());
    match timestamp {
        -1 => None,
        ..0 => SystemTime::UNIX_EPOCH.checked_sub(distance),
        _ => SystemTime::UNIX_EPOCH.checked_add(distance),
    }
}
