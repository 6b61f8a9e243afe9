//! `.log` files, and KRaft's `.checkpoint` snapshots, which have the same format.

use std::mem;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Error, Result, bail};
use parking_lot::Mutex;

use super::batch::print_batch;
use super::frames::{Frames, Tail};
use super::java::JavaText;
use super::{Dump, base_offset, file_name};
use crate::cluster::SnapshotId;
use crate::segment::{BatchDecoder, Fault};
use crate::storage::Location;
use crate::util::pool::{SendEarly, with_pool};

/// Small enough that a job's text stays in the processor's cache.
const JOB_BYTES: usize = 256 << 10;
/// A worker hands its text over at this size, however far the job's batches inflate.
const FULL_TEXT: usize = 1 << 20;

/// The output for a run of batches.
#[derive(Default)]
struct PrintedBatches {
    text: Vec<u8>,
    /// The offsets printed, as runs without a gap: first and last.
    runs: Vec<(i64, i64)>,
    /// Ends the dump, after the text.
    failure: Option<Error>,
}

impl Dump<'_> {
    pub(super) fn log(&mut self, path: &Path) -> Result<()> {
        writeln!(self.out, "Log starting offset: {}", base_offset(path)?)?;
        self.batches(path)
    }

    pub(super) fn kraft_snapshot(&mut self, path: &Path) -> Result<()> {
        if file_name(path) == "bootstrap.checkpoint" {
            writeln!(self.out, "KRaft bootstrap snapshot")?;
        } else {
            let SnapshotId { end_offset, epoch } = SnapshotId::parse(file_name(path))
                .context("a snapshot's name must be its offset and epoch, as in 00000000000000000042-0000000001.checkpoint")?;
            self.print(format!("Snapshot end offset: {end_offset}, epoch: {epoch}"))?;
        }
        self.batches(path)
    }

    fn batches(&mut self, path: &Path) -> Result<()> {
        let map = Location::local(path).bytes()?;
        let file = &map[..map.len().min(self.options.max_bytes.unwrap_or(usize::MAX))];
        let mut frames = Frames::new(file, 0);
        let jobs = std::iter::from_fn(|| {
            let start = frames.next_position();
            frames.find(|frame| frame.position + frame.bytes.len() >= start + JOB_BYTES);
            Some(start..frames.next_position()).filter(|job| !job.is_empty())
        });
        let gaps = self.print_jobs(file, jobs);
        map.check_read()?;
        let gaps = gaps?;

        let (position, left) = (frames.next_position(), file.len() - frames.next_position());
        let name = file_name(path);
        match frames.tail(map.zeros_from()) {
            Tail::BadLength(length) => bail!(damage_at(position, Fault::Length(length).into())),
            Tail::Zeros => {
                self.out.flush()?;
                self.eprint(format!(
                    "Ignoring {left} preallocated bytes at the end of {name}"
                ))?;
            }
            Tail::Short if left > 0 && self.options.max_bytes.is_none() => {
                self.print(format!("Found {left} invalid bytes at the end of {name}"))?;
            }
            Tail::Short => {}
        }
        self.report_on_stderr(path, "Non-consecutive offsets in ", &gaps)
    }

    /// Prints each job, a range of whole batches in `file`. Returns a line for each gap in offsets.
    fn print_jobs(
        &mut self,
        file: &[u8],
        mut jobs: impl Iterator<Item = Range<usize>>,
    ) -> Result<Vec<u8>> {
        let (options, spare) = (self.options, &Mutex::new(Vec::new()));
        let new_piece = || PrintedBatches {
            text: spare.lock().pop().unwrap_or_default(),
            ..PrintedBatches::default()
        };
        let new_worker = || {
            let mut decoder = BatchDecoder::new(options.max_batch_bytes);
            move |job: Range<usize>, send: SendEarly<'_, PrintedBatches>| {
                let mut piece = new_piece();
                for frame in Frames::new(&file[..job.end], job.start) {
                    let on_record = |offset| add_to_runs(&mut piece.runs, offset);
                    let printed =
                        print_batch(&mut piece.text, frame, &options, &mut decoder, on_record);
                    if let Err(error) = printed {
                        piece.failure = Some(damage_at(frame.position, error));
                        break;
                    }
                    if piece.text.len() >= FULL_TEXT && !send(mem::replace(&mut piece, new_piece()))
                    {
                        break;
                    }
                }
                piece
            }
        };
        let (mut gaps, mut previous) = (Vec::new(), None::<i64>);
        let mut write = |mut piece: PrintedBatches| {
            self.out.write_all(&piece.text)?;
            for (first, last) in piece.runs {
                if let Some(previous) = previous.replace(last)
                    && previous.wrapping_add(1) != first
                {
                    gaps.number("  ", previous)
                        .number(" is followed by ", first)
                        .push(b'\n');
                }
            }
            piece.text.clear();
            spare.lock().push(piece.text);
            piece.failure.map_or(Ok(()), Err)
        };
        with_pool(new_worker, |mut pool| -> Result<()> {
            loop {
                while !pool.is_full()
                    && let Some(job) = jobs.next()
                {
                    pool.submit(job);
                }
                match pool.take_oldest() {
                    Some(mut pieces) => pieces.try_for_each(&mut write)?,
                    None => return Ok(()),
                }
            }
        })?;
        Ok(gaps)
    }
}

#[inline]
fn add_to_runs(runs: &mut Vec<(i64, i64)>, offset: i64) {
    match runs.last_mut() {
        Some((_, last)) if last.wrapping_add(1) == offset => *last = offset,
        _ => runs.push((offset, offset)),
    }
}

pub(super) fn damage_at(position: usize, error: Error) -> Error {
    let advice = match error.downcast_ref() {
        None | Some(Fault::OverLimit(_)) => "",
        Some(_) => ". `dump` stops here as Kafka's tool does; `verify` and `cat` read on",
    };
    anyhow::anyhow!("byte {position}: {error}{advice}")
}
