//! Writes each partition's rows to a draft, and moves the draft into place if it may.

use std::collections::VecDeque;
use std::io;

use super::extent::Extent;
use super::file::ParquetFile;
use super::flush::{FlushQueue, Flushed};
use super::folder::PartitionFolder;
use super::outcome::{Error, Notice, Summary};
use super::provenance::{Provenance, ReplaceRights, WriteDecision};
use super::rows::{Layout, Rows};
use crate::log::TopicPartition;
use crate::query::Delivery;
use crate::storage;

/// One partition on its way to its file.
pub struct PartitionExport<'a> {
    pub name: &'a TopicPartition,
    pub folder: PartitionFolder,
    pub provenance: Provenance,
    /// How many of its leftover segments and live logs are still to be read.
    pub unfinished_logs: usize,
    pub draft: Option<Box<ParquetFile>>,
    /// How many records the file holds, once it is finished.
    pub records: u64,
}

impl PartitionExport<'_> {
    fn take_draft(&mut self, layout: Layout) -> io::Result<Box<ParquetFile>> {
        if let Some(draft) = self.draft.take() {
            return Ok(draft);
        }
        let file = self.folder.draft(self.provenance.broker)?;
        Ok(Box::new(ParquetFile::new(file, layout.schema())?))
    }

    fn append(&mut self, rows: &mut Rows, layout: Layout) -> io::Result<()> {
        if let Some(pages) = rows.take_pages()? {
            let draft = self.take_draft(layout)?;
            self.draft.insert(draft).append(pages)?;
        }
        Ok(())
    }

    pub fn error(&self, cause: io::Error) -> Error {
        let path = self.folder.file_path();
        Error { path, cause }
    }
}

/// Writes each partition's rows to a draft, and moves each finished draft into place.
pub struct Publisher<'a, N> {
    pub rights: ReplaceRights<'a>,
    pub layout: Layout,
    pub flushes: FlushQueue<PartitionExport<'a>>,
    pub summary: Summary,
    pub notify: N,
}

impl<'a, N: FnMut(Notice<'_>)> Publisher<'a, N> {
    /// Whether the file of `job` may be written. If not, the summary counts the reason.
    pub fn may_write(&mut self, job: &PartitionExport<'_>) -> io::Result<bool> {
        let file = &job.folder.file_path();
        match &job.provenance.decide(file, self.rights)? {
            WriteDecision::Write => return Ok(true),
            WriteDecision::Exported { starts_later } => {
                self.summary.exported_before += 1;
                self.summary.older_here += u64::from(*starts_later);
            }
            WriteDecision::Conflict(reason) => {
                self.summary.conflicts += 1;
                let name = job.name;
                (self.notify)(Notice::Conflict { name, file, reason });
            }
        }
        Ok(false)
    }

    /// Handles a delivery, which belongs to the first of `jobs`.
    pub fn receive(
        &mut self,
        jobs: &mut VecDeque<PartitionExport<'a>>,
        delivery: Delivery<'_, Rows>,
    ) -> Result<(), Error> {
        let mut job = jobs.pop_front().expect("each target has a job");
        match delivery {
            Delivery::Records { output, bytes } => {
                job.append(output, self.layout)
                    .map_err(|cause| job.error(cause))?;
                self.summary.out_of_time += output.out_of_time;
                (self.notify)(Notice::Read(bytes));
            }
            Delivery::Finished { has_gaps } => {
                job.provenance.complete &= !has_gaps;
                job.unfinished_logs -= 1;
                if job.unfinished_logs == 0 {
                    return self.finish(job);
                }
            }
        }
        jobs.push_front(job);
        Ok(())
    }

    /// A partition without records gets a file too, which replaces that of an earlier run.
    pub fn finish(&mut self, mut job: PartitionExport<'a>) -> Result<(), Error> {
        let path = job.folder.file_path();
        let finish = || {
            let draft = job.take_draft(self.layout)?;
            let (file, records) = draft.finish(job.provenance.to_metadata()?)?;
            self.flushes.start(PartitionExport { records, ..job }, file)
        };
        finish().map_err(|cause| Error { path, cause })
    }

    /// Publishes each file that `next` takes from the queue.
    pub fn publish_each(
        &mut self,
        next: impl Fn(&mut FlushQueue<PartitionExport<'a>>) -> Option<(PartitionExport<'a>, Flushed)>,
    ) -> Result<(), Error> {
        while let Some((job, file)) = next(&mut self.flushes) {
            self.publish(&job, file).map_err(|cause| job.error(cause))?;
        }
        Ok(())
    }

    fn publish(&mut self, job: &PartitionExport<'_>, flushed: Flushed) -> io::Result<()> {
        let file = flushed?;
        // Another broker may have finished this partition in the meantime.
        let _lock = job.folder.lock()?;
        if self.may_write(job)? {
            let path = &job.folder.file_path();
            let old = storage::open_local(path)
                .ok()
                .and_then(|old| Extent::read(&old));
            if let Some(how) = &old.and_then(|old| Extent::read(file.as_file())?.lacks(&old)) {
                (self.notify)(Notice::Narrower { file: path, how });
            }
            self.summary.bytes += file.persist(path)?.metadata()?.len();
            self.summary.records += job.records;
            self.summary.files += 1;
        }
        Ok(())
    }
}
