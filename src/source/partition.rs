//! A partition's live replicas, and the one that is read.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::choose::{Choice, choose};
use super::replica::Replica;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::{Log, Relation, TopicPartition};

/// On a cluster that was running, most partitions have a replica that lags; a few lines make the point.
const CHOICES_TOLD: usize = 10;

/// What has been said of the choices among a source's replicas.
#[derive(Default)]
pub(super) struct ChoicesMade {
    has_plain: AtomicBool,
    others: AtomicUsize,
}

impl ChoicesMade {
    /// The first plain choice stands for all of them, which leaves the lags and forks in view.
    fn tell(&self, choice: &Choice, log_dir: &Path) -> Option<Diagnostic> {
        let mut reason = choice.reason.clone();
        if choice.is_plain {
            reason.message += "; its replicas end alike, and no other such partition is named";
            return (!self.has_plain.swap(true, Ordering::Relaxed)).then_some(reason);
        }
        let more = "more partitions have replicas that end differently; `ls --json` has the path read for each";
        match self.others.fetch_add(1, Ordering::Relaxed) {
            ..CHOICES_TOLD => Some(reason),
            CHOICES_TOLD => Some(Diagnostic::warning(Code::MoreReplicaChoices, log_dir, more)),
            _ => None,
        }
    }
}

/// A partition with at least one live replica here.
pub struct Partition {
    replicas: Vec<Arc<Replica>>,
    chosen: OnceLock<Arc<Replica>>,
    mended: OnceLock<Arc<Log>>,
    /// Shared by all partitions of the source.
    choices_made: Arc<ChoicesMade>,
}

impl Partition {
    pub(super) fn new(replicas: Vec<Arc<Replica>>, choices_made: Arc<ChoicesMade>) -> Self {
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
        self.chosen.get_or_init(|| {
            let rivals = Vec::from_iter(self.replicas.iter().filter(|it| is_rival(it)).cloned());
            let Some(choice) = choose(&rivals) else {
                return Arc::clone(rivals.first().unwrap_or(&self.replicas[0]));
            };
            let log_dir = self.replicas[0].log_dir();
            let told = self.choices_made.tell(&choice, log_dir.path());
            log_dir.diagnostics().extend(told);
            log_dir.diagnostics().extend(choice.conflicts);
            Arc::clone(&rivals[choice.index])
        })
    }

    /// The chosen replica's log, continued by the remote tier and mended from the others. `None`, after
    /// an error, if its folder cannot be listed.
    pub fn log(&self) -> Option<&Arc<Log>> {
        let chosen = self.replica();
        let log = chosen.continued_log()?;
        let others = self
            .replicas
            .iter()
            .filter(|other| !Arc::ptr_eq(other, chosen));
        let mend = || {
            chosen.mend(
                log,
                others.map(|other| &**other),
                chosen.log_dir().diagnostics().clone(),
            )
        };
        Some(self.mended.get_or_init(mend))
    }
}

/// Whether `replica` could be read in place of the others. A tier that only continues a broker's log
/// could not, and one that contradicts it is reported.
fn is_rival(replica: &Replica) -> bool {
    let chain = replica
        .is_remote()
        .then(|| replica.log().and(replica.chain()))
        .flatten();
    match chain.map(|chain| chain.relation) {
        None | Some(Relation::Alone | Relation::IsAhead) => true,
        Some(Relation::Continues) => false,
        Some(Relation::ContradictsAt(offset)) => {
            let message = format!(
                "it is left out: its batch at offset {offset} is not the broker's, so the topic may have been \
                 created again; read this folder on its own"
            );
            let conflict = Diagnostic::error(Code::TierConflict, replica.path(), message);
            replica.log_dir().diagnostics().report(conflict.unread());
            false
        }
    }
}
