//! The offsets that `salvage-report.json` lists as dropped from a partition.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SalvagedGap {
    pub offsets: Range<i64>,
    /// Whether a transaction may have ended among them.
    pub may_hold_marker: bool,
    /// Whether the source settled every transaction. If not, the copy's `.txnindex` is a guess.
    pub fates_known: bool,
}

/// Sorted for a binary search, since a scan asks at each of its gaps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SalvagedGaps {
    /// By their starts, each with the furthest end of it and those before it.
    gaps: Vec<(SalvagedGap, i64)>,
    has_unknown_fates: bool,
}

impl FromIterator<SalvagedGap> for SalvagedGaps {
    fn from_iter<I: IntoIterator<Item = SalvagedGap>>(gaps: I) -> Self {
        let mut gaps = Vec::from_iter(gaps);
        gaps.sort_by_key(|it| {
            (
                it.offsets.start,
                it.offsets.end,
                it.may_hold_marker,
                it.fates_known,
            )
        });
        gaps.dedup();
        let has_unknown_fates = gaps.iter().any(|it| it.may_hold_marker && !it.fates_known);
        let gaps = gaps.into_iter().scan(i64::MIN, |reach, gap| {
            *reach = gap.offsets.end.max(*reach);
            Some((gap, *reach))
        });
        Self {
            gaps: gaps.collect(),
            has_unknown_fates,
        }
    }
}

impl SalvagedGaps {
    pub fn iter(&self) -> impl Iterator<Item = &SalvagedGap> {
        self.gaps.iter().map(|(gap, _)| gap)
    }

    /// Those that may overlap `offsets`.
    pub(super) fn near(
        &self,
        offsets: &Range<i64>,
    ) -> impl Iterator<Item = &SalvagedGap> + Clone + use<'_> {
        let rest = &self.gaps[self
            .gaps
            .partition_point(|(_, reach)| *reach <= offsets.start)..];
        let near = &rest[..rest.partition_point(|(gap, _)| gap.offsets.start < offsets.end)];
        near.iter().map(|(gap, _)| gap)
    }

    /// Whether `salvage` wrote `.txnindex` without knowing how every transaction ended.
    pub(super) fn has_unknown_fates(&self) -> bool {
        self.has_unknown_fates
    }
}
