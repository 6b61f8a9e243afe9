//! Formats a file's parts on every core, and hands back the text in order.

use std::num::NonZero;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

const MOST_WORKERS: usize = 16;
/// How many jobs, and how many results, may wait for each worker.
const AHEAD: usize = 2;

/// Deals `jobs` out in turn, and passes the results to `emit` in the same order, until it fails.
///
/// Each thread calls `new_worker` once. A worker may give several results for one job, so that
/// memory stays bounded however far a job inflates, and should stop when giving returns false.
pub fn run_in_order<J: Send, T: Send, E, W: FnMut(J, &mut dyn FnMut(T) -> bool)>(
    mut jobs: impl Iterator<Item = J>,
    new_worker: impl Fn() -> W + Sync,
    mut emit: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let workers = thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(MOST_WORKERS);
    thread::scope(|scope| {
        // `None` ends a job's results.
        let mut lanes: Vec<(Sender<J>, Receiver<Option<T>>)> = Vec::new();
        let (mut dealt, mut done) = (0, 0);
        loop {
            while dealt < done + workers * AHEAD
                && let Some(job) = jobs.next()
            {
                if lanes.len() < workers {
                    let ((queue, queued), (reply, results)) = (bounded(AHEAD), bounded(2 * AHEAD));
                    lanes.push((queue, results));
                    let new_worker = &new_worker;
                    scope.spawn(move || {
                        let mut work = new_worker();
                        queued.iter().try_for_each(|job| {
                            work(job, &mut |result| reply.send(Some(result)).is_ok());
                            reply.send(None).ok()
                        })
                    });
                }
                assert!(
                    lanes[dealt % workers].0.send(job).is_ok(),
                    "a worker panicked"
                );
                dealt += 1;
            }
            if done == dealt {
                return Ok(());
            }
            while let Some(result) = lanes[done % workers].1.recv().expect("a worker panicked") {
                emit(result)?;
            }
            done += 1;
        }
    })
}
