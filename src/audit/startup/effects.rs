//! Writes what start-up does to a log on the findings that cause it.

use std::collections::HashMap;
use std::path::Path;

use super::census::{Census, Reach};
use super::log::{Cut, Failure, Loaded};
use super::retention::Expired;
use crate::diagnostic::{Broker, BrokerAction, Code, Diagnostic, Severity};
use crate::log::Log;
use crate::util::text::{count, time};

/// One log's findings, and the records that start-up has not yet put out of reach.
pub(super) struct Effects<'a> {
    pub findings: &'a mut Vec<Diagnostic>,
    pub log: &'a Log,
    pub census: &'a Census<'a>,
    /// `None` for a log that no consumer reads.
    pub reach: Option<Reach<'a>>,
}

impl Effects<'_> {
    /// The cuts, the log's new end, and the exception that stops it all.
    pub fn loading(&mut self, loaded: &Loaded) {
        for cut in &loaded.cuts {
            self.cut(cut);
        }
        match &loaded.failure {
            Some(failure) => self.failure(failure),
            None => self.end(loaded),
        }
    }

    fn cut(&mut self, cut: &Cut) {
        let segments = self.log.segments();
        let own = segments.get(self.log.segment_index(cut.base_offset));
        let limit = own
            .and_then(|segment| segment.limit())
            .filter(|_| !cut.ends_log);
        let first = self.census.offset_at(cut.base_offset, cut.size);
        let destroyed = self.take(first, limit.unwrap_or(i64::MAX));
        let what = match (cut.ends_log, cut.size == cut.cause) {
            (false, _) => "rebuilds this segment's indexes and truncates it here",
            (true, true) => "truncates the log here",
            (true, false) => "truncates the log at the start of this segment",
        };
        self.blame(&cut.file, Some(cut.cause), truncation(what, destroyed));
    }

    pub fn failure(&mut self, failure: &Failure) {
        match failure {
            Failure::Throws {
                file,
                position,
                why,
            } => self.blame(file, *position, Broker::refusal(why)),
            Failure::Unreadable(file, error) => {
                let name = file.display().to_string();
                if !self.findings.iter().any(|finding| finding.path == name) {
                    self.findings
                        .push(Diagnostic::unreadable(Severity::Warning, file, error));
                }
                let broker = Broker::new(
                    BrokerAction::Unknown,
                    "depends on bytes that cannot be read here",
                );
                self.blame(file, None, broker);
            }
        }
    }

    fn end(&mut self, loaded: &Loaded) {
        let Some(active) = loaded.segments.last() else {
            return self.wipe(loaded);
        };
        if let destroyed @ Some(1..) = self.take(loaded.log_end, i64::MAX) {
            let what = format!(
                "takes offset {} for the log's end and gives out the later ones again",
                loaded.log_end
            );
            let end = active.size() as usize;
            self.blame(
                &active.file,
                Some(end.saturating_sub(1)),
                truncation(&what, destroyed),
            );
        }
    }

    fn wipe(&mut self, loaded: &Loaded) {
        let Some(active) = self.log.segments().last().filter(|_| loaded.is_wiped) else {
            return;
        };
        let what = "finds the log's end below its start, and deletes every segment";
        match self
            .findings
            .iter()
            .position(|it| it.code == Code::StartBeyondEnd)
        {
            Some(index) => {
                // The checkpoint is what is wrong, so the records that it hides count.
                let epochs = self.log.leader_epochs();
                let start = epochs.0.first().map_or(0, |first| first.start_offset);
                let hidden = self
                    .reach
                    .as_ref()
                    .map(|_| self.census.records(&(start..i64::MAX)));
                self.findings[index].broker = Some(truncation(what, hidden));
            }
            None => {
                if let destroyed @ Some(1..) = self.take(i64::MIN, i64::MAX) {
                    let end = (active.size() as usize).saturating_sub(1);
                    self.blame(active.path(), Some(end), truncation(what, destroyed));
                }
            }
        }
    }

    /// Blames the time index that makes a segment look older than it is. Returns how many records
    /// really are past their retention.
    pub fn retention(&mut self, expired: &[Expired<'_>]) -> u64 {
        let mut records_expired = 0;
        for Expired {
            segment,
            offsets,
            dated,
        } in expired
        {
            let records = self.take(offsets.start, offsets.end);
            let tally = self.census.tally(segment.base_offset, &segment.file);
            let is_early = |dated: &i64| tally.is_some_and(|tally| *dated < tally.max_timestamp);
            let Some(dated) = dated.filter(is_early).filter(|_| segment.cut_to.is_none()) else {
                records_expired += records.unwrap_or(0);
                continue;
            };
            let what = format!(
                "dates this segment {}, and deletes it at its first retention check",
                time(dated)
            );
            let file = segment.time_index_file.as_ref().unwrap_or(&segment.file);
            let is_about_it = |it: &Diagnostic| {
                matches!(
                    it.code,
                    Code::BadTimeIndex | Code::UntrimmedIndex | Code::MissingIndex
                ) && it.path == file.to_string_lossy()
            };
            let index = self
                .findings
                .iter()
                .position(is_about_it)
                .unwrap_or_else(|| {
                    let message = "it makes the segment look older than its newest record";
                    self.add(Diagnostic::error(Code::BadTimeIndex, file, message))
                });
            foretell(&mut self.findings[index], truncation(&what, records));
        }
        records_expired
    }

    /// The forecast for the damage that has caused nothing.
    pub fn remaining_damage(&mut self, loaded: &Loaded) {
        let sizes = loaded
            .segments
            .iter()
            .map(|it| (it.file.display().to_string(), it.cut_to));
        let cut_to: HashMap<_, _> = sizes.collect();
        let untold = self.findings.iter_mut().filter(|it| it.broker.is_none());
        for finding in untold.filter(|it| it.severity != Severity::Note) {
            if finding.code == Code::MissingEnd && loaded.failure.is_none() {
                let effect = "starts without noticing, and gives out these offsets again";
                finding.broker = Some(Broker::new(BrokerAction::Starts, effect));
            }
            let Some(position) = finding.position.filter(|_| finding.code.is_damage()) else {
                continue;
            };
            let is_kept = cut_to
                .get(&finding.path)
                .is_some_and(|cut| cut.is_none_or(|size| position < size));
            finding.broker = Some(match (&loaded.failure, is_kept) {
                (Some(_), _) => Broker::new(
                    BrokerAction::Unknown,
                    "depends on how this log's other faults are mended",
                ),
                (None, false) => Broker::new(
                    BrokerAction::Truncates,
                    "has already truncated the log before here",
                ),
                (None, true) => Broker::new(
                    BrokerAction::Starts,
                    "starts without noticing; consumers that come here get stuck, or get wrong records",
                ),
            });
        }
    }

    /// How many intact records it costs to put these offsets out of reach.
    pub fn take(&mut self, start: i64, end: i64) -> Option<u64> {
        Some(self.reach.as_mut()?.take(start..end))
    }

    /// Puts a forecast on the finding that best explains why Kafka stumbles at this place. It may
    /// have been sent there by an index, or by a wrong length further up.
    pub fn blame(&mut self, file: &Path, position: Option<usize>, broker: Broker) {
        let (index_file, at) = (file.with_extension("index"), position.unwrap_or(0));
        let (name, index_name) = (file.to_string_lossy(), index_file.to_string_lossy());
        let rank = |finding: &Diagnostic| {
            let (path, start) = (&finding.path, finding.position.unwrap_or(0));
            let is_cause = *path == name
                && (finding.code.is_damage()
                    || matches!(
                        finding.code,
                        Code::BadTxnIndex
                            | Code::Unreadable
                            | Code::OverlappingSegments
                            | Code::UnloadableSegment
                    ));
            match is_cause {
                true if (start..start + finding.length.unwrap_or(0)).contains(&at) => Some((0, 0)),
                true if start <= at => Some((2, at - start)),
                true => Some((3, start - at)),
                false => (*path == index_name).then_some((1, 0)),
            }
        };
        let ranked = self
            .findings
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((rank(it)?, index)));
        let index = ranked.min().map(|(_, index)| index).unwrap_or_else(|| {
            let mut finding = Diagnostic::error(
                Code::UnloadableSegment,
                file,
                "Kafka's start-up stumbles over this file",
            );
            finding.position = position;
            self.add(finding)
        });
        foretell(&mut self.findings[index], broker);
    }

    fn add(&mut self, finding: Diagnostic) -> usize {
        self.findings.push(finding);
        self.findings.len() - 1
    }
}

fn truncation(what: &str, records_destroyed: Option<u64>) -> Broker {
    let message = match records_destroyed {
        None => what.to_owned(),
        Some(0) => format!("{what}, which destroys no good record"),
        Some(records) => format!("{what}, which destroys {}", count(records, "good record")),
    };
    Broker {
        records_destroyed,
        ..Broker::new(BrokerAction::Truncates, message)
    }
}

/// A fault that is harmless in itself is an error if a broker would make it worse.
fn foretell(finding: &mut Diagnostic, mut broker: Broker) {
    if let Some(earlier) = finding
        .broker
        .take()
        .filter(|it| it.records_destroyed > Some(0))
    {
        broker.message = format!("{}; then it {}", earlier.message, broker.message);
        broker.records_destroyed = earlier
            .records_destroyed
            .map(|it| it + broker.records_destroyed.unwrap_or(0));
    }
    if broker.is_harmful() {
        finding.severity = Severity::Error;
    }
    finding.broker = Some(broker).filter(|_| finding.severity != Severity::Note);
}
