//! Threads for slow requests, which would otherwise use up the few that read from the kernel.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

/// How long an idle thread waits for another job.
const LINGER: Duration = Duration::from_secs(5);

type Job = Box<dyn FnOnce() + Send>;

/// As many threads as there are slow requests. Each stands for a reader who is waiting.
pub struct Pool(Sender<Job>, Receiver<Job>);

impl Pool {
    pub fn new() -> Self {
        // With no room in the channel, a job is sent only to a thread that is idle.
        let (sender, receiver) = bounded(0);
        Self(sender, receiver)
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let Err(refused) = self.0.try_send(Box::new(job)) else {
            return;
        };
        let (job, jobs) = (refused.into_inner(), self.1.clone());
        // If no thread can be had the job is dropped, and its reply then answers EIO.
        let _ = thread::Builder::new().spawn(move || {
            job();
            while let Ok(job) = jobs.recv_timeout(LINGER) {
                job();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[test]
    fn no_job_waits_for_another() {
        let (pool, all_started) = (Pool::new(), Arc::new(Barrier::new(40)));
        let (done, finished) = bounded(40);
        for _ in 0..40 {
            let (all_started, done) = (Arc::clone(&all_started), done.clone());
            pool.run(move || done.send(all_started.wait()).unwrap());
        }
        assert!((0..40).all(|_| finished.recv_timeout(Duration::from_secs(60)).is_ok()));
    }
}
