//! The report of `groups`: each group's committed offsets, lag and members.

mod lag;
mod state;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

pub use lag::OffsetRow;
pub use state::{AssignedPartition, Group};

use super::coordinator::CoordinatorPartitions;
use crate::cluster::Cluster;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::TopicPartition;
use crate::payload::internal::CONSUMER_OFFSETS;
use crate::source::{Selection, Source};
use state::Member;

#[derive(Serialize)]
pub struct GroupsReport<'a> {
    pub offsets: Vec<OffsetRow<'a>>,
    pub groups: Vec<GroupRow<'a>>,
    pub coordinator_partitions: &'a CoordinatorPartitions,
    warnings: Vec<String>,
}

impl GroupsReport<'_> {
    /// Blanks what consumers stored with their offsets, which may be anything.
    pub fn withhold_metadata(&mut self) {
        self.offsets.iter_mut().for_each(|row| row.metadata = "");
    }
}

#[derive(Serialize)]
pub struct GroupRow<'a> {
    pub group: &'a str,
    #[serde(rename = "type")]
    pub kind: &'static str,
    protocol_type: Option<&'a str>,
    epoch: Option<i32>,
    pub members: Vec<&'a Member>,
}

/// All groups in the partitions of `__consumer_offsets` that a source holds.
pub struct Groups<'a> {
    source: &'a Source,
    cluster: &'a Cluster,
    pub by_name: BTreeMap<String, Group>,
    coordinator_partitions: CoordinatorPartitions,
    /// What could not be read of the metadata log and of `__consumer_offsets`.
    pub diagnostics: Diagnostics,
}

impl<'a> Groups<'a> {
    pub fn load(source: &'a Source) -> Self {
        let (cluster, diagnostics) = (source.cluster(), Diagnostics::default());
        diagnostics.extend(cluster.diagnostics().all());
        let by_name = state::load(source, cluster, &diagnostics);
        let partitions = CoordinatorPartitions::of(CONSUMER_OFFSETS, source, cluster);
        if partitions.strays > 0 {
            let message = format!(
                "a broker has set aside {} of {CONSUMER_OFFSETS} as -stray, and their groups are not shown; `verify` says more",
                crate::util::text::count(partitions.strays, "partition")
            );
            diagnostics
                .report(Diagnostic::warning(Code::StrayReplica, Path::new(""), message).unread());
        }
        if !partitions.is_whole() {
            let message = format!(
                "{CONSUMER_OFFSETS} has {partitions} here; any groups in the others are on other disks"
            );
            let warning = Diagnostic::warning(Code::MissingCoordinator, Path::new(""), message);
            diagnostics.report(warning);
        }
        Self {
            source,
            cluster,
            by_name,
            coordinator_partitions: partitions,
            diagnostics,
        }
    }

    /// Reports the groups in `names`, or all if it is empty, that have an offset or an assignment
    /// in `selection`. Fails if a group or a topic that was asked for is unknown.
    pub fn report(&self, names: &[String], selection: &Selection) -> Result<GroupsReport<'_>> {
        if let Some(name) = names.iter().find(|name| !self.by_name.contains_key(*name)) {
            bail!("there is no group {name:?} here");
        }
        let is_selected =
            |topic: &str, partition| selection.matches(&TopicPartition::new(topic, partition));
        let (mut offsets, mut groups) = (Vec::new(), Vec::new());
        for (name, group) in &self.by_name {
            if !names.is_empty() && !names.contains(name) {
                continue;
            }
            let offset_rows = group.offset_rows(name, self.source);
            let before = offsets.len();
            offsets.extend(offset_rows.filter(|row| is_selected(row.topic, row.partition)));
            let mut assigned = group.members.values().flat_map(|member| &member.assignment);
            if selection.is_everything()
                || offsets.len() > before
                || assigned.any(|a| is_selected(&a.topic, a.partition))
            {
                groups.push(GroupRow {
                    group: name,
                    kind: group.kind.unwrap_or("classic"),
                    protocol_type: group.protocol_type.as_deref(),
                    epoch: group.epoch,
                    members: group.members.values().collect(),
                });
            }
        }
        for topic in &selection.topics {
            ensure!(
                self.knows_topic(topic),
                "there is no topic {topic:?} here, and no group has an offset in it"
            );
        }
        Ok(GroupsReport {
            offsets,
            groups,
            coordinator_partitions: &self.coordinator_partitions,
            warnings: self.diagnostics.lines(),
        })
    }

    fn knows_topic(&self, topic: &str) -> bool {
        let mut committed = self.by_name.values().flat_map(|group| group.offsets.keys());
        !self.source.topic(topic).is_empty()
            || self.cluster.topic_id(topic).is_some()
            || committed.any(|(name, _)| name == topic)
    }
}
