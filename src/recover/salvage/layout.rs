//! Lays the batches that are kept out in segments, with the source's boundaries wherever it can.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

use super::aborts::TxnIndexBuilder;
use super::chunk::Intact;
use super::job::Job;
use super::rebase;
use crate::index::AbortedTxn;
use crate::log::Segment;
use crate::segment::Header;

/// Where a partition's new segments go. All but `start` concern the segment that was started last.
pub trait Sink {
    /// Without them the source is read in place, as fast as `verify` reads it.
    const TAKES_BYTES: bool;

    fn start(&mut self, base_offset: i64) -> Result<()>;
    fn append(&mut self, batch: &Intact<'_>) -> Result<()>;
    fn list_abort(&mut self, txn: AbortedTxn);
    fn keep_time(&mut self, modified: Option<SystemTime>);
}

pub(super) struct Layout<'a, S> {
    job: &'a Job<'a>,
    sink: S,
    /// The source segment being read.
    source: Option<Arc<Segment>>,
    /// Of the segment being written.
    base_offset: Option<i64>,
    size: usize,
    aborts: TxnIndexBuilder,
    next_offset: i64,
    has_gaps: bool,
}

impl<'a, S: Sink> Layout<'a, S> {
    pub fn new(job: &'a Job<'a>, sink: S) -> Self {
        Self {
            job,
            sink,
            source: None,
            base_offset: None,
            size: 0,
            aborts: TxnIndexBuilder::default(),
            next_offset: job.first_base_offset(),
            has_gaps: false,
        }
    }

    pub fn source(&self) -> Option<&Segment> {
        self.source.as_deref()
    }

    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }

    /// See [`TxnIndexBuilder::open_transactions`].
    pub fn open_transactions(&self) -> Vec<(i64, i64)> {
        self.aborts.open_transactions()
    }

    /// The next batches come from `source`.
    pub fn enter(&mut self, source: &Arc<Segment>) -> Result<()> {
        if self.source().is_none_or(|it| it.id() != source.id()) {
            self.leave_source()?;
            self.aborts.enter(source);
            self.source = Some(Arc::clone(source));
        }
        Ok(())
    }

    pub fn append(&mut self, batch: Intact<'_>) -> Result<()> {
        let header = batch.header;
        // Another replica's batches can come before the source's first segment.
        let own_base = self
            .source_base()
            .filter(|&base| base <= header.base_offset);
        if self.base_offset.is_none() || self.base_offset < own_base {
            self.roll(own_base.unwrap_or(header.base_offset))?;
        }
        self.list_orphans_below(header.base_offset);
        if !self.can_take(header) {
            self.roll(header.base_offset)?;
        }
        self.has_gaps |= header.base_offset != self.next_offset;
        self.next_offset = header.next_offset();
        let aborted = self
            .aborts
            .batch(self.job.log, header, batch.marker, self.has_gaps);
        if let Some(txn) = aborted {
            self.list_abort(txn);
        }
        if self.job.is_restored {
            rebase::batch(header, batch.bytes);
        }
        self.size += header.size;
        self.sink.append(&batch)
    }

    /// Starts a new segment, unless the present one starts there.
    pub fn roll(&mut self, base_offset: i64) -> Result<()> {
        if self.base_offset.replace(base_offset) == Some(base_offset) {
            return Ok(());
        }
        self.size = 0;
        self.sink.start(base_offset)
    }

    /// Offsets that consumers may have committed must not be given out again.
    pub fn reach_end(&mut self) -> Result<()> {
        self.leave_source()?;
        let end = self.job.end_offset();
        match self.base_offset {
            Some(base) if base.max(self.next_offset) >= end => Ok(()),
            _ => self.roll(end),
        }
    }

    pub fn into_sink(self) -> S {
        self.sink
    }

    /// Index entries hold 32 bits of offset and position.
    fn can_take(&self, header: &Header) -> bool {
        self.base_offset.is_some_and(|base| {
            i32::try_from(header.last_offset - base).is_ok()
                && i32::try_from(self.size + header.size).is_ok()
        })
    }

    /// The base offset of the source segment's copy, if any of it is copied.
    fn source_base(&self) -> Option<i64> {
        let offsets = self.source.as_ref()?.offsets();
        let start = offsets.start.max(self.job.offsets.start);
        (start < offsets.end && start <= self.job.offsets.end).then_some(start)
    }

    fn list_orphans_below(&mut self, offset: i64) {
        while let Some(orphan) = self.aborts.orphan_below(offset) {
            self.list_abort(orphan);
        }
    }

    fn list_abort(&mut self, mut txn: AbortedTxn) {
        if self.job.is_restored {
            txn.producer_id = rebase::producer_id(txn.producer_id);
        }
        self.sink.list_abort(txn);
    }

    /// A source segment with no batch to copy becomes an empty one.
    fn leave_source(&mut self) -> Result<()> {
        if let Some(own_base) = self.source_base() {
            if self.base_offset < Some(own_base) {
                self.roll(own_base)?;
            }
            self.list_orphans_below(i64::MAX);
        }
        if let Some(source) = self.source.take() {
            self.sink.keep_time(source.modified());
        }
        Ok(())
    }
}
