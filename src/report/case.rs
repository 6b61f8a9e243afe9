//! Runs the audits, and keeps what they find.

use std::path::PathBuf;
use std::thread;

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;

use super::checksums::Checksums;
use super::findings;
use super::trouble::TroubledReplica;
use crate::audit::compaction::{CompactionAudit, PartitionAudit};
use crate::audit::disk::Disk;
use crate::audit::find::{self, FindReport};
use crate::audit::groups::{Groups, GroupsReport};
use crate::audit::startup::Forecast;
use crate::audit::stats::{self, Stats};
use crate::audit::txns::{self, TxnRow};
use crate::audit::verify::{Thoroughness, Totals, verify};
use crate::cluster::timeline::Timeline;
use crate::cluster::{DescribeOptions, Until};
use crate::diagnostic::{Coverage, Diagnostic};
use crate::query::Query;
use crate::query::decode::RecordDecoder;
use crate::query::inventory::Inventory;
use crate::source::{Partition, Selection};
use crate::util::key_table::Work;

/// For the keys of one compacted partition. More keys take more passes.
const KEY_MEMORY: usize = 96 << 20;
const TOP: usize = 5;

pub struct Request<'a> {
    /// The sources as the user named them.
    pub paths: &'a [PathBuf],
    pub selection: Selection,
    pub search: Option<(find::Request, RecordDecoder)>,
    /// Starts a progress bar for one step.
    pub progress: &'a (dyn Fn(&'static str) -> ProgressBar + Sync),
}

/// What the report rests on.
#[derive(Serialize)]
pub(super) struct Examined<'a> {
    pub sources: Vec<String>,
    /// The topics and partitions that it was limited to. Empty means all.
    pub topics: &'a [String],
    pub partitions: &'a [i32],
    pub cluster_id: Option<&'a str>,
    /// The newest time that a broker's clock left in the data.
    pub copy_timestamp: Option<i64>,
    pub includes_keys: bool,
    /// What `verify` read and found intact.
    pub checked: Totals,
    /// Those that the metadata log or a checkpoint puts on a broker whose directory was given.
    pub absent_partitions: Vec<String>,
    /// How many are in more than one broker's folder. Their records are not compared.
    pub partitions_with_copies: usize,
    pub checksums: Checksums,
}

impl Examined<'_> {
    pub fn is_narrowed(&self) -> bool {
        !self.topics.is_empty() || !self.partitions.is_empty()
    }
}

/// What the audits found. Each part has the form that its command prints with `--json`.
#[derive(Serialize)]
pub(super) struct Case<'a> {
    pub examined: Examined<'a>,
    pub coverage: Coverage,
    pub findings: Vec<Diagnostic>,
    pub forecasts: Vec<Forecast>,
    pub troubled: Vec<TroubledReplica>,
    pub inventory: Inventory,
    pub stats: Stats,
    pub timeline: Option<Timeline>,
    pub compaction: Vec<PartitionAudit>,
    pub groups: GroupsReport<'a>,
    pub open_transactions: Vec<TxnRow>,
    pub find: Option<FindReport>,
}

impl<'a> Case<'a> {
    /// How a sentence about the forecast names its node's directories.
    pub fn name_files_of(&self, forecast: &Forecast) -> String {
        match self.forecasts.len() {
            1 => "these files".to_owned(),
            _ => forecast.log_dirs.join(" and "),
        }
    }

    pub fn gather(
        disk: &'a Disk,
        groups: &'a Groups<'a>,
        request: &'a Request<'a>,
    ) -> Result<Self> {
        thread::scope(|scope| {
            // A file is hashed on one core, and the audits use the others meanwhile.
            let hash = || Checksums::of(request.paths, &(request.progress)("hashing"));
            let hashing = scope.spawn(hash);
            let checksums = || hashing.join().expect("hashing does not panic");
            Self::audit(disk, groups, request, checksums)
        })
    }

    fn audit(
        disk: &'a Disk,
        groups: &'a Groups<'a>,
        request: &'a Request<'a>,
        checksums: impl FnOnce() -> Checksums,
    ) -> Result<Self> {
        let (source, selection, progress) = (&disk.source, &request.selection, request.progress);
        let (cluster, diagnostics) = (source.cluster(), source.diagnostics());
        let partitions = source.select(selection)?;
        let replicas = source.select_replicas(selection)?;
        let strays = find::unread_strays(source, &replicas);
        let replicas = Vec::from_iter(replicas.into_iter().map(|replica| &**replica));

        let mut groups_report = groups.report(&[], selection)?;
        if !disk.shows_keys() {
            groups_report.withhold_metadata();
        }
        let options = stats::Options {
            top: TOP,
            with_keys: disk.shows_keys(),
            with_partition_detail: false,
            partition_count: None,
        };
        let query = Query::default();
        let stats = Stats::of(source, &partitions, &query, &options, &progress("counting"));
        let compaction = {
            let (memory, progress) = (KEY_MEMORY, progress("counting keys"));
            CompactionAudit::of_compacted(disk, selection, &Work { memory, progress })?
        };
        let open_transactions = txns::transactions(source, cluster, &partitions, diagnostics);
        let timeline = timeline(disk, selection);
        let search = request.search.as_ref();
        let find = search
            .map(|(terms, decoder)| find::search(disk, terms, decoder, &progress("searching")))
            .transpose()?;
        let inventory = Inventory::new(source, selection, false)?;
        // This comes last, as its coverage starts from all that the others have met.
        let verified = {
            let bar = progress("verifying");
            let logs = replicas.iter().filter_map(|replica| replica.try_log().ok());
            bar.set_length(logs.map(|log| log.size()).sum());
            let advance = |bytes| bar.inc(bytes);
            verify(source, &replicas, Thoroughness::Full, advance)
        };

        let others = (compaction.findings.into_iter())
            .chain(timeline.iter().flat_map(|it| it.diagnostics.all()))
            .chain(groups.diagnostics.all())
            .chain(diagnostics.all())
            .chain(strays)
            .chain(find.iter().flat_map(|it| it.findings.iter().cloned()));
        let (findings, coverage) = findings::merge(verified.findings, verified.coverage, others);
        let has_copies = |partition: &&&Partition| {
            let replicas = partition.replicas().iter();
            replicas.filter(|it| !it.is_remote()).count() > 1
        };
        let sources = request.paths.iter().map(|it| it.display().to_string());
        Ok(Self {
            examined: Examined {
                sources: sources.collect(),
                topics: &selection.topics,
                partitions: &selection.partitions,
                cluster_id: disk.cluster_id(),
                copy_timestamp: source.copy_time(cluster),
                includes_keys: disk.shows_keys(),
                checked: verified.checked,
                absent_partitions: source.absent_partitions(selection),
                partitions_with_copies: partitions.iter().filter(has_copies).count(),
                checksums: checksums(),
            },
            troubled: TroubledReplica::all(&replicas, &findings),
            coverage,
            findings,
            forecasts: verified.forecasts,
            inventory,
            stats,
            timeline,
            compaction: compaction.partitions,
            groups: groups_report,
            open_transactions,
            find,
        })
    }
}

/// `None` without a metadata log.
fn timeline(disk: &Disk, selection: &Selection) -> Option<Timeline> {
    let options = DescribeOptions {
        topics: selection.topics.clone(),
        partitions: selection.partitions.clone(),
        show_secrets: false,
    };
    let log = disk.source.metadata_log()?;
    Some(Timeline::of(log, Until::End, i64::MIN..i64::MAX, &options))
}
