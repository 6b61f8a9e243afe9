//! Runs scans on every core, inside one segment too, and keeps their order.
//!
//! A segment is cut into chunks at arbitrary bytes. A worker guesses where the scan would stand at
//! its chunk's start, and goes on from there. Its output is used only if the chunk before ended
//! exactly there; otherwise the chunk is read again. So the result is that of one thread, always.

mod plan;

use std::collections::VecDeque;
use std::sync::Arc;

use super::names::FileKind;
use super::scan::{Event, Progress, Scan, Scratch, Until, stop_if};
use super::segment::Segment;
use crate::util::pool::{SendEarly, with_pool};
use plan::{Chunk, Job, Plan};

/// A worker stops once its output holds this many bytes, however far its chunk inflates.
const FULL_OUTPUT: usize = 4 << 20;

/// What a scan makes of one chunk.
pub trait Output: Default + Send {
    /// About how many bytes it holds.
    fn size(&self) -> usize;

    /// Called once it is complete, on the thread that filled it: the place for heavy work.
    fn seal(&mut self) {}

    /// Empties it for another chunk. Worth overriding to keep a buffer.
    fn reset(&mut self) {
        *self = Self::default();
    }
}

impl<T: Send> Output for Vec<T> {
    fn size(&self) -> usize {
        size_of_val(&self[..])
    }

    fn reset(&mut self) {
        self.clear();
    }
}

/// The output of a run of batches. None spans two segments.
pub struct Piece<'a, T> {
    pub output: &'a mut T,
    /// `None` in the piece that ends each scan. It is empty, unless the log has no segment left.
    pub segment: Option<&'a Arc<Segment>>,
    /// How many bytes of the segment it stands for.
    pub bytes: u64,
}

/// Runs each scan, with its context `C`. Workers call `visit`, which must change nothing but its
/// output, as that may be thrown away. This thread calls `emit` in order, until it fails.
pub fn scan_all<'a, C: Send + Sync, T: Output, E>(
    scans: impl IntoIterator<Item = (Scan<'a>, C)>,
    visit: impl Fn(&C, &mut T, Event<'_>) + Sync,
    mut emit: impl FnMut(&C, Piece<'_, T>) -> Result<(), E>,
) -> Result<(), E> {
    let visit = &visit;
    let new_worker = || {
        let mut scratch = None;
        move |(chunk, output): (Chunk<'a, C>, T), _: SendEarly<'_, ReadAhead<T>>| {
            let scratch = scratch.get_or_insert_with(|| chunk.job.scan.scratch());
            chunk.read_ahead(scratch, output, visit)
        }
    };
    with_pool(new_worker, |mut pool| {
        let mut plan = Plan::new(scans.into_iter());
        let mut stitcher = Stitcher {
            progress: None,
            scratch: None,
            visit,
        };
        let (mut planned, mut spare_outputs) = (VecDeque::new(), Vec::new());
        let mut emitted = 0;
        loop {
            // Read-ahead grows with each chunk emitted, and the first is read on this thread, so
            // a caller that wants one record starts no worker.
            while planned.len() <= emitted
                && planned.len() < 2 * (pool.workers() + 1)
                && let Some(chunk) = plan.next()
            {
                let submitted = emitted > 0 && pool.workers() > 1 && chunk.segment.is_some();
                if submitted {
                    pool.submit((chunk.clone(), spare_outputs.pop().unwrap_or_default()));
                }
                planned.push_back((chunk, submitted));
            }
            let Some((chunk, submitted)) = planned.pop_front() else {
                return Ok(());
            };
            let ahead = submitted.then(|| pool.take_oldest()?.next()).flatten();
            let mut ahead = ahead.unwrap_or_else(|| ReadAhead {
                output: spare_outputs.pop().unwrap_or_default(),
                span: None,
            });
            let produced = stitcher.emit_chunk(&chunk, &mut ahead, &mut emit)?;
            plan.learn(&chunk, produced, stitcher.progress);
            spare_outputs.push(ahead.output);
            emitted += 1;
        }
    })
}

/// What a worker made of a chunk.
struct ReadAhead<T> {
    output: T,
    /// The scan's state before and after `output`. `None` if nothing was read.
    span: Option<(Progress, Progress)>,
}

impl<C> Chunk<'_, C> {
    /// Reads the chunk on a worker, from a guessed start unless the chunk begins its segment.
    fn read_ahead<T: Output>(
        &self,
        scratch: &mut Scratch,
        mut output: T,
        visit: &impl Fn(&C, &mut T, Event<'_>),
    ) -> ReadAhead<T> {
        let span = self.segment.and_then(|segment| {
            let guess = || {
                self.job
                    .scan
                    .guess(segment, self.positions.clone(), scratch)
            };
            let start = self.start.or_else(guess)?;
            let (mut end, is_guess) = (start, self.start.is_none());
            self.fill(segment, &mut end, is_guess, scratch, &mut output, visit);
            Some((start, end))
        });
        ReadAhead { output, span }
    }

    /// Reads on from `progress`, until the chunk ends or `output` is full. After a guess it stops
    /// at damage, which only the [`Stitcher`] can judge, as it knows what came before.
    fn fill<T: Output>(
        &self,
        segment: &Arc<Segment>,
        progress: &mut Progress,
        is_guess: bool,
        scratch: &mut Scratch,
        output: &mut T,
        visit: &impl Fn(&C, &mut T, Event<'_>),
    ) {
        let Job { scan, context } = &*self.job;
        let mut visit = |event: Event<'_>| {
            visit(context, output, event);
            stop_if(output.size() >= FULL_OUTPUT)
        };
        let (map, start) = (
            segment.bytes_or_empty(FileKind::Log),
            progress.place.position,
        );
        map.prefault(start..self.positions.end);
        let until = Until {
            position: self.positions.end,
            damage: is_guess,
        };
        let _ = scan.advance(segment, progress, until, scratch, &mut visit);
        map.release(start..progress.place.position);
        output.seal();
    }
}

/// Joins the chunks in order, and reads again those whose worker guessed the wrong start.
struct Stitcher<'v, V> {
    progress: Option<Progress>,
    scratch: Option<Scratch>,
    visit: &'v V,
}

impl<V> Stitcher<'_, V> {
    /// Emits all of `chunk`, and returns the size of its output.
    fn emit_chunk<C, T: Output, E>(
        &mut self,
        chunk: &Chunk<'_, C>,
        ahead: &mut ReadAhead<T>,
        emit: &mut impl FnMut(&C, Piece<'_, T>) -> Result<(), E>,
    ) -> Result<usize, E>
    where
        V: Fn(&C, &mut T, Event<'_>),
    {
        let (output, mut produced) = (&mut ahead.output, 0);
        let mut send = |output: &mut T, bytes: usize| {
            produced += output.size();
            let (segment, bytes) = (chunk.segment, bytes as u64);
            emit(
                &chunk.job.context,
                Piece {
                    output,
                    segment,
                    bytes,
                },
            )?;
            output.reset();
            Ok(())
        };
        let (Some(segment), Some(mut at)) = (chunk.segment, chunk.start.or(self.progress)) else {
            if let Some(gap) = chunk.job.scan.gap_of_empty_folder() {
                (self.visit)(&chunk.job.context, output, Event::Gap(gap));
                output.seal();
            }
            return send(output, 0).map(|()| 0);
        };
        match ahead.span {
            Some((start, end)) if start == at => {
                send(output, end.place.position - at.place.position)?;
                at = end;
            }
            _ => output.reset(),
        }
        while !at.is_done() && at.last_step < chunk.positions.end {
            let scratch = self.scratch.get_or_insert_with(|| chunk.job.scan.scratch());
            let from = at.place.position;
            chunk.fill(segment, &mut at, false, scratch, output, self.visit);
            send(output, at.place.position - from)?;
        }
        self.progress = Some(at);
        Ok(produced)
    }
}
