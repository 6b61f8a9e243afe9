//! A partition's live replicas, and the one that is read.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::choose::choose;
use super::replica::Replica;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::{Log, TopicPartition};

/// With three brokers' copies every partition is held three times; a few lines make the point.
const CHOICES_TOLD: usize = 10;

/// A partition with at least one live replica here.
pub struct Partition {
    replicas: Vec<Arc<Replica>>,
    chosen: OnceLock<usize>,
    mended: OnceLock<Option<Arc<Log>>>,
    /// Shared by all partitions of the source.
    choices_made: Arc<AtomicUsize>,
}

impl Partition {
    pub(super) fn new(replicas: Vec<Arc<Replica>>, choices_made: Arc<AtomicUsize>) -> Self {
        let (chosen, mended) = Default::default();
        Self {
            replicas,
            chosen,
            mended,
            choices_made,
        }
    }

    pub fn name(&self) -> &TopicPartition {
        self.replicas[0].name()
    }

    pub fn replicas(&self) -> &[Arc<Replica>] {
        &self.replicas
    }

    /// The replica to read. The first call warns if there was a choice to make.
    pub fn replica(&self) -> &Arc<Replica> {
        let chosen = self.chosen.get_or_init(|| {
            let Some(choice) = choose(&self.replicas) else {
                return 0;
            };
            let log_dir = self.replicas[0].log_dir();
            let more = "more partitions are held twice; `ls --json` has the path read for each";
            log_dir
                .diagnostics()
                .extend(match self.choices_made.fetch_add(1, Ordering::Relaxed) {
                    ..CHOICES_TOLD => Some(choice.reason),
                    CHOICES_TOLD => Some(Diagnostic::warning(
                        Code::MoreReplicaChoices,
                        log_dir.path(),
                        more,
                    )),
                    _ => None,
                });
            log_dir.diagnostics().extend(choice.conflicts);
            choice.index
        });
        &self.replicas[*chosen]
    }

    /// The chosen replica's log, mended from the others. `None`, after an error, if its folder cannot
    /// be listed.
    pub fn log(&self) -> Option<&Arc<Log>> {
        let chosen = self.replica();
        chosen.log()?;
        let others = self
            .replicas
            .iter()
            .filter(|other| !Arc::ptr_eq(other, chosen));
        let mend = || {
            chosen.mended_from(
                others.map(|other| &**other),
                chosen.log_dir().diagnostics().clone(),
            )
        };
        self.mended.get_or_init(mend).as_ref()
    }
}
