//! Finds a partition's offsets by time.

use std::ops::Range;

use super::partition::Served;
use crate::log::{Depth, Event};
use crate::query::catalog::{Error, Result};

#[derive(Clone, Copy)]
pub struct Timestamped {
    pub offset: i64,
    pub timestamp: i64,
}

impl Served<'_> {
    /// The first record at or after `time`, or a lost offset that may have held it. A consumer that
    /// starts there is told of the loss.
    pub fn first_at(&self, time: i64) -> Result<Option<Timestamped>> {
        let offset = match self.view.offset_for_time(time)? {
            Some(offset) if offset < self.offsets.start => self.search(time)?,
            offset => offset,
        };
        let Some(offset) = offset.filter(|offset| self.offsets.contains(offset)) else {
            return Ok(None);
        };
        let timestamp = match self.data.catalog.records.get(self.view, offset) {
            Ok(record) => record.get().1.timestamp,
            Err(Error::Stale) => return Err(Error::Stale),
            Err(Error::Lost | Error::NotFound) => time,
        };
        Ok(Some(Timestamped { offset, timestamp }))
    }

    /// The first record that has the largest timestamp.
    pub fn newest(&self) -> Result<Option<Timestamped>> {
        let log = &self.view.log;
        let segments = log.segments().iter();
        let by_indexes = segments
            .filter_map(|segment| log.largest_timestamp(segment, drop))
            .max();
        if let Some(newest) = by_indexes
            .map(|time| self.first_at(time))
            .transpose()?
            .flatten()
        {
            return Ok(Some(newest));
        }
        // That time was a marker's, or that of a record which is not served.
        let mut largest = -1;
        self.scan_times(|_, timestamp| {
            largest = largest.max(timestamp.unwrap_or(-1));
            false
        })?;
        match largest {
            ..0 => Ok(None),
            time => self.first_at(time),
        }
    }

    /// As the log's own search, for a range that starts after that search's answer.
    fn search(&self, time: i64) -> Result<Option<i64>> {
        let mut found = None;
        self.scan_times(|offset, timestamp| {
            found = timestamp.is_none_or(|it| it >= time).then_some(offset);
            found.is_some()
        })?;
        Ok(found)
    }

    /// Visits each record's offset and timestamp, and the start of each loss with no timestamp, until
    /// `visit` returns that it has enough.
    fn scan_times(&self, mut visit: impl FnMut(i64, Option<i64>) -> bool) -> Result<bool> {
        let Range { start, end } = self.offsets;
        self.view.scan(start..end, Depth::RecordsInPlace, |event| {
            Ok(match event {
                Event::Gap(gap) => {
                    gap.is_lost()
                        && !gap.offsets.is_empty()
                        && visit(gap.offsets.start.max(start), None)
                }
                Event::Batch(batch) if batch.header.is_control() => false,
                Event::Batch(batch) => batch
                    .records
                    .iter()
                    .any(|it| visit(it.offset, Some(it.timestamp))),
            })
        })
    }
}
