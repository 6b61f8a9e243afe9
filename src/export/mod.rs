//! `export`: each partition's records as one Parquet file, in a folder that brokers may share.

mod column;
mod extent;
mod file;
mod fingerprint;
mod flush;
mod folder;
mod leaders;
mod outcome;
mod provenance;
mod publish;
mod rows;

use std::collections::VecDeque;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

pub use leaders::keep_led;
pub use outcome::{Error, Notice, Summary};

use crate::query::render::Row;
use crate::query::{Query, Tally, Target};
use crate::source::Source;
use fingerprint::fingerprint;
use flush::FlushQueue;
use folder::PartitionFolder;
use provenance::{Provenance, ReplaceRights};
use publish::{PartitionExport, Publisher};
use rows::{Layout, Rows};

pub struct Export<'a> {
    pub source: &'a Source,
    pub query: &'a Query,
    /// The output folder, already checked to lie outside the source.
    pub out: &'a Path,
    /// Whether the partitions are those that this broker leads.
    pub leads: bool,
    /// Whether the files get the columns that mark leftovers.
    pub leftovers: bool,
}

impl Export<'_> {
    /// `targets` are in partition order, and each partition's go into one file.
    pub fn run(
        &self,
        targets: &[Target<'_>],
        notify: impl FnMut(Notice<'_>),
    ) -> Result<Summary, Error> {
        let (mut folder, path) = (DirBuilder::new(), self.out.to_owned());
        let created = folder.recursive(true).mode(0o700).create(&path);
        created.map_err(|cause| Error { path, cause })?;
        let log_dirs = self.source.log_dirs().iter();
        let brokers: Vec<_> = log_dirs.map(|dir| dir.meta()?.node_id).collect();
        let layout = Layout {
            decoded: self.query.decoder.is_some(),
            leftovers: self.leftovers,
        };
        let mut publisher = Publisher {
            rights: ReplaceRights {
                brokers: &brokers,
                leads: self.leads,
            },
            layout,
            flushes: FlushQueue::new(),
            summary: Summary::default(),
            notify,
        };

        let (mut wanted, mut jobs, mut size) = (Vec::new(), VecDeque::new(), 0);
        let query = fingerprint(self.query, self.leftovers);
        for group in targets.chunk_by(|a, b| a.replica().name() == b.replica().name()) {
            let readable = Vec::from_iter(group.iter().filter_map(|it| Some((it, it.log()?))));
            // The live log comes last, if the partition still has one.
            let Some(&(last, log)) = readable.last() else {
                continue;
            };
            let (replica, name) = (last.replica(), last.replica().name());
            let mut job = PartitionExport {
                name,
                folder: PartitionFolder::new(self.out, name),
                provenance: Provenance::new(replica, log, query.clone()),
                unfinished_logs: readable.len(),
                draft: None,
                records: 0,
            };
            job.provenance.complete &= self.source.unread_outside_partitions().is_empty();
            job.provenance.has_leftovers = matches!(group[0], Target::Leftover(..));
            let may_write = publisher.may_write(&job);
            if may_write.map_err(|cause| job.error(cause))? {
                wanted.extend(readable.iter().map(|&(target, _)| target));
                size += readable.iter().map(|(_, log)| log.size()).sum::<u64>();
                jobs.push_back(job);
            }
        }
        (publisher.notify)(Notice::Planned(size));

        let (mut tally, diagnostics) = (Tally::default(), self.source.diagnostics());
        let push = |rows: &mut Rows, row: &Row<'_>| rows.push(row, layout);
        let written = (self.query).run(wanted, diagnostics, &mut tally, push, |delivery| {
            publisher.receive(&mut jobs, delivery)?;
            publisher.publish_each(FlushQueue::ready)
        });
        // `-c` can end the run between two logs of one partition.
        let cut_short = jobs.pop_front().filter(|job| job.draft.is_some());
        let written = written.and_then(|()| cut_short.map_or(Ok(()), |job| publisher.finish(job)));
        // What was finished before a failure is worth having.
        publisher.publish_each(FlushQueue::wait)?;
        written?;
        publisher.summary.tally = tally;
        Ok(publisher.summary)
    }
}
