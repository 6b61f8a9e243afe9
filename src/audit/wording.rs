//! Findings and forecasts in words, the same in a terminal and on a page. Nothing here is escaped.

use std::fmt::Write;

use super::startup::Forecast;
use crate::diagnostic::{BrokerAction, Diagnostic, Severity};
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
    let start = match forecast.action {
        BrokerAction::RefusesToStart => format!("{kafka} would refuse to start on {place}."),
        _ if destroys => format!("Starting {kafka} on {place} would destroy {destroyed}."),
        BrokerAction::SetsAside => {
            format!("{kafka} would start on {place}, and set partitions aside.")
        }
        _ if !unknowns.is_empty() => {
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
        let retention = format!(
            "Its first retention check would delete {} for age or size. If the broker has other limits than Kafka's defaults, give --server-properties.",
            count(expired, "record")
        );
        sentences.push((retention, false));
    }
    sentences
}
