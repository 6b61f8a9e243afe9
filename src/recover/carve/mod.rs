//! `carve`: a log directory from a disk image, or from files that have lost their names.
//!
//! [`sieve`] finds batches, [`search`] gathers them into pieces, [`rejoin`] mends those in two
//! extents, [`runs`] joins what belongs together, and [`mod@write`] makes each run a partition.

mod piece;
mod rejoin;
mod runs;
mod search;
mod sieve;
mod sources;
mod topic;
mod write;

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::staging::Staging;
use crate::diagnostic::{Code, Coverage, Diagnostic};
use crate::segment::BatchDecoder;
use crate::source::CARVE_REPORT;
use piece::Piece;
use runs::Run;
pub use sources::Sources;
use topic::{Checkpointed, LikelyTopic};
use write::Copier;

const REPORT_VERSION: u32 = 1;
const TOPIC: &str = "carved";

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub partitions: Vec<Partition>,
    pub findings: Vec<Diagnostic>,
    coverage: Coverage,
    #[serde(skip)]
    pub has_errors: bool,
}

#[derive(Serialize)]
pub struct Partition {
    pub topic: &'static str,
    pub partition: usize,
    pub likely_topic: Option<LikelyTopic>,
    pub first_offset: i64,
    pub last_offset: i64,
    pub records: u64,
    pub rejoined_batches: u64,
    pub joins_by_offsets_alone: u64,
    /// Where its bytes lay, in offset order.
    pub extents: Vec<Extent>,
}

#[derive(Serialize)]
pub struct Extent {
    pub path: String,
    pub position: usize,
    pub length: usize,
}

/// Writes `out`, which has passed the guard. `limit` is the most that a batch may take in memory.
pub fn carve(
    sources: &Sources,
    limit: usize,
    out: &Path,
    progress: &dyn Fn(u64),
) -> Result<Report> {
    let (mut pieces, mut checkpointed) = (Vec::new(), Checkpointed::default());
    for file in 0..sources.files.len() {
        pieces.extend(sources.search(file, limit, &mut checkpointed, progress)?);
    }
    let unread = match sources.diagnostics.coverage().has_unread() {
        true => "a part of the source could not be read",
        false => "a compressed or encrypted image must be unpacked first",
    };
    ensure!(
        !pieces.is_empty(),
        "no whole batch of message format 2 was found; {unread}"
    );
    let runs = runs::join(&pieces);
    let topics = checkpointed.topics_by_end(&runs);

    let sizes = pieces.iter().flat_map(Piece::extents).map(|it| it.len());
    let staging = Staging::create(out, sizes.sum::<usize>() as u64)?;
    let (mut copier, mut decoder) = (Copier::new(sources), BatchDecoder::new(limit));
    let mut partitions = Vec::new();
    for (number, run) in runs.iter().enumerate() {
        let (first, last) = (run.pieces[0], run.last());
        let file = copier.bytes(first.file)?;
        let batches = file.get(first.bytes.clone()).unwrap_or_default();
        // A run that stops within a block was cut, so its end is no partition's.
        let by_end = topics.get(&last.offsets.end).filter(|_| last.ends_block);
        let likely_topic = topic::by_records(batches, &mut decoder).or(by_end.cloned());
        copier.write(run, &staging.path().join(format!("{TOPIC}-{number}")))?;
        partitions.push(Partition::new(number, run, likely_topic, sources));
    }

    let message = "records that were overwritten leave no trace, so any number may be missing";
    let caveat = Diagnostic::warning(Code::Carved, out, message).unread();
    let mut coverage = sources.diagnostics.coverage();
    coverage.add(&caveat);
    let report = Report {
        version: REPORT_VERSION,
        partitions,
        findings: [sources.diagnostics.all(), vec![caveat]].concat(),
        coverage,
        has_errors: sources.diagnostics.has_errors(),
    };
    staging.publish(CARVE_REPORT, &serde_json::to_vec_pretty(&report)?)?;
    Ok(report)
}

impl Partition {
    fn new(
        partition: usize,
        run: &Run<'_>,
        likely_topic: Option<LikelyTopic>,
        sources: &Sources,
    ) -> Self {
        let mut extents = Vec::<(usize, Range<usize>)>::new();
        for piece in &run.pieces {
            for bytes in piece.extents() {
                match extents.last_mut() {
                    Some((file, last)) if (*file, last.end) == (piece.file, bytes.start) => {
                        last.end = bytes.end;
                    }
                    _ => extents.push((piece.file, bytes)),
                }
            }
        }
        let extents = extents.into_iter().map(|(file, bytes)| Extent {
            path: sources.files[file].display().to_string(),
            position: bytes.start,
            length: bytes.len(),
        });
        Self {
            topic: TOPIC,
            partition,
            likely_topic,
            first_offset: run.pieces[0].offsets.start,
            last_offset: run.last().offsets.end - 1,
            records: run.records(),
            rejoined_batches: run.pieces.iter().filter(|it| it.tail.is_some()).count() as u64,
            joins_by_offsets_alone: run.joins_by_offsets_alone,
            extents: extents.collect(),
        }
    }
}

/// The bytes of each run in `image`. It takes every step of [`carve`] but the writing.
#[cfg(any(test, fuzzing))]
pub fn runs_in(image: crate::storage::Location, limit: usize) -> Vec<Vec<u8>> {
    let sources = Sources::list(&[image]).unwrap();
    let pieces = sources.search(0, limit, &mut Checkpointed::default(), &|_| {});
    let (pieces, bytes) = (pieces.unwrap(), sources.bytes(0).unwrap());
    let content = |run: &Run<'_>| {
        let extents = run.pieces.iter().flat_map(|piece| piece.extents());
        let content = Vec::from_iter(extents.flat_map(|extent| &bytes[extent]).copied());
        topic::by_records(&content, &mut BatchDecoder::new(limit));
        content
    };
    runs::join(&pieces).iter().map(content).collect()
}
