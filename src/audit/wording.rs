//! Findings and forecasts in words, the same in a terminal and on a page. Nothing here is escaped.

use std::fmt::Write;

use super::startup::Forecast;
use crate::diagnostic::{BrokerAction, Diagnostic, Offsets, Severity, Shortfall};
use crate::log::describe_offsets;
use crate::util::text::count;

/// Whether the other replicas that were given have the finding's offsets.
pub fn in_other_replicas(finding: &Diagnostic) -> Option<String> {
    let (whole, lost) = (
        finding.recoverable_from.as_ref()?,
        finding.lost_everywhere.as_ref()?,
    );
    let lost = lost
        .iter()
        .map(|it| describe_offsets(&(it.first_offset..it.last_offset + 1)));
    Some(match (&whole[..], &Vec::from_iter(lost)[..]) {
        ([], []) => "intact in the other replicas taken together".to_owned(),
        ([], lost) => format!(
            "lost everywhere: no replica given can supply {}",
            lost.join(", ")
        ),
        (whole, _) => format!("intact in {}", whole.join(" and ")),
    })
}

/// One sentence on the offsets that no replica given can supply, if there are any.
pub fn lost_on_every_replica(findings: &[Diagnostic]) -> Option<String> {
    let (mut lost, mut is_upper_bound) = (Vec::new(), false);
    for finding in findings {
        let Some(Shortfall::Lost(topic, partition)) = &finding.shortfall else {
            continue;
        };
        let mut add = |first, last| lost.push((topic.as_str(), *partition, first, last));
        match (
            &finding.lost_everywhere,
            finding.first_offset.zip(finding.last_offset),
        ) {
            (Some(ranges), _) => {
                for &Offsets {
                    first_offset,
                    last_offset,
                } in ranges
                {
                    add(first_offset, last_offset);
                }
            }
            // The partition was given once, so this is every replica.
            (None, Some((first, last))) => {
                add(first, last);
                // A finding that stands for many gaps spans the good offsets between them too.
                is_upper_bound |= finding.count > 1;
            }
            (None, None) => {}
        }
    }
    let bound = if is_upper_bound { ", at most" } else { "" };
    (!lost.is_empty())
        .then(|| format!("Lost on every replica given{bound}: {}.", name_ranges(lost)))
}

/// Such as `orders-0 27 to 33, orders-1 5`, from each range's topic, partition, first and last offset.
pub fn name_ranges(mut ranges: Vec<(&str, i32, i64, i64)>) -> String {
    const MOST_NAMED: usize = 5;
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = (next.0, next.1) == (kept.0, kept.1) && next.2 <= kept.3.saturating_add(1);
        if touches {
            kept.3 = kept.3.max(next.3);
        }
        touches
    });
    let named = ranges.iter().take(MOST_NAMED);
    let named = named.map(|(topic, partition, first, last)| match first == last {
        true => format!("{topic}-{partition} {first}"),
        false => format!("{topic}-{partition} {first} to {last}"),
    });
    let named = Vec::from_iter(named).join(", ");
    match ranges.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named}, and {}", count(more, "more range")),
    }
}

/// The file, and the bytes in it.
pub fn place(finding: &Diagnostic) -> String {
    let mut place = finding.path.clone();
    let _ = match (finding.position, finding.length) {
        (Some(start), Some(length @ 2..)) => {
            write!(place, ", bytes {start} to {}", start + length - 1)
        }
        (Some(start), _) => write!(place, ", byte {start}"),
        (None, _) => Ok(()),
    };
    if let Some(offset) = finding.next_good_offset {
        let _ = write!(place, "; next good offset {offset}");
    }
    if finding.count > 1 {
        let _ = write!(place, " (and {} more like it)", finding.count - 1);
    }
    place
}

/// Such as `1 error, 0 warnings, 3 notes`.
pub fn totals(findings: &[Diagnostic]) -> String {
    let totals = Severity::WORST_FIRST.map(|severity| {
        let matching = findings.iter().filter(|found| found.severity == severity);
        let total: u64 = matching.map(|found| found.count).sum();
        count(total, &severity.to_string())
    });
    totals.join(", ")
}

/// What a start on `place` would do, in sentences. Each comes with whether it tells of destroyed records.
pub fn foretell(forecast: &Forecast, place: &str) -> Vec<(String, bool)> {
    let (kafka, unknowns) = (
        format!("Kafka {}", forecast.kafka_version),
        forecast.unknowns.join("; "),
    );
    let destroyed = count(forecast.records_destroyed, "good record");
    let (refuses, destroys) = (
        forecast.action == BrokerAction::RefusesToStart,
        forecast.records_destroyed > 0,
    );
    let mut may_not_start = refuses;
    let start = match forecast.action {
        BrokerAction::RefusesToStart => format!("{kafka} would refuse to start on {place}."),
        _ if destroys => format!("Starting {kafka} on {place} would destroy {destroyed}."),
        BrokerAction::SetsAside => {
            format!("{kafka} would start on {place}, and set partitions aside.")
        }
        _ if !unknowns.is_empty() => {
            may_not_start = true;
            format!("What {kafka} would make of {place} is not known: {unknowns}.")
        }
        BrokerAction::Truncates => {
            format!("{kafka} would start on {place}, and cut off what is damaged.")
        }
        _ => format!("{kafka} would start on {place}."),
    };
    let mut sentences = vec![(start, destroys && !refuses)];
    if refuses && destroys {
        sentences.push((
            format!("Once it did start, it would destroy {destroyed}."),
            true,
        ));
    }
    if let expired @ 1.. = forecast.records_expired {
        let its = if may_not_start {
            "If it starts, its"
        } else {
            "Its"
        };
        let retention = format!(
            "{its} first retention check would delete {} for age or size. If the broker has other limits than Kafka's defaults, give --server-properties.",
            count(expired, "record")
        );
        sentences.push((retention, false));
    }
    sentences
}
