//! Which of another replica's batches may fill a gap.
//!
//! A batch is taken only if this replica once held it too: the two logs must share their history at
//! its offset, and this replica's cleaner must not have removed it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::checkpoint::LeaderEpochs;
use super::gap::Gap;
use super::judge::Compacted;
use super::local_log::Log;
use super::scan::{Batch, Depth, Event};
use crate::segment::{Header, LENGTH_AT, MAGIC_AT, MIN_LENGTH};
use crate::storage::Bytes;
use crate::util::Cursor;

/// A batch's offset, length, leader epoch, magic and CRC: enough to know it by.
const FINGERPRINT: usize = 21;
/// How much of a damaged stretch is searched for fingerprints.
const MOST_SEARCHED: usize = 16 << 20;

/// Another replica, which has no other topic id.
#[derive(Clone)]
pub struct Donor {
    pub log: Arc<Log>,
    /// False where either replica has none, as before Kafka 2.8.
    pub has_same_topic_id: bool,
}

/// One gap, and how far each donor can be believed about it.
pub(super) struct Repair {
    pub gap: Gap,
    pub trusts: Vec<(Arc<Log>, Trust)>,
    epochs: Arc<LeaderEpochs>,
    /// The file that has damaged bytes in the gap's place.
    file: Bytes,
    /// Those that still stand in the damaged bytes.
    fingerprints: OnceLock<HashSet<[u8; FINGERPRINT]>>,
}

#[derive(Clone, Copy)]
pub(super) struct Trust {
    history: History,
    /// Its batches fill the damaged bytes exactly, so what it lacks there, this replica lacked too.
    is_exact: bool,
    /// This replica's cleaner has removed nothing there that the donor's has kept.
    has_no_extra: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum History {
    /// Both have the same batch after the gap, and so the same log up to it.
    Same,
    /// The same for each batch whose leader epoch is the one that this replica lists for its offset.
    ByEpoch,
    Unproven,
}

impl Trust {
    /// Whether the offsets that the donor's cleaner has removed were absent here too.
    pub fn shares_gaps(&self) -> bool {
        self.is_exact && self.history == History::Same
    }
}

impl Repair {
    pub fn new(
        own: &Log,
        epochs: Arc<LeaderEpochs>,
        donors: &[Donor],
        gap: Gap,
        file: Bytes,
    ) -> Self {
        let next = own
            .first_batch(gap.offsets.end..i64::MAX)
            .map(|(_, next)| next);
        let is_never_cleaned =
            matches!(own.compacted(), Compacted::Never | Compacted::PresumablyNot);
        let is_uncleaned = is_never_cleaned || own.is_uncleaned_from(gap.offsets.start);
        let damaged = gap
            .damage
            .as_ref()
            .map(|it| &it.bytes)
            .filter(|_| !is_never_cleaned);
        let trusts = donors.iter().filter_map(|donor| {
            let (ours, theirs) = (
                own.checkpoints().first_dirty,
                donor.log.checkpoints().first_dirty,
            );
            let sizes = damaged.map(|bytes| (bytes, size_at(&donor.log, &gap.offsets)));
            // Only at a file's end can there have been more bytes than there are now.
            let is_too_large = sizes
                .is_some_and(|(bytes, (size, _))| size > bytes.len() && bytes.end < file.len());
            let trust = Trust {
                history: history(&epochs, donor, next.as_ref())?,
                is_exact: sizes
                    .is_some_and(|(bytes, (size, is_whole))| is_whole && size == bytes.len()),
                has_no_extra: !is_too_large && (is_uncleaned || (ours.is_some() && theirs >= ours)),
            };
            Some((Arc::clone(&donor.log), trust))
        });
        Self {
            trusts: trusts.collect(),
            gap,
            epochs,
            file,
            fingerprints: OnceLock::new(),
        }
    }

    /// Whether this replica held the donor's batch.
    pub fn was_here(&self, batch: &Batch<'_>, trust: Trust) -> bool {
        let (header, gap) = (batch.header, &self.gap.offsets);
        if header.base_offset < gap.start || header.next_offset() > gap.end {
            return false;
        }
        let is_same_history = match trust.history {
            History::Same => true,
            History::ByEpoch => {
                self.epochs.epoch_at(header.base_offset) == Some(header.leader_epoch)
            }
            History::Unproven => false,
        };
        // A batch that the donor's cleaner has thinned may lack records that were here.
        let is_same_content = trust.is_exact || (trust.has_no_extra && !header.shows_compaction());
        (is_same_history && is_same_content)
            || self.fingerprints().contains(&batch.bytes[..FINGERPRINT])
    }

    fn fingerprints(&self) -> &HashSet<[u8; FINGERPRINT]> {
        self.fingerprints.get_or_init(|| {
            let damaged = self
                .gap
                .damage
                .as_ref()
                .and_then(|it| self.file.get(it.bytes.clone()));
            let may_start_batch = |bytes: &&[u8; FINGERPRINT]| {
                bytes[MAGIC_AT] <= 2
                    && Cursor::at(&bytes[..], LENGTH_AT).i32() >= Some(MIN_LENGTH)
                    && Cursor::new(&bytes[..])
                        .i64()
                        .is_some_and(|it| self.gap.offsets.contains(&it))
            };
            let windows = damaged
                .unwrap_or_default()
                .array_windows()
                .take(MOST_SEARCHED);
            windows.filter(may_start_batch).copied().collect()
        })
    }
}

/// `next` is this replica's first batch after the gap. `None` if the donor contradicts it.
fn history(epochs: &LeaderEpochs, donor: &Donor, next: Option<&Header>) -> Option<History> {
    let by_epoch = match donor.has_same_topic_id && epochs.is_ascending() {
        true => History::ByEpoch,
        false => History::Unproven,
    };
    let Some(next) = next else {
        return Some(by_epoch);
    };
    let theirs = donor
        .log
        .first_batch(next.base_offset..next.base_offset + 1);
    // The cleaner keeps a batch's offsets and its producer, whichever records it takes.
    let identity = |it: &Header| {
        (
            it.base_offset,
            it.last_offset,
            it.producer_id,
            it.base_sequence,
        )
    };
    match theirs
        .map(|(_, theirs)| theirs)
        .filter(|theirs| theirs.leader_epoch == next.leader_epoch)
    {
        Some(theirs) if theirs == *next => Some(History::Same),
        Some(theirs) if identity(&theirs) != identity(next) => None,
        Some(theirs) if !theirs.shows_compaction() && !next.shows_compaction() => None,
        _ if epochs.epoch_at(next.base_offset) != Some(next.leader_epoch) => {
            Some(History::Unproven)
        }
        _ => Some(by_epoch),
    }
}

/// The size of a log's intact batches at `offsets`, and whether it has lost none there.
fn size_at(log: &Log, offsets: &Range<i64>) -> (usize, bool) {
    let (mut size, mut is_whole) = (0, true);
    log.scan(offsets.clone())
        .depth(Depth::Batches)
        .for_each(|event| match event {
            Event::Batch(batch) => size += batch.header.size,
            Event::Gap(gap) => is_whole &= gap.is_explained(),
        });
    (size, is_whole)
}
