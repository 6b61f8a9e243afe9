//! The offsets that a partition's copy lacks.

use std::ops::Range;

use super::job::Job;
use super::report::Report;
use crate::diagnostic::{Code, Diagnostic, Shortfall};
use crate::log::{Damage, Gap, SalvagedGap, UnsettledTxn};
use crate::segment::{Fault, Header};

/// The transactions that `--drop-unsettled` leaves out.
#[derive(Default)]
pub struct Unsettled(pub(super) Vec<UnsettledTxn>);

impl Unsettled {
    pub fn holds(&self, header: &Header) -> bool {
        let holds = |txn: &UnsettledTxn| {
            txn.producer_id == header.producer_id && txn.offsets.contains(&header.base_offset)
        };
        header.is_transactional() && !header.is_control() && self.0.iter().any(holds)
    }
}

pub(super) struct Losses(pub Vec<SalvagedGap>);

impl Losses {
    /// What an earlier salvage dropped is no news, but stays on record unless another replica has it.
    pub fn inherited(job: &Job<'_>) -> Self {
        let is_still_absent = |gap: &&SalvagedGap| {
            job.others.is_empty() || job.mended.first_batch(gap.offsets.clone()).is_none()
        };
        let earlier = job.log.checkpoints().salvaged.iter();
        Self(earlier.filter(is_still_absent).cloned().collect())
    }

    pub fn add_gap(&mut self, gap: &Gap, report: &mut Report) {
        report.coverage.extend(gap.diagnostic.as_deref());
        let is_preallocated =
            |damage: &Damage| damage.fault == Fault::ZeroTail && gap.offsets.is_empty();
        report.incomplete |= gap.is_lost()
            || gap
                .damage
                .as_deref()
                .is_some_and(|damage| !is_preallocated(damage));
        // The copy keeps the log start checkpoint, by which a broker finds what is in tiered storage.
        let is_here = gap
            .diagnostic
            .as_ref()
            .is_some_and(|it| it.code != Code::Tiered);
        if !gap.offsets.is_empty() && is_here {
            self.add(gap.offsets.clone(), gap.may_hold_marker);
        }
    }

    /// A tier keeps its objects under the old topic id, where a restored topic never looks.
    pub fn add_tier(&mut self, gap: &Gap, report: &mut Report) {
        self.add(gap.offsets.clone(), false);
        report.incomplete = true;
    }

    /// Whether a finding is about absent offsets, none of which the copy lacks.
    pub fn has_made_good(&self, finding: &Diagnostic) -> bool {
        let (Some(Shortfall::Lost(..) | Shortfall::InDoubt(..)), Some(first), Some(last)) = (
            &finding.shortfall,
            finding.first_offset,
            finding.last_offset,
        ) else {
            return false;
        };
        self.0
            .iter()
            .all(|gap| gap.offsets.end <= first || last < gap.offsets.start)
    }

    pub fn add_unsettled(&mut self, header: &Header, report: &mut Report) {
        self.add(header.base_offset..header.next_offset(), false);
        report.incomplete = true;
    }

    fn add(&mut self, offsets: Range<i64>, may_hold_marker: bool) {
        self.0.push(SalvagedGap {
            offsets,
            may_hold_marker,
            fates_known: false,
        });
    }
}
