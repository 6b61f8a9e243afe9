//! `diff --only-in`: one side's own records on stdout.

use std::ops::Range;

use anyhow::Context;

use crate::audit::diff::{Comparison, Diff, DiffVerdict};
use crate::audit::disk::Disk;
use crate::cli::{output, records};
use crate::log::{ALL_OFFSETS, Event, Fate, Gap, Output, TopicPartition, scan_all};
use crate::query::Tally;
use crate::query::render::{BatchInfo, JsonWriter, PartitionInfo, Rendered, Row};
use crate::source::Selection;
use crate::util::text::count;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Side {
    A,
    B,
}

/// The offsets of a partition's own records, in order.
type Runs<'a> = &'a [Range<i64>];

#[derive(Default)]
struct Lines {
    bytes: Rendered,
    json: JsonWriter,
    fates: Vec<Fate>,
    gaps: Vec<Gap>,
}

impl Output for Lines {
    fn size(&self) -> usize {
        self.bytes.size() + self.gaps.size()
    }
}

pub(super) fn print(
    diff: &Diff,
    side: Side,
    disks: [&Disk; 2],
    selection: &Selection,
) -> anyhow::Result<()> {
    let diagnostics = disks[side as usize].source.diagnostics();
    diagnostics.extend(diff.findings.iter().cloned());
    // As in `cat`: Kafka's own topics can hold secrets, and are printed only when asked for.
    let is_asked_for = |row: &&Comparison| {
        !TopicPartition::new(&row.topic, row.partition).is_internal()
            || !selection.topics.is_empty()
            || diff.partitions.len() == 1
    };
    let rows = diff
        .partitions
        .iter()
        .filter(|row| !runs(row, side).is_empty());
    let (rows, internal): (Vec<_>, Vec<_>) = rows.partition(is_asked_for);
    let scans = rows.into_iter().filter_map(|row| {
        let (log, origin) = [&row.a, &row.b][side as usize].as_ref()?.log.as_ref()?;
        let runs = runs(row, side);
        let start = runs.first()?.start.max(log.expected_start_offset());
        Some((log.scan(start..runs.last()?.end), (origin, runs)))
    });
    let mut stdout = output::Stdout::for_json()?;
    let mut tally = Tally::default();
    let printed = scan_all(scans, render, |_, piece| {
        let lines = piece.output;
        diagnostics.extend(lines.gaps.iter().filter_map(Gap::warning));
        lines
            .fates
            .iter()
            .for_each(|&fate| tally.count_fate(Some(fate)));
        lines.bytes.write_to(&mut stdout)
    });
    if !printed.as_ref().is_err_and(output::is_closed_pipe) {
        printed.context("cannot write to stdout")?;
        records::warn_of_uncommitted(&tally, "printed", "the field txn marks each");
        if let Some(first) = internal.first() {
            output::note(format!(
                "left out {} of Kafka's own topics, such as {}; -t prints them",
                count(internal.len(), "partition"),
                first.topic
            ));
        }
    }
    Ok(())
}

fn runs(row: &Comparison, side: Side) -> Runs<'_> {
    let own = match (side, row.verdict) {
        (Side::A, DiffVerdict::OnlyA) | (Side::B, DiffVerdict::OnlyB) => {
            return std::slice::from_ref(&ALL_OFFSETS);
        }
        (Side::A, _) => &row.only_in_a,
        (Side::B, _) => &row.only_in_b,
    };
    own.as_ref().map_or(&[], |own| &own.runs)
}

fn render(&(origin, runs): &(&PartitionInfo, Runs<'_>), lines: &mut Lines, event: Event<'_>) {
    let batch = match event {
        Event::Batch(batch) if !batch.header.is_control() => batch,
        Event::Gap(gap) if gap.diagnostic.is_some() => return lines.gaps.push(gap),
        _ => return,
    };
    let info = &BatchInfo::new(origin, &batch);
    for record in batch.records.iter() {
        let run = runs.get(runs.partition_point(|run| run.end <= record.offset));
        if run.is_some_and(|run| run.contains(&record.offset)) {
            let row = Row {
                batch: info,
                record: &record,
                decoded: None,
            };
            lines.json.write(&mut lines.bytes, &row);
            lines.fates.extend(info.fate);
        }
    }
}
