//! Each batch's leader epoch, which no CRC covers, against its neighbours and the checkpoint.

use crate::diagnostic::{Finding, Severity};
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
struct Seen {
    position: usize,
    base_offset: i64,
    epoch: i32,
}

pub(super) struct EpochCheck<'a> {
    log: &'a Log,
    checkpoint: LeaderEpochs,
    /// The last epoch that was believed.
    believed: Option<i32>,
    /// Waits for its successor.
    held: Option<Seen>,
    /// The first batch that only the checkpoint disagrees with, and how many there are.
    disputed: Option<(Seen, u64)>,
    findings: Vec<Finding>,
    wrong: Vec<WrongEpoch>,
}

impl<'a> EpochCheck<'a> {
    pub fn new(log: &'a Log) -> Self {
        Self {
            log,
            checkpoint: log.leader_epochs(),
            believed: None,
            held: None,
            disputed: None,
            findings: Vec::new(),
            wrong: Vec::new(),
        }
    }

    #[inline]
    pub fn batch(&mut self, position: usize, header: &Header) {
        let (base_offset, epoch) = (header.base_offset, header.leader_epoch);
        // -1 is from before there were epochs, unless one has been seen.
        if header.magic < 2 || (epoch == -1 && self.held.is_none()) {
            return;
        }
        if let Some(held) = self.held.replace(Seen {
            position,
            base_offset,
            epoch,
        }) {
            self.judge(held, Some(epoch));
        }
    }

    #[inline]
    fn judge(&mut self, seen: Seen, next: Option<i32>) {
        let listed = self.checkpoint.epoch_at(seen.base_offset);
        let floor = self.believed.unwrap_or(0);
        // Two in a row are no accident: old brokers could go back an epoch.
        let is_alone = next != Some(seen.epoch) && self.believed != Some(seen.epoch);
        let is_out_of_order =
            seen.epoch < floor || next.is_some_and(|next| (floor..seen.epoch).contains(&next));
        if is_alone && is_out_of_order && listed != Some(seen.epoch) {
            return self.blame(seen, listed.or(self.believed).or(next).unwrap_or(0));
        }
        if listed.is_some_and(|listed| listed != seen.epoch) {
            self.disputed.get_or_insert((seen, 0)).1 += 1;
        }
        self.believed = Some(seen.epoch);
    }

    #[cold]
    fn blame(&mut self, seen: Seen, expected: i32) {
        let Seen {
            base_offset, epoch, ..
        } = seen;
        if self.wrong.len() < MOST_FINDINGS {
            let message = format!(
                "the batch at offset {base_offset} has leader epoch {epoch} among batches of {expected}; its records are intact"
            );
            let finding = self.finding(Severity::Error, "bad-leader-epoch", seen, message);
            self.findings.push(
                finding.remedy(
                    "A wrong epoch can stall followers and consumers. `salvage` corrects it.",
                ),
            );
            self.wrong.push(WrongEpoch {
                base_offset,
                expected,
            });
        }
    }

    fn finding(
        &self,
        severity: Severity,
        code: &'static str,
        seen: Seen,
        message: String,
    ) -> Finding {
        let segment = &self.log.segments()[self.log.segment_index(seen.base_offset)];
        let epoch_field_end = seen.position + 16;
        Finding::new(severity, code, segment.path(), message).bytes(seen.position..epoch_field_end)
    }

    pub fn finish(mut self, was_closed: bool) -> (Vec<Finding>, Vec<WrongEpoch>) {
        if let Some(last) = self.held {
            // The last batch has no successor. A killed broker's checkpoint may be an epoch behind.
            let listed = self.checkpoint.epoch_at(last.base_offset);
            let agreed =
                listed.filter(|&listed| self.believed == Some(listed) && listed != last.epoch);
            match agreed.filter(|&agreed| was_closed || last.epoch.abs_diff(agreed) >= WILD_JUMP) {
                Some(expected) => self.blame(last, expected),
                None => self.judge(last, None),
            }
        }
        if let Some((seen, count)) = self.disputed {
            let Seen {
                base_offset, epoch, ..
            } = seen;
            let message = format!(
                "the batch at offset {base_offset} has leader epoch {epoch}, unlike leader-epoch-checkpoint"
            );
            let finding = self.finding(Severity::Warning, "epoch-mismatch", seen, message);
            let remedy = "A broker that was killed can leave that file behind. If not, compare this replica with another by `diff`.";
            self.findings.push(Finding {
                count,
                ..finding.remedy(remedy)
            });
        }
        (self.findings, self.wrong)
    }
}
