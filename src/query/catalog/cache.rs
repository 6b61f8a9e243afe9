//! The two kinds of bounded cache. Unlike `quick_cache`, both keep their newest item whatever its
//! size: one that was refused would be built again for every request.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};

/// What an entry costs beside its value.
const OVERHEAD: usize = 128;

pub trait HeapSize {
    fn heap_size(&self) -> usize;
}

/// A cached value, and the end (exclusive) of the offsets that it covers.
pub type Cached<T> = (Arc<T>, i64);

/// Values that each cover a range of one view's offsets. The oldest are evicted first.
pub struct RangeCache<T> {
    capacity: usize,
    ranges: RwLock<Ranges<T>>,
}

struct Ranges<T> {
    /// From the view's id and the range's last offset, to its first and the value.
    by_end: BTreeMap<(u64, i64), (i64, Arc<T>)>,
    by_age: VecDeque<(u64, i64)>,
    bytes: usize,
}

impl<T: HeapSize> RangeCache<T> {
    pub fn new(capacity: usize) -> Self {
        let ranges = RwLock::new(Ranges {
            by_end: BTreeMap::new(),
            by_age: VecDeque::new(),
            bytes: 0,
        });
        Self { capacity, ranges }
    }

    pub fn get(&self, view: u64, offset: i64) -> Option<Cached<T>> {
        let ranges = self.ranges.read();
        let (&(id, last), (first, value)) = ranges.by_end.range((view, offset)..).next()?;
        (id == view && *first <= offset).then(|| (Arc::clone(value), last + 1))
    }

    /// `offsets` must not be empty.
    pub fn insert(&self, view: u64, offsets: Range<i64>, value: T) -> Cached<T> {
        let (key, value) = ((view, offsets.end - 1), Arc::new(value));
        let ranges = &mut *self.ranges.write();
        ranges.bytes += Self::cost(&value);
        match ranges
            .by_end
            .insert(key, (offsets.start, Arc::clone(&value)))
        {
            Some((_, replaced)) => ranges.bytes -= Self::cost(&replaced),
            None => ranges.by_age.push_back(key),
        }
        while ranges.bytes > self.capacity && ranges.by_age.len() > 1 {
            let oldest = ranges.by_age.pop_front();
            let evicted = oldest.and_then(|key| ranges.by_end.remove(&key));
            ranges.bytes -= evicted.map_or(0, |(_, value)| Self::cost(&value));
        }
        (value, offsets.end)
    }

    fn cost(value: &T) -> usize {
        OVERHEAD + size_of::<T>() + value.heap_size()
    }
}

/// Values that take a scan to build. Readers who want the same one share the scan.
pub struct ScanCache<K, T> {
    capacity: usize,
    /// A value used this lately stays, so that two readers of large ones do not evict each other's.
    grace: Duration,
    slots: Mutex<HashMap<K, Slot<T>>>,
}

struct Slot<T> {
    /// Locked while the value is being built.
    value: Arc<Mutex<Option<Arc<T>>>>,
    /// In bytes; 0 until the value is built.
    cost: usize,
    used: Instant,
}

impl<K: Copy + Eq + Hash, T: HeapSize> ScanCache<K, T> {
    /// Keeps the entries few enough to sort after each scan.
    const LEAST_COST: usize = 4096;

    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            grace: Duration::from_secs(1),
            slots: Mutex::default(),
        }
    }

    /// `None` while the value is still being built.
    pub fn get(&self, key: K) -> Option<Arc<T>> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(&key).filter(|slot| slot.cost > 0)?;
        slot.used = Instant::now();
        slot.value.lock().clone()
    }

    /// A failure is not kept, so the next caller builds again.
    pub fn get_or_build<E>(
        &self,
        key: K,
        build: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let shared = {
            let (mut slots, used) = (self.slots.lock(), Instant::now());
            let slot = slots.entry(key).or_insert_with(|| Slot {
                value: Arc::default(),
                cost: 0,
                used,
            });
            slot.used = used;
            Arc::clone(&slot.value)
        };
        let mut value = shared.lock();
        if let Some(built) = &*value {
            return Ok(Arc::clone(built));
        }
        let built = build().map(|built| Arc::clone(value.insert(Arc::new(built))));
        drop(value);
        match &built {
            Ok(built) => self.admit(key, shared, built.heap_size().max(Self::LEAST_COST)),
            Err(_) => _ = self.slots.lock().remove(&key),
        }
        built
    }

    fn admit(&self, key: K, value: Arc<Mutex<Option<Arc<T>>>>, cost: usize) {
        let (mut slots, used) = (self.slots.lock(), Instant::now());
        slots.insert(key, Slot { value, cost, used });
        let mut total: usize = slots.values().map(|slot| slot.cost).sum();
        if total <= self.capacity {
            return;
        }
        let idle = slots
            .iter()
            .filter(|(_, slot)| slot.cost > 0 && used - slot.used > self.grace);
        let mut idle = Vec::from_iter(idle.map(|(&key, slot)| (slot.used, key)));
        idle.sort_unstable_by_key(|&(used, _)| used);
        for (_, key) in idle {
            if total > self.capacity {
                total -= slots.remove(&key).map_or(0, |slot| slot.cost);
            }
        }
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
    fn the_newest_scan_is_kept_whatever_its_size() {
        let mut cache = ScanCache::new(10_000);
        cache.grace = Duration::ZERO;
        let kept_after = |key, size| {
            cache
                .get_or_build(key, || Ok::<_, ()>(vec![0u8; size]))
                .unwrap();
            Vec::from_iter((0..5).filter(|&key| cache.get(key).is_some()))
        };
        assert_eq!(kept_after(0, 50_000), [0]);
        assert_eq!(kept_after(1, 5000), [1]);
        assert_eq!(kept_after(2, 5000), [1, 2]);
        assert_eq!(kept_after(3, 5000), [2, 3]);
        assert_eq!(kept_after(4, 50_000), [4]);
    }

    #[test]
    fn scans_in_use_stay_and_a_failed_one_is_tried_again() {
        let mut cache = ScanCache::new(10_000);
        cache.grace = Duration::MAX;
        assert!(cache.get_or_build(0, || Err(())).is_err());
        for key in [0, 1] {
            cache
                .get_or_build(key, || Ok::<_, ()>(vec![key; 50_000]))
                .unwrap();
        }
        let again = cache.get_or_build::<()>(0, || unreachable!("it was evicted"));
        assert_eq!((again.unwrap()[0], cache.get(1).unwrap()[0]), (0u8, 1));
    }
}
