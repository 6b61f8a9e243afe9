//! Runs jobs on every core, and hands back their results in the order of submission.

use std::collections::VecDeque;
use std::num::NonZero;
use std::{iter, thread};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

/// With more workers than this, the one thread that takes the results is the bottleneck.
const MAX_WORKERS: usize = 16;
/// A worker waits once this many results of its job are untaken, which bounds memory.
const MAX_UNTAKEN_RESULTS: usize = 4;

/// Sends a result before the job is finished. Returns false once nobody wants the job's results.
pub type SendEarly<'a, T> = &'a mut dyn FnMut(T) -> bool;

struct Reply<T> {
    result: T,
    is_last: bool,
}

/// Worker threads that turn each job `J` into one or more results `T`.
pub struct OrderedPool<'a, J, T> {
    queue: Sender<(J, Sender<Reply<T>>)>,
    /// The reply channel of each job whose results are not yet taken, oldest first.
    pending: VecDeque<Receiver<Reply<T>>>,
    /// Returns whether the system gave it a thread.
    spawn_worker: &'a dyn Fn() -> bool,
    work_here: &'a dyn Fn(J, Sender<Reply<T>>),
    started: usize,
    workers: usize,
}

/// Lends a pool to `drive`, and joins its threads afterwards.
///
/// Each thread calls `new_worker` once. A worker returns its job's last result. It may send others
/// before that, so that memory stays bounded however far a job inflates.
pub fn with_pool<J: Send, T: Send, R, W: FnMut(J, SendEarly<'_, T>) -> T>(
    new_worker: impl Fn() -> W + Sync,
    drive: impl FnOnce(OrderedPool<'_, J, T>) -> R,
) -> R {
    let (queue, jobs) = unbounded::<(J, Sender<Reply<T>>)>();
    let answer = |work: &mut W, job, replies: Sender<_>| {
        let send = |result, is_last| replies.send(Reply { result, is_last }).is_ok();
        send(work(job, &mut |result| send(result, false)), true)
    };
    let serve = || {
        let mut work = new_worker();
        jobs.iter()
            .all(|(job, replies)| answer(&mut work, job, replies))
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        drive(OrderedPool {
            queue,
            pending: VecDeque::new(),
            spawn_worker: &|| thread::Builder::new().spawn_scoped(scope, serve).is_ok(),
            work_here: &|job, replies| _ = answer(&mut new_worker(), job, replies),
            started: 0,
            workers: cores.min(MAX_WORKERS),
        })
    })
}

/// Applies `work` to each item on every core, and keeps the order.
pub fn map_all<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    /// Enough that one slow item holds up few others, and few enough to cost nothing.
    const JOBS: usize = 256;
    let work = &work;
    let new_worker = || |job: &[I], _: SendEarly<'_, Vec<T>>| Vec::from_iter(job.iter().map(work));
    with_pool(new_worker, |mut pool| {
        let jobs = items.chunks(items.len().div_ceil(JOBS).max(1));
        jobs.for_each(|job| pool.submit(job));
        iter::from_fn(|| pool.take_oldest()?.next())
            .flatten()
            .collect()
    })
}

impl<J, T> OrderedPool<'_, J, T> {
    /// How many threads the pool may start.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Whether enough jobs are pending to keep every worker busy.
    pub fn is_full(&self) -> bool {
        self.pending.len() >= 2 * self.workers
    }

    /// Threads start as jobs arrive, so a small input pays for few. With none to be had, as under
    /// a container's limit on processes, the job is done at once.
    pub fn submit(&mut self, job: J) {
        if self.started < self.workers {
            match (self.spawn_worker)() {
                true => self.started += 1,
                false => self.workers = self.started.max(1),
            }
        }
        if self.started == 0 {
            let (replies, results) = unbounded();
            (self.work_here)(job, replies);
            return self.pending.push_back(results);
        }
        let (replies, results) = bounded(MAX_UNTAKEN_RESULTS);
        // This cannot fail: the receiving end outlives the pool.
        let _ = self.queue.send((job, replies));
        self.pending.push_back(results);
    }

    /// The results of the oldest pending job. Take them all, or else drop the pool.
    pub fn take_oldest(&mut self) -> Option<impl Iterator<Item = T> + use<J, T>> {
        let mut results = Some(self.pending.pop_front()?);
        Some(iter::from_fn(move || {
            let reply = results.as_ref()?.recv().expect("a worker panicked");
            results.take_if(|_| reply.is_last);
            Some(reply.result)
        }))
    }
}
