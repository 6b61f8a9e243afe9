//! Gathers compressed pages into the row groups of one Parquet file.

use std::fs::File;
use std::io;
use std::sync::Arc;

use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use tempfile::NamedTempFile;

use super::column::{PROPERTIES, Pages};

/// A row group's size before compression. An engine reads one row group with one task, and we
/// hold one in memory.
const ROW_GROUP_BYTES: i64 = 64 << 20;

pub struct ParquetFile {
    draft: NamedTempFile,
    writer: SerializedFileWriter<File>,
    /// The pages of each column so far. Empty between row groups.
    row_group: Vec<Pages>,
}

impl ParquetFile {
    pub fn new(draft: NamedTempFile, schema: &SchemaDescriptor) -> io::Result<Self> {
        let (file, schema) = (draft.as_file().try_clone()?, schema.root_schema_ptr());
        let writer = SerializedFileWriter::new(file, schema, Arc::clone(&PROPERTIES));
        Ok(Self {
            draft,
            writer: writer.map_err(io_error)?,
            row_group: Vec::new(),
        })
    }

    /// Adds the next rows, given as the pages of each column.
    pub fn append(&mut self, columns: Vec<Pages>) -> io::Result<()> {
        if self.row_group.is_empty() {
            self.row_group = columns;
        } else {
            for (gathered, next) in self.row_group.iter_mut().zip(&columns) {
                gathered.append(next);
            }
        }
        let sizes = self.row_group.iter().map(|pages| pages.uncompressed_size);
        if sizes.sum::<i64>() >= ROW_GROUP_BYTES {
            self.write_row_group().map_err(io_error)?;
        }
        Ok(())
    }

    /// Writes the footer, with `metadata` in it. Returns the file and its row count.
    pub fn finish(mut self, metadata: KeyValue) -> io::Result<(NamedTempFile, u64)> {
        if !self.row_group.is_empty() {
            self.write_row_group().map_err(io_error)?;
        }
        self.writer.append_key_value_metadata(metadata);
        let footer = self.writer.close().map_err(io_error)?;
        let rows = footer.file_metadata().num_rows().cast_unsigned();
        Ok((self.draft, rows))
    }

    fn write_row_group(&mut self) -> Result<(), ParquetError> {
        let descriptors = self.writer.schema_descr().columns().to_vec();
        let mut group = self.writer.next_row_group()?;
        for (pages, descriptor) in self.row_group.drain(..).zip(descriptors) {
            let (bytes, closed) = pages.close(descriptor)?;
            group.append_column(&bytes, closed)?;
        }
        group.close().map(drop)
    }
}

/// Unwraps an I/O error, so that a full disk is not reported as a Parquet error.
fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause),
        other => other.into(),
    }
}
