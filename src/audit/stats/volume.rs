//! Records and bytes over time. Only intervals that have records are kept, so that one record dated
//! 1970 or 2099 does not squeeze all the others into one bar.

use std::collections::BTreeMap;
use std::iter::once;
use std::ops::Range;

use serde::Serialize;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// Each divides the next, so intervals can be widened as records arrive. Later ones are four times as long.
const INTERVALS: [i64; 15] = [
    1000,
    5000,
    15_000,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
    7 * DAY,
    28 * DAY,
    364 * DAY,
];
/// 1970-01-05, so that weeks start on a Monday.
const ORIGIN: i64 = 4 * DAY;
/// The interval is the shortest with which a chart needs no more bars than this.
const MOST_BARS: i64 = 40;
/// A chart draws a silence of this many intervals or more as one break, and counts it as this many bars.
const BREAK: i64 = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Volume {
    pub interval_ms: i64,
    /// The oldest and newest timestamps.
    pub min_timestamp: Option<i64>,
    pub max_timestamp: Option<i64>,
    /// Those that have records, oldest first.
    pub buckets: Vec<Bucket>,
    /// Records without a timestamp.
    pub undated_records: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Bucket {
    pub start: i64,
    pub records: u64,
    /// Of keys, values and headers.
    pub bytes: u64,
}

/// One bar of a chart.
#[derive(Debug, PartialEq, Eq)]
pub enum Period {
    Interval(Bucket),
    /// Many intervals without a record, of this many milliseconds in all.
    Silence(i64),
}

impl Volume {
    /// The buckets, with the time between them filled in.
    pub fn periods(&self) -> Vec<Period> {
        let (mut periods, mut next) = (Vec::new(), None);
        for &bucket in &self.buckets {
            let start = next.unwrap_or(bucket.start);
            let silence = bucket.start.saturating_sub(start);
            match silence / self.interval_ms {
                BREAK.. => periods.push(Period::Silence(silence)),
                empty => periods.extend((0..empty).map(|index| {
                    let start = start + index * self.interval_ms;
                    Period::Interval(Bucket {
                        start,
                        ..Bucket::default()
                    })
                })),
            }
            periods.push(Period::Interval(bucket));
            next = Some(bucket.start.saturating_add(self.interval_ms));
        }
        periods
    }

    pub fn peak_bytes(&self) -> u64 {
        self.buckets.iter().map(|it| it.bytes).max().unwrap_or(0)
    }
}

#[derive(Clone, Default)]
pub(super) struct VolumeCounter {
    /// The place of the interval in [`INTERVALS`], or past its end.
    level: usize,
    buckets: BTreeMap<i64, Bucket>,
    /// The bucket that the last record fell into, and its times. It is not in `buckets` yet.
    current: (Bucket, Range<i64>),
    extremes: Option<(i64, i64)>,
    undated_records: u64,
}

impl VolumeCounter {
    #[inline]
    pub fn add(&mut self, timestamp: i64, bytes: u64) {
        if timestamp < 0 {
            return self.undated_records += 1;
        }
        self.reach(timestamp);
        if !self.current.1.contains(&timestamp) {
            self.file(self.current.0);
            let start = self.start_of(timestamp);
            let bucket = Bucket {
                start,
                ..Bucket::default()
            };
            self.current = (bucket, start..start.saturating_add(self.interval()));
        }
        self.current.0.records += 1;
        self.current.0.bytes += bytes;
    }

    #[inline]
    fn reach(&mut self, timestamp: i64) {
        let (min, max) = self.extremes.unwrap_or((timestamp, timestamp));
        self.extremes = Some((min.min(timestamp), max.max(timestamp)));
    }

    pub fn merge(&mut self, other: &Self) {
        while self.level < other.level {
            self.widen();
        }
        let buckets = other.buckets.values().chain(once(&other.current.0));
        buckets.for_each(|&bucket| self.file(bucket));
        self.undated_records += other.undated_records;
        if let Some((min, max)) = other.extremes {
            self.reach(min);
            self.reach(max);
        }
    }

    pub fn finish(mut self) -> Volume {
        self.file(self.current.0);
        while self.bars() > MOST_BARS {
            self.widen();
        }
        Volume {
            interval_ms: self.interval(),
            min_timestamp: self.extremes.map(|(min, _)| min),
            max_timestamp: self.extremes.map(|(_, max)| max),
            buckets: self.buckets.into_values().collect(),
            undated_records: self.undated_records,
        }
    }

    fn interval(&self) -> i64 {
        let listed = self.level.min(INTERVALS.len() - 1);
        INTERVALS[listed] << (2 * (self.level - listed))
    }

    fn start_of(&self, timestamp: i64) -> i64 {
        timestamp - (timestamp - ORIGIN).rem_euclid(self.interval())
    }

    fn bars(&self) -> i64 {
        let starts = self.buckets.keys();
        let steps = starts.clone().zip(starts.skip(1));
        let steps = steps.map(|(&a, b)| (b.saturating_sub(a) / self.interval()).min(BREAK + 1));
        1 + steps.sum::<i64>()
    }

    fn file(&mut self, bucket: Bucket) {
        self.insert(bucket);
        while self.buckets.len() as i64 > MOST_BARS {
            self.widen();
        }
    }

    fn insert(&mut self, bucket: Bucket) {
        if bucket.records > 0 {
            let start = self.start_of(bucket.start);
            let sum = self.buckets.entry(start).or_insert(Bucket {
                start,
                ..Bucket::default()
            });
            sum.records += bucket.records;
            sum.bytes += bucket.bytes;
        }
    }

    fn widen(&mut self) {
        self.level += 1;
        let narrow = std::mem::take(&mut self.buckets);
        narrow.into_values().for_each(|bucket| self.insert(bucket));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn volume(timestamps: impl IntoIterator<Item = i64>) -> Volume {
        let mut counter = VolumeCounter::default();
        timestamps
            .into_iter()
            .for_each(|time| counter.add(time, 10));
        counter.finish()
    }

    #[test]
    fn stray_dates_get_bars_of_their_own() {
        let day = (0..24 * 60).map(|minute| 20_000 * DAY + minute * MINUTE);
        let volume = volume([0, -1, i64::MAX].into_iter().chain(day));
        assert_eq!((volume.interval_ms, volume.undated_records), (HOUR, 1));
        let records = volume.periods().into_iter().map(|period| match period {
            Period::Interval(bucket) => Some(bucket.records),
            Period::Silence(_) => None,
        });
        let expected = [&[Some(1), None][..], &[Some(60); 24], &[None, Some(1)]].concat();
        assert_eq!(Vec::from_iter(records), expected);
    }

    #[test]
    fn any_timestamps_fit() {
        let mut rng = fastrand::Rng::with_seed(1);
        let volume = volume((0..5000).map(|_| rng.i64(0..)).chain([0, i64::MAX]));
        assert!(volume.periods().len() <= 40);
        assert_eq!(
            volume.buckets.iter().map(|it| it.records).sum::<u64>(),
            5002
        );
    }
}
