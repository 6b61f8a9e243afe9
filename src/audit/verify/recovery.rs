//! What a broker would do about damage at start-up: `LogLoader`, played through in advance.

use crate::diagnostic::{Broker, BrokerAction, Diagnostic, Severity};
use crate::index::OffsetIndex;
use crate::log::{Damage, FileKind, Log, RESTORE, Segment};
use crate::segment::{Fault, Header};
use crate::source::{METADATA_TOPIC, Replica};
use crate::util::text::count;

/// Whether start-up reads a segment's batches and writes its indexes anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recovery {
    None,
    /// It has no `.index`. A bad batch cuts this segment only.
    Rebuild,
    /// It may not have been flushed. A bad batch cuts it, and every later segment goes.
    Unflushed,
}

enum Outcome {
    /// Start-up does not see it.
    Unseen,
    /// Start-up fails with an exception.
    Throws,
    /// Start-up truncates here. `from` counts the intact records before this point, and `to` those
    /// before the end of what it removes, once that is known.
    Cut {
        recovery: Recovery,
        from: u64,
        to: Option<u64>,
    },
    /// It lies in what an earlier cut removes.
    Removed,
}

pub(super) struct Forecast<'a> {
    log: &'a Log,
    /// The base offset from which segments count as unflushed.
    unflushed_from: Option<i64>,
    is_leftover: bool,
    log_start: i64,
    /// Intact, visible records so far.
    records: u64,
    /// The index in `outcomes` of the truncation that would remove the batches now being read.
    cutting: Option<usize>,
    /// What start-up would do about each damaged stretch, with the index of the finding that reports it.
    outcomes: Vec<(usize, Outcome)>,
}

impl<'a> Forecast<'a> {
    pub fn new(replica: &Replica, log: &'a Log) -> Self {
        let is_metadata = replica.name().topic == METADATA_TOPIC;
        let point = log
            .checkpoints()
            .recovery_point
            .filter(|_| !is_metadata)
            .unwrap_or(0);
        let whole = log.whole();
        let first = whole.segments().get(whole.segment_index(point));
        let recovers = is_metadata || !replica.log_dir().was_shut_down_cleanly();
        Self {
            log,
            unflushed_from: first
                .map(|segment| segment.base_offset())
                .filter(|_| recovers),
            is_leftover: replica.leftover().is_some(),
            log_start: log.local_start_offset(),
            records: 0,
            cutting: None,
            outcomes: Vec::new(),
        }
    }

    pub fn recovery(&self, segment: &Segment) -> Recovery {
        match self.unflushed_from {
            // No broker will believe a leftover's indexes.
            _ if self.is_leftover || !segment.has(FileKind::Index) => Recovery::Rebuild,
            Some(first) if segment.base_offset() >= first => Recovery::Unflushed,
            _ => Recovery::None,
        }
    }

    #[inline]
    pub fn batch(&mut self, header: &Header) {
        let visible = header.next_offset().saturating_sub(self.log_start).max(0);
        self.records += header.data_records().min(visible as u64);
    }

    pub fn damage(&mut self, segment: &Segment, damage: &Damage, finding: usize) {
        let recovery = self.recovery(segment);
        let outcome = match damage.fault {
            Fault::OverLimit(_) | Fault::Unreadable(_) | Fault::Overlap(_) => return,
            _ if self.cutting.is_some() => Outcome::Removed,
            // Recovery may keep it, split the segment or empty it, depending on the index entries.
            Fault::Offset(_) if recovery != Recovery::None => return,
            Fault::Offset(_)
            | Fault::Records(_)
            | Fault::Compression { .. }
            | Fault::UnknownCodec(_) => Outcome::Unseen,
            _ if recovery != Recovery::None => {
                self.cutting = Some(self.outcomes.len());
                Outcome::Cut {
                    recovery,
                    from: self.records,
                    to: None,
                }
            }
            _ if breaks_search_for_end(segment, damage) => Outcome::Throws,
            _ => Outcome::Unseen,
        };
        self.outcomes.push((finding, outcome));
    }

    pub fn leave_segment(&mut self) {
        if let Some(cut) = self.cutting
            && let Outcome::Cut {
                recovery: Recovery::Rebuild,
                to,
                ..
            } = &mut self.outcomes[cut].1
        {
            (*to, self.cutting) = (Some(self.records), None);
        }
    }

    pub fn annotate(self, findings: &mut [Diagnostic]) {
        for (place, outcome) in &self.outcomes {
            let (finding, broker) = (&mut findings[*place], self.describe(outcome));
            if broker.records_destroyed > Some(0) || broker.action == BrokerAction::RefusesToStart {
                // Damage that is harmless in itself is an error if a broker would make it worse.
                if finding.severity != Severity::Error {
                    (finding.severity, finding.remedy) =
                        (Severity::Error, Some(RESTORE.to_owned()));
                }
            }
            finding.broker = Some(broker).filter(|_| finding.severity != Severity::Note);
        }
    }

    fn describe(&self, outcome: &Outcome) -> Broker {
        let (action, message) = match *outcome {
            Outcome::Unseen => (
                BrokerAction::Starts,
                "starts without noticing; consumers that come here get stuck, or get wrong records",
            ),
            Outcome::Throws => (
                BrokerAction::RefusesToStart,
                "refuses to start: it cannot find the log's end",
            ),
            Outcome::Removed => (
                BrokerAction::Truncates,
                "has already truncated the log before here",
            ),
            Outcome::Cut { recovery, from, to } => {
                let destroyed = to.unwrap_or(self.records) - from;
                let what = match recovery {
                    Recovery::Rebuild => {
                        "rebuilds the missing index and truncates this segment here"
                    }
                    _ => "truncates the log here",
                };
                let cost = match destroyed {
                    0 => "no good record".to_owned(),
                    _ => count(destroyed, "good record"),
                };
                return Broker {
                    action: BrokerAction::Truncates,
                    message: format!("{what}, which destroys {cost}"),
                    records_destroyed: Some(destroyed).filter(|_| !self.log.is_part()),
                };
            }
        };
        Broker {
            action,
            message: message.to_owned(),
            records_destroyed: None,
        }
    }
}

/// Even after a clean stop, a broker hops from the active segment's last index entry to its end.
fn breaks_search_for_end(segment: &Segment, damage: &Damage) -> bool {
    let (Ok(log), Ok(index), None) = (
        segment.bytes(FileKind::Log),
        segment.bytes(FileKind::Index),
        segment.limit(),
    ) else {
        return false;
    };
    let last_entry = OffsetIndex::new(&index, segment.base_offset())
        .iter()
        .next_back();
    let mut position = last_entry.map_or(0, |entry| entry.position);
    while position < damage.bytes.end {
        match Header::parse(log.get(position..).unwrap_or_default()) {
            Ok(header) => position += header.size,
            Err(fault) => return position >= damage.bytes.start && fault != Fault::Torn,
        }
    }
    false
}
