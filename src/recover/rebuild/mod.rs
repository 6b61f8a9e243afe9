//! `rebuild-metadata`: a KRaft snapshot that describes the partitions on the brokers' disks.

mod ceilings;
mod coordinators;
mod deleted_records;
mod disks;
mod features;
mod findings;
mod folder;
mod leader;
mod missing;
mod old_metadata;
mod placement;
mod records;
mod release;
mod renames;
mod report;
mod set_again;
mod settings;
mod snapshot;
mod survey;
mod topics;
mod voters;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use release::Release;
pub use report::Report;
pub use topics::Preference;
pub use voters::Voter;

use super::staging::{Staging, create_folder, write_file};
use crate::audit::verify;
use crate::cluster::{SnapshotId, StaticConfig};
use crate::diagnostic::{Code, Coverage, Diagnostic};
use crate::source::{METADATA_TOPIC, PARTITION_METADATA, Source};
use ceilings::Ceilings;
use coordinators::Coordinators;
use disks::Disk;
use features::Features;
use findings::Findings;
use folder::Folder;
use missing::Witnesses;
use old_metadata::{Copies, METADATA_TOPIC_ID, OldMetadata, is_metadata_log};
use placement::PlacedTopic;
use records::Records;
use report::{OldMetadataReport, TopicReport};
use settings::TopicSettings;
use snapshot::SnapshotWriter;

pub const REPORT_NAME: &str = "rebuild-report.json";

pub struct Options {
    pub release: Release,
    /// Empty for a static quorum.
    pub voters: Vec<Voter>,
    pub preferences: Vec<Preference>,
    pub allow_missing: bool,
    pub config: StaticConfig,
    /// Milliseconds since the epoch.
    pub now: i64,
}

pub struct Plan {
    pub report: Report,
    /// The findings that forbid writing it.
    pub obstacles: Vec<Diagnostic>,
    /// Whether `allow_missing` would remove them all.
    pub is_only_missing: bool,
    /// By path inside OUT.
    files: Vec<(PathBuf, Vec<u8>)>,
}

/// About how many bytes [`plan`] will read.
pub fn size(source: &Source) -> u64 {
    let replicas = source
        .replicas()
        .iter()
        .filter(|it| folder::is_candidate(it));
    replicas
        .filter_map(|it| Some(it.try_log().ok()?.size()))
        .sum()
}

/// Reads every partition, and works out all of the output in memory.
pub fn plan(source: &Source, options: &Options, progress: impl Fn(u64)) -> Result<Plan> {
    let mut findings = Findings::default();
    let disks = Disk::list(source)?;
    voters::check(&options.voters, &disks, &options.config)?;
    ensure!(
        source.replicas().iter().any(|it| folder::is_candidate(it)),
        "there are no partitions here; name the brokers' log directories"
    );
    let copies = Copies::read(source);
    let folders = Folder::read_all(source, &disks, &mut findings, progress);
    let topics = topics::identify(
        source,
        &folders,
        &copies,
        &options.preferences,
        &mut findings,
    )?;
    let old = copies.best_for(&topics.iter().map(|it| it.id).collect());
    let (old, image) = (old.as_ref(), old.as_ref().map(OldMetadata::image));
    let features = Features::of(options.release, image, &options.config)?;

    let place = |(turn, topic)| PlacedTopic::new(topic, turn, image, &mut findings);
    let mut placed = Vec::from_iter(topics.into_iter().enumerate().map(place));
    let coordinators = Coordinators::read(&placed, &mut findings);
    let witnesses = Witnesses {
        source,
        disks: &disks,
        old,
        coordinators: &coordinators,
        config: &options.config,
    };
    witnesses.check(&mut placed, &mut findings)?;
    let ceilings = ceilings_of(&folders, &coordinators, old);

    let mut records = Records::default();
    records.add_features(&features)?;
    let mut topics = Vec::new();
    for it in &placed {
        let settings =
            TopicSettings::of(&it.topic, old, options.release, options.now, &mut findings);
        records.add_topic(it, &settings, ceilings.safe_leader_epoch(), options.release)?;
        topics.push(TopicReport::of(it, settings));
    }
    records.add_next_producer_id(ceilings.safe_producer_id())?;
    old.map(|old| records.add_old(old)).transpose()?;

    let renames = renames::plan(&folders, &placed, options.now, &mut findings);
    let mut files = metadata_files(snapshot::id_after(copies.end), &records, options)?;
    files.push((
        "rename-folders".into(),
        renames::script(&disks, &renames)?.into(),
    ));
    if let Some(request) = deleted_records::report(&placed, &mut findings) {
        files.push((
            deleted_records::FILE_NAME.into(),
            serde_json::to_vec_pretty(&request)?,
        ));
    }

    let mut all = [findings.list, source_findings(source, old)].concat();
    let mut coverage = Coverage::default();
    coverage.extend(&all);
    verify::arrange(&mut all);
    let report = Report {
        cluster_id: disks[0].cluster_id.to_owned(),
        set_again: set_again::list(&placed, &topics, old, &features),
        features: features.levels,
        leader_epoch: ceilings.safe_leader_epoch(),
        next_producer_id: ceilings.safe_producer_id(),
        old_metadata: old.map(OldMetadataReport::of),
        topics,
        renames,
        findings: all,
        coverage,
    };
    let gaps = findings.gaps.into_iter().filter(|_| !options.allow_missing);
    Ok(Plan {
        report,
        is_only_missing: findings.questions.is_empty(),
        obstacles: findings.questions.into_iter().chain(gaps).collect(),
        files,
    })
}

impl Plan {
    /// Writes `out`, which has passed the source's guard. On failure it leaves nothing behind.
    pub fn write(&self, out: &Path) -> Result<()> {
        let report = serde_json::to_vec_pretty(&self.report)?;
        let sizes = self.files.iter().map(|(_, bytes)| bytes.len());
        let staging = Staging::create(out, (sizes.sum::<usize>() + report.len()) as u64)?;
        create_folder(&staging.path().join(metadata_folder()))?;
        for (path, bytes) in &self.files {
            write_file(&staging.path().join(path), bytes)?;
        }
        staging.publish(REPORT_NAME, &report)
    }
}

fn ceilings_of(
    folders: &[Folder<'_>],
    coordinators: &Coordinators,
    old: Option<&OldMetadata<'_>>,
) -> Ceilings {
    let mut ceilings = coordinators.ceilings;
    for folder in folders {
        ceilings.merge(folder.survey.ceilings);
    }
    if let Some(old) = old {
        ceilings.see_producer(old.next_producer_id);
        let assignments = old
            .image()
            .topics
            .live()
            .flat_map(|it| it.partitions.values());
        assignments.for_each(|it| ceilings.see_epoch(it.leader_epoch));
    }
    ceilings
}

fn metadata_folder() -> PathBuf {
    format!("{METADATA_TOPIC}-0").into()
}

/// What goes into each controller's metadata directory.
fn metadata_files(
    id: SnapshotId,
    records: &Records,
    options: &Options,
) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut writer = SnapshotWriter::new(id.epoch, options.now)?;
    if !options.voters.is_empty() {
        // Controllers reach each other by the first of these.
        let names = options.config.0.get("controller.listener.names");
        let listener = names
            .and_then(|it| it.split(',').next())
            .unwrap_or("CONTROLLER");
        writer.voters(&options.voters, &listener.trim().to_uppercase())?;
    }
    let folder = metadata_folder();
    let mut files = vec![
        (
            folder.join(snapshot::file_name(id)),
            writer.finish(&records.0)?,
        ),
        // Kafka would write this itself. It lets the other commands find the folder in OUT.
        (
            folder.join(PARTITION_METADATA),
            format!("version: 0\ntopic_id: {METADATA_TOPIC_ID}").into(),
        ),
    ];
    if options.release.is_3_x() {
        // What a controller starts from if its log is empty. The old one has no topics.
        let bootstrap = SnapshotWriter::new(0, options.now)?.finish(&records.0)?;
        files.push(("bootstrap.checkpoint".into(), bootstrap));
    }
    Ok(files)
}

/// What reading the source brought up. Of the metadata logs only the one that was used counts: the
/// others are expected to be ruined, or to disagree.
fn source_findings(source: &Source, old: Option<&OldMetadata<'_>>) -> Vec<Diagnostic> {
    let logs = source.replicas().iter().filter(|it| is_metadata_log(it));
    let logs = Vec::from_iter(logs.map(|it| it.path().to_path_buf()));
    let mut findings = source.diagnostics().all();
    findings.retain(|it| {
        !logs.iter().any(|log| Path::new(&it.path).starts_with(log))
            && !matches!(it.code, Code::FutureReplica | Code::RenamedFolder)
    });
    let remedy = "Name a better copy of the metadata log if there is one. Otherwise check every setting and ACL.";
    let of_old = old.into_iter().flat_map(|old| old.diagnostics.clone());
    findings.extend(of_old.map(|it| it.remedy(remedy)));
    findings
}
