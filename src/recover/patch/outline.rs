//! The segments that a salvage would write, without their bytes.

use std::time::SystemTime;

use anyhow::Result;

use crate::index::AbortedTxn;
use crate::recover::salvage::{Intact, Sink};

#[derive(Default)]
pub(super) struct Outline(pub Vec<SegmentOutline>);

pub(super) struct SegmentOutline {
    pub base_offset: i64,
    pub size: usize,
    /// Whether each batch lies where the source's segment of this name has it.
    pub is_in_place: bool,
    pub aborts: Vec<AbortedTxn>,
    pub modified: Option<SystemTime>,
}

impl Sink for Outline {
    const TAKES_BYTES: bool = false;

    fn start(&mut self, base_offset: i64) -> Result<()> {
        self.0.push(SegmentOutline {
            base_offset,
            size: 0,
            is_in_place: true,
            aborts: Vec::new(),
            modified: None,
        });
        Ok(())
    }

    fn append(&mut self, batch: &Intact<'_>) -> Result<()> {
        if let Some(segment) = self.0.last_mut() {
            segment.is_in_place &= batch.origin == Some((segment.base_offset, segment.size));
            segment.size += batch.header.size;
        }
        Ok(())
    }

    fn list_abort(&mut self, txn: AbortedTxn) {
        if let Some(segment) = self.0.last_mut() {
            segment.aborts.push(txn);
        }
    }

    fn keep_time(&mut self, modified: Option<SystemTime>) {
        if let Some(segment) = self.0.last_mut() {
            segment.modified = modified;
        }
    }
}
