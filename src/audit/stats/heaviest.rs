//! Finds the keys or producers with the most bytes. The sums are exact until the table is full. From
//! then on the lighter half makes room, as in the Space-Saving algorithm, and each sum has a bound.

use std::cmp::Reverse;

use hashbrown::HashTable;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<T> {
    hash: u64,
    /// Counted since the entry was last taken into the table.
    pub bytes: u64,
    pub records: u64,
    /// The most bytes that it may have had before that.
    pub missed_bytes: u64,
    /// What came with its first record.
    pub item: T,
}

impl<T> Entry<T> {
    pub fn most_bytes(&self) -> u64 {
        self.bytes + self.missed_bytes
    }
}

pub(super) struct Heaviest<T> {
    entries: Vec<Entry<T>>,
    /// Places in `entries`, which makes the table that has to grow a small one.
    index: HashTable<u32>,
    room: usize,
    /// The most bytes that anything outside the table may have. `None` while nothing has left it.
    absent_bytes: Option<u64>,
}

impl<T: Copy + Ord> Heaviest<T> {
    pub fn new(room: usize) -> Self {
        Self {
            entries: Vec::new(),
            index: HashTable::new(),
            room,
            absent_bytes: None,
        }
    }

    #[inline]
    pub fn add(&mut self, hash: u64, bytes: u64, records: u64, item: T) -> &mut Entry<T> {
        let is_match = |&slot: &u32| self.entries[slot as usize].hash == hash;
        let slot = match self.index.find(hash, is_match) {
            Some(&slot) => slot as usize,
            None => self.insert(hash, item),
        };
        let entry = &mut self.entries[slot];
        entry.bytes += bytes;
        entry.records += records;
        entry
    }

    fn insert(&mut self, hash: u64, item: T) -> usize {
        if self.entries.len() >= self.room {
            self.drop_lighter_half();
        }
        self.entries.push(Entry {
            hash,
            bytes: 0,
            records: 0,
            missed_bytes: self.absent_bytes.unwrap_or(0),
            item,
        });
        let slot = self.entries.len() - 1;
        if self.index.len() == self.index.capacity() {
            // Built anew, since the entries are quicker to read in their own order.
            self.index = HashTable::with_capacity((4 * slot + 4).min(self.room));
            (0..slot).for_each(|slot| self.add_to_index(slot));
        }
        self.add_to_index(slot);
        slot
    }

    #[inline]
    fn add_to_index(&mut self, slot: usize) {
        let hash_of = |&slot: &u32| self.entries[slot as usize].hash;
        self.index
            .insert_unique(hash_of(&(slot as u32)), slot as u32, hash_of);
    }

    #[cold]
    fn drop_lighter_half(&mut self) {
        let half = self.entries.len() / 2;
        let heavy_first = |entry: &Entry<T>| (Reverse(entry.most_bytes()), entry.item);
        let (_, heaviest_dropped, _) = self.entries.select_nth_unstable_by_key(half, heavy_first);
        self.absent_bytes = self.absent_bytes.max(Some(heaviest_dropped.most_bytes()));
        self.entries.truncate(half);
        self.index.clear();
        (0..half).for_each(|slot| self.add_to_index(slot));
    }

    pub fn merge(&mut self, other: Self) {
        if self.entries.is_empty() {
            return *self = other;
        }
        // First as if `other` had none of these in its table. Its own entries then correct that.
        let absent = other.absent_bytes.unwrap_or(0);
        if other.absent_bytes.is_some() {
            self.entries
                .iter_mut()
                .for_each(|it| it.missed_bytes += absent);
            *self.absent_bytes.get_or_insert(0) += absent;
        }
        for theirs in other.entries {
            let ours = self.add(theirs.hash, theirs.bytes, theirs.records, theirs.item);
            ours.missed_bytes = ours.missed_bytes - absent + theirs.missed_bytes;
        }
    }

    /// How many different things were added, unless the table has been full.
    pub fn distinct(&self) -> Option<usize> {
        self.absent_bytes.is_none().then_some(self.entries.len())
    }

    /// Most bytes first.
    pub fn top(&self, count: usize) -> Vec<&Entry<T>> {
        let heavy_first = |entry: &&Entry<T>| (Reverse(entry.bytes), entry.item);
        let mut top = Vec::from_iter(&self.entries);
        if count < top.len() {
            top.select_nth_unstable_by_key(count, heavy_first);
            top.truncate(count);
        }
        top.sort_unstable_by_key(heavy_first);
        top
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::util::key_table::Hash;

    #[test]
    fn a_full_table_keeps_the_heavy_keys_and_brackets_their_sums() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut all, mut truth) = (Heaviest::new(64), HashMap::<u32, u64>::new());
            for _partition in 0..3 {
                let mut part = Heaviest::new(64);
                for step in 0..3000 {
                    // Key 0 is heavy throughout, and key 1 only once the table has long been full.
                    let key = match rng.u8(..10) {
                        0 | 1 => 0,
                        2..5 if step > 2000 => 1,
                        _ => rng.u32(2..2000),
                    };
                    let bytes = rng.u64(1..100);
                    *truth.entry(key).or_default() += bytes;
                    part.add(Hash::of(&key.to_be_bytes()).words()[0], bytes, 1, key);
                }
                all.merge(part);
            }
            assert_eq!(all.distinct(), None);
            assert_eq!(Vec::from_iter(all.top(2).iter().map(|it| it.item)), [0, 1]);
            for entry in all.top(64) {
                let bounds = entry.bytes..=entry.most_bytes();
                assert!(
                    bounds.contains(&truth.remove(&entry.item).unwrap()),
                    "{seed}"
                );
            }
            assert!(truth.into_values().max() <= all.absent_bytes, "{seed}");
        }
    }
}
