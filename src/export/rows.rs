//! Records as the columns of Spark's Kafka source, with a few of our own after them.

use std::mem;
use std::sync::{Arc, LazyLock};

use parquet::errors::Result;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use super::column::{Column, Pages};
use crate::log::Output;
use crate::query::NO_TIMESTAMP;
use crate::query::decode::DecodedField;
use crate::query::render::Row;
use crate::segment::{Headers, TimestampType};

const RECORD_COLUMNS: &str = "
    optional binary key;
    optional binary value;
    required int64 offset;
    optional int64 timestamp (TIMESTAMP(MILLIS, true));
    required int32 timestampType;
    optional group headers (LIST) {
        repeated group list {
            required group element {
                required binary key (STRING);
                optional binary value;
            }
        }
    }
    optional binary txn (STRING);";

const DECODED_COLUMNS: &str = "
    optional binary key_decoded (STRING);
    optional int32 key_schema_id;
    optional binary key_decode_error (STRING);
    optional binary value_decoded (STRING);
    optional int32 value_schema_id;
    optional binary value_decode_error (STRING);";

const PRODUCER_COLUMNS: &str = "
    optional int64 producer_id;
    optional int32 sequence;
    optional int32 leader_epoch;";

const LEFTOVER_COLUMNS: &str = "
    optional binary leftover (STRING);
    optional binary topic_id (STRING);";

/// Engines count in microseconds, and fail the whole query on a time that overflows that.
const LATEST_TIME: u64 = 9_000_000_000_000_000;

/// Which of the columns that depend on a flag a file has.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub decoded: bool,
    pub leftovers: bool,
}

impl Layout {
    pub fn schema(self) -> &'static SchemaDescriptor {
        static SCHEMAS: LazyLock<[[SchemaDescriptor; 2]; 2]> = LazyLock::new(|| {
            ["", DECODED_COLUMNS].map(|decoded| {
                ["", LEFTOVER_COLUMNS].map(|leftover| {
                    let columns = [RECORD_COLUMNS, decoded, PRODUCER_COLUMNS, leftover].concat();
                    let message = parse_message_type(&format!("message kafka {{ {columns} }}"));
                    SchemaDescriptor::new(Arc::new(message.expect("the schema is valid")))
                })
            })
        });
        &SCHEMAS[usize::from(self.decoded)][usize::from(self.leftovers)]
    }
}

/// The records of one chunk of a scan. The worker that gathers them compresses them too.
#[derive(Default)]
pub struct Rows {
    /// The leaves of the schema, in its order.
    record: [Column; 8],
    decoded: [[Column; 3]; 2],
    producer: [Column; 3],
    leftover: [Column; 2],
    layout: Layout,
    pages: Option<Result<Vec<Pages>>>,
    /// Records whose timestamp no engine could read.
    pub out_of_time: u64,
}

impl Rows {
    pub fn push(&mut self, row: &Row<'_>, layout: Layout) {
        self.layout = layout;
        let [
            key,
            value,
            offset,
            timestamp,
            timestamp_type,
            header_keys,
            header_values,
            txn,
        ] = &mut self.record;
        let (record, batch) = (row.record, row.batch);
        let is_in_range = record.timestamp.unsigned_abs() <= LATEST_TIME;
        self.out_of_time += u64::from(!is_in_range);
        key.push_bytes(record.key);
        value.push_bytes(row.raw_value());
        offset.push_integer(Some(record.offset));
        let has_time = is_in_range && record.timestamp != NO_TIMESTAMP;
        timestamp.push_integer(has_time.then_some(record.timestamp));
        timestamp_type.push_integer(Some(match batch.header.timestamp_type() {
            TimestampType::None => -1,
            TimestampType::Create => 0,
            TimestampType::LogAppend => 1,
        }));
        push_headers(header_keys, header_values, record.headers);
        txn.push_bytes(batch.fate.map(|fate| fate.name().as_bytes()));
        if let Some(decoded) = row.decoded {
            push_decoded(&mut self.decoded[0], &decoded.key);
            push_decoded(&mut self.decoded[1], &decoded.value);
        }
        let [producer_id, sequence, leader_epoch] = &mut self.producer;
        producer_id.push_integer(Some(batch.header.producer_id).filter(|&id| id >= 0));
        sequence.push_integer(batch.header.sequence_at(record.offset).map(i64::from));
        leader_epoch.push_integer(Some(batch.header.leader_epoch.into()).filter(|&it| it >= 0));
        if layout.leftovers {
            let [reason, topic_id] = &mut self.leftover;
            reason.push_bytes(batch.origin.leftover.map(|why| why.name().as_bytes()));
            topic_id.push_bytes(batch.origin.topic_id.as_deref().map(str::as_bytes));
        }
    }

    /// The pages of each column, or `None` if there are no rows.
    pub fn take_pages(&mut self) -> Result<Option<Vec<Pages>>> {
        mem::take(&mut self.pages).transpose()
    }

    fn columns(&mut self) -> impl Iterator<Item = &mut Column> {
        let decoded = self.decoded.as_flattened_mut();
        let columns = self.record.iter_mut().chain(decoded);
        let columns = columns.chain(&mut self.producer).chain(&mut self.leftover);
        // Those that the layout lacks stay empty.
        columns.filter(|column| column.size() > 0)
    }
}

impl Output for Rows {
    fn size(&self) -> usize {
        let columns = self.record.iter().chain(self.decoded.as_flattened());
        let columns = columns.chain(&self.producer).chain(&self.leftover);
        columns.map(Column::size).sum()
    }

    fn seal(&mut self) {
        if self.size() > 0 {
            let schema = self.layout.schema();
            let columns = self.columns().zip(schema.columns());
            let pages = columns.map(|(column, descriptor)| column.compress(Arc::clone(descriptor)));
            self.pages = Some(pages.collect());
        }
    }

    fn reset(&mut self) {
        self.columns().for_each(Column::clear);
        (self.pages, self.out_of_time) = (None, 0);
    }
}

/// As in Spark, a record without headers has null there, and names are read as UTF-8.
fn push_headers(keys: &mut Column, values: &mut Column, headers: Headers<'_>) {
    const NO_LIST: i16 = 0;
    const IN_LIST: i16 = 2;
    if headers.as_bytes().is_empty() {
        keys.push_item(true, NO_LIST, None);
        values.push_item(true, NO_LIST, None);
    }
    for (index, (key, value)) in headers.enumerate() {
        let key = String::from_utf8_lossy(key);
        keys.push_item(index == 0, IN_LIST, Some(key.as_bytes()));
        values.push_item(index == 0, IN_LIST + i16::from(value.is_some()), value);
    }
}

fn push_decoded([json, schema_id, error]: &mut [Column; 3], field: &DecodedField) {
    json.push_bytes(field.json.as_ref().map(String::as_bytes));
    schema_id.push_integer(field.schema_id.map(i64::from));
    error.push_bytes(field.error.as_ref().map(String::as_bytes));
}
