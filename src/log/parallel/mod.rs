//! Runs scans on every core, inside one segment too, and keeps their order.
//!
//! A segment is cut into chunks at arbitrary bytes. A worker guesses where the scan would stand at
//! its chunk's start, and goes on from there. Its output is used only if the chunk before ended
//! exactly there; otherwise the chunk is read again. So the result is that of one thread, always.

mod plan;

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::scan::{Progress, Scratch, Until, stop_if};
use super::{Event, FileKind, Scan, Segment};
use plan::{Chunk, Job, Plan};

/// Beyond this the caller's thread, which takes the outputs in order, is the limit.
const MOST_WORKERS: usize = 16;
/// A worker stops at this much, however far its chunk inflates.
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
    /// `None` in the empty piece that ends each scan.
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
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let workers = cores.min(MOST_WORKERS);
    let (queue, tasks) = unbounded::<Task<'a, C, T>>();
    thread::scope(|scope| {
        let queue = queue;
        let mut plan = Plan::new(scans.into_iter());
        let mut reader = Reader {
            progress: None,
            scratch: None,
            visit: &visit,
        };
        let (mut waiting, mut spare) = (VecDeque::new(), Vec::new());
        let (mut taken, mut started) = (0, 0);
        loop {
            // The window opens as chunks are taken, and the first is read on this thread.
            while waiting.len() <= (2 * workers + 1).min(taken)
                && let Some(chunk) = plan.next()
            {
                let shared = taken > 0 && workers > 1 && chunk.segment.is_some();
                if shared && started < workers {
                    scope.spawn(|| work(&tasks, &visit));
                    started += 1;
                }
                let result =
                    shared.then(|| submit(&queue, &chunk, spare.pop().unwrap_or_default()));
                waiting.push_back((chunk, result));
            }
            let Some((chunk, result)) = waiting.pop_front() else {
                return Ok(());
            };
            let result = result.map(|result| result.recv().expect("a worker panicked"));
            let mut result =
                result.unwrap_or_else(|| Guessed::none(spare.pop().unwrap_or_default()));
            let produced = reader.take(&chunk, &mut result, &mut emit)?;
            plan.learn(&chunk, produced, reader.progress);
            spare.push(result.output);
            taken += 1;
        }
    })
}

impl<C> Chunk<'_, C> {
    /// Reads on from `progress`, until the chunk ends or `output` is full. After a guess, damage is
    /// left to the thread that knows the true course.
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
        let (map, start) = (segment.hint(FileKind::Log), progress.place.position);
        map.prefault(start..self.positions.end);
        let until = Until {
            position: self.positions.end,
            doubt: is_guess,
        };
        let _ = scan.advance(segment, progress, until, scratch, &mut visit);
        map.release(start..progress.place.position);
        output.seal();
    }
}

struct Task<'a, C, T> {
    chunk: Chunk<'a, C>,
    output: T,
    reply: Sender<Guessed<T>>,
}

/// A worker's output, with where it began and ended.
struct Guessed<T> {
    output: T,
    span: Option<(Progress, Progress)>,
}

impl<T> Guessed<T> {
    fn none(output: T) -> Self {
        Self { output, span: None }
    }
}

fn submit<'a, C, T>(
    queue: &Sender<Task<'a, C, T>>,
    chunk: &Chunk<'a, C>,
    output: T,
) -> Receiver<Guessed<T>> {
    let (reply, result) = bounded(1);
    let chunk = Chunk {
        job: Arc::clone(&chunk.job),
        positions: chunk.positions.clone(),
        ..*chunk
    };
    // The receiving end outlives every call.
    let _ = queue.send(Task {
        chunk,
        output,
        reply,
    });
    result
}

fn work<C, T: Output>(tasks: &Receiver<Task<'_, C, T>>, visit: &impl Fn(&C, &mut T, Event<'_>)) {
    let mut scratch = None;
    for Task {
        chunk,
        mut output,
        reply,
    } in tasks
    {
        let scan = &chunk.job.scan;
        let scratch = scratch.get_or_insert_with(|| scan.scratch());
        let span = chunk.segment.and_then(|segment| {
            let start = chunk
                .start
                .or_else(|| scan.guess(segment, chunk.positions.clone(), scratch))?;
            let mut end = start;
            let is_guess = chunk.start.is_none();
            chunk.fill(segment, &mut end, is_guess, scratch, &mut output, visit);
            Some((start, end))
        });
        if reply.send(Guessed { output, span }).is_err() {
            return;
        }
    }
}

/// Follows the true course of the scan through the chunks.
struct Reader<'v, V> {
    progress: Option<Progress>,
    scratch: Option<Scratch>,
    visit: &'v V,
}

impl<V> Reader<'_, V> {
    /// Emits all of `chunk`, and returns the size of its output.
    fn take<C, T: Output, E>(
        &mut self,
        chunk: &Chunk<'_, C>,
        guessed: &mut Guessed<T>,
        emit: &mut impl FnMut(&C, Piece<'_, T>) -> Result<(), E>,
    ) -> Result<usize, E>
    where
        V: Fn(&C, &mut T, Event<'_>),
    {
        let (output, mut produced) = (&mut guessed.output, 0);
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
            return send(output, 0).map(|()| 0);
        };
        match guessed.span {
            Some((start, end)) if start == at => {
                send(output, end.place.position - at.place.position)?;
                at = end;
            }
            _ => output.reset(),
        }
        while !at.done && at.last_step < chunk.positions.end {
            let scratch = self.scratch.get_or_insert_with(|| chunk.job.scan.scratch());
            let from = at.place.position;
            chunk.fill(segment, &mut at, false, scratch, output, self.visit);
            send(output, at.place.position - from)?;
        }
        self.progress = Some(at);
        Ok(produced)
    }
}
