//! What a worker makes of one chunk of a log: each record's key, value and headers, searched.

use twox_hash::XxHash3_128;

use super::form::Form;
use super::layers::{Opaque, Searcher, Sightings};
use super::report::{Field, OpaquePayloads};
use crate::audit::history::RecordFacts;
use crate::log::{Batch, Gap, Output};
use crate::payload::RecordPart;
use crate::payload::internal::has_layouts;
use crate::query::decode::DecodedField;
use crate::query::{NO_TIMESTAMP, TimeWindow};
use crate::segment::Record;

/// The most bytes of a header's name that a hit repeats.
const SHOWN_NAME_BYTES: usize = 100;

/// One term in one field of one record.
pub struct Match {
    pub term: u32,
    pub form: Form,
    pub field: Field,
    pub header: Option<Box<str>>,
    /// Where the record's batch starts.
    pub position: usize,
    pub timestamp: i64,
    /// The hash of the record's key.
    pub key: Option<u128>,
    pub facts: RecordFacts,
}

#[derive(Default)]
pub struct ChunkMatches {
    pub matches: Vec<Match>,
    /// Those with a diagnostic, which includes all damaged bytes.
    pub gaps: Vec<Gap>,
    pub records: u64,
    pub opaque: OpaquePayloads,
    /// The offset of the first record with a payload that is worse than [`Opaque::Binary`].
    pub first_opaque: Option<i64>,
    seen: Sightings,
}

impl Output for ChunkMatches {
    fn size(&self) -> usize {
        self.matches.size() + self.gaps.size()
    }
}

impl ChunkMatches {
    pub fn add(&mut self, searcher: &Searcher, window: &TimeWindow, topic: &str, batch: &Batch) {
        // Each record is asked for its time, since a header's largest timestamp can be wrong.
        if batch.header.is_control() {
            return;
        }
        // Kafka's own records hold their strings as they are. Their numbers are offsets and times.
        let is_kafkas = has_layouts(topic);
        // A record without a timestamp may be from any time.
        let is_wanted = |r: &Record| window.contains(r.timestamp) || r.timestamp == NO_TIMESTAMP;
        for record in batch.records.iter().filter(is_wanted) {
            self.records += 1;
            let parts = [
                (Field::Key, RecordPart::Key, record.key),
                (Field::Value, RecordPart::Value, record.value),
            ];
            for (field, part, payload) in parts {
                let Some(payload) = payload else { continue };
                if is_kafkas {
                    searcher.search_strings(payload, &mut self.seen);
                } else {
                    let decoder = searcher.decoder;
                    let decoded = decoder.decode_binary(topic, batch.header, &record, part);
                    searcher.search(payload, &decoded, &mut self.seen);
                }
                self.keep(batch, &record, field, None);
            }
            for (name, value) in record.headers {
                searcher.search(name, &DecodedField::default(), &mut self.seen);
                searcher.search_header(value.unwrap_or_default(), &mut self.seen);
                self.keep(batch, &record, Field::Header, Some(name));
            }
        }
    }

    /// Takes over what the last searches saw.
    #[inline]
    fn keep(&mut self, batch: &Batch, record: &Record, field: Field, header: Option<&[u8]>) {
        if let Some(reason) = self.seen.opaque.take() {
            self.opaque.count(reason);
            if reason > Opaque::Binary {
                self.first_opaque.get_or_insert(record.offset);
            }
        }
        if self.seen.terms.is_empty() {
            return;
        }
        let facts = RecordFacts::new(batch.segment, batch.header, batch.fate(), record);
        let key = record.key.map(XxHash3_128::oneshot);
        let header = header.map(|name| &name[..name.len().min(SHOWN_NAME_BYTES)]);
        let matches = self.seen.terms.drain().map(|(term, form)| Match {
            term,
            form,
            field,
            header: header.map(|name| String::from_utf8_lossy(name).into()),
            position: batch.position,
            timestamp: record.timestamp,
            key,
            facts,
        });
        self.matches.extend(matches);
    }
}
