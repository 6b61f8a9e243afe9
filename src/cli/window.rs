//! `--since` and `--until`, and the warnings about times that may not mean what the user thinks.

use std::ops::Range;

use anyhow::ensure;

use super::output;
use crate::query::{PassedOver, Query, Tally, Target, TimeWindow};
use crate::util::text::{self, count};

/// As milliseconds these lie in 1970 or 1971, and as seconds from 2001 on.
const LIKELY_SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;
/// From 1980 to 2286. A year, a date without its dashes and microseconds all lie outside.
const LIKELY_MILLISECONDS: Range<i64> = 315_532_800_000..10_000_000_000_000;

const EMPTY_WINDOW: &str = "no time lies from --since to before --until; a date alone means its \
    first moment, so for one day give the next day as --until";

#[derive(clap::Args)]
pub struct WindowArgs {
    /// Only records with this timestamp or a later one: milliseconds, RFC 3339, or a date in UTC
    #[arg(long, value_name = "TIME", value_parser = text::parse_time)]
    since: Option<i64>,
    /// Only records with a timestamp before this
    #[arg(long, value_name = "TIME", value_parser = text::parse_time)]
    until: Option<i64>,
}

impl WindowArgs {
    /// Warns of times that are probably mistyped.
    pub fn read(&self) -> TimeWindow {
        let Self { since, until } = *self;
        let window = TimeWindow { since, until };
        warn_of_units(&window);
        if self.is_empty() {
            output::warn(EMPTY_WINDOW);
        }
        window
    }

    /// The same for a command whose empty result would pass for proof.
    pub fn read_not_empty(&self) -> anyhow::Result<TimeWindow> {
        ensure!(!self.is_empty(), EMPTY_WINDOW);
        Ok(self.read())
    }

    fn is_empty(&self) -> bool {
        let bounds = self.since.zip(self.until);
        bounds.is_some_and(|(since, until)| since >= until)
    }
}

/// Warns of numbers that were probably not meant as milliseconds.
pub fn warn_of_units(times: &TimeWindow) {
    for time in [times.since, times.until].into_iter().flatten() {
        let meaning = text::time(time);
        if LIKELY_SECONDS.contains(&time) {
            output::warn(format!(
                "{time} looks like seconds, but times are in milliseconds, so it means {meaning}; \
                 for {} give {time}000",
                text::time(time * 1000)
            ));
        } else if time > 0 && !LIKELY_MILLISECONDS.contains(&time) {
            output::warn(format!(
                "a number is a time in milliseconds, so {time} means {meaning}; \
                 write a date as in 2026-03-01"
            ));
        }
    }
}

/// `records` is [`Tally::undated`].
pub fn warn_of_undated(records: u64) {
    if records > 0 {
        output::warn(format!(
            "--since and --until left out {} with no timestamp",
            count(records, "record")
        ));
    }
}

/// Says where `s@` and `e@` gave other records than those between their times.
pub fn warn_of_seeks(query: &Query, targets: &[Target<'_>], tally: &Tally, done: &str) {
    const ADVICE: &str = "--since and --until choose by each record's own timestamp";
    if tally.out_of_order > 0 {
        output::warn(format!(
            "{done} {} from outside the times given, because s@ and e@ seek and the timestamps \
             here are out of order; {ADVICE}",
            count(tally.out_of_order, "record")
        ));
    }
    if query.limit == Some(tally.records) {
        return;
    }
    let passed = query.passed_over(targets);
    if passed.records > 0 {
        output::warn(format!(
            "passed over {}{} inside the times given, because e@ stops at the first newer record; \
             {ADVICE}",
            if passed.may_be_more { "at least " } else { "" },
            count(passed.records, "record")
        ));
    } else if passed.may_be_more {
        output::note(format!(
            "e@ stops at the first newer record, and only the next {} were checked for older \
             ones; {ADVICE}",
            text::size(PassedOver::BYTES_READ as u64)
        ));
    }
}
