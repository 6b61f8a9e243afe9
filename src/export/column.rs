//! One Parquet column: its values as they are gathered, and its pages once they are compressed.

use std::mem;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

/// Snappy and plain values are what every engine reads, however old. Without a dictionary, pages
/// that different threads made can be joined into one column chunk.
pub static PROPERTIES: LazyLock<WriterPropertiesPtr> = LazyLock::new(|| {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    Arc::new(properties.build())
});

/// The values of one column, either all integers or all byte strings.
#[derive(Default)]
pub struct Column {
    /// For each entry, how many of the optional and repeated fields on its path are present.
    definition: Vec<i16>,
    /// For each entry of a list, whether it continues the row before. Empty in other columns.
    repetition: Vec<i16>,
    integers: Vec<i64>,
    strings: Vec<Range<usize>>,
    string_bytes: Vec<u8>,
}

impl Column {
    pub fn push_integer(&mut self, value: Option<i64>) {
        self.definition.push(value.is_some().into());
        self.integers.extend(value);
    }

    pub fn push_bytes(&mut self, value: Option<&[u8]>) {
        self.push_nested(value.is_some().into(), value);
    }

    /// Adds an entry to a column inside a list.
    pub fn push_item(&mut self, first_in_row: bool, definition: i16, value: Option<&[u8]>) {
        self.repetition.push((!first_in_row).into());
        self.push_nested(definition, value);
    }

    fn push_nested(&mut self, definition: i16, value: Option<&[u8]>) {
        self.definition.push(definition);
        if let Some(value) = value {
            let start = self.string_bytes.len();
            self.string_bytes.extend_from_slice(value);
            self.strings.push(start..self.string_bytes.len());
        }
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        size_of_val(&self.definition[..])
            + size_of_val(&self.integers[..])
            + size_of_val(&self.strings[..])
            + self.string_bytes.len()
    }

    /// Empties it, and keeps its buffers.
    pub fn clear(&mut self) {
        self.definition.clear();
        self.repetition.clear();
        self.integers.clear();
        self.strings.clear();
        self.string_bytes.clear();
    }

    pub fn compress(&mut self, descriptor: ColumnDescPtr) -> Result<Pages> {
        let definition = (descriptor.max_def_level() > 0).then_some(&self.definition[..]);
        let repetition = (descriptor.max_rep_level() > 0).then_some(&self.repetition[..]);
        let mut sink = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut sink));
        let mut writer = get_column_writer(descriptor, Arc::clone(&PROPERTIES), pages);
        let shared = Bytes::from(mem::take(&mut self.string_bytes));
        match &mut writer {
            ColumnWriter::Int32ColumnWriter(writer) => {
                let narrow: Vec<_> = self.integers.iter().map(|&value| value as i32).collect();
                writer.write_batch(&narrow, definition, None)
            }
            ColumnWriter::Int64ColumnWriter(writer) => {
                writer.write_batch(&self.integers, definition, None)
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                let strings = self.strings.iter().map(|range| shared.slice(range.clone()));
                let strings: Vec<_> = strings.map(ByteArray::from).collect();
                writer.write_batch(&strings, definition, repetition)
            }
            _ => unreachable!("the schema has no other types"),
        }?;
        let closed = writer.close()?;
        self.string_bytes = shared.into();
        Ok(Pages {
            bytes: sink.into_inner()?,
            rows: closed.rows_written,
            entries: closed.metadata.num_values(),
            uncompressed_size: closed.metadata.uncompressed_size(),
            integers: self.integers.len() as i64,
            least: self.integers.iter().copied().min(),
            greatest: self.integers.iter().copied().max(),
        })
    }
}

/// A run of one column's compressed pages.
#[derive(Default)]
pub struct Pages {
    bytes: Vec<u8>,
    rows: u64,
    /// How many values there are, nulls included.
    entries: i64,
    pub uncompressed_size: i64,
    /// How many integers are not null.
    integers: i64,
    least: Option<i64>,
    greatest: Option<i64>,
}

impl Pages {
    pub fn append(&mut self, next: &Self) {
        self.bytes.extend_from_slice(&next.bytes);
        self.rows += next.rows;
        self.entries += next.entries;
        self.uncompressed_size += next.uncompressed_size;
        self.integers += next.integers;
        self.least = self.least.into_iter().chain(next.least).min();
        self.greatest = self.greatest.max(next.greatest);
    }

    /// Makes a column chunk of the pages.
    pub fn close(self, descriptor: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let is_offset_or_time = descriptor.physical_type() == Type::INT64;
        let mut metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(self.entries)
            .set_total_compressed_size(self.bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_size)
            .set_data_page_offset(0);
        if is_offset_or_time {
            // With these, an engine skips the row groups outside a query's range.
            let nulls = Some(self.entries.abs_diff(self.integers));
            let statistics = Statistics::int64(self.least, self.greatest, None, nulls, false);
            metadata = metadata.set_statistics(statistics);
        }
        let closed = ColumnCloseResult {
            bytes_written: self.bytes.len() as u64,
            rows_written: self.rows,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((self.bytes.into(), closed))
    }
}
