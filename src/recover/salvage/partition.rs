//! Copies one partition's intact batches, and checks the source in the same pass.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::aborts::Aborts;
use super::companions;
use super::segment::SegmentWriter;
use super::staging::{cannot_write, create_folder};
use super::{Job, Report};
use crate::audit::verify::{Item, LogCheck, Thoroughness, WrongEpoch};
use crate::cluster::Cluster;
use crate::diagnostic::Finding;
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::log::{
    Checkpoints, Damage, Depth, Event, FileKind, Log, Loss, Output, ReadOptions, Segment, Store,
    UnsettledTxn,
};
use crate::segment::{Fault, Header, LEADER_EPOCH_AT, Marker};

/// A chunk of the source: its events, and the bytes of its batches one after another.
#[derive(Default)]
pub(super) struct Copied {
    items: Vec<Item>,
    bytes: Vec<u8>,
}

impl Copied {
    pub fn push(&mut self, event: Event<'_>) {
        if let Event::Batch(batch) = &event {
            self.bytes.extend_from_slice(batch.bytes);
        }
        self.items.push(event.into());
    }

    /// A batch that is too large to decode has a good CRC all the same, and so is kept.
    fn keep_oversized(segment: &Segment, damage: &Damage) -> Result<(Header, Vec<u8>)> {
        let batch = segment.map(FileKind::Log)?[damage.bytes.clone()].to_vec();
        match Header::parse(&batch) {
            Ok(header) if header.check_crc(&batch[..header.size]).is_ok() => Ok((
                Header {
                    base_offset: damage.lost.start,
                    ..header
                },
                batch,
            )),
            _ => bail!("{} changed while it was read", segment.path().display()),
        }
    }
}

impl Output for Copied {
    fn size(&self) -> usize {
        self.items.size() + self.bytes.len()
    }

    fn reset(&mut self) {
        self.items.clear();
        self.bytes.clear();
    }
}

pub(super) struct PartitionWriter<'a> {
    job: &'a Job<'a>,
    folder: PathBuf,
    check: LogCheck<'a>,
    /// The source segment in hand, and its copy.
    segment: Option<(Arc<Segment>, SegmentWriter)>,
    aborts: Aborts,
    unsettled: Vec<UnsettledTxn>,
    /// As the batches have them, for a source that lacks the checkpoint.
    epochs: LeaderEpochs,
    next_offset: i64,
    has_gaps: bool,
    has_dropped_bytes: bool,
    oversized: Vec<Range<i64>>,
    left_out: Vec<Range<i64>>,
    records: u64,
    bytes: u64,
}

impl<'a> PartitionWriter<'a> {
    pub fn create(
        job: &'a Job<'a>,
        cluster: &'a Cluster,
        root: &Path,
        drop_unsettled: bool,
    ) -> Result<Self> {
        let folder = root.join(job.folder_name());
        create_folder(&folder)?;
        Ok(Self {
            job,
            folder,
            check: LogCheck::new(job.replica, job.log, cluster, Thoroughness::Full),
            segment: None,
            aborts: Aborts::default(),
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
            has_dropped_bytes: false,
            oversized: Vec::new(),
            left_out: Vec::new(),
            records: 0,
            bytes: 0,
        })
    }

    pub fn take(&mut self, source: &Arc<Segment>, copied: &mut Copied) -> Result<()> {
        self.check.take(source, &copied.items);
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
        for item in &copied.items {
            match item {
                Item::Batch { header, marker, .. } => {
                    self.batch(
                        &mut writer,
                        header,
                        *marker,
                        &mut copied.bytes[start..][..header.size],
                    )?;
                    start += header.size;
                }
                Item::Damage(damage) if matches!(damage.fault, Fault::OverLimit(_)) => {
                    let (header, mut batch) = Copied::keep_oversized(source, damage)?;
                    self.batch(&mut writer, &header, None, &mut batch)?;
                    self.oversized.push(damage.lost.clone());
                }
                Item::Damage(damage) => {
                    self.has_dropped_bytes |=
                        damage.fault != Fault::ZeroTail || !damage.is_harmless();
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
        if self.is_unsettled(header) {
            self.left_out.push(header.base_offset..header.next_offset());
            return Ok(());
        }
        while let Some(orphan) = self.aborts.orphan_below(header.base_offset) {
            writer.list_abort(orphan);
        }
        if !writer.can_take(header) {
            let next = SegmentWriter::create(&self.folder, header.base_offset)?;
            std::mem::replace(writer, next).finish(None)?;
        }
        self.has_gaps |= header.base_offset != self.next_offset;
        self.next_offset = header.next_offset();
        if let Some(txn) = self.aborts.batch(header, marker, self.has_gaps) {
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
            correct_epochs(&self.folder, &checked.wrong_epochs)?;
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

        let mut lost = checked.lost;
        lost.retain(|loss| !self.oversized.contains(&loss.offsets));
        lost.extend(self.left_out.into_iter().map(|offsets| Loss {
            offsets,
            may_hold_marker: false,
        }));
        report.incomplete |= self.has_dropped_bytes || !lost.is_empty();
        // What an earlier salvage dropped is no news, but must stay on record.
        lost.extend(self.job.log.checkpoints().salvaged.iter().cloned());
        merged(lost)
            .into_iter()
            .for_each(|loss| report.lose(&self.job.name, &loss));
        report.findings.extend(
            checked
                .findings
                .into_iter()
                .map(|finding| as_salvaged(finding, !self.unsettled.is_empty())),
        );
        report.written.partitions += 1;
        report.written.records += self.records;
        report.written.bytes += self.bytes;
        Ok(())
    }
}

/// `verify` advises a salvage; here only what is still to be done matters.
fn as_salvaged(mut finding: Finding, dropped_unsettled: bool) -> Finding {
    finding.broker = None;
    finding.remedy = match finding.code {
        "lost-marker" if dropped_unsettled => Some("Nothing: they were left out.".to_owned()),
        "over-limit" => Some("Nothing: it was copied, with its CRC checked.".to_owned()),
        "lost-marker"
        | "missing-offsets"
        | "missing-end"
        | "missing-start"
        | "topic-id-mismatch"
        | "unknown-topic-id"
        | "unreadable"
        | "overlapping-segments"
        | "start-beyond-end" => finding.remedy,
        _ => None,
    };
    finding
}

fn merged(mut losses: Vec<Loss>) -> Vec<Loss> {
    losses.sort_by_key(|loss| loss.offsets.start);
    losses.dedup_by(|next, kept| {
        let touches = next.offsets.start <= kept.offsets.end;
        if touches {
            kept.offsets.end = kept.offsets.end.max(next.offsets.end);
            kept.may_hold_marker |= next.may_hold_marker;
        }
        touches
    });
    losses
}

/// The field is outside the CRC, and a batch is known to be wrong only once the next is read.
fn correct_epochs(folder: &Path, wrong: &[WrongEpoch]) -> Result<()> {
    if wrong.is_empty() {
        return Ok(());
    }
    let copy = Log::open(
        folder,
        Checkpoints::default(),
        &Store::new(ReadOptions::default()),
    )?;
    for WrongEpoch {
        base_offset,
        expected,
    } in wrong
    {
        for batch in copy
            .scan(*base_offset..base_offset + 1)
            .depth(Depth::Batches)
            .pull()
            .flatten()
        {
            let (path, at) = (
                batch.segment.path(),
                (batch.position + LEADER_EPOCH_AT) as u64,
            );
            let file = File::options().write(true).open(path);
            file.and_then(|file| file.write_all_at(&expected.to_be_bytes(), at))
                .with_context(|| cannot_write(path))?;
        }
    }
    Ok(())
}
