//! `metadata --timeline`: the cluster's story, one event a line.

use std::fmt::Write;

use anyhow::bail;

use super::report::place;
use crate::cli::output::{self, BAD, STRONG};
use crate::cluster::timeline::Timeline;
use crate::cluster::{DescribeOptions, Until};
use crate::log::Log;
use crate::query::TimeWindow;
use crate::source::Source;
use crate::util::text::{self, count};

pub fn print(
    source: &Source,
    log: &Log,
    until: Until,
    window: TimeWindow,
    options: &DescribeOptions,
    json: bool,
) -> anyhow::Result<()> {
    let times = window.since.unwrap_or(i64::MIN)..window.until.unwrap_or(i64::MAX);
    let timeline = Timeline::of(log, until, times, options);
    source.diagnostics().extend(timeline.diagnostics.all());
    let (Some(first), Some(last)) = (timeline.first, timeline.last) else {
        bail!(match until {
            Until::End => "the metadata log has no records",
            _ => "the metadata log has no record that old",
        });
    };
    if let Some(name) = timeline.unknown_topics.first() {
        bail!(
            "the metadata log names no topic {name:?} from offset {} on",
            first.offset
        );
    }
    if json {
        return output::print_report(&timeline, &source.diagnostics().coverage());
    }
    let (first, last) = (place(first), place(last));
    let (events, totals) = (lines(&timeline), totals(&timeline));
    output::print(&format!(
        "{events}\nThe log runs from {first} to {last}.\n{totals}\n"
    ))
}

/// A flagged event has a `!` before it, so that it stands out without colour too.
fn lines(timeline: &Timeline) -> String {
    let offsets = timeline.events.iter().map(|event| event.first.offset);
    let width = offsets.max().unwrap_or(0).to_string().len().max(6);
    let mut out = format!(
        "{STRONG}{:20}  {:>width$}    EVENT{STRONG:#}\n",
        "TIME", "OFFSET"
    );
    for event in &timeline.events {
        let time = (event.first.timestamp >= 0).then(|| text::time(event.first.timestamp));
        let (time, message) = (output::or_dash(time), text::escape(&event.message));
        let _ = write!(out, "{time:20}  {:>width$}  ", event.first.offset);
        let _ = match event.flagged {
            true => writeln!(out, "{BAD}! {message}{BAD:#}"),
            false => writeln!(out, "  {message}"),
        };
    }
    out
}

fn totals(timeline: &Timeline) -> String {
    let mut totals = count(timeline.events.len(), "event");
    if timeline.omitted_events > 0 {
        let older = count(timeline.omitted_events, "older event");
        totals += &format!(", and {older} left out (-t or --until shows them)");
    }
    if let unclean @ 1.. = timeline.unclean_elections() {
        let unclean = count(unclean, "unclean election");
        totals += &format!(
            "; {BAD}{unclean}{BAD:#}, which may have lost committed records. `diff` compares two replicas"
        );
    }
    totals + "."
}
