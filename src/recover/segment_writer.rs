//! Writes one segment, with the indexes that a broker's recovery would give it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::index::{AbortedTxn, IndexEntry, OffsetEntry, TimeEntry};
use crate::log::{FileKind, FileName};
use crate::recover::staging::{cannot_write, create_file, write_file};
use crate::segment::Header;

/// Kafka's default `index.interval.bytes`.
const INDEX_INTERVAL: usize = 4096;
const BUFFER: usize = 256 << 10;

pub struct SegmentWriter {
    path: PathBuf,
    base_offset: i64,
    /// `None` if only the indexes are written.
    log: Option<BufWriter<File>>,
    size: usize,
    last_indexed: usize,
    /// The largest timestamp so far, and whether the time index has it.
    newest: Option<(TimeEntry, bool)>,
    offset_index: Vec<u8>,
    time_index: Vec<u8>,
    txn_index: Vec<u8>,
    modified: Option<SystemTime>,
}

impl SegmentWriter {
    pub fn create(folder: &Path, base_offset: i64) -> Result<Self> {
        let mut writer = Self::indexes_only(folder, base_offset);
        let file = create_file(&writer.path)?;
        writer.log = Some(BufWriter::with_capacity(BUFFER, file));
        Ok(writer)
    }

    /// For a `.log` file that stays as it is.
    pub fn indexes_only(folder: &Path, base_offset: i64) -> Self {
        let path = folder.join(FileName::new(base_offset, FileKind::Log).to_string());
        Self {
            log: None,
            path,
            base_offset,
            size: 0,
            last_indexed: 0,
            newest: None,
            offset_index: Vec::new(),
            time_index: Vec::new(),
            txn_index: Vec::new(),
            modified: None,
        }
    }

    pub fn append(&mut self, header: &Header, batch: &[u8]) -> Result<()> {
        let (offset, timestamp) = (header.last_offset, header.max_timestamp);
        if timestamp > self.newest.map_or(-1, |(newest, _)| newest.timestamp) {
            self.newest = Some((TimeEntry { timestamp, offset }, false));
        }
        if self.size - self.last_indexed > INDEX_INTERVAL {
            OffsetEntry {
                offset,
                position: self.size,
            }
            .write(self.base_offset, &mut self.offset_index);
            self.index_time();
            self.last_indexed = self.size;
        }
        self.size += header.size;
        let Some(log) = &mut self.log else {
            return Ok(());
        };
        // All goes through the buffer: the kernel cannot read bytes that are unpacked when touched.
        let mut pieces = batch.chunks(BUFFER / 2);
        let written = pieces.try_for_each(|piece| log.write_all(piece));
        written.with_context(|| cannot_write(&self.path))
    }

    pub fn list_abort(&mut self, txn: AbortedTxn) {
        txn.write(self.base_offset, &mut self.txn_index);
    }

    fn index_time(&mut self) {
        if let Some((entry, is_indexed @ false)) = &mut self.newest {
            entry.write(self.base_offset, &mut self.time_index);
            *is_indexed = true;
        }
    }

    /// Retention goes by the file's time where records have no timestamps.
    pub fn keep_time(&mut self, modified: Option<SystemTime>) {
        self.modified = modified;
    }

    pub fn finish(mut self) -> Result<()> {
        let modified = self.modified;
        self.index_time();
        if let Some(log) = &mut self.log {
            let dated = |log: &File| modified.map_or(Ok(()), |time| log.set_modified(time));
            let flushed = log.flush().and_then(|()| dated(log.get_ref()));
            flushed.with_context(|| cannot_write(&self.path))?;
        }
        let beside = |kind| {
            self.path
                .with_file_name(FileName::new(self.base_offset, kind).to_string())
        };
        write_file(&beside(FileKind::Index), &self.offset_index)?;
        write_file(&beside(FileKind::TimeIndex), &self.time_index)?;
        if !self.txn_index.is_empty() {
            write_file(&beside(FileKind::TxnIndex), &self.txn_index)?;
        }
        Ok(())
    }
}
