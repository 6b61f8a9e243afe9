//! Each batch's leader epoch, which no CRC covers, against its neighbours and the checkpoint.

use crate::diagnostic::{BrokerAction, Code, Diagnostic, Severity};
use crate::log::Log;
use crate::log::checkpoint::LeaderEpochs;
use crate::segment::Header;

const MOST_FINDINGS: usize = 1000;
/// No partition changes leader this often between two batches.
const WILD_JUMP: u32 = 1 << 16;

/// A batch whose epoch is corrupt, and the epoch that it must have had.
#[derive(Clone, Copy, Debug)]
pub struct WrongEpoch {
    pub base_offset: i64,
    pub expected: i32,
}

#[derive(Clone, Copy)]
struct BatchEpoch {
    position: usize,
    base_offset: i64,
    epoch: i32,
    timestamp: i64,
}

pub(super) struct EpochCheck<'a> {
    log: &'a Log,
    checkpoint: LeaderEpochs,
    /// The last epoch that was believed.
    believed: Option<i32>,
    /// The batch that waits for its successor, to be judged between the two.
    waiting: Option<BatchEpoch>,
    /// The first batch that only the checkpoint disagrees with, and how many there are.
    disputed: Option<(BatchEpoch, u64)>,
    /// The first batch with a lower epoch than the one before, that epoch, and how many there are.
    fallen: Option<(BatchEpoch, i32, u64)>,
    /// The highest epoch that two batches, or one and the checkpoint, agree on, and a batch's time.
    top: Option<(i32, i64)>,
    findings: Vec<Diagnostic>,
    wrong: Vec<WrongEpoch>,
}

impl<'a> EpochCheck<'a> {
    pub fn new(log: &'a Log) -> Self {
        Self {
            log,
            checkpoint: log.leader_epochs(),
            believed: None,
            waiting: None,
            disputed: None,
            fallen: None,
            top: None,
            findings: Vec::new(),
            wrong: Vec::new(),
        }
    }

    #[inline]
    pub fn batch(&mut self, position: usize, header: &Header) {
        let (base_offset, epoch) = (header.base_offset, header.leader_epoch);
        // -1 is from before there were epochs, unless one has been seen.
        if header.magic < 2 || (epoch == -1 && self.waiting.is_none()) {
            return;
        }
        if let Some(previous) = self.waiting.replace(BatchEpoch {
            position,
            base_offset,
            epoch,
            timestamp: header.max_timestamp,
        }) {
            self.judge(previous, Some(epoch));
        }
    }

    #[inline]
    fn judge(&mut self, batch: BatchEpoch, next: Option<i32>) {
        let listed = self.checkpoint.epoch_at(batch.base_offset);
        let floor = self.believed.unwrap_or(0);
        // Two in a row are no accident: old brokers could go back an epoch.
        let is_alone = next != Some(batch.epoch) && self.believed != Some(batch.epoch);
        let is_out_of_order =
            batch.epoch < floor || next.is_some_and(|next| (floor..batch.epoch).contains(&next));
        if is_alone && is_out_of_order && listed != Some(batch.epoch) {
            return self.blame(batch, listed.or(self.believed).or(next).unwrap_or(0));
        }
        if listed.is_some_and(|listed| listed != batch.epoch) {
            self.disputed.get_or_insert((batch, 0)).1 += 1;
        }
        if self.believed > Some(batch.epoch) {
            self.fallen.get_or_insert((batch, floor, 0)).2 += 1;
        }
        if (!is_alone || listed == Some(batch.epoch))
            && self.top.is_none_or(|(top, _)| top < batch.epoch)
        {
            self.top = Some((batch.epoch, batch.timestamp));
        }
        self.believed = Some(batch.epoch);
    }

    #[cold]
    fn blame(&mut self, batch: BatchEpoch, expected: i32) {
        let BatchEpoch {
            base_offset, epoch, ..
        } = batch;
        if self.wrong.len() < MOST_FINDINGS {
            let message = format!(
                "the batch at offset {base_offset} has leader epoch {epoch} among batches of {expected}; its records are intact"
            );
            let finding = self.finding(Severity::Error, Code::BadLeaderEpoch, batch, message);
            let effect = "starts without noticing; a wrong epoch can stall followers and consumers";
            self.findings
                .push(finding.broker(BrokerAction::Starts, effect));
            self.wrong.push(WrongEpoch {
                base_offset,
                expected,
            });
        }
    }

    fn finding(
        &self,
        severity: Severity,
        code: Code,
        batch: BatchEpoch,
        message: String,
    ) -> Diagnostic {
        let segment = &self.log.segments()[self.log.segment_index(batch.base_offset)];
        let epoch_field_end = batch.position + 16;
        Diagnostic::new(severity, code, segment.path(), message)
            .bytes(batch.position..epoch_field_end)
    }

    /// Also gives the highest epoch that is beyond doubt, with the time of a batch that has it.
    pub fn finish(
        mut self,
        was_closed: bool,
    ) -> (Vec<Diagnostic>, Vec<WrongEpoch>, Option<(i32, i64)>) {
        if let Some(last) = self.waiting {
            // The last batch has no successor. A killed broker's checkpoint may be an epoch behind.
            let listed = self.checkpoint.epoch_at(last.base_offset);
            let agreed =
                listed.filter(|&listed| self.believed == Some(listed) && listed != last.epoch);
            match agreed.filter(|&agreed| was_closed || last.epoch.abs_diff(agreed) >= WILD_JUMP) {
                Some(expected) => self.blame(last, expected),
                None => self.judge(last, None),
            }
        }
        if let Some((batch, count)) = self.disputed {
            let BatchEpoch {
                base_offset, epoch, ..
            } = batch;
            let message = format!(
                "the batch at offset {base_offset} has leader epoch {epoch}, unlike leader-epoch-checkpoint"
            );
            let finding = self.finding(Severity::Warning, Code::EpochMismatch, batch, message);
            let remedy = "A broker that was killed can leave that file behind. If not, compare this replica with another by `diff`.";
            self.findings.push(Diagnostic {
                count,
                ..finding.remedy(remedy)
            });
        }
        if let Some((batch, before, count)) = self.fallen {
            let message = format!(
                "the leader epoch falls from {before} to {} at offset {}, as when a cluster has run on older metadata than its data",
                batch.epoch, batch.base_offset
            );
            let finding = self.finding(Severity::Warning, Code::FallingLeaderEpoch, batch, message);
            let remedy = "Replicas find where they differ by their epochs, and may have missed it. Compare them with `diff`.";
            self.findings.push(Diagnostic {
                count,
                ..finding.remedy(remedy)
            });
        }
        (self.findings, self.wrong, self.top)
    }
}
