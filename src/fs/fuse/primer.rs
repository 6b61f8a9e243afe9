//! Spares a reader of whole folders, such as `grep -r`, its round trips to the mount.
//!
//! A listing carries each record's attributes, so no lookup follows. Once a reader has opened a few
//! listed records in order, the next ones are put into the kernel's page cache, so no read follows.

use std::ops::{ControlFlow, Range};

use fuser::{INodeNo, Notifier};
use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::fs::error::Result;
use crate::fs::node::{Node, Role};
use crate::fs::tree::Tree;

/// The window of records doubles with each read in order, and is primed from this size on.
const LEAST_WINDOW: usize = 4;
const MOST_WINDOW: usize = 1024;
const MOST_WINDOW_BYTES: u64 = 4 << 20;
/// A read is in order if it skips fewer offsets than this, as compaction and markers make it do.
const NEAR: i64 = 64;

#[derive(Default)]
pub struct Primer {
    /// Set while the mount answers requests.
    notifier: RwLock<Option<Notifier>>,
    /// By the id of the folder's owner.
    folders: Mutex<HashMap<u64, Reading>>,
}

/// How a folder of records is being read.
#[derive(Default)]
struct Reading {
    /// The kernel knows the records before this offset from a listing.
    listed_end: i64,
    /// The thread that read last, and the offset that it should want next.
    reader: u32,
    next: i64,
    window: usize,
}

/// At most `count` records of `offsets` are to be primed.
pub struct Window {
    offsets: Range<i64>,
    count: usize,
}

impl Primer {
    pub fn start(&self, notifier: Notifier) {
        *self.notifier.write() = Some(notifier);
    }

    /// Waits for the stores that are under way. One that waited for a read which nobody is left to
    /// answer would keep the process from ending.
    pub fn stop(&self) {
        *self.notifier.write() = None;
    }

    pub fn note_listed(&self, record: &Node) {
        let mut folders = self.folders.lock();
        let end = &mut folders.entry(record.owner.id).or_default().listed_end;
        *end = record.offset.saturating_add(1).max(*end);
    }

    /// Notes that the thread `reader` starts to read `record`, and returns what to prime.
    pub fn note_read(&self, record: &Node, reader: u32) -> Option<Window> {
        let mut folders = self.folders.lock();
        folders
            .get_mut(&record.owner.id)?
            .step(record.offset, reader)
    }

    /// The kernel makes a store wait for any unanswered read of the same file. So this must not run on
    /// a thread that takes requests, and it runs before the read of `record` is answered, while that
    /// reader can ask for no other file. Only later offsets are stored, so no two primers wait for each other.
    pub fn prime(&self, tree: &Tree, record: &Node, window: Window) {
        let (mut count, mut bytes) = (0, 0);
        let mut prime = |offset| {
            if count == window.count || bytes >= MOST_WINDOW_BYTES || offset >= window.offsets.end {
                return ControlFlow::Break(offset);
            }
            // A lost record is left out, and so gives its error when it is read.
            bytes += self
                .store(tree, &record.with(Role::Value, offset))
                .unwrap_or(0);
            count += 1;
            ControlFlow::Continue(())
        };
        let stop = tree.with_view(&record.owner, |view| {
            let (offsets, start) = (&tree.catalog.offsets, window.offsets.start);
            Ok(offsets.runs(view, start, |mut run| run.try_for_each(&mut prime))?)
        });
        if let Ok(Some(next)) = stop
            && let Some(reading) = self.folders.lock().get_mut(&record.owner.id)
        {
            reading.next = next;
        }
    }

    /// Returns the record's size.
    fn store(&self, tree: &Tree, record: &Node) -> Result<u64> {
        let (inode, file) = (tree.inodes.number_of(record)?, tree.content(record)?);
        // A `stop` that is waiting must not hold up a primer that another one waits for.
        let notifier = self.notifier.read_recursive();
        if let (Some(notifier), 1..=MOST_WINDOW_BYTES) = (&*notifier, file.size()) {
            // If the kernel refuses, it will ask for the bytes.
            let _ = notifier.store(INodeNo(inode), 0, &tree.read(&file, 0..file.size())?);
        }
        Ok(file.size())
    }
}

impl Reading {
    fn step(&mut self, offset: i64, reader: u32) -> Option<Window> {
        let is_in_order = reader == self.reader && (0..NEAR).contains(&(offset - self.next));
        self.window = match is_in_order {
            true => (2 * self.window).clamp(1, MOST_WINDOW),
            false => 0,
        };
        (self.reader, self.next) = (reader, offset.saturating_add(1));
        let (offsets, count) = (self.next..self.listed_end, self.window);
        (count >= LEAST_WINDOW && !offsets.is_empty()).then_some(Window { offsets, count })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(reads: impl IntoIterator<Item = (i64, u32)>) -> Vec<usize> {
        let mut reading = Reading {
            listed_end: 10_000,
            ..Reading::default()
        };
        let step = |(offset, reader)| reading.step(offset, reader).map_or(0, |it| it.count);
        reads.into_iter().map(step).collect()
    }

    #[test]
    fn only_one_reader_who_follows_the_listing_is_primed() {
        assert_eq!(windows((0..6).map(|n| (n, 7))), [0, 0, 0, 4, 8, 16]);
        assert_eq!(windows((0..20).map(|n| (n, 7)))[19], MOST_WINDOW);
        assert_eq!(windows((0..6).map(|n| (n * 100, 7))), [0; 6]);
        assert_eq!(windows((0..6).map(|n| (9 - n, 7))), [0; 6]);
        assert_eq!(windows((0..6).map(|n| (n, 7 + n as u32 % 2))), [0; 6]);
        assert_eq!(windows((0..6).map(|n| (10_000 + n, 7))), [0; 6]);
    }
}
