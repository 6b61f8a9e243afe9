//! The records that one replica has and the other lacks: what a fork or a lag costs.

use std::ops::Range;

use indicatif::ProgressBar;
use serde::Serialize;

use crate::audit::pair::{RecordKind, Step, walk_from};
use crate::log::Log;
use crate::util::key_table::Share;

/// Data records only. The other replica has none at their offsets, or different ones.
#[derive(Serialize)]
pub struct OwnRecords {
    pub records: u64,
    pub first_offset: i64,
    pub last_offset: i64,
    /// Stretches of offsets that hold no other data record, in order.
    #[serde(skip)]
    pub runs: Vec<Range<i64>>,
}

impl OwnRecords {
    /// Below `first_difference` and the earlier end, only retention and compaction set the two apart.
    pub(super) fn find(logs: [&Log; 2], first_difference: Option<i64>) -> [Option<Self>; 2] {
        let [ends, starts] = [Log::log_end_offset, Log::local_start_offset].map(|it| logs.map(it));
        let from = match first_difference {
            // They may have parted before the later log start.
            Some(offset) if offset <= starts[0].max(starts[1]) => i64::MIN,
            _ => ends[0]
                .min(ends[1])
                .min(first_difference.unwrap_or(i64::MAX)),
        };
        let lost_heads = logs.map(|log| {
            let head = log.missing_head().filter(|gap| !gap.is_explained());
            head.map_or(i64::MAX..i64::MAX, |gap| gap.offsets.clone())
        });
        let start = from.min(lost_heads[0].start).min(lost_heads[1].start);
        if first_difference.is_none() && start >= ends[0].max(ends[1]) {
            return [None, None];
        }
        let (mut found, mut is_in_run) = ([None, None], [false; 2]);
        // Only a key table can be full, and none is used.
        let _ = walk_from(logs, start, Share::ALL, &ProgressBar::hidden(), |step| {
            let (records, is_own) = match step {
                Step::Both([a, b]) => ([Some(a), Some(b)], a.content != b.content),
                Step::Only(side, it, _) => (
                    [0, 1].map(|index| (index == side).then_some(it)),
                    it.offset >= from || lost_heads[1 - side].contains(&it.offset),
                ),
            };
            for (side, record) in records.into_iter().enumerate() {
                if let Some(record) = record.filter(|it| it.kind != RecordKind::Control) {
                    if is_own {
                        Self::add(&mut found[side], record.offset, is_in_run[side]);
                    }
                    is_in_run[side] = is_own;
                }
            }
            Ok(())
        });
        found
    }

    fn add(found: &mut Option<Self>, offset: i64, continues_run: bool) {
        let own = found.get_or_insert(Self {
            records: 0,
            first_offset: offset,
            last_offset: offset,
            runs: Vec::new(),
        });
        (own.records, own.last_offset) = (own.records + 1, offset);
        let end = offset.saturating_add(1);
        match own.runs.last_mut().filter(|_| continues_run) {
            Some(run) => run.end = end,
            None => own.runs.push(offset..end),
        }
    }
}
