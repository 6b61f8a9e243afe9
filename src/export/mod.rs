//! `export`: each partition's records as one Parquet file, in a folder that brokers may share.

mod column;
mod file;
mod flush;
mod folder;
mod leaders;
mod provenance;
mod rows;

use std::collections::VecDeque;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_128;

pub use leaders::keep_led;

use crate::log::TopicPartition;
use crate::query::{Delivery, Filter, Query, Tally, Target};
use crate::source::{Partition, Source};
use file::ParquetFile;
use flush::{FlushQueue, Flushed};
use folder::PartitionFolder;
use provenance::{Provenance, ReplaceRights, WriteDecision};
use rows::Rows;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

/// Progress and problems, for the caller to show as they happen.
pub enum Notice<'a> {
    /// This many bytes of log are to be read.
    Planned(u64),
    Read(u64),

    /// A partition is not exported, as the file in its place is not ours.
    Conflict {
        name: &'a TopicPartition,
        file: &'a Path,
        reason: &'a str,
    },
}

#[derive(Debug, Default)]
pub struct Summary {
    /// Counts of the records read.
    pub tally: Tally,
    /// The records in the files written.
    pub records: u64,
    pub files: u64,
    pub bytes: u64,
    /// Partitions that another broker has exported.
    pub exported_before: u64,
    /// The partitions among `exported_before` whose log starts earlier on this broker.
    pub older_here: u64,
    pub conflicts: u64,
    /// Records whose timestamp is out of range, and was written as null.
    pub out_of_time: u64,
}

pub struct Export<'a> {
    pub source: &'a Source,
    pub query: &'a Query,
    /// The output folder, already checked to lie outside the source.
    pub out: &'a Path,
    /// Whether the partitions are those that this broker leads.
    pub leads: bool,
}

impl Export<'_> {
    pub fn run(
        &self,
        partitions: &[&Partition],
        notify: impl FnMut(Notice<'_>),
    ) -> Result<Summary, Error> {
        let (mut folder, path) = (DirBuilder::new(), self.out.to_owned());
        let created = folder.recursive(true).mode(0o700).create(&path);
        created.map_err(|cause| Error { path, cause })?;
        let log_dirs = self.source.log_dirs().iter();
        let brokers: Vec<_> = log_dirs.map(|dir| dir.meta()?.node_id).collect();
        let mut publisher = Publisher {
            rights: ReplaceRights {
                brokers: &brokers,
                leads: self.leads,
            },
            decoded: self.query.decoder.is_some(),
            flushes: FlushQueue::new(),
            summary: Summary::default(),
            notify,
        };

        let (mut targets, mut jobs, mut size) = (Vec::new(), VecDeque::new(), 0);
        let query = fingerprint(self.query);
        for &partition in partitions {
            let Some(log) = partition.log() else { continue };
            let mut job = PartitionExport {
                name: partition.name(),
                folder: PartitionFolder::new(self.out, partition.name()),
                provenance: Provenance::new(partition.replica(), log, query.clone()),
                draft: None,
                records: 0,
            };
            job.provenance.complete &= self.source.unread_outside_partitions().is_empty();
            let may_write = publisher.may_write(&job);
            if may_write.map_err(|cause| job.error(cause))? {
                targets.push(Target::Live(partition));
                jobs.push_back(job);
                size += log.size();
            }
        }
        (publisher.notify)(Notice::Planned(size));

        let (mut tally, diagnostics) = (Tally::default(), self.source.diagnostics());
        let query = self.query;
        let written = query.run(&targets, diagnostics, &mut tally, Rows::push, |delivery| {
            publisher.receive(&mut jobs, delivery)?;
            publisher.publish_each(FlushQueue::ready)
        });
        // What was finished before a failure is worth having.
        publisher.publish_each(FlushQueue::wait)?;
        written?;
        publisher.summary.tally = tally;
        Ok(publisher.summary)
    }
}

/// One partition on its way to its file.
struct PartitionExport<'a> {
    name: &'a TopicPartition,
    folder: PartitionFolder,
    provenance: Provenance,
    draft: Option<Box<ParquetFile>>,
    /// How many records the file holds, once it is finished.
    records: u64,
}

impl PartitionExport<'_> {
    fn take_draft(&mut self, decoded: bool) -> io::Result<Box<ParquetFile>> {
        if let Some(draft) = self.draft.take() {
            return Ok(draft);
        }
        let file = self.folder.draft(self.provenance.broker)?;
        Ok(Box::new(ParquetFile::new(file, rows::schema(decoded))?))
    }

    fn append(&mut self, rows: &mut Rows, decoded: bool) -> io::Result<()> {
        if let Some(pages) = rows.take_pages()? {
            let draft = self.take_draft(decoded)?;
            self.draft.insert(draft).append(pages)?;
        }
        Ok(())
    }

    fn error(&self, cause: io::Error) -> Error {
        let path = self.folder.file_path();
        Error { path, cause }
    }
}

/// Writes each partition's rows to a draft, and moves each finished draft into place.
struct Publisher<'a, N> {
    rights: ReplaceRights<'a>,
    decoded: bool,
    flushes: FlushQueue<PartitionExport<'a>>,
    summary: Summary,
    notify: N,
}

impl<'a, N: FnMut(Notice<'_>)> Publisher<'a, N> {
    /// Whether the file of `job` may be written. If not, the summary counts the reason.
    fn may_write(&mut self, job: &PartitionExport<'_>) -> io::Result<bool> {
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
    fn receive(
        &mut self,
        jobs: &mut VecDeque<PartitionExport<'a>>,
        delivery: Delivery<'_, Rows>,
    ) -> Result<(), Error> {
        let mut job = jobs.pop_front().expect("each target has a job");
        match delivery {
            Delivery::Records { output, bytes } => {
                job.append(output, self.decoded)
                    .map_err(|cause| job.error(cause))?;
                self.summary.out_of_time += output.out_of_time;
                (self.notify)(Notice::Read(bytes));
            }
            Delivery::Finished { has_gaps } => {
                job.provenance.complete &= !has_gaps;
                let path = job.folder.file_path();
                return self.finish(job).map_err(|cause| Error { path, cause });
            }
        }
        jobs.push_front(job);
        Ok(())
    }

    /// A partition without records gets a file too, which replaces that of an earlier run.
    fn finish(&mut self, mut job: PartitionExport<'a>) -> io::Result<()> {
        let draft = job.take_draft(self.decoded)?;
        let (file, records) = draft.finish(job.provenance.to_metadata()?)?;
        self.flushes.start(PartitionExport { records, ..job }, file)
    }

    /// Publishes each file that `next` takes from the queue.
    fn publish_each(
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
            self.summary.bytes += file.persist(job.folder.file_path())?.metadata()?.len();
            self.summary.records += job.records;
            self.summary.files += 1;
        }
        Ok(())
    }
}

/// Tells queries apart without repeating the keys in them. It is stored in each file, and a false
/// difference makes another broker's file a conflict. So the text for the flags of the first
/// release stays as it is, and a later flag adds to it only when it is given.
fn fingerprint(query: &Query) -> String {
    let Query {
        range,
        isolation,
        filter:
            Filter {
                keys,
                headers,
                pattern,
                window,
            },
        latest,
        control,
        limit,
        decoder,
    } = query;
    let filter = format!("Filter {{ keys: {keys:?}, headers: {headers:?}, pattern: {pattern:?} }}");
    let decodes = decoder.is_some();
    let mut flags =
        format!("({range:?}, {isolation:?}, {filter}, {latest}, {control}, {limit:?}, {decodes})");
    if window.is_set() {
        flags += &format!("{window:?}");
    }
    format!("{:032x}", XxHash3_128::oneshot(flags.as_bytes()))
}
