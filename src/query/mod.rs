//! The records that `cat` and `export` are asked for.

pub mod catalog;
pub mod decode;
mod filter;
pub mod inventory;
mod latest;
mod range;
pub mod render;
mod run;

use std::ops::Range;

pub use filter::Filter;
use latest::LatestOffsets as Newest;
pub use latest::LatestOffsets;
pub use range::OffsetRange;
pub use run::{Delivery, Tally};

use crate::log::{Damage, Isolation, Leftover, Log, describe_offsets};
use crate::query::decode::Decoder;
use crate::query::render::Origin;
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
    pub decoder: Option<Decoder>,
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

    /// `None`, after a warning, if the folder cannot be listed.
    pub fn log(&self) -> Option<&Log> {
        match self {
            Self::Leftover(_, leftover) => Some(&leftover.log),
            _ => self.replica().log().map(|log| &**log),
        }
    }
}

/// A target with the query worked out for it.
struct Resolved<'a> {
    log: &'a Log,
    origin: Origin,
    offsets: Range<i64>,
    /// With `latest`, the only offsets wanted.
    newest: Option<Newest>,
    /// Damage before `offsets` that may have held records asked for.
    lost: Vec<Damage>,
}

impl Query {
    fn effective_isolation(&self) -> Isolation {
        if self.latest {
            Isolation::ReadCommitted
        } else {
            self.isolation
        }
    }

    fn resolve<'a>(&self, target: &'a Target<'a>) -> Option<Resolved<'a>> {
        let (log, isolation) = (target.log()?, self.effective_isolation());
        let (mut offsets, lost) = self.range.resolve(log, isolation);
        let origin = match target {
            Target::Leftover(replica, leftover) => {
                offsets = offsets.start.max(leftover.offsets.start)
                    ..offsets.end.min(leftover.offsets.end);
                Origin::leftover(replica, leftover)
            }
            _ => Origin::live(target.replica()),
        };
        let newest = self
            .latest
            .then(|| Newest::find(log, &offsets, &self.filter));
        Some(Resolved {
            log,
            origin,
            offsets,
            newest,
            lost,
        })
    }

    /// What the records read may lack, though no bytes are damaged.
    fn warnings(&self, job: &Resolved<'_>) -> Vec<String> {
        let Resolved { log, offsets, .. } = job;
        let (folder, mut warnings) = (log.folder().display(), Vec::new());
        let stable = log.visible(self.effective_isolation()).end;
        let held_back = (stable < i64::MAX && offsets.end == stable).then(|| log.held_back());
        if job.origin.leftover.is_some() {
            let advice = "; without --isolation read_committed they are printed";
            return Vec::from_iter(held_back.flatten().map(|warning| warning + advice));
        }
        warnings.extend(
            held_back
                .flatten()
                .map(|warning| warning + "; `txns` shows it"),
        );
        if log.end_below_start().is_some() {
            warnings.push(format!(
                "{folder}: the log start is past the log's end; see `verify`"
            ));
        }
        if let Some(tail) = log.missing_tail().filter(|tail| tail.start < offsets.end) {
            let tail = describe_offsets(&tail);
            warnings.push(format!(
                "{folder}: the checkpoints speak of {tail}, past the log's end; see `verify`"
            ));
        }
        warnings
    }
}
