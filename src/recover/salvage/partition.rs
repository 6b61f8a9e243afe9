//! Hands each partition's intact batches to a [`Sink`], and checks the source in the same pass.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;

use super::chunk::{Chunk, Intact, Item};
use super::job::{Job, Plan};
use super::layout::{Layout, Sink};
use super::losses::{Losses, Unsettled};
use super::placement::Placement;
use super::report::{Report, Written};
use super::{Options, companions, rebase};
use crate::audit::startup::{Node, Nodes};
use crate::audit::verify::{LogCheck, Thoroughness, WrongEpoch};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::log::{ALL_OFFSETS, Depth, Event, Gap, Segment, scan_all};
use crate::segment::Marker;
use crate::source::Source;

/// A partition that has been read to its end.
pub struct Copied<S> {
    pub sink: S,
    /// For the copy's `leader-epoch-checkpoint`.
    pub epochs: LeaderEpochs,
    /// The sink has had these batches as they are in the source.
    pub wrong_epochs: Vec<WrongEpoch>,
    pub unsettled: Unsettled,
    /// About the source, as `verify` gives them.
    pub findings: Vec<Diagnostic>,
}

/// Reads the plan's partitions on every core, each into a sink of its own.
pub fn copy_partitions<S: Sink>(
    source: &Source,
    plan: &Plan<'_>,
    options: &Options,
    progress: impl Fn(u64),
    new_sink: impl Fn(&Job<'_>) -> Result<S>,
    mut finish: impl FnMut(&Job<'_>, Copied<S>) -> Result<()>,
) -> Result<Report> {
    let (mut report, mut nodes) = (Report::new(source, &plan.skipped), Nodes::of(source));
    plan.others.inspect(|others| nodes.extend(others));
    let depth = match S::TAKES_BYTES {
        true => Depth::Records,
        false => Depth::RecordsInPlace,
    };
    let scans = plan.jobs.iter();
    let scans = scans.map(|job| (job.log.scan(ALL_OFFSETS).depth(depth), job));
    let read =
        |_: &&Job<'_>, chunk: &mut Chunk, event: Event<'_>| chunk.push(event, S::TAKES_BYTES);
    let mut current = None;
    scan_all(scans, read, |&job, piece| -> Result<()> {
        let mut copier = match current.take() {
            Some(copier) => copier,
            None => {
                let node = nodes.holding(job.replica);
                Box::new(Copier::new(job, node, new_sink(job)?, options))
            }
        };
        copier.take(piece.segment, piece.output, &mut report)?;
        progress(piece.bytes);
        match piece.segment {
            Some(_) => current = Some(copier),
            None => finish(job, copier.finish(&mut report)?)?,
        }
        Ok(())
    })?;
    Ok(report)
}

struct Copier<'a, S> {
    job: &'a Job<'a>,
    check: LogCheck<'a>,
    /// `None` for a remote tier.
    node: Option<&'a Node<'a>>,
    layout: Layout<'a, S>,
    unsettled: Unsettled,
    losses: Losses,
    /// The batches' own leader epochs, for a source that lacks the checkpoint.
    epochs: LeaderEpochs,
    written: Written,
    max_timestamp: i64,
}

impl<'a, S: Sink> Copier<'a, S> {
    fn new(job: &'a Job<'a>, node: Option<&'a Node<'a>>, sink: S, options: &Options) -> Self {
        Self {
            job,
            check: LogCheck::new(job.replica, job.log, node, Thoroughness::Full)
                .with_fates_of(&job.mended),
            node,
            layout: Layout::new(job, sink),
            unsettled: match options.drop_unsettled {
                true => Unsettled(job.mended.unsettled_transactions()),
                false => Unsettled::default(),
            },
            losses: Losses::inherited(job),
            epochs: LeaderEpochs::default(),
            written: Written::default(),
            max_timestamp: -1,
        }
    }

    fn take(
        &mut self,
        source: Option<&Arc<Segment>>,
        chunk: &mut Chunk,
        report: &mut Report,
    ) -> Result<()> {
        if let Some(source) = source {
            self.check.take(source, &chunk.events);
            self.layout.enter(source)?;
        }
        chunk.try_for_each(source.map(|it| &**it), |item| match item {
            Item::Batch(batch) => self.batch(batch, report),
            Item::Gap(gap) if self.job.mended.may_mend(gap) => self.mend(gap, report),
            Item::Gap(gap)
                if self.job.is_restored
                    && gap
                        .diagnostic
                        .as_ref()
                        .is_some_and(|it| it.code == Code::Tiered) =>
            {
                self.losses.add_tier(gap, report);
                Ok(())
            }
            Item::Gap(gap) => {
                self.losses.add_gap(gap, report);
                Ok(())
            }
        })
    }

    /// Takes what the other replicas have in a gap's place.
    fn mend(&mut self, gap: &Gap, report: &mut Report) -> Result<()> {
        let (job, mut copy) = (self.job, Vec::new());
        // What follows a segment's last byte was another segment, and becomes one again.
        let source = self.layout.source();
        let source = source.filter(|source| source.base_offset() < gap.offsets.start);
        let mut starts_segment = gap.damage.is_none()
            && source.is_some_and(|it| it.limit().is_none_or(|limit| limit == gap.offsets.end));
        let failure = job.mended.scan(gap.offsets.clone()).run(|event| {
            let Event::Batch(batch) = event else {
                if let Event::Gap(rest) = event {
                    self.losses.add_gap(&rest, report);
                }
                return ControlFlow::Continue(());
            };
            let mut write = || {
                if std::mem::take(&mut starts_segment) {
                    self.layout.roll(batch.header.base_offset)?;
                }
                self.written.records_from_replicas += batch.header.data_records();
                batch.bytes.clone_into(&mut copy);
                let batch = Intact {
                    header: batch.header,
                    marker: batch.marker(),
                    origin: None,
                    bytes: &mut copy,
                };
                self.batch(batch, report)
            };
            write()
                .err()
                .map_or(ControlFlow::Continue(()), ControlFlow::Break)
        });
        failure.map_or(Ok(()), Err)
    }

    fn batch(&mut self, batch: Intact<'_>, report: &mut Report) -> Result<()> {
        let header = batch.header;
        if self.unsettled.holds(header) {
            self.losses.add_unsettled(header, report);
            return Ok(());
        }
        if !self.job.offsets.contains(&header.base_offset) {
            return Ok(());
        }
        if header.leader_epoch != self.epochs.0.last().map_or(-1, |last| last.epoch) {
            self.epochs.0.push(EpochEntry {
                epoch: header.leader_epoch,
                start_offset: header.base_offset,
            });
        }
        self.written.records += header.data_records();
        self.written.bytes += header.size as u64;
        self.max_timestamp = self.max_timestamp.max(header.max_timestamp);
        self.layout.append(batch)
    }

    /// No coordinator knows the new topic, so none would ever end these.
    fn abort_open_transactions(&mut self, report: &mut Report) -> Result<()> {
        for (first_offset, producer_id) in self.layout.open_transactions() {
            let offset = self.layout.next_offset().max(self.job.end_offset());
            let (header, mut bytes) = rebase::abort_marker(offset, producer_id, self.max_timestamp);
            let marker = Intact {
                header: &header,
                marker: Some(Marker::Abort),
                origin: None,
                bytes: &mut bytes,
            };
            self.batch(marker, report)?;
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

    fn finish(mut self, report: &mut Report) -> Result<Copied<S>> {
        let job = self.job;
        self.layout.reach_end()?;
        if job.is_restored {
            self.abort_open_transactions(report)?;
        }
        let checked = self.check.finish();
        report.findings.extend(companions::undeleted(job));
        report.findings.extend(job.forks());
        for gap in &checked.gaps_with_lost_markers {
            self.losses.add_gap(gap, report);
        }
        if let Some(node) = self.node.filter(|_| !job.is_restored) {
            let mut findings = checked.findings.iter();
            let is_damaged = findings.any(|it| it.severity == Severity::Error)
                || self.written.records_from_replicas > 0;
            let cluster = node.cluster_as_written();
            let placement = Placement::of(job, cluster, is_damaged, &self.losses.0);
            report.placements.extend(placement);
        }
        let dropped_unsettled = !self.unsettled.0.is_empty();
        let fates_known = dropped_unsettled || !checked.has_unknown_fates;
        for mut finding in checked.findings.iter().cloned() {
            if self.losses.has_made_good(&finding) {
                finding.soften();
                finding.message += "; the copy has them from another replica";
                finding.remedy = None;
            }
            report.add_finding(finding, dropped_unsettled);
        }
        report.add_dropped(&job.name, self.losses.0, fates_known);
        report.written.add_partition(self.written);
        Ok(Copied {
            sink: self.layout.into_sink(),
            epochs: super::epochs::checkpoint(job, self.epochs, &checked.wrong_epochs),
            wrong_epochs: checked.wrong_epochs,
            unsettled: self.unsettled,
            findings: checked.findings,
        })
    }
}
