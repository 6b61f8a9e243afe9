//! Copies one partition's intact batches, and checks the source in the same pass.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::aborts::TxnIndexBuilder;
use super::companions;
use super::job::Job;
use super::report::Report;
use super::segment::SegmentWriter;
use crate::audit::startup::Node;
use crate::audit::verify::{LogCheck, Scanned, Thoroughness, WrongEpoch};
use crate::diagnostic::Code;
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
    /// The source segment being read, and its copy.
    segment: Option<(Arc<Segment>, SegmentWriter)>,
    aborts: TxnIndexBuilder,
    unsettled: Vec<UnsettledTxn>,
    /// The batches' own leader epochs, for a source that lacks the checkpoint.
    epochs: LeaderEpochs,
    next_offset: i64,
    has_gaps: bool,
    dropped: Vec<SalvagedGap>,
    records: u64,
    bytes: u64,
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
            check: LogCheck::new(job.replica, job.log, node, Thoroughness::Full),
            segment: None,
            aborts: TxnIndexBuilder::default(),
            unsettled: if drop_unsettled {
                job.log.unsettled_transactions()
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
            dropped: job.log.checkpoints().salvaged.clone(),
            records: 0,
            bytes: 0,
        })
    }

    pub fn take(
        &mut self,
        source: Option<&Arc<Segment>>,
        chunk: &mut Chunk,
        report: &mut Report,
    ) -> Result<()> {
        for event in &chunk.events {
            if let Scanned::Gap(gap) = event
                && oversized(gap).is_none()
            {
                note_gap(gap, &mut self.dropped, report);
            }
        }
        let Some(source) = source else { return Ok(()) };
        self.check.take(source, &chunk.events);
        let mut writer = match self.segment.take() {
            Some((current, writer)) if Arc::ptr_eq(&current, source) => writer,
            previous => {
                previous
                    .map(|(segment, writer)| self.close(&segment, writer))
                    .transpose()?;
                self.aborts.enter(source);
                SegmentWriter::create(&self.folder, source.base_offset())?
            }
        };
        let mut start = 0;
        for event in &chunk.events {
            match event {
                Scanned::Batch { header, .. } if self.is_unsettled(header) => {
                    self.dropped
                        .push(dropped_gap(header.base_offset..header.next_offset(), false));
                    report.incomplete = true;
                    start += header.size;
                }
                Scanned::Batch { header, marker, .. } => {
                    self.batch(
                        &mut writer,
                        header,
                        *marker,
                        &mut chunk.bytes[start..][..header.size],
                    )?;
                    start += header.size;
                }
                Scanned::Gap(gap) => {
                    if let Some(damage) = oversized(gap) {
                        let (header, mut batch) =
                            Chunk::keep_oversized(source, damage, gap.offsets.start)?;
                        if self.is_unsettled(&header) {
                            self.dropped.push(dropped_gap(gap.offsets.clone(), false));
                            report.incomplete = true;
                        } else {
                            self.batch(&mut writer, &header, None, &mut batch)?;
                        }
                    }
                }
            }
        }
        self.segment = Some((Arc::clone(source), writer));
        Ok(())
    }

    fn batch(
        &mut self,
        writer: &mut SegmentWriter,
        header: &Header,
        marker: Option<Marker>,
        batch: &mut [u8],
    ) -> Result<()> {
        while let Some(orphan) = self.aborts.orphan_below(header.base_offset) {
            writer.list_abort(orphan);
        }
        if !writer.can_take(header) {
            let next = SegmentWriter::create(&self.folder, header.base_offset)?;
            std::mem::replace(writer, next).finish(None)?;
        }
        self.has_gaps |= header.base_offset != self.next_offset;
        self.next_offset = header.next_offset();
        if let Some(txn) = self
            .aborts
            .batch(self.job.log, header, marker, self.has_gaps)
        {
            writer.list_abort(txn);
        }
        if self.job.is_restored && header.magic == 2 {
            // A consumer that has seen an epoch ignores every leader with a lower one.
            batch[LEADER_EPOCH_AT..][..4].fill(0);
        } else if header.leader_epoch != self.epochs.0.last().map_or(-1, |last| last.epoch) {
            self.epochs.0.push(EpochEntry {
                epoch: header.leader_epoch,
                start_offset: header.base_offset,
            });
        }
        self.records += header.data_records();
        self.bytes += batch.len() as u64;
        writer.append(header, batch)
    }

    fn is_unsettled(&self, header: &Header) -> bool {
        let holds = |txn: &UnsettledTxn| {
            txn.producer_id == header.producer_id && txn.offsets.contains(&header.base_offset)
        };
        header.is_transactional() && !header.is_control() && self.unsettled.iter().any(holds)
    }

    fn close(&mut self, source: &Segment, mut writer: SegmentWriter) -> Result<()> {
        while let Some(orphan) = self.aborts.orphan_below(i64::MAX) {
            writer.list_abort(orphan);
        }
        writer.finish(source.modified())
    }

    pub fn finish(mut self, report: &mut Report) -> Result<()> {
        let active_base = self
            .segment
            .as_ref()
            .map(|(active, _)| active.base_offset());
        self.segment
            .take()
            .map(|(segment, writer)| self.close(&segment, writer))
            .transpose()?;
        let end = self.job.end_offset();
        if active_base.is_none_or(|base| base.max(self.next_offset) < end) {
            // Offsets that consumers may have committed must not be given out again.
            SegmentWriter::create(&self.folder, end)?.finish(None)?;
        }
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
        report.written.records += self.records;
        report.written.bytes += self.bytes;
        Ok(())
    }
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
