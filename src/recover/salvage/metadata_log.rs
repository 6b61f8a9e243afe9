//! How much of a metadata log can be copied. A node halts on one with a hole.

use std::ops::Range;

use crate::cluster::Snapshot;
use crate::diagnostic::{Code, Diagnostic, Shortfall};
use crate::log::{ALL_OFFSETS, Depth, Event, Log, describe_offsets};

/// The log's last unbroken run of offsets, if that starts at 0 or a snapshot reaches it.
pub(super) fn replayable(log: &Log) -> Result<Range<i64>, Box<Diagnostic>> {
    let start = log.local_start_offset();
    let (mut run, mut hole) = (start..start, 0..start);
    log.scan(ALL_OFFSETS)
        .depth(Depth::RecordsInPlace)
        .for_each(|event| {
            if let Event::Batch(batch) = event {
                if batch.header.base_offset > run.end {
                    hole = run.end..batch.header.base_offset;
                    run.start = hole.end;
                }
                run.end = batch.header.next_offset();
            }
        });
    let covered = Snapshot::newest_intact(log).map_or(0, |snapshot| snapshot.id.end_offset);
    if run.start <= covered {
        return Ok(run);
    }
    let hole = hole.start.max(covered)..hole.end;
    let message = format!(
        "the metadata log was not copied: no intact snapshot or batch has {}, and a node halts on a log with a hole",
        describe_offsets(&hole)
    );
    let remedy = "Start a node on the copy only while `kafka-metadata-quorum describe --status` shows that another \
        controller leads: it then fetches the log again. If there is no other controller, see `rebuild-metadata`.";
    let mut finding = Diagnostic::error(Code::MetadataLogSkipped, log.folder(), message);
    finding.shortfall = Some(log.shortfall(Shortfall::Lost));
    Err(Box::new(finding.offsets(hole).remedy(remedy)))
}
