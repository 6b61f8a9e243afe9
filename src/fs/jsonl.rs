//! A segment as JSON Lines. One pass measures the file and notes where its pages start; a read
//! then renders only the pages that it needs.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::diagnostic::Code;
use crate::log::{Batch, Depth, Event, Gap, Output, Segment, scan_all};
use crate::query::catalog::cache::HeapSize;
use crate::query::catalog::{Error, RecordCache, Result, View};
use crate::query::decode::RecordDecoder;
use crate::query::render::{BatchInfo, JsonWriter, Row};
use crate::segment::Record;

/// A page ends with the line that takes it past this.
const PAGE_BYTES: u64 = 32 << 10;

/// What each line describes.
pub enum LineKind {
    Batches,
    Records(Arc<RecordDecoder>),
}

/// The layout of a `batches.jsonl` or `records.jsonl`, without its text.
pub struct JsonlFile {
    kind: LineKind,
    /// Each page's position in the file and its first offset, and then the same for the end.
    starts: Vec<(u64, i64)>,
}

impl HeapSize for JsonlFile {
    fn heap_size(&self) -> usize {
        self.starts.heap_size()
    }
}

/// The lengths of the lines for one chunk of the segment.
#[derive(Default)]
struct LineLengths {
    /// Each line's offset and length.
    lines: Vec<(i64, u64)>,
    gaps: Vec<Gap>,
    failure: Option<Error>,
    /// Scratch space for the line being measured.
    line: Vec<u8>,
    json: JsonWriter,
}

impl Output for LineLengths {
    fn size(&self) -> usize {
        self.lines.size() + self.gaps.size()
    }
}

impl LineLengths {
    fn add(&mut self, view: &View, kind: &LineKind, event: Event<'_>) -> Result<()> {
        match (kind, &event) {
            (LineKind::Batches, _) => {
                if let Some(offset) = write_event(&mut self.line, &event) {
                    self.end_line(offset);
                }
            }
            (LineKind::Records(decoder), Event::Batch(batch)) if view.shows(batch)? => {
                let info = BatchInfo::new(&view.origin, batch);
                for record in batch.records.iter() {
                    write_record(&mut self.line, &mut self.json, decoder, &info, &record);
                    self.end_line(record.offset);
                }
            }
            (LineKind::Records(_), _) => {}
        }
        if let Event::Gap(gap) = event
            && !gap.is_explained()
        {
            self.gaps.push(gap);
        }
        Ok(())
    }

    fn end_line(&mut self, offset: i64) {
        self.lines.push((offset, self.line.len() as u64));
        self.line.clear();
    }
}

impl JsonlFile {
    pub fn measure(view: &View, segment: &Segment, kind: LineKind) -> Result<Self> {
        let in_segment =
            segment.base_offset()..segment.limit().unwrap_or(view.log.log_end_offset());
        let (offsets, depth) = match kind {
            LineKind::Batches => (in_segment, Depth::Batches),
            LineKind::Records(_) => (view.clamp(&in_segment), Depth::Records),
        };
        let (mut starts, mut size, mut next_page) = (Vec::new(), 0, 0);
        let visit = |(): &(), lengths: &mut LineLengths, event: Event<'_>| {
            lengths.failure = lengths.failure.or(lengths.add(view, &kind, event).err());
        };
        let scan = view.log.scan(offsets.clone()).depth(depth);
        scan_all([(scan, ())], visit, |(), piece| {
            let chunk = piece.output;
            for &(offset, length) in &chunk.lines {
                if size >= next_page {
                    starts.push((size, offset));
                    next_page = size + PAGE_BYTES;
                }
                size += length;
            }
            chunk.gaps.iter().try_for_each(|gap| view.report(gap))?;
            chunk.failure.map_or(Ok(()), Err)
        })?;
        starts.push((size, offsets.end));
        starts.shrink_to_fit();
        Ok(Self { kind, starts })
    }

    pub fn size(&self) -> u64 {
        self.starts.last().map_or(0, |end| end.0)
    }

    /// `bytes` lie within the file, and are not empty.
    pub fn read(&self, bytes: Range<u64>, view: &View, records: &RecordCache) -> Result<Vec<u8>> {
        let first = self.starts[self.starts.partition_point(|page| page.0 <= bytes.start) - 1];
        let end = self.starts[self.starts.partition_point(|page| page.0 < bytes.end)];
        let mut text = Vec::with_capacity((end.0 - first.0) as usize);
        self.render(first.1..end.1, &mut text, view, records)?;
        if text.len() as u64 != end.0 - first.0 {
            view.check_current()?;
            let message = "a segment has changed since it was first read";
            view.warn(Code::Unreadable, first.1..end.1, message);
            return Err(Error::Lost);
        }
        text.truncate((bytes.end - first.0) as usize);
        text.drain(..(bytes.start - first.0) as usize);
        Ok(text)
    }

    fn render(
        &self,
        offsets: Range<i64>,
        text: &mut Vec<u8>,
        view: &View,
        records: &RecordCache,
    ) -> Result<()> {
        let LineKind::Records(decoder) = &self.kind else {
            let write = |event: Event<'_>| {
                write_event(text, &event);
                Ok(false)
            };
            return view.scan(offsets, Depth::Batches, write).map(drop);
        };
        let mut json = JsonWriter::default();
        records.for_each(view, offsets, |batch, record| {
            let info = BatchInfo::of_owned(&view.origin, batch, view.fate(batch)?);
            write_record(text, &mut json, decoder, &info, &record);
            Ok(())
        })
    }
}

pub fn write_record(
    text: &mut Vec<u8>,
    json: &mut JsonWriter,
    decoder: &RecordDecoder,
    batch: &BatchInfo<'_>,
    record: &Record<'_>,
) {
    let decoded = decoder.decode(&batch.origin.name.topic, batch.header, record);
    let row = Row {
        batch,
        record,
        decoded: Some(&decoded),
    };
    json.write(text, &row);
}

/// A line of `batches.jsonl`.
#[derive(Serialize)]
struct BatchLine {
    base_offset: i64,
    last_offset: i64,
    position: usize,
    size_bytes: usize,
    damage: Option<String>,
    #[serde(flatten)]
    batch: Option<BatchFields>,
}

#[derive(Serialize)]
struct BatchFields {
    records: i32,
    magic: u8,
    crc: u32,
    codec: Option<&'static str>,
    timestamp_type: &'static str,
    max_timestamp: i64,
    leader_epoch: Option<i32>,
    producer_id: Option<i64>,
    producer_epoch: Option<i16>,
    base_sequence: Option<i32>,
    control: bool,
    txn: Option<&'static str>,
    delete_horizon: Option<i64>,
}

impl BatchFields {
    fn of(batch: &Batch<'_>) -> Self {
        let header = batch.header;
        Self {
            records: header.count,
            magic: header.magic,
            crc: header.crc,
            codec: header.codec().ok().map(|codec| codec.name()),
            timestamp_type: header.timestamp_type().name(),
            max_timestamp: header.max_timestamp,
            leader_epoch: Some(header.leader_epoch).filter(|&epoch| epoch >= 0),
            producer_id: Some(header.producer_id).filter(|&id| id >= 0),
            producer_epoch: Some(header.producer_epoch).filter(|&epoch| epoch >= 0),
            base_sequence: Some(header.base_sequence).filter(|&sequence| sequence >= 0),
            control: header.is_control(),
            txn: batch.fate().map(|fate| fate.name()),
            delete_horizon: header.delete_horizon(),
        }
    }
}

/// Writes a line for a batch or for damage, and returns its first offset.
fn write_event(text: &mut Vec<u8>, event: &Event<'_>) -> Option<i64> {
    let line = match event {
        Event::Gap(Gap {
            offsets,
            damage: Some(damage),
            ..
        }) if !offsets.is_empty() => BatchLine {
            base_offset: offsets.start,
            last_offset: offsets.end - 1,
            position: damage.bytes.start,
            size_bytes: damage.bytes.len(),
            damage: Some(damage.fault.to_string()),
            batch: None,
        },
        Event::Gap(_) => return None,
        Event::Batch(batch) => BatchLine {
            base_offset: batch.header.base_offset,
            last_offset: batch.header.last_offset,
            position: batch.position,
            size_bytes: batch.header.size,
            damage: None,
            batch: Some(BatchFields::of(batch)),
        },
    };
    serde_json::to_writer(&mut *text, &line).expect("plain fields go into memory");
    text.push(b'\n');
    Some(line.base_offset)
}
