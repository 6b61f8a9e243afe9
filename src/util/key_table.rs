//! Keys as 128-bit hashes in a table of bounded size. Keys that do not fit wait for another pass.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use hashbrown::HashTable;
use indicatif::ProgressBar;
use twox_hash::XxHash3_128;

/// A hash and its state take 32 bytes, and the index up to 12 more.
const BYTES_PER_KEY: usize = 48;
const FEWEST_KEYS: usize = 16;
/// The number of values that half a hash can take.
const ALL_HASHES: u128 = 1 << 64;

/// New in each run, so that no log can be written to collide.
static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash {
    /// Decides the pass.
    high: u64,
    /// Decides the place in the table.
    low: u64,
}

impl Hash {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        let hash = XxHash3_128::oneshot_with_seed(*SEED, bytes);
        Self {
            high: (hash >> 64) as u64,
            low: hash as u64,
        }
    }

    pub fn words(self) -> [u64; 2] {
        [self.high, self.low]
    }
}

/// The range of key hashes that one pass deals with.
#[derive(Clone, Copy)]
pub struct Share {
    first: u64,
    last: u64,
}

impl Share {
    pub const ALL: Self = Self {
        first: 0,
        last: u64::MAX,
    };

    /// A record with no key belongs to the first pass.
    #[inline]
    pub fn covers(self, key: Option<Hash>) -> bool {
        (self.first..=self.last).contains(&key.map_or(0, |key| key.high))
    }
}

/// The share has more keys than the table has room for.
pub struct Full;

/// A state `V` for each key of one pass. The entries are stored apart from the hash index, so that
/// an empty slot of the index costs 5 bytes and not 33.
pub struct KeyTable<V> {
    entries: Vec<(Hash, V)>,
    index: HashTable<u32>,
    room: usize,
    share: Share,
}

impl<V: Default> KeyTable<V> {
    fn new(room: usize, share: Share) -> Self {
        const { assert!(size_of::<(Hash, V)>() <= 32) };
        Self {
            entries: Vec::new(),
            index: HashTable::new(),
            room,
            share,
        }
    }

    pub fn share(&self) -> Share {
        self.share
    }

    /// The state of `key`, which starts as the default.
    #[inline]
    pub fn state(&mut self, key: Hash) -> Result<&mut V, Full> {
        let is_key = |&slot: &u32| self.entries[slot as usize].0 == key;
        let slot = match self.index.find(key.low, is_key) {
            Some(&slot) => slot as usize,
            None => self.add(key)?,
        };
        Ok(&mut self.entries[slot].1)
    }

    /// Sets the state of `key`, if the share covers it. A full table leaves half of its share to a
    /// later pass, so this suits only a pass whose whole result is in the table.
    #[inline]
    pub fn set(&mut self, key: Hash, state: V) {
        while self.share.covers(Some(key)) {
            match self.state(key) {
                Ok(slot) => return *slot = state,
                Err(Full) => self.halve_share(),
            }
        }
    }

    pub fn remove(&mut self, key: Hash) {
        let is_key = |&slot: &u32| self.entries[slot as usize].0 == key;
        let Ok(found) = self.index.find_entry(key.low, is_key) else {
            return;
        };
        let (slot, _) = found.remove();
        self.entries.swap_remove(slot as usize);
        if let Some((moved, _)) = self.entries.get(slot as usize) {
            let last = self.entries.len() as u32;
            let place = self.index.find_mut(moved.low, |&slot| slot == last);
            *place.expect("every entry is in the index") = slot;
        }
    }

    #[cold]
    fn halve_share(&mut self) {
        self.share.last = self.share.first.midpoint(self.share.last);
        self.entries.retain(|(key, _)| key.high <= self.share.last);
        self.grow();
    }

    pub fn states(&self) -> impl ExactSizeIterator<Item = &V> {
        self.entries.iter().map(|(_, state)| state)
    }

    fn add(&mut self, key: Hash) -> Result<usize, Full> {
        let slot = self.entries.len();
        if slot == self.room {
            return Err(Full);
        }
        if slot == self.index.capacity() {
            self.grow();
        }
        self.entries.push((key, V::default()));
        self.add_to_index(slot);
        Ok(slot)
    }

    /// Builds the index anew, so that two never exist at once.
    #[cold]
    fn grow(&mut self) {
        let count = self.entries.len();
        self.index = HashTable::new();
        self.index = HashTable::with_capacity((2 * count).max(FEWEST_KEYS));
        self.entries
            .reserve_exact(self.index.capacity().min(self.room) - count);
        (0..count).for_each(|slot| self.add_to_index(slot));
    }

    #[inline]
    fn add_to_index(&mut self, slot: usize) {
        let place = |&slot: &u32| self.entries[slot as usize].0.low;
        self.index
            .insert_unique(place(&(slot as u32)), slot as u32, place);
    }
}

/// The memory that a key table may take, in bytes, and the bar that counts the bytes read.
pub struct Work {
    pub memory: usize,
    pub progress: ProgressBar,
}

impl Work {
    /// Room for `keys` keys in each pass, and no progress bar.
    pub fn for_keys(keys: usize) -> Self {
        Self {
            memory: keys * BYTES_PER_KEY,
            progress: ProgressBar::hidden(),
        }
    }

    /// Runs `pass` on one share of the keys after another. What a pass did to `total` before its
    /// table filled is undone, and it runs again on fewer keys.
    pub fn in_passes<V: Default, T: Clone>(
        &self,
        mut total: T,
        mut pass: impl FnMut(&mut KeyTable<V>, &mut T) -> Result<(), Full>,
    ) -> T {
        let room = (self.memory / BYTES_PER_KEY).clamp(FEWEST_KEYS, u32::MAX as usize);
        let (mut first, mut width) = (0, ALL_HASHES);
        loop {
            let share = Share {
                first: first as u64,
                last: ((first + width).min(ALL_HASHES) - 1) as u64,
            };
            let (mut table, mut attempt) = (KeyTable::new(room, share), total.clone());
            let position = self.progress.position();
            let outcome = pass(&mut table, &mut attempt);
            let end = u128::from(table.share.last) + 1;
            width = match outcome {
                Ok(()) if end == ALL_HASHES => return attempt,
                Ok(()) => {
                    // Hashes are spread evenly, so this pass tells how many will nearly fill the next.
                    let fitting = (end - first) * (room - room / 8) as u128
                        / (table.entries.len() as u128 + 1);
                    (total, first) = (attempt, end);
                    fitting.max(1)
                }
                Err(Full) => (end - first).div_ceil(4),
            };
            self.progress
                .inc_length(self.progress.position() - position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_in_one_pass_and_no_pass_is_over_the_budget() {
        let work = Work::for_keys(1000);
        let mut attempts = 0;
        let seen = work.in_passes(Vec::new(), |table: &mut KeyTable<[u64; 2]>, seen| {
            attempts += 1;
            for number in (0..20_000u64).chain(0..20_000) {
                let key = Hash::of(&number.to_le_bytes());
                if table.share().covers(Some(key)) {
                    let state = table.state(key)?;
                    *state = [number, state[1] + 1];
                }
            }
            assert!(table.entries.capacity() * 32 + table.index.allocation_size() <= work.memory);
            seen.extend(table.states().copied());
            Ok(())
        });
        let mut seen: Vec<_> = seen;
        seen.sort_unstable();
        assert!(seen.into_iter().eq((0..20_000).map(|number| [number, 2])));
        assert!((20..45).contains(&attempts), "{attempts}");
    }

    #[test]
    fn set_and_remove_lose_no_key_when_the_table_fills() {
        let key = |number: u64| Hash::of(&number.to_le_bytes());
        let mut kept = Work::for_keys(1000).in_passes(Vec::<u64>::new(), |table, kept| {
            for number in 0..20_000 {
                table.set(key(number), number);
                table.remove(key(number / 2));
            }
            kept.extend(table.states());
            Ok(())
        });
        kept.sort_unstable();
        assert!(kept.into_iter().eq(10_000..20_000));
    }
}
