//! Reads records again by offset. The audits keep only offsets while they scan, to save memory.

use std::ops::ControlFlow;

use crate::log::{Batch, Event, Log};
use crate::segment::Record;

/// Applies `read` to the record at `offset`, if there is one.
pub fn read_record<T>(
    log: &Log,
    offset: i64,
    read: impl Fn(&Batch<'_>, &Record<'_>) -> T,
) -> Option<T> {
    let mut found = None;
    read_records(log, &[offset], |_, batch, record| {
        found = Some(read(batch, record))
    });
    found
}

/// Visits the records at `offsets`, which must ascend, each with its index in `offsets`. A batch
/// with none of them ends the scan, and the next scan seeks to the next offset.
pub fn read_records(
    log: &Log,
    offsets: &[i64],
    mut visit: impl FnMut(usize, &Batch<'_>, &Record<'_>),
) {
    let mut next = 0;
    while let Some(&start) = offsets.get(next) {
        let sought = next;
        log.scan(start..offsets[offsets.len() - 1].saturating_add(1))
            .run(|event| {
                let Event::Batch(batch) = event else {
                    return ControlFlow::Continue(());
                };
                let rest = &offsets[next..];
                let in_batch =
                    &rest[..rest.partition_point(|&offset| offset <= batch.header.last_offset)];
                for record in batch.records.iter() {
                    if let Ok(index) = in_batch.binary_search(&record.offset) {
                        visit(next + index, &batch, &record);
                    }
                }
                next += in_batch.len();
                match in_batch {
                    [] => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                }
            });
        next = next.max(sought + 1);
    }
}
