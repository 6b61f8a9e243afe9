//! One partition directory on disk, live or left over.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::io;
use std::sync::{Arc, OnceLock};

use super::log_dir::LogDir;
use super::names::{FolderName, PARTITION_METADATA};
use super::salvage_report::SalvageReport;
use super::tier::TierFolder;
use super::unread::UnreadFiles;
use crate::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::log::checkpoint::{Parsed, parse_partition_metadata, read_parsed};
use crate::log::{
    Chain, Checkpoints, Donor, Evidence, Leftover, LeftoverReason, Log, Policy, Relation, Segment,
    Store, TierGiven, TopicPartition,
};
use crate::storage::Location;
use crate::util::pool::map_all;

/// How much of its folder a replica is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    Folder,
    /// The user named these segment files.
    Segments(Vec<OsString>),
    /// The replica's path is one file, which is not named like a segment.
    File,
    /// A partition's folder in a remote tier.
    Tier,
}

/// Gives the policy for a topic's name, its id and a broker's id.
type PolicyLookup = Arc<dyn Fn(&str, Option<&str>, Option<i32>) -> Policy + Send + Sync>;

pub struct Replica {
    pub(super) folder_name: FolderName,
    /// `None` for the metadata log, which is where the other logs' settings come from.
    pub(super) policy_of: Option<PolicyLookup>,
    path: Location,
    log_dir: Arc<LogDir>,
    extent: Extent,
    store: Arc<Store>,
    log: OnceLock<io::Result<Arc<Log>>>,
    pub(super) tier_given: TierGiven,
    /// The folder that this replica is, or the one that continues it.
    tiered: Option<Box<Tiered>>,
}

struct Tiered {
    folder: Arc<TierFolder>,
    /// For the tier's own replica, the brokers' replicas of the same topic.
    brokers: Vec<Arc<Replica>>,
    chain: OnceLock<io::Result<Chain>>,
    continued: OnceLock<Option<Arc<Log>>>,
}

impl Tiered {
    fn new(folder: &Arc<TierFolder>, brokers: Vec<Arc<Replica>>) -> Box<Self> {
        Box::new(Self {
            folder: Arc::clone(folder),
            brokers,
            chain: OnceLock::new(),
            continued: OnceLock::new(),
        })
    }
}

impl Replica {
    pub(super) fn new(
        path: Location,
        folder_name: FolderName,
        extent: Extent,
        log_dir: &Arc<LogDir>,
        store: &Arc<Store>,
    ) -> Self {
        Self {
            folder_name,
            policy_of: None,
            path,
            log_dir: Arc::clone(log_dir),
            extent,
            store: Arc::clone(store),
            log: OnceLock::new(),
            tier_given: TierGiven::No,
            tiered: None,
        }
    }

    pub(super) fn of_tier(
        tier: Arc<TierFolder>,
        brokers: Vec<Arc<Self>>,
        store: &Arc<Store>,
        diagnostics: &Diagnostics,
    ) -> Self {
        // No root files speak for a tier, and its own folder has none.
        let log_dir = Arc::new(LogDir::new(tier.path.clone(), diagnostics.clone()));
        Self {
            tiered: Some(Tiered::new(&tier, brokers)),
            ..Self::new(
                tier.path.clone(),
                tier.name.clone(),
                Extent::Tier,
                &log_dir,
                store,
            )
        }
    }

    pub(super) fn continue_by(&mut self, tier: &Arc<TierFolder>) {
        self.tiered = Some(Tiered::new(tier, Vec::new()));
        if tier.is_managed_by_kafka() {
            self.tier_given = TierGiven::Yes;
        }
    }

    pub fn name(&self) -> &TopicPartition {
        &self.folder_name.name
    }

    /// Why the whole folder is a leftover, if it is.
    pub fn leftover(&self) -> Option<LeftoverReason> {
        self.folder_name.leftover
    }

    /// Whether the folder's name may hold only the start of the topic's.
    pub fn maybe_shortened(&self) -> bool {
        self.folder_name.maybe_shortened
    }

    /// Whether its name is made up, since the folder's is not a partition's.
    pub fn is_renamed(&self) -> bool {
        self.folder_name.is_made_up
    }

    pub fn path(&self) -> &Location {
        &self.path
    }

    pub fn log_dir(&self) -> &LogDir {
        &self.log_dir
    }

    /// The id of the broker whose disk this folder is from.
    pub fn broker_id(&self) -> Option<i32> {
        self.log_dir.meta()?.node_id
    }

    /// Whether the user named the folder or one above it, and not just files inside.
    pub fn is_whole(&self) -> bool {
        matches!(self.extent, Extent::Folder | Extent::Tier)
    }

    /// Whether it is a folder of a remote tier, which no broker loads.
    pub fn is_remote(&self) -> bool {
        self.extent == Extent::Tier
    }

    /// The brokers' replicas of a remote one.
    pub fn brokers(&self) -> &[Arc<Self>] {
        self.tiered.as_ref().map_or(&[], |tiered| &tiered.brokers)
    }

    /// The remote segments of the partition, as this replica's history picks them.
    pub fn chain(&self) -> Option<&Chain> {
        self.try_chain()?.ok()
    }

    fn try_chain(&self) -> Option<Result<&Chain, &io::Error>> {
        let tiered = self.tiered.as_ref()?;
        let link = || {
            let broker = self.leading_broker().and_then(|it| it.try_log().ok());
            Ok(Chain::new(
                tiered.folder.tier(&self.store)?,
                broker.map(|log| &**log),
            ))
        };
        Some(tiered.chain.get_or_init(link).as_ref())
    }

    /// Itself, or for a remote replica the broker's that a reader would take.
    fn leading_broker(&self) -> Option<&Self> {
        match self.is_remote() {
            true => Self::best_of(&Vec::from_iter(self.brokers().iter().map(|it| &**it))),
            false => Some(self),
        }
    }

    /// As [`Self::log`], continued down to the log start by the remote tier if that was given.
    pub fn continued_log(&self) -> Option<&Arc<Log>> {
        let log = self.log()?;
        let Some(tiered) = self.tiered.as_ref().filter(|_| !self.is_remote()) else {
            return Some(log);
        };
        let join = || {
            let continued = match self.try_chain()? {
                Ok(chain) => Ok(log.continued_by(chain)?),
                Err(error) => {
                    Err(
                        Diagnostic::unreadable(Severity::Error, &tiered.folder.path, error)
                            .unread(),
                    )
                }
            };
            let diagnostics = self.log_dir.diagnostics();
            let continued = continued.map_err(|why| diagnostics.report(why)).ok()?;
            diagnostics.extend(continued.unread_segments().iter().cloned());
            Some(Arc::new(continued))
        };
        Some(tiered.continued.get_or_init(join).as_ref().unwrap_or(log))
    }

    pub fn parsed_topic_id(&self) -> Parsed<String> {
        match self.tiered.as_ref().filter(|_| self.is_remote()) {
            Some(tiered) => Ok(tiered.folder.topic_id.clone()),
            None => topic_id_in(&self.path),
        }
    }

    pub fn topic_id(&self) -> Option<String> {
        self.parsed_topic_id().ok().flatten()
    }

    /// The log, listed on first use. It reports nothing.
    pub fn try_log(&self) -> Result<&Arc<Log>, &io::Error> {
        self.log
            .get_or_init(|| self.open_log().map(Arc::new))
            .as_ref()
    }

    /// Lists the logs on all cores, for a command that is about to use every one.
    pub fn list_all(replicas: &[&Arc<Self>]) {
        map_all(replicas, |replica| replica.try_log().is_ok());
    }

    /// The log, for a command that will read it: this reports the files that it leaves unread.
    pub fn log(&self) -> Option<&Arc<Log>> {
        self.log_dir
            .diagnostics()
            .extend(self.unread(self.try_log().map(|log| &**log)));
        self.try_log().ok()
    }

    /// The log, with what it has lost taken from those of `others` that are of the same topic.
    pub fn mended_from<'a>(
        &self,
        others: impl IntoIterator<Item = &'a Self>,
        diagnostics: Diagnostics,
    ) -> Option<Arc<Log>> {
        Some(self.mend(self.try_log().ok()?, others, diagnostics))
    }

    /// The same for `log`, which is this replica's with or without its tier.
    pub(super) fn mend<'a>(
        &self,
        log: &Arc<Log>,
        others: impl IntoIterator<Item = &'a Self>,
        diagnostics: Diagnostics,
    ) -> Arc<Log> {
        let id = OnceCell::new();
        let donors = others.into_iter().filter_map(|other| {
            let ids = id
                .get_or_init(|| self.topic_id())
                .clone()
                .zip(other.topic_id());
            let donor = Donor {
                log: Arc::clone(other.try_log().ok()?),
                has_same_topic_id: ids.is_some(),
            };
            ids.is_none_or(|(ours, theirs)| ours == theirs)
                .then_some(donor)
        });
        let donors = Vec::from_iter(donors);
        match donors.is_empty() || !self.is_whole() || log.follows() {
            true => Arc::clone(log),
            false => Arc::new(log.mended_from(donors, diagnostics)),
        }
    }

    /// A listing of its own, which leaves [`Self::log`] to be fixed later.
    pub fn glance(&self) -> Option<Log> {
        self.open_log().ok()
    }

    /// The log as it is now, under a running broker. That is `earlier` itself if nothing has changed,
    /// and `None` if the broker has spoilt the listing.
    pub fn current_log(&self, earlier: Option<&Arc<Log>>) -> io::Result<Option<Arc<Log>>> {
        let parent = self.path.parent().filter(|_| self.extent == Extent::File);
        let log = Log::open_steady(&self.path.at(parent.unwrap_or(&self.path)), || {
            self.open_log()
        })?;
        Ok(log.map(|log| {
            self.log_dir.diagnostics().extend(self.unread(Ok(&log)));
            log.succeeding(earlier)
        }))
    }

    /// The records here that no consumer would get.
    pub fn leftovers(&self) -> Vec<Leftover> {
        self.log()
            .map(|log| log.leftovers(self.leftover()))
            .unwrap_or_default()
    }

    /// What the folder may hold beside the records of `log`.
    pub fn unread(&self, log: Result<&Log, &io::Error>) -> Vec<Diagnostic> {
        match log {
            Err(error) => vec![Diagnostic::unreadable(Severity::Error, &self.path, error).unread()],
            // A renamed folder may be a working folder, with other replicas below it.
            Ok(log) if self.is_whole() => {
                let unread = UnreadFiles::in_partition(log, !self.is_renamed());
                [log.unread_segments(), &unread].concat()
            }
            Ok(log) => log.unread_segments().to_vec(),
        }
    }

    fn open_log(&self) -> io::Result<Log> {
        let evidence = self.evidence();
        match &self.extent {
            Extent::Folder => Log::open(&self.path, evidence, &self.store),
            Extent::Tier => {
                let chain = self.try_chain().expect("a remote replica has its folder");
                let chain = chain.map_err(|why| io::Error::new(why.kind(), why.to_string()))?;
                let broker = self
                    .leading_broker()
                    .filter(|_| chain.relation == Relation::Continues);
                let continued = broker.and_then(Self::continued_log).cloned();
                Ok(Log::of_tier(chain, evidence, continued, &self.store))
            }
            Extent::File => Log::of_file(&self.path, evidence, &self.store),
            Extent::Segments(names) => {
                let is_named = |s: &Segment| names.iter().any(|name| s.path().ends_with(name));
                Ok(Log::open(&self.path, evidence, &self.store)?.narrowed(is_named))
            }
        }
    }

    fn evidence(&self) -> Evidence {
        let is_leftover = self.leftover().is_some();
        // Checkpoints go by name, so they describe the live folder alone.
        let mut checkpoints = match is_leftover || self.is_renamed() {
            true => Checkpoints::default(),
            false => self.log_dir.checkpoints(self.name()),
        };
        if let Ok(Some(own)) = read_parsed(
            &self.path.join(SalvageReport::FILE_NAME),
            SalvageReport::parse,
        ) {
            let listed = checkpoints.salvaged.iter().cloned();
            checkpoints.salvaged = listed.chain(own.dropped_from(self.name())).collect();
        }
        let (policy_of, topic) = (self.policy_of.clone(), self.name().topic.clone());
        let (folder, log_dir) = (self.path.clone(), Arc::clone(&self.log_dir));
        let remote_id = self.is_remote().then(|| self.topic_id());
        let policy = move || match &policy_of {
            Some(policy_of) => {
                let topic_id = remote_id
                    .clone()
                    .unwrap_or_else(|| topic_id_in(&folder).ok().flatten());
                policy_of(
                    &topic,
                    topic_id.as_deref(),
                    log_dir.meta().and_then(|meta| meta.node_id),
                )
            }
            None => Policy {
                is_topic_known: true,
                is_snapshotted: true,
                ..Policy::default()
            },
        };
        Evidence {
            name: self.name().clone(),
            is_leftover,
            checkpoints,
            tier_given: self.tier_given,
            policy: Arc::new(policy),
        }
    }
}

fn topic_id_in(folder: &Location) -> Parsed<String> {
    read_parsed(&folder.join(PARTITION_METADATA), parse_partition_metadata)
}
