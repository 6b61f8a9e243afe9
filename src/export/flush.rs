//! Flushes finished files to disk in the background, many at a time.
//!
//! A flush is mostly waiting, and flushes that overlap share one commit of the file system's
//! journal. `syncfs` would also wait for all that a broker on the same disk has written.

use std::collections::VecDeque;
use std::io;
use std::panic::resume_unwind;
use std::thread::{self, JoinHandle};

use tempfile::NamedTempFile;

/// Each flush takes a thread and a file descriptor.
const MAX_AT_ONCE: usize = 64;

pub type Flushed = io::Result<NamedTempFile>;

/// Files on their way to disk, oldest first, each with the caller's `T`.
pub struct FlushQueue<T>(VecDeque<(T, JoinHandle<Flushed>)>);

impl<T> FlushQueue<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn start(&mut self, owner: T, file: NamedTempFile) -> io::Result<()> {
        let flush = move || file.as_file().sync_data().map(|()| file);
        self.0
            .push_back((owner, thread::Builder::new().spawn(flush)?));
        Ok(())
    }

    /// The oldest file, if it is on disk. Waits for it only to make room for another.
    pub fn ready(&mut self) -> Option<(T, Flushed)> {
        let (_, oldest) = self.0.front()?;
        (oldest.is_finished() || self.0.len() >= MAX_AT_ONCE).then(|| self.wait())?
    }

    /// The oldest file, once it is on disk.
    pub fn wait(&mut self) -> Option<(T, Flushed)> {
        let (owner, flush) = self.0.pop_front()?;
        let flushed = flush.join().unwrap_or_else(|panic| resume_unwind(panic));
        Some((owner, flushed))
    }
}

impl<T> Drop for FlushQueue<T> {
    /// Removes the drafts, which a thread cut short by the process's exit would leave.
    fn drop(&mut self) {
        while self.wait().is_some() {}
    }
}
