//! The first retention check, which runs half a minute after start-up.

use std::ops::Range;

use super::log::{KafkaSegment, Loaded};
use crate::cluster::Settings;

/// A segment that the check deletes.
pub(super) struct Expired<'a> {
    pub segment: &'a KafkaSegment,
    pub offsets: Range<i64>,
    /// The time that Kafka takes for its newest record's, if it is deleted for its age.
    pub dated: Option<i64>,
}

/// `deleteOldSegments` for the `delete` policy, once the high watermark has reached the log's end.
pub(super) fn first_check<'a>(
    log: &'a Loaded,
    log_start: i64,
    settings: &Settings<'_>,
    now: i64,
) -> Vec<Expired<'a>> {
    let ends = log.segments.iter().skip(1).map(|next| next.base_offset);
    let segments = log.segments.iter().zip(ends.chain([log.log_end]));
    let segments = segments.take_while(|&(_, end)| end <= log.log_end);
    let mut segments = segments.skip_while(|&(_, end)| end <= log_start).peekable();
    let mut expired = Vec::new();
    let mut delete = |(segment, end): (&'a KafkaSegment, i64), dated| {
        let offsets = segment.base_offset..end;
        expired.push(Expired {
            segment,
            offsets,
            dated,
        });
    };
    if let Ok(limit) = u64::try_from(settings.retention_bytes().value) {
        let mut size: u64 = segments.clone().map(|(segment, _)| segment.size()).sum();
        while let Some(oldest) = segments.next_if(|(it, _)| size.saturating_sub(it.size()) >= limit)
        {
            size = size.saturating_sub(oldest.0.size());
            delete(oldest, None);
        }
    }
    if let limit @ 0.. = settings.retention_ms().value {
        for oldest in segments {
            match oldest.0.largest_timestamp() {
                Ok(Some(dated)) if now.saturating_sub(dated) > limit => delete(oldest, Some(dated)),
                _ => break,
            }
        }
    }
    expired
}
