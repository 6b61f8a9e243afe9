//! The records that `cat` and `export` are asked for.

use std::ops::Range;

use super::decode::RecordDecoder;
use super::filter::Filter;
use super::latest::LatestOffsets;
use super::range::OffsetRange;
use super::render::PartitionInfo;
use crate::diagnostic::Diagnostic;
use crate::log::{Gap, Isolation, Leftover, Log};
use crate::source::{NotFound, Partition, Replica, Selection, Source};

#[derive(Default)]
pub struct Query {
    pub range: OffsetRange,
    pub isolation: Isolation,
    pub filter: Filter,
    /// Only each key's newest committed record, and no deleted key.
    pub latest: bool,
    /// Control records too.
    pub control: bool,
    /// At most this many records in all.
    pub limit: Option<u64>,
    pub decoder: Option<RecordDecoder>,
}

/// One log to read.
pub enum Target<'a> {
    Live(&'a Partition),
    Leftover(&'a Replica, Box<Leftover>),
}

impl<'a> Target<'a> {
    /// In topic and partition order, each partition's leftovers before its live log.
    pub fn select(
        source: &'a Source,
        selection: &Selection,
        leftovers: bool,
    ) -> Result<Vec<Self>, NotFound> {
        if !leftovers {
            source.check_not_only_leftovers()?;
            return Ok(source
                .select(selection)?
                .into_iter()
                .map(Self::Live)
                .collect());
        }
        let mut targets = Vec::new();
        for group in source
            .select_replicas(selection)?
            .chunk_by(|a, b| a.name() == b.name())
        {
            for replica in group {
                let leftovers = replica.leftovers().into_iter();
                targets.extend(leftovers.map(|left| Self::Leftover(replica, Box::new(left))));
            }
            let name = group[0].name();
            targets.extend(
                source
                    .partition(&name.topic, name.partition)
                    .map(Self::Live),
            );
        }
        Ok(targets)
    }

    pub fn replica(&self) -> &'a Replica {
        match self {
            Self::Live(partition) => partition.replica(),
            Self::Leftover(replica, _) => replica,
        }
    }

    /// `None`, after an error, if the folder cannot be listed.
    pub fn log(&self) -> Option<&Log> {
        match self {
            Self::Leftover(_, leftover) => Some(&leftover.log),
            Self::Live(partition) => partition.log().map(|log| &**log),
        }
    }
}

/// A target with the query worked out for it.
pub(super) struct Resolved<'a> {
    pub log: &'a Log,
    pub origin: PartitionInfo,
    pub offsets: Range<i64>,
    /// Where `offsets` would end without `-o`.
    pub readable_end: i64,
    /// With `latest`, the only offsets wanted.
    pub latest: Option<LatestOffsets>,
    /// Gaps that were met in working this out. Any may have held records that were asked for.
    pub gaps: Vec<Gap>,
}

impl Query {
    pub(super) fn effective_isolation(&self) -> Isolation {
        if self.latest {
            Isolation::ReadCommitted
        } else {
            self.isolation
        }
    }

    pub(super) fn resolve<'a>(&self, target: &'a Target<'a>) -> Option<Resolved<'a>> {
        let (log, isolation) = (target.log()?, self.effective_isolation());
        let (mut offsets, mut gaps) = self.range.resolve(log, isolation);
        let mut readable_end = log.visible(isolation).end;
        let origin = match target {
            Target::Leftover(replica, leftover) => {
                readable_end = readable_end.min(leftover.offsets.end);
                offsets = offsets.start.max(leftover.offsets.start)
                    ..offsets.end.min(leftover.offsets.end);
                PartitionInfo::leftover(replica, leftover)
            }
            _ => PartitionInfo::live(target.replica()),
        };
        gaps.extend(self.filter.window.skip_older(log, &mut offsets, isolation));
        let mut latest = self
            .latest
            .then(|| LatestOffsets::find(log, &offsets, &self.filter));
        gaps.extend(latest.iter_mut().flat_map(|latest| latest.gaps.drain(..)));
        Some(Resolved {
            log,
            origin,
            offsets,
            readable_end,
            latest,
            gaps,
        })
    }

    /// Why records that are on the disk were not given.
    pub(super) fn warnings(&self, job: &Resolved<'_>) -> impl Iterator<Item = Diagnostic> {
        let advice = match job.origin.leftover {
            Some(_) => "without --isolation read_committed they are printed",
            None => "`txns` shows it",
        };
        let stable = job.log.visible(self.effective_isolation()).end;
        let is_held_back = stable < i64::MAX && job.offsets.end == stable;
        let held_back = is_held_back.then(|| job.log.held_back(advice)).flatten();
        held_back.into_iter().chain(job.log.start_beyond_end())
    }
}
