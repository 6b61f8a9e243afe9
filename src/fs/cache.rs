//! The two kinds of bounded cache. Both admit an item of any size, as one that they refused
//! would be built again for every request.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::error::Result;

/// What an entry costs beside its value.
const OVERHEAD: usize = 128;

pub trait HeapSize {
    fn heap_size(&self) -> usize;
}

/// A value, and the offset at which the range that it stands for ends.
pub type Covering<T> = (Arc<T>, i64);

/// Values that each stand for a range of one view's offsets. The oldest go first.
pub struct RangeCache<T> {
    capacity: usize,
    held: RwLock<Held<T>>,
}

struct Held<T> {
    /// From the view's id and the range's last offset, to its first and the value.
    by_end: BTreeMap<(u64, i64), (i64, Arc<T>)>,
    by_age: VecDeque<(u64, i64)>,
    bytes: usize,
}

impl<T: HeapSize> RangeCache<T> {
    pub fn new(capacity: usize) -> Self {
        let held = RwLock::new(Held {
            by_end: BTreeMap::new(),
            by_age: VecDeque::new(),
            bytes: 0,
        });
        Self { capacity, held }
    }

    pub fn get(&self, view: u64, offset: i64) -> Option<Covering<T>> {
        let held = self.held.read();
        let (&(id, last), (first, value)) = held.by_end.range((view, offset)..).next()?;
        (id == view && *first <= offset).then(|| (Arc::clone(value), last + 1))
    }

    /// `offsets` must not be empty.
    pub fn insert(&self, view: u64, offsets: Range<i64>, value: T) -> Covering<T> {
        let (key, value) = ((view, offsets.end - 1), Arc::new(value));
        let held = &mut *self.held.write();
        held.bytes += Self::cost(&value);
        match held.by_end.insert(key, (offsets.start, Arc::clone(&value))) {
            Some((_, replaced)) => held.bytes -= Self::cost(&replaced),
            None => held.by_age.push_back(key),
        }
        while held.bytes > self.capacity && held.by_age.len() > 1 {
            let oldest = held.by_age.pop_front();
            let evicted = oldest.and_then(|key| held.by_end.remove(&key));
            held.bytes -= evicted.map_or(0, |(_, value)| Self::cost(&value));
        }
        (value, offsets.end)
    }

    fn cost(value: &T) -> usize {
        OVERHEAD + size_of::<T>() + value.heap_size()
    }
}

/// Values that take a scan to build. Readers who want the same one share the scan.
pub struct ScanCache<K, T>(Cache<K, Arc<T>, Capped>);

#[derive(Clone)]
struct Capped(u64);

impl<K, T: HeapSize> Weighter<K, Arc<T>> for Capped {
    fn weight(&self, _key: &K, value: &Arc<T>) -> u64 {
        ((OVERHEAD + value.heap_size()) as u64).min(self.0)
    }
}

impl<K: Clone + Eq + Hash, T: HeapSize> ScanCache<K, T> {
    pub fn new(capacity: u64) -> Self {
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(256)
            .weight_capacity(capacity)
            .build()
            .expect("both capacities are given");
        Self(Cache::with_options(
            options,
            Capped(capacity / 10 * 9),
            DefaultHashBuilder::default(),
            DefaultLifecycle::default(),
        ))
    }

    pub fn get(&self, key: &K) -> Option<Arc<T>> {
        self.0.get(key)
    }

    pub fn get_or_build(&self, key: &K, build: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.0.get_or_insert_with(key, || build().map(Arc::new))
    }
}

impl<T> HeapSize for Vec<T> {
    fn heap_size(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_answers_for_its_own_offsets_and_view() {
        let cache = RangeCache::new(1 << 20);
        cache.insert(1, 10..20, vec![1u8]);
        cache.insert(2, 0..5, vec![2u8]);
        let found = |view, offset| cache.get(view, offset).map(|(value, end)| (value[0], end));
        assert_eq!((found(1, 10), found(1, 19)), (Some((1, 20)), Some((1, 20))));
        assert_eq!(
            (found(1, 9), found(1, 20), found(0, 12)),
            (None, None, None)
        );
    }

    #[test]
    fn the_oldest_ranges_make_room() {
        let cache = RangeCache::new(10_000);
        for offset in 0..100 {
            cache.insert(0, offset..offset + 1, vec![0u8; 3000]);
        }
        let kept = (0..100).filter(|&offset| cache.get(0, offset).is_some());
        assert_eq!(Vec::from_iter(kept), [97, 98, 99]);
        cache.insert(0, 100..101, vec![0u8; 50_000]);
        assert!(cache.get(0, 100).is_some() && cache.get(0, 99).is_none());
    }

    #[test]
    fn a_scan_larger_than_its_cache_is_still_kept() {
        let cache = ScanCache::new(10_000);
        for key in 0..10 {
            let size = if key % 3 == 0 { 50_000 } else { 2000 };
            cache.get_or_build(&key, || Ok(vec![0u8; size])).unwrap();
            assert!(cache.get(&key).is_some(), "{key}");
        }
        assert!([0, 3, 6].iter().all(|key| cache.get(key).is_none()));
    }
}
