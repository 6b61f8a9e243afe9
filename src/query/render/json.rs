//! A record as one line of JSON: lossless, with one type for each field.

use std::io::Write;

use super::sink::Sink;
use super::{BatchInfo, Row, string};
use crate::query::decode::DecodedRecord;
use crate::segment::{Codec, Headers};
use crate::util::text;

/// Writes records as JSON lines, and caches the text that a segment or a batch has in common.
#[derive(Default)]
pub struct JsonWriter {
    /// The segment id and batch position that the cached text is for.
    cached: Option<(u64, usize)>,
    topic_and_partition: Vec<u8>,
    file: Vec<u8>,
    batch: Vec<u8>,
}

impl JsonWriter {
    /// Appends the record and a newline.
    #[inline]
    pub fn write(&mut self, out: &mut impl Sink, row: &Row<'_>) {
        let (batch, record) = (row.batch, row.record);
        if self.cached != Some((batch.segment.id(), batch.position)) {
            self.cache_text(batch);
        }
        out.put(&self.topic_and_partition);
        string::number(out, record.offset);
        out.put(br#","timestamp":"#);
        string::number(out, record.timestamp);
        out.put(br#","timestamp_type":""#);
        out.put(batch.header.timestamp_type().name().as_bytes());
        out.put(br#"","key":"#);
        match string::bytes(out, record.key) {
            false => out.put(br#","key_encoding":"utf8","value":"#),
            true => out.put(br#","key_encoding":"base64","value":"#),
        }
        value(out, row.raw_value());
        out.put(br#","headers":["#);
        headers(out, record.headers);
        out.put(&self.batch);
        optional(out, batch.header.sequence_at(record.offset));
        out.put(br#","above_high_watermark":"#);
        match batch.origin.high_watermark {
            None => out.put(b"null"),
            Some(mark) if record.offset >= mark => out.put(b"true"),
            Some(_) => out.put(b"false"),
        }
        if batch.origin.leftover.is_some() || batch.header.is_control() {
            control_and_leftover(out, batch);
        }
        if let Some(found) = row.decoded {
            decoded(out, found);
        }
        out.put(b"}\n");
        out.pause();
    }

    fn cache_text(&mut self, batch: &BatchInfo<'_>) {
        if self.cached.is_none_or(|(id, _)| id != batch.segment.id()) {
            let (name, out) = (&batch.origin.name, &mut self.topic_and_partition);
            out.clear();
            // A topic's name has nothing to escape.
            let _ = write!(
                out,
                r#"{{"topic":"{}","partition":{},"offset":"#,
                name.topic, name.partition
            );
            self.file.clear();
            let path = batch.segment.path().to_string_lossy();
            string::text(&mut self.file, path.as_bytes());
        }
        self.cached = Some((batch.segment.id(), batch.position));
        let (header, out) = (batch.header, &mut self.batch);
        out.clear();
        out.extend_from_slice(br#"],"txn":"#);
        string::bytes(out, batch.fate.map(|fate| fate.name().as_bytes()));
        out.extend_from_slice(br#","file":"#);
        out.extend_from_slice(&self.file);
        out.extend_from_slice(br#","position":"#);
        string::number(out, batch.position);
        out.extend_from_slice(br#","codec":""#);
        out.extend_from_slice(header.codec().unwrap_or(Codec::None).name().as_bytes());
        out.extend_from_slice(br#"","leader_epoch":"#);
        optional(out, Some(header.leader_epoch).filter(|&epoch| epoch >= 0));
        out.extend_from_slice(br#","producer_id":"#);
        optional(out, Some(header.producer_id).filter(|&id| id >= 0));
        out.extend_from_slice(br#","sequence":"#);
    }
}

#[inline]
fn optional(out: &mut impl Sink, number: Option<impl itoa::Integer>) {
    match number {
        Some(number) => string::number(out, number),
        None => out.put(b"null"),
    }
}

#[inline]
fn value(out: &mut impl Sink, value: Option<&[u8]>) {
    match string::bytes(out, value) {
        false => out.put(br#","value_encoding":"utf8""#),
        true => out.put(br#","value_encoding":"base64""#),
    }
}

#[inline]
fn headers(out: &mut impl Sink, headers: Headers<'_>) {
    for (index, (name, bytes)) in headers.enumerate() {
        out.put(if index == 0 {
            br#"{"key":"#
        } else {
            br#",{"key":"#
        });
        // Kafka calls the name a string, but does not check it.
        if string::bytes(out, Some(name)) {
            out.put(br#","key_encoding":"base64""#);
        }
        out.put(br#","value":"#);
        value(out, bytes);
        out.tail().push(b'}');
        out.pause();
    }
}

fn control_and_leftover(out: &mut impl Sink, batch: &BatchInfo<'_>) {
    if batch.header.is_control() {
        out.put(br#","control":true"#);
    }
    if let Some(reason) = batch.origin.leftover {
        let _ = write!(out.tail(), r#","leftover":"{}","topic_id":"#, reason.name());
        string::bytes(out, batch.origin.topic_id.as_deref().map(str::as_bytes));
    }
}

fn decoded(out: &mut impl Sink, decoded: &DecodedRecord) {
    for (name, field) in [("key", &decoded.key), ("value", &decoded.value)] {
        if let Some(json) = &field.json {
            let _ = write!(out.tail(), r#","{name}_decoded":{json}"#);
        }
        if let Some(id) = field.schema_id {
            let _ = write!(out.tail(), r#","{name}_schema_id":{id}"#);
        }
        if let Some(error) = &field.error {
            let _ = write!(out.tail(), r#","{name}_decode_error":"#);
            string::text(out, error.as_bytes());
        }
    }
    if decoded.redacted {
        out.put(br#","redacted":true"#);
    }
}

/// The same JSON without the control characters that a string may legally hold.
pub fn escape_for_terminal(json: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(json.len());
    for c in String::from_utf8_lossy(json).chars() {
        let _ = match c != '\n' && text::is_unsafe(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        };
    }
    out
}
