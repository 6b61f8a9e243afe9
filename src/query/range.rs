//! kcat's `-o`: where to start and where to stop.

use std::ops::{ControlFlow, Range};
use std::str::FromStr;

use super::window::TimeWindow;
use crate::log::{Event, Gap, Isolation, Log};
use crate::util::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Point {
    Beginning,
    Offset(i64),
    /// This many offsets before the log's end.
    FromEnd(i64),
    /// The first record at or after a time.
    Time(i64),
}

/// One `-o`, or several combined. The end is exclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OffsetRange {
    start: Option<Point>,
    end: Option<Point>,
}

impl FromStr for OffsetRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let point = |word: &str| match (word, word.parse::<i64>()) {
            ("", _) if text.len() > 1 => Ok(None),
            ("beginning" | "earliest", _) => Ok(Some(Point::Beginning)),
            ("end" | "latest", _) => Ok(Some(Point::FromEnd(0))),
            (_, Ok(number)) if word.starts_with('-') => {
                Ok(Some(Point::FromEnd(number.saturating_neg())))
            }
            (_, Ok(number)) => Ok(Some(Point::Offset(number))),
            _ => Err("expected beginning, end, N, -N, N:M, s@TIME or e@TIME".to_owned()),
        };
        let time = |word| text::parse_time(word).map(|time| Some(Point::Time(time)));
        let (start, end) = match (text.split_once('@'), text.split_once(':')) {
            (Some(("s", word)), _) => (time(word)?, None),
            (Some(("e", word)), _) => (None, time(word)?),
            (_, Some((start, end))) => (point(start)?, point(end)?),
            _ => (point(text)?, None),
        };
        Ok(Self { start, end })
    }
}

impl OffsetRange {
    /// As in kcat, a later start or end replaces an earlier one.
    pub fn then(self, later: Self) -> Self {
        Self {
            start: later.start.or(self.start),
            end: later.end.or(self.end),
        }
    }

    /// The times of `s@` and `e@`.
    #[inline]
    pub fn times(&self) -> TimeWindow {
        let time = |point| match point {
            Some(Point::Time(time)) => Some(time),
            _ => None,
        };
        TimeWindow {
            since: time(self.start),
            until: time(self.end),
        }
    }

    /// Why `log` has no record at the offset named as the start. The next record could pass for it.
    pub fn absent_start(&self, log: &Log) -> Option<String> {
        let Some(Point::Offset(offset)) = self.start else {
            return None;
        };
        let start = log.expected_start_offset();
        if offset < start {
            return Some(format!("offset {offset} is below the first here, {start}"));
        }
        let is_marker = log
            .scan(offset..offset.saturating_add(1))
            .run(|event| match event {
                Event::Batch(batch) if batch.records.iter().next().is_none() => {
                    ControlFlow::Continue(())
                }
                Event::Gap(gap) if gap.is_explained() || !gap.offsets.contains(&offset) => {
                    ControlFlow::Continue(())
                }
                Event::Batch(batch) => ControlFlow::Break(batch.header.is_control()),
                // The query itself tells of an unexplained gap.
                Event::Gap(_) => ControlFlow::Break(false),
            });
        let why = match is_marker {
            Some(false) => return None,
            Some(true) => "is a control record, which --control prints".to_owned(),
            None => match log.log_end_offset() {
                end if offset >= end => format!("is not below the log's end, {end}"),
                _ if offset < log.local_start_offset() => {
                    format!("is below the first here, {}", log.local_start_offset())
                }
                _ => "lies in a gap that compaction left".to_owned(),
            },
        };
        Some(format!("offset {offset} {why}"))
    }

    /// The offsets meant in `log`, and any gaps that may have held the first of them.
    pub fn resolve(&self, log: &Log, isolation: Isolation) -> (Range<i64>, Vec<Gap>) {
        let visible = log.expected_start_offset()..log.visible(isolation).end;
        let find = |point| match point {
            Point::Beginning => (visible.start, Vec::new()),
            Point::Offset(offset) => (offset, Vec::new()),
            Point::FromEnd(count) => {
                let end = log.whole().log_end_offset().min(visible.end);
                (end.saturating_sub(count), Vec::new())
            }
            Point::Time(time) => {
                let hit = log.offset_for_time(time, isolation);
                (hit.offset.unwrap_or(i64::MAX), hit.gaps)
            }
        };
        let (start, gaps) = self.start.map_or((visible.start, Vec::new()), find);
        let end = self.end.map_or(visible.end, |point| find(point).0);
        (start.max(visible.start)..end.min(visible.end), gaps)
    }
}
