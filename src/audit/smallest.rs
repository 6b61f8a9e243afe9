//! Picks a report's examples so that they do not depend on the order in which keys are hashed.

/// Counts items, and keeps the `N` smallest in order.
#[derive(Clone, Debug, Default)]
pub struct Smallest<T, const N: usize> {
    pub count: u64,
    pub items: Vec<T>,
}

impl<T, const N: usize> Smallest<T, N> {
    #[inline]
    pub fn add<K: Ord>(&mut self, item: T, sort_key: impl Fn(&T) -> K) {
        self.count += 1;
        let key = sort_key(&item);
        let last = self.items.get(N - 1);
        if last.is_none_or(|last| key < sort_key(last)) {
            let index = self.items.partition_point(|kept| sort_key(kept) < key);
            self.items.insert(index, item);
            self.items.truncate(N);
        }
    }
}
