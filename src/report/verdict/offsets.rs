//! Sums up the absent offsets of all findings.

use std::collections::BTreeMap;
use std::fmt;

use crate::diagnostic::{Diagnostic, Offsets, Shortfall};
use crate::report::trouble::{Mark, State};
use crate::util::text::{count, name_partitions};

#[derive(Default)]
pub(super) struct AbsentOffsets<'a> {
    by_partition: BTreeMap<(&'a str, i32), Vec<Offsets>>,
    /// A finding that stands for many gaps spans the good offsets between them too.
    is_upper_bound: bool,
}

impl<'a> AbsentOffsets<'a> {
    pub fn by_state(findings: &'a [Diagnostic]) -> BTreeMap<State, Self> {
        let mut by_state = BTreeMap::<State, Self>::new();
        for finding in findings {
            let Some(Shortfall::Lost(topic, partition) | Shortfall::InDoubt(topic, partition)) =
                &finding.shortfall
            else {
                continue;
            };
            for Mark { state, offsets } in Mark::of(finding) {
                let absent = by_state.entry(state).or_default();
                absent.is_upper_bound |= finding.count > 1;
                let ranges = absent.by_partition.entry((topic, *partition));
                ranges.or_default().push(offsets);
            }
        }
        for absent in by_state.values_mut() {
            for ranges in absent.by_partition.values_mut() {
                ranges.sort_by_key(|it| it.first_offset);
            }
        }
        by_state
    }

    /// An offset that several replicas lack counts once.
    fn total(&self) -> u64 {
        let mut total = 0_u64;
        for ranges in self.by_partition.values() {
            let mut next = i64::MIN;
            for it in ranges {
                let (start, end) = (it.first_offset.max(next), it.last_offset.saturating_add(1));
                total = total.saturating_add(end.max(start).abs_diff(start));
                next = next.max(end);
            }
        }
        total
    }
}

/// Such as `12 offsets of partition orders-0`.
impl fmt::Display for AbsentOffsets<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.by_partition.keys();
        let partitions = name_partitions(names.map(|(topic, n)| format!("{topic}-{n}")));
        let bound = if self.is_upper_bound { " at most" } else { "" };
        write!(
            f,
            "{}{bound} of {partitions}",
            count(self.total(), "offset")
        )
    }
}
