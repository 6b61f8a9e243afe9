//! Writes a whole partition directory.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::chunk::Intact;
use super::companions;
use super::epochs::correct_epochs;
use super::job::Job;
use super::layout::Sink;
use super::partition::Copied;
use crate::index::AbortedTxn;
use crate::recover::segment_writer::SegmentWriter;
use crate::recover::staging::create_folder;

pub(super) struct FolderWriter {
    folder: PathBuf,
    segment: Option<SegmentWriter>,
}

impl FolderWriter {
    pub fn create(job: &Job<'_>, root: &Path) -> Result<Self> {
        let (folder, segment) = (root.join(job.folder_name()), None);
        create_folder(&folder)?;
        Ok(Self { folder, segment })
    }

    pub fn finish(job: &Job<'_>, copied: Copied<Self>) -> Result<()> {
        let Self { folder, segment } = copied.sink;
        segment.map_or(Ok(()), SegmentWriter::finish)?;
        correct_epochs(job, &folder, &copied.wrong_epochs)?;
        companions::write(job, &folder, &copied.epochs)
    }
}

impl Sink for FolderWriter {
    const TAKES_BYTES: bool = true;

    fn start(&mut self, base_offset: i64) -> Result<()> {
        let next = SegmentWriter::create(&self.folder, base_offset)?;
        let previous = self.segment.replace(next);
        previous.map_or(Ok(()), SegmentWriter::finish)
    }

    fn append(&mut self, batch: &Intact<'_>) -> Result<()> {
        let segment = self.segment.as_mut();
        segment.map_or(Ok(()), |it| it.append(batch.header, batch.bytes))
    }

    fn list_abort(&mut self, txn: AbortedTxn) {
        if let Some(segment) = &mut self.segment {
            segment.list_abort(txn);
        }
    }

    fn keep_time(&mut self, modified: Option<SystemTime>) {
        if let Some(segment) = &mut self.segment {
            segment.keep_time(modified);
        }
    }
}
