//! Reads records again by offset. The audits keep only offsets while they scan, to save memory.

use std::ops::ControlFlow;

use crate::log::{Batch, Event, Log};
use crate::segment::Record;

/// What `read` makes of the record at `offset`, if there is one.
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

/// Visits the records at `offsets`, which ascend, each with its place among them. Seeks over gaps.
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
                let here =
                    &rest[..rest.partition_point(|&offset| offset <= batch.header.last_offset)];
                for record in batch.records.iter() {
                    if let Ok(place) = here.binary_search(&record.offset) {
                        visit(next + place, &batch, &record);
                    }
                }
                next += here.len();
                match here {
                    [] => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                }
            });
        next = next.max(sought + 1);
    }
}
