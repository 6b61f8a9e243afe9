//! One served partition, and the offsets at which it starts and ends.

use std::ops::Range;
use std::sync::{Arc, Once, OnceLock};

use kafka_protocol::ResponseError;

use super::Data;
use super::secrets::Secrecy;
use super::topics::{Topic, is_chosen};
use crate::audit::txns::ProducerStates;
use crate::diagnostic::Diagnostic;
use crate::log::{Gap, Isolation, Log, TopicPartition, describe_offsets};
use crate::query::OffsetRange;
use crate::query::catalog::{self, LogHandle, LogName, View};
use crate::serve::options::Options;
use crate::source::absent_tier;

pub struct Partition {
    /// As clients know it.
    pub name: TopicPartition,
    origin: Origin,
    range: Option<OffsetRange>,
    secrecy: Secrecy,
    first_use: Once,
    // These are worked out once, and only for a log that does not change.
    resolved_range: OnceLock<Range<i64>>,
    first_open_offset: OnceLock<Option<i64>>,
}

enum Origin {
    Live(LogHandle),
    /// The log is `None` if its folder cannot be listed.
    Deleted(Option<Arc<Log>>, OnceLock<Arc<View>>),
}

/// Why a client gets an error for a partition. The cause has been logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Catalog(catalog::Error),
    OutOfRange,
}

impl From<catalog::Error> for Failure {
    fn from(error: catalog::Error) -> Self {
        Self::Catalog(error)
    }
}

impl From<Failure> for ResponseError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Catalog(catalog::Error::NotFound) => Self::UnknownTopicOrPartition,
            Failure::Catalog(catalog::Error::Lost) => Self::CorruptMessage,
            Failure::Catalog(catalog::Error::Stale) => Self::KafkaStorageError,
            Failure::OutOfRange => Self::OffsetOutOfRange,
        }
    }
}

/// A partition at one moment.
pub struct Served<'a> {
    pub(super) data: &'a Data,
    pub(super) partition: &'a Partition,
    pub view: &'a View,
    /// From the log start offset to the high watermark.
    pub offsets: Range<i64>,
}

impl Partition {
    pub(super) fn live(name: TopicPartition, options: &Options) -> Self {
        let handle = LogHandle::new(LogName::Partition(name.clone()));
        Self::new(name, Origin::Live(handle), options)
    }

    pub(super) fn deleted(name: TopicPartition, log: Option<Arc<Log>>, options: &Options) -> Self {
        Self::new(name, Origin::Deleted(log, OnceLock::new()), options)
    }

    fn new(name: TopicPartition, origin: Origin, options: &Options) -> Self {
        let range = options.ranges.iter().find(|range| range.partition == name);
        Self {
            range: range.map(|range| range.offsets),
            name,
            origin,
            secrecy: Secrecy::default(),
            first_use: Once::new(),
            resolved_range: OnceLock::new(),
            first_open_offset: OnceLock::new(),
        }
    }

    fn offsets(&self, view: &View) -> Range<i64> {
        let wanted = self.range.map_or(&view.offsets, |range| {
            self.resolved_range.get_or_init(|| {
                let (offsets, gaps) = range.resolve(&view.log, Isolation::ReadUncommitted);
                // Only a followed log can fail to report, and that has no range.
                gaps.iter().for_each(|gap| _ = view.report(gap));
                // A lost offset may have been the first at that time, so a consumer must meet it.
                view.first_lost(&gaps).unwrap_or(offsets.start)..offsets.end
            })
        });
        let Range { start, end } = view.clamp(wanted);
        let end = end.max(view.offsets.start);
        start.min(end)..end
    }

    /// The warning for offsets that would be served if their remote tier had been given.
    fn absent_tier(&self, view: &View) -> Option<Diagnostic> {
        let range = self.resolved_range.get();
        let is_wanted = |head: &&Gap| range.is_none_or(|it| it.start < head.offsets.end);
        absent_tier(view.log.missing_head().filter(is_wanted)?)
    }
}

impl Data {
    /// An empty range is no error, since a script may give one for every partition.
    pub(super) fn warn_of_empty_ranges(&self) {
        let topics = self.topics();
        for name in self.options.ranges.iter().map(|range| &range.partition) {
            let Some(topic) = topics.by_name(&name.topic) else {
                continue;
            };
            // The cause of a failure has been logged.
            let _ = self.with_partition(topic, name.partition, |served| {
                if served.offsets.is_empty() {
                    let held = match &served.view.offsets {
                        offsets if offsets.is_empty() => "no offsets".to_owned(),
                        offsets => describe_offsets(offsets),
                    };
                    self.notices.warn(format!(
                        "--range leaves nothing of {name}, which has {held}; clients see it as empty"
                    ));
                }
                Ok(())
            });
        }
    }

    /// Calls `work` with one of the topic's partitions. `Ok(None)` stands for a partition that clients
    /// are told of, but that is empty because it is not here, was not chosen or holds secrets.
    pub fn with_partition<T>(
        &self,
        topic: &Topic,
        index: i32,
        mut work: impl FnMut(&Served<'_>) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        let Some(partition) = topic.partitions.get(&index) else {
            if !topic.has(index) {
                return Err(catalog::Error::NotFound.into());
            }
            if is_chosen(&TopicPartition::new(&topic.name, index), &self.options) {
                let name = &topic.name;
                self.notices.warn(format!(
                    "some partitions of {name} are not here, and clients see them as empty; `ls` lists those that are"
                ));
            }
            return Ok(None);
        };
        let mut serve = |view: &Arc<View>| {
            if let Some(what) = partition.secrecy.of(view) {
                let name = &partition.name;
                self.notices.warn(format!(
                    "{name} is {what}, which holds secrets; clients see it as empty"
                ));
                return Ok(None);
            }
            let served = Served {
                data: self,
                partition,
                view,
                offsets: partition.offsets(view),
            };
            let warn = || self.catalog.diagnostics.extend(partition.absent_tier(view));
            partition.first_use.call_once(warn);
            work(&served).map(Some)
        };
        match &partition.origin {
            Origin::Live(handle) => self.catalog.with_view(handle, serve),
            Origin::Deleted(log, view) => {
                let log = log.as_ref().ok_or(catalog::Error::Lost)?;
                serve(view.get_or_init(|| self.catalog.view_of(&partition.name, Arc::clone(log))))
            }
        }
    }
}

impl Served<'_> {
    /// Where a consumer of this isolation level stops: the high watermark, or the last stable offset.
    pub fn end(&self, isolation: Isolation) -> i64 {
        let Range { start, end } = self.offsets;
        if isolation == Isolation::ReadUncommitted || self.data.options.skip_open_transactions {
            return end;
        }
        let log = &self.view.log;
        if self.data.catalog.follows {
            // The log keeps what it has learnt from one view to the next.
            return log.visible(isolation).end.clamp(start, end);
        }
        let first_open = self.partition.first_open_offset.get_or_init(|| {
            let first = self.producers().transactions.first_open_offset()?;
            if first < end {
                let (name, held) = (
                    &self.partition.name,
                    describe_offsets(&(first.max(start)..end)),
                );
                self.data.notices.warn(format!(
                    "{name}: an open transaction holds back {held} from read_committed consumers; \
                     --skip-open-transactions serves the other records there"
                ));
            }
            Some(first)
        });
        first_open.map_or(end, |first| first.clamp(start, end))
    }

    /// Reads the log after the newest producer snapshot, as a broker does when it starts.
    pub fn producers(&self) -> ProducerStates {
        ProducerStates::load(&self.view.log, &self.data.catalog.diagnostics)
    }
}
