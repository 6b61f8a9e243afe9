//! Copies one partition's intact batches, and checks the source in the same pass.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::aborts::TxnIndexBuilder;
use super::companions;
use super::job::Job;
use super::placement::Placement;
use super::rebase;
use super::report::{Report, Written};
use super::segment::SegmentWriter;
use crate::audit::startup::Node;
use crate::audit::verify::{LogCheck, Scanned, Thoroughness, WrongEpoch};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::index::AbortedTxn;
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::log::{Damage, Event, FileKind, Gap, Output, SalvagedGap, Segment, UnsettledTxn};
use crate::recover::staging::{cannot_write, create_folder};
use crate::segment::{Fault, Header, LEADER_EPOCH_AT, Marker};
use crate::storage::Location;

/// A chunk of the source: its events, and the bytes of its batches one after another.
#[derive(Default)]
pub(super) struct Chunk {
    events: Vec<Scanned>,
    bytes: Vec<u8>,
}

impl Chunk {
    pub fn push(&mut self, event: Event<'_>) {
        if let Event::Batch(batch) = &event {
            self.bytes.extend_from_slice(batch.bytes);
        }
        self.events.push(event.into());
    }

    /// A batch that is too large to decode has a good CRC all the same, and so is kept.
    fn keep_oversized(
        segment: &Segment,
        damage: &Damage,
        base_offset: i64,
    ) -> Result<(Header, Vec<u8>)> {
        let batch = segment.bytes(FileKind::Log)?[damage.bytes.clone()].to_vec();
        match Header::parse(&batch) {
            Ok(header) if header.check_crc(&batch[..header.size]).is_ok() => Ok((
                Header {
                    base_offset,
                    ..header
                },
                batch,
            )),
            _ => bail!("{} changed while it was read", segment.path().display()),
        }
    }
}

impl Output for Chunk {
    fn size(&self) -> usize {
        self.events.size() + self.bytes.len()
    }

    fn reset(&mut self) {
        self.events.clear();
        self.bytes.clear();
    }
}

pub(super) struct PartitionWriter<'a> {
    job: &'a Job<'a>,
    folder: PathBuf,
    check: LogCheck<'a>,
    node: &'a Node<'a>,
    /// The source segment being read.
    source: Option<Arc<Segment>>,
    /// The segment being written, and its base offset.
    writer: Option<(i64, SegmentWriter)>,
    aborts: TxnIndexBuilder,
    unsettled: Vec<UnsettledTxn>,
    /// The batches' own leader epochs, for a source that lacks the checkpoint.
    epochs: LeaderEpochs,
    next_offset: i64,
    has_gaps: bool,
    dropped: Vec<SalvagedGap>,
    written: Written,
    max_timestamp: i64,
}

impl<'a> PartitionWriter<'a> {
    pub fn create(
        job: &'a Job<'a>,
        node: &'a Node<'a>,
        root: &Path,
        drop_unsettled: bool,
    ) -> Result<Self> {
        let folder = root.join(job.folder_name());
        create_folder(&folder)?;
        Ok(Self {
            job,
            folder,
            check: LogCheck::new(job.replica, job.log, node, Thoroughness::Full)
                .with_fates_of(&job.mended),
            node,
            source: None,
            writer: None,
            aborts: TxnIndexBuilder::default(),
            unsettled: if drop_unsettled {
                job.mended.unsettled_transactions()
            } else {
                Vec::new()
            },
            epochs: LeaderEpochs::default(),
            next_offset: job
                .log
                .segments()
                .first()
                .map_or(0, |first| first.base_offset()),
            has_gaps: false,
            // What an earlier salvage dropped is no news, but must stay on record.
            dropped: job
                .log
                .checkpoints()
                .salvaged
                .iter()
                .filter(|gap| is_still_absent(job, gap))
                .cloned()
                .collect(),
            written: Written::default(),
            max_timestamp: -1,
        })
    }

    pub fn take(
        &mut self,
        source: Option<&Arc<Segment>>,
        chunk: &mut Chunk,
        report: &mut Report,
    ) -> Result<()> {
        if let Some(source) = source {
            self.check.take(source, &chunk.events);
            if self
                .source
                .as_ref()
                .is_none_or(|current| !Arc::ptr_eq(current, source))
            {
                self.leave_source()?;
                self.aborts.enter(source);
                self.source = Some(Arc::clone(source));
            }
        }
        let mut rest = &mut chunk.bytes[..];
        for event in &chunk.events {
            match event {
                Scanned::Batch { header, marker, .. } => {
                    let batch;
                    (batch, rest) = rest.split_at_mut(header.size);
                    self.batch(header, *marker, batch, report)?;
                }
                Scanned::Gap(gap) if self.job.mended.may_mend(gap) => self.mend(gap, report)?,
                Scanned::Gap(gap) => match oversized(gap).zip(source) {
                    Some((damage, source)) => {
                        let (header, mut batch) =
                            Chunk::keep_oversized(source, damage, gap.offsets.start)?;
                        self.batch(&header, None, &mut batch, report)?;
                    }
                    None => note_gap(gap, &mut self.dropped, report),
                },
            }
        }
        Ok(())
    }

    /// Writes what the other replicas have in a gap's place.
    fn mend(&mut self, gap: &Gap, report: &mut Report) -> Result<()> {
        let (job, mut copy) = (self.job, Vec::new());
        // What follows a segment's last byte was another segment, and becomes one again.
        let source = self
            .source
            .as_ref()
            .filter(|source| source.base_offset() < gap.offsets.start);
        let mut starts_segment = gap.damage.is_none()
            && source.is_some_and(|it| it.limit().is_none_or(|limit| limit == gap.offsets.end));
        let failure = job.mended.scan(gap.offsets.clone()).run(|event| {
            let Event::Batch(batch) = event else {
                if let Event::Gap(rest) = event {
                    note_gap(&rest, &mut self.dropped, report);
                }
                return ControlFlow::Continue(());
            };
            let mut write = || {
                if std::mem::take(&mut starts_segment) {
                    self.roll(batch.header.base_offset)?;
                }
                self.written.records_from_replicas += batch.header.data_records();
                batch.bytes.clone_into(&mut copy);
                self.batch(batch.header, batch.marker(), &mut copy, report)
            };
            write()
                .err()
                .map_or(ControlFlow::Continue(()), ControlFlow::Break)
        });
        failure.map_or(Ok(()), Err)
    }

    fn batch(
        &mut self,
        header: &Header,
        marker: Option<Marker>,
        batch: &mut [u8],
        report: &mut Report,
    ) -> Result<()> {
        if self.is_unsettled(header) {
            self.dropped
                .push(dropped_gap(header.base_offset..header.next_offset(), false));
            report.incomplete = true;
            return Ok(());
        }
        if !self.job.offsets.contains(&header.base_offset) {
            return Ok(());
        }
        // Another replica's batches can come before the source's first segment.
        let own_base = self
            .source_base()
            .filter(|&base| base <= header.base_offset);
        match (&self.writer, own_base) {
            (Some((base, _)), _) if Some(*base) >= own_base => {}
            _ => self.roll(own_base.unwrap_or(header.base_offset))?,
        }
        self.list_orphans_below(header.base_offset);
        if self
            .writer
            .as_ref()
            .is_some_and(|(_, writer)| !writer.can_take(header))
        {
            self.roll(header.base_offset)?;
        }
        self.has_gaps |= header.base_offset != self.next_offset;
        self.next_offset = header.next_offset();
        if let Some(txn) = self
            .aborts
            .batch(self.job.log, header, marker, self.has_gaps)
        {
            self.list_abort(txn);
        }
        if self.job.is_restored {
            rebase::batch(header, batch);
        } else if header.leader_epoch != self.epochs.0.last().map_or(-1, |last| last.epoch) {
            self.epochs.0.push(EpochEntry {
                epoch: header.leader_epoch,
                start_offset: header.base_offset,
            });
        }
        self.written.records += header.data_records();
        self.written.bytes += batch.len() as u64;
        self.max_timestamp = self.max_timestamp.max(header.max_timestamp);
        self.writer
            .as_mut()
            .map_or(Ok(()), |(_, writer)| writer.append(header, batch))
    }

    /// The base offset of the source segment's copy, if any of it is copied.
    fn source_base(&self) -> Option<i64> {
        let offsets = self.source.as_ref()?.offsets();
        let start = offsets.start.max(self.job.offsets.start);
        (start < offsets.end && start <= self.job.offsets.end).then_some(start)
    }

    /// Starts a new segment, unless the present one starts there.
    fn roll(&mut self, base_offset: i64) -> Result<()> {
        if self
            .writer
            .as_ref()
            .is_some_and(|&(base, _)| base == base_offset)
        {
            return Ok(());
        }
        let next = SegmentWriter::create(&self.folder, base_offset)?;
        let previous = self.writer.replace((base_offset, next));
        previous.map_or(Ok(()), |(_, writer)| writer.finish())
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
        if let Some((_, writer)) = &mut self.writer {
            writer.list_abort(txn);
        }
    }

    fn is_unsettled(&self, header: &Header) -> bool {
        let holds = |txn: &UnsettledTxn| {
            txn.producer_id == header.producer_id && txn.offsets.contains(&header.base_offset)
        };
        header.is_transactional() && !header.is_control() && self.unsettled.iter().any(holds)
    }

    /// A source segment with no batch to copy becomes an empty one.
    fn leave_source(&mut self) -> Result<()> {
        if let Some(own_base) = self.source_base() {
            if self
                .writer
                .as_ref()
                .is_none_or(|&(base, _)| base < own_base)
            {
                self.roll(own_base)?;
            }
            self.list_orphans_below(i64::MAX);
        }
        if let Some(((_, writer), source)) = self.writer.as_mut().zip(self.source.take()) {
            writer.keep_time(source.modified());
        }
        Ok(())
    }

    /// No coordinator knows the new topic, so none would ever end these.
    fn abort_open_transactions(&mut self, report: &mut Report) -> Result<()> {
        for (first_offset, producer_id) in self.aborts.open_transactions() {
            let offset = self.next_offset.max(self.job.end_offset());
            let (header, mut marker) =
                rebase::abort_marker(offset, producer_id, self.max_timestamp);
            self.batch(&header, Some(Marker::Abort), &mut marker, report)?;
            let message = format!(
                "producer {producer_id}'s transaction from offset {first_offset} was open, and would hold back \
                 read_committed consumers for ever; the copy aborts it at offset {offset}"
            );
            let finding =
                Diagnostic::warning(Code::OpenTransactionAborted, self.job.log.folder(), message);
            report.findings.push(finding.offsets(first_offset..offset));
        }
        Ok(())
    }

    pub fn finish(mut self, report: &mut Report) -> Result<()> {
        self.leave_source()?;
        let end = self.job.end_offset();
        if self
            .writer
            .as_ref()
            .is_none_or(|&(base, _)| base.max(self.next_offset) < end)
        {
            // Offsets that consumers may have committed must not be given out again.
            self.roll(end)?;
        }
        if self.job.is_restored {
            self.abort_open_transactions(report)?;
        }
        self.writer
            .take()
            .map_or(Ok(()), |(_, writer)| writer.finish())?;
        let checked = self.check.finish();
        if !self.job.is_restored {
            correct_epochs(self.job, &self.folder, &checked.wrong_epochs)?;
        }
        let is_wrong = |entry: &EpochEntry| {
            checked
                .wrong_epochs
                .iter()
                .any(|w| w.base_offset == entry.start_offset)
        };
        self.epochs.0.retain(|entry| !is_wrong(entry));
        report
            .findings
            .extend(companions::write(self.job, &self.folder, self.epochs)?);

        for gap in &checked.gaps_with_lost_markers {
            note_gap(gap, &mut self.dropped, report);
        }
        let is_damaged = checked
            .findings
            .iter()
            .any(|it| it.severity == Severity::Error)
            || self.written.records_from_replicas > 0;
        if !self.job.is_restored {
            let cluster = self.node.cluster_as_written();
            report.placements.extend(Placement::of(
                self.job,
                cluster,
                is_damaged,
                !self.dropped.is_empty(),
            ));
        }
        let dropped_unsettled = !self.unsettled.is_empty();
        report.add_dropped(
            &self.job.name,
            self.dropped,
            dropped_unsettled || !checked.has_unknown_fates,
        );
        for finding in checked.findings {
            report.add_finding(finding, dropped_unsettled);
        }
        report.written.partitions += 1;
        report.written.records += self.written.records;
        report.written.bytes += self.written.bytes;
        report.written.records_from_replicas += self.written.records_from_replicas;
        Ok(())
    }
}

/// Whether no other replica has what an earlier salvage dropped.
fn is_still_absent(job: &Job<'_>, gap: &SalvagedGap) -> bool {
    job.others.is_empty() || job.mended.first_batch(gap.offsets.clone()).is_none()
}

fn note_gap(gap: &Gap, dropped: &mut Vec<SalvagedGap>, report: &mut Report) {
    report.coverage.extend(gap.diagnostic.as_deref());
    let is_preallocated =
        |damage: &Damage| damage.fault == Fault::ZeroTail && gap.offsets.is_empty();
    report.incomplete |= gap.is_lost()
        || gap
            .damage
            .as_deref()
            .is_some_and(|damage| !is_preallocated(damage));
    // The copy keeps the log start checkpoint, by which a broker finds what is in tiered storage.
    let is_here = gap
        .diagnostic
        .as_ref()
        .is_some_and(|it| it.code != Code::Tiered);
    if !gap.offsets.is_empty() && is_here {
        dropped.push(dropped_gap(gap.offsets.clone(), gap.may_hold_marker));
    }
}

fn dropped_gap(offsets: Range<i64>, may_hold_marker: bool) -> SalvagedGap {
    SalvagedGap {
        offsets,
        may_hold_marker,
        fates_known: false,
    }
}

/// The bytes of a batch whose CRC is good, but that is too large to decode.
fn oversized(gap: &Gap) -> Option<&Damage> {
    gap.damage
        .as_deref()
        .filter(|damage| matches!(damage.fault, Fault::OverLimit(_)))
}

/// The field is outside the CRC, and a batch is known to be wrong only once the next is read.
fn correct_epochs(job: &Job<'_>, folder: &Path, wrong: &[WrongEpoch]) -> Result<()> {
    if wrong.is_empty() {
        return Ok(());
    }
    let copy = job.log.open_copy(&Location::local(folder))?;
    for WrongEpoch {
        base_offset,
        expected,
    } in wrong
    {
        for batch in copy.scan(*base_offset..base_offset + 1).pull().flatten() {
            let (path, at) = (
                &**batch.segment.path(),
                (batch.position + LEADER_EPOCH_AT) as u64,
            );
            let file = File::options().write(true).open(path);
            file.and_then(|file| file.write_all_at(&expected.to_be_bytes(), at))
                .with_context(|| cannot_write(path))?;
        }
    }
    Ok(())
}
