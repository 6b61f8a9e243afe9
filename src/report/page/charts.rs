//! The page's two kinds of picture, as positions in percent.

use super::{Folded, Page, Shown};
use crate::audit::stats::{Period, Volume};
use crate::log::describe_offsets;
use crate::report::trouble::{Mark, State, TroubledReplica};
use crate::util::text::{self, count};

const OPEN_PICTURES: usize = 20;
const MOST_PICTURES: usize = 10_000;
const MOST_RANGES: usize = 6;
/// With more, their borders would fill the bar.
const MOST_SEGMENTS: usize = 60;
/// So that one lost offset among billions can be seen.
const NARROWEST_MARK: f64 = 0.6;

pub(super) fn percent(part: u64, whole: u64) -> f64 {
    (1e4 * part as f64 / whole.max(1) as f64).round() / 100.0
}

/// One replica's offsets as a bar.
pub(super) struct Picture<'a> {
    pub replica: &'a TroubledReplica,
    pub borders: Vec<f64>,
    /// The worst come last, and so lie on top.
    pub stretches: Vec<Stretch>,
    /// The marks in words.
    pub ranges: Shown<(State, String)>,
}

pub(super) struct Stretch {
    pub state: State,
    pub left: f64,
    pub width: f64,
}

impl<'a> Picture<'a> {
    fn new(replica: &'a TroubledReplica) -> Self {
        let (start, end) = (replica.start_offset, replica.end_offset);
        let at = |offset: i64| percent(offset.abs_diff(start), end.abs_diff(start));
        let mut marks = replica.marks.clone();
        marks.sort_by_key(|mark| std::cmp::Reverse(mark.state));
        let mut stretches: Vec<Stretch> = Vec::new();
        for &Mark { state, offsets } in &marks {
            let left = at(offsets.first_offset).min(100.0 - NARROWEST_MARK);
            let right = at(offsets.last_offset.saturating_add(1)).max(left + NARROWEST_MARK);
            match stretches.last_mut() {
                Some(last) if last.state == state && left <= last.left + last.width => {
                    last.width = last.width.max(right - last.left);
                }
                _ => stretches.push(Stretch {
                    state,
                    left,
                    width: right - left,
                }),
            }
        }
        let borders = replica.segment_starts.iter();
        let borders = borders.filter(|&&base| start < base && base < end);
        let has_room = replica.segment_starts.len() <= MOST_SEGMENTS;
        let ranges = replica.marks.iter().map(|&Mark { state, offsets }| {
            let offsets = offsets.first_offset..offsets.last_offset.saturating_add(1);
            (state, describe_offsets(&offsets))
        });
        Self {
            replica,
            borders: borders.filter(|_| has_room).map(|&base| at(base)).collect(),
            stretches,
            ranges: Shown::of(ranges, MOST_RANGES),
        }
    }
}

impl State {
    pub(super) fn class(&self) -> &'static str {
        (*self).into()
    }

    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Forked => "not in the newest copy",
            Self::InDoubt => "in doubt",
            Self::Recoverable => "intact in another copy",
            Self::Flawed => "present, with an error",
        }
    }
}

pub(super) struct VolumeChart<'a> {
    pub volume: &'a Volume,
    pub columns: Vec<Column>,
}

pub(super) struct Column {
    /// `None` for a long silence.
    pub height: Option<f64>,
    pub label: String,
    pub title: String,
}

impl<'a> VolumeChart<'a> {
    fn new(volume: &'a Volume) -> Self {
        let mut last_date = String::new();
        let column = |period| match period {
            Period::Silence(ms) => {
                last_date.clear();
                let label = format!("none for {}", text::duration(ms));
                Column {
                    height: None,
                    title: label.clone(),
                    label,
                }
            }
            Period::Interval(bucket) => {
                let start = text::plain_time(bucket.start.max(0));
                let (records, size) = (count(bucket.records, "record"), text::size(bucket.bytes));
                // Each label has only as much as tells it from the one before.
                let (date, clock) = start.split_once(' ').unwrap_or((&start, ""));
                let clock = match volume.interval_ms {
                    86_400_000.. => "",
                    60_000.. => clock.get(..5).unwrap_or(clock),
                    _ => clock,
                };
                let is_new_day = std::mem::replace(&mut last_date, date.to_owned()) != date;
                Column {
                    height: Some(
                        percent(bucket.bytes, volume.peak_bytes())
                            .max(bucket.records.min(1) as f64),
                    ),
                    label: if is_new_day {
                        format!("{date} {clock}")
                    } else {
                        clock.to_owned()
                    },
                    title: format!("From {start}: {records}, {size}"),
                }
            }
        };
        let columns = volume.periods().into_iter().map(column).collect();
        Self { volume, columns }
    }
}

impl Page<'_> {
    pub(super) fn pictures(&self) -> Folded<Picture<'_>> {
        let pictures = self.case.troubled.iter().map(Picture::new);
        Folded::of(pictures, OPEN_PICTURES, MOST_PICTURES)
    }

    pub(super) fn volume_chart(&self) -> VolumeChart<'_> {
        VolumeChart::new(&self.case.stats.volume)
    }
}
