//! A partition directory that may become a replica of the new cluster.

use std::sync::Arc;

use super::disks::{Disk, is_usable_id};
use super::findings::Findings;
use super::old_metadata::is_metadata_log;
use super::survey::Survey;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::{LeftoverReason, Log};
use crate::source::{FolderName, PARTITION_METADATA, Replica, Source};

pub(super) struct Folder<'a> {
    pub replica: &'a Arc<Replica>,
    pub log: &'a Log,
    pub disk: Disk<'a>,
    pub topic_id: String,
    pub survey: Survey,
}

impl<'a> Folder<'a> {
    /// Reads the live, `-stray` and `-future` folders.
    pub fn read_all(
        source: &'a Source,
        disks: &[Disk<'a>],
        findings: &mut Findings,
        progress: impl Fn(u64),
    ) -> Vec<Self> {
        let mut folders = Vec::new();
        for replica in source.replicas().iter().filter(|it| is_candidate(it)) {
            let disk = disks.iter().find(|disk| disk.holds(replica));
            folders.extend(disk.and_then(|&disk| Self::open(replica, disk, findings)));
        }
        let logs = Vec::from_iter(folders.iter().map(|folder| folder.log));
        for (folder, survey) in folders.iter_mut().zip(Survey::of_all(&logs, progress)) {
            findings
                .list
                .extend(survey.ceilings.warning(folder.replica.path()));
            folder.survey = survey;
        }
        folders
    }

    fn open(replica: &'a Arc<Replica>, disk: Disk<'a>, findings: &mut Findings) -> Option<Self> {
        let path = replica.path();
        if let Err(error) = replica.try_log() {
            findings.add_gap(Diagnostic::unreadable(Severity::Error, path, error).unread());
            return None;
        }
        let log = replica.log()?;
        let Some(topic_id) = replica.topic_id().filter(|id| is_usable_id(id)) else {
            // A broker that is killed as it creates a partition leaves an empty folder like this.
            if log.written_size() > 0 {
                let message = format!(
                    "its {PARTITION_METADATA} gives no topic id, so it cannot be a replica"
                );
                let remedy =
                    format!("Copy {PARTITION_METADATA} from another folder of the same topic.");
                let finding = Diagnostic::error(Code::BadPartitionMetadata, path, message);
                findings.add_gap(finding.remedy(remedy).unread());
            }
            return None;
        };
        Some(Self {
            replica,
            log,
            disk,
            topic_id,
            survey: Survey::default(),
        })
    }

    pub fn partition(&self) -> i32 {
        self.replica.name().partition
    }

    pub fn suffix(&self) -> Option<LeftoverReason> {
        suffix(self.replica)
    }

    /// Whether a broker would serve it under the name that it has.
    pub fn is_live(&self) -> bool {
        self.suffix().is_none()
    }
}

/// Whether the folder is read for the rebuild.
pub(super) fn is_candidate(replica: &Replica) -> bool {
    !is_metadata_log(replica) && !is_deleted(replica) && !replica.is_remote()
}

pub(super) fn is_deleted(replica: &Replica) -> bool {
    suffix(replica) == Some(LeftoverReason::DeletedPartition)
}

/// By the name alone. [`Replica::leftover`] also asks the metadata log, which may be stale here.
fn suffix(replica: &Replica) -> Option<LeftoverReason> {
    FolderName::parse(replica.path().file_name()?.to_str()?)?.leftover
}
