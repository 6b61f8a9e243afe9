//! Chooses and orders the rows of the page's tables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::charts::percent;
use super::{Folded, Page, Shown};
use crate::audit::compaction::{self, PartitionAudit};
use crate::audit::find::{self, TermReport};
use crate::audit::groups::{GroupRow, OffsetRow};
use crate::audit::stats::{KeyRow, Partitioner, Placement, ProducerRow, TopicStats};
use crate::audit::txns::{TxnRow, TxnState};
use crate::cluster::timeline::Event;
use crate::diagnostic::{Diagnostic, Severity, Shortfall};
use crate::query::inventory::PartitionRow;
use crate::report::checksums::HashedFile;

const MOST_ROWS: usize = 30;
const OPEN_ALIKE: usize = 3;
const MOST_ALIKE: usize = 200;
const MOST_HITS: usize = 5;
const MOST_HEAVY: usize = 8;
const MOST_EVENTS: usize = 80;
const MOST_FILES: usize = 1000;
const MOST_TERMS_FOUND: usize = 100;
const MOST_TERMS_ABSENT: usize = 1000;

/// The findings of one severity and code.
pub(super) struct FindingGroup<'a> {
    pub total: u64,
    pub first: &'a Diagnostic,
    pub findings: Folded<&'a Diagnostic>,
}

#[derive(Default)]
pub(super) struct DiskUse<'a> {
    pub topic: &'a str,
    pub size_bytes: u64,
    pub leftover_bytes: u64,
    /// The two sizes, in percent of the largest topic's.
    pub widths: [f64; 2],
    /// `None` for a topic of which only leftovers are here.
    pub stats: Option<&'a TopicStats>,
}

pub(super) struct GroupSummary<'a> {
    pub group: &'a GroupRow<'a>,
    pub offsets: usize,
    /// The sum over the partitions that are here, and how many of the others there are.
    pub lag: u64,
    pub unknown_lags: usize,
    pub furthest_behind: Option<&'a OffsetRow<'a>>,
    pub last_commit: Option<i64>,
    /// The first offset that lies outside its log, with what is odd about it.
    pub remark: Option<(&'a OffsetRow<'a>, String)>,
}

impl Page<'_> {
    pub(super) fn first_rows<T>(&self, rows: impl IntoIterator<Item = T>) -> Shown<T> {
        Shown::of(rows, MOST_ROWS)
    }

    pub(super) fn files(&self) -> Option<&[HashedFile]> {
        Some(&self.case.examined.checksums.files[..]).filter(|it| it.len() <= MOST_FILES)
    }

    /// Worst first. Among errors, those that lose offsets come first.
    pub(super) fn finding_groups(&self, notes: bool) -> Vec<FindingGroup<'_>> {
        let mut groups: Vec<Vec<&Diagnostic>> = Vec::new();
        let findings = self.case.findings.iter();
        for it in findings.filter(|it| (it.severity == Severity::Note) == notes) {
            let is_alike =
                |first: &Diagnostic| (first.severity, first.code) == (it.severity, it.code);
            match groups.iter_mut().find(|group| is_alike(group[0])) {
                Some(group) => group.push(it),
                None => groups.push(vec![it]),
            }
        }
        groups.sort_by_key(|group| {
            let is_loss = |it: &&Diagnostic| matches!(it.shortfall, Some(Shortfall::Lost(..)));
            !(group[0].fails(false) && group.iter().any(is_loss))
        });
        let groups = groups.into_iter().map(|group| FindingGroup {
            total: group.iter().map(|it| it.count).sum(),
            first: group[0],
            findings: Folded::of(group, OPEN_ALIKE, MOST_ALIKE),
        });
        groups.collect()
    }

    /// Largest first.
    pub(super) fn disk_use(&self) -> Shown<DiskUse<'_>> {
        let mut topics = BTreeMap::<&str, DiskUse<'_>>::new();
        for it in &self.case.inventory.topics {
            topics.entry(&it.topic).or_default().size_bytes = it.stats.size_bytes;
        }
        for it in &self.case.inventory.leftovers {
            topics.entry(&it.topic).or_default().leftover_bytes += it.size_bytes;
        }
        for it in &self.case.stats.topics {
            topics.entry(&it.topic).or_default().stats = Some(it);
        }
        let total = |it: &DiskUse<'_>| it.size_bytes + it.leftover_bytes;
        let largest = topics.values().map(total).max().unwrap_or(0);
        let mut rows = Vec::from_iter(topics.into_iter().map(|(topic, row)| DiskUse {
            topic,
            widths: [row.size_bytes, row.leftover_bytes].map(|bytes| percent(bytes, largest)),
            ..row
        }));
        rows.sort_by_key(|it| Reverse(total(it)));
        Shown::of(rows, MOST_ROWS)
    }

    /// Each partition with the reason, largest first.
    pub(super) fn kept_past_retention(&self) -> Shown<(&PartitionRow, &str)> {
        let partitions = self.case.inventory.partitions.iter();
        let kept = partitions.filter_map(|it| Some((it, it.kept_because.as_deref()?)));
        let mut rows = Vec::from_iter(kept);
        rows.sort_by_key(|(it, _)| Reverse(it.stats.size_bytes));
        Shown::of(rows, MOST_HEAVY)
    }

    pub(super) fn top_producers(&self) -> Vec<(&TopicStats, &ProducerRow)> {
        TopicStats::top_producers(&self.case.stats.topics, MOST_HEAVY)
    }

    pub(super) fn top_keys(&self) -> Vec<(&TopicStats, &KeyRow)> {
        TopicStats::top_keys(&self.case.stats.topics, MOST_HEAVY)
    }

    /// The topics that both kinds of client seem to write to.
    pub(super) fn mixed_partitioners(&self) -> Shown<(&TopicStats, &Placement)> {
        let topics = self.case.stats.topics.iter();
        let placed = topics.filter_map(|topic| Some((topic, topic.figures.placement.as_ref()?)));
        Shown::of(
            placed.filter(|(_, it)| it.partitioner == Partitioner::Mixed),
            MOST_HEAVY,
        )
    }

    /// The newest flagged events and the newest of the others, in order.
    pub(super) fn events(&self) -> Shown<&Event> {
        let all = self.case.timeline.iter().flat_map(|it| &it.events);
        let newest = |flagged| {
            all.clone()
                .rev()
                .filter(move |it| it.flagged == flagged)
                .take(MOST_EVENTS)
        };
        let mut rows = Vec::from_iter(newest(true).chain(newest(false)));
        rows.reverse();
        rows.sort_by_key(|event| event.first.offset);
        let more = all.count() - rows.len();
        Shown { rows, more }
    }

    /// The worst verdicts first, and then those where the cleaner would free the most.
    pub(super) fn compacted(&self) -> Shown<&PartitionAudit> {
        let mut rows = Vec::from_iter(&self.case.compaction);
        rows.sort_by_key(|row| {
            let rank = compaction::Verdict::WORST_FIRST
                .iter()
                .position(|&it| it == row.verdict);
            (
                rank,
                Reverse((row.census.reclaimable_bytes, row.census.records)),
            )
        });
        Shown::of(rows, MOST_ROWS)
    }

    /// The largest lag first.
    pub(super) fn groups(&self) -> Shown<GroupSummary<'_>> {
        let by_group = self.case.groups.offsets.chunk_by(|a, b| a.group == b.group);
        let by_group: HashMap<_, _> = by_group.map(|rows| (rows[0].group, rows)).collect();
        let mut rows = Vec::from_iter(self.case.groups.groups.iter().map(|group| {
            let offsets = by_group
                .get(group.group)
                .copied()
                .unwrap_or_default()
                .iter();
            let lags = offsets
                .clone()
                .filter_map(|it| it.lag)
                .map(i64::unsigned_abs);
            GroupSummary {
                group,
                offsets: offsets.len(),
                unknown_lags: offsets.len() - lags.clone().count(),
                lag: lags.fold(0, u64::saturating_add),
                furthest_behind: offsets
                    .clone()
                    .filter(|it| it.lag > Some(0))
                    .max_by_key(|it| it.lag),
                last_commit: offsets.clone().map(|it| it.commit_timestamp).max(),
                remark: offsets.clone().find_map(|it| Some((it, it.remark()?))),
            }
        }));
        rows.sort_by_key(|row| Reverse(row.lag));
        Shown::of(rows, MOST_ROWS)
    }

    /// Those that hang first.
    pub(super) fn transactions(&self) -> Shown<&TxnRow> {
        let mut rows = Vec::from_iter(&self.case.open_transactions);
        rows.sort_by_key(|it| (it.state != TxnState::Hanging, it.state != TxnState::Unknown));
        Shown::of(rows, MOST_ROWS)
    }

    pub(super) fn terms(&self, verdict: find::Verdict) -> Shown<&TermReport> {
        let terms = self.case.find.iter().flat_map(|it| &it.terms);
        let most = match verdict {
            find::Verdict::Found => MOST_TERMS_FOUND,
            _ => MOST_TERMS_ABSENT,
        };
        Shown::of(terms.filter(|it| it.verdict == verdict), most)
    }

    pub(super) fn first_hits<'t>(&self, term: &'t TermReport) -> &'t [find::Hit] {
        &term.hits[..term.hits.len().min(MOST_HITS)]
    }
}
