//! One node's start in sum.

use serde::Serialize;

use super::node::{Mode, Node};
use super::{disk, identity};
use crate::diagnostic::{BrokerAction, Diagnostic, Shortfall};
use crate::util::text::count;

/// The release whose start-up is modelled.
pub const KAFKA_VERSION: &str = "4.4.0";

#[derive(Debug, Serialize)]
pub struct Forecast {
    pub node_id: Option<i32>,
    pub log_dirs: Vec<String>,
    pub mode: Mode,
    pub kafka_version: &'static str,
    /// The worst of the findings' actions. It is `starts` only if nothing is unknown.
    pub action: BrokerAction,
    /// The sum of the findings' own.
    pub records_destroyed: u64,
    /// Records that are past their retention, and that the first check would delete.
    pub records_expired: u64,
    /// Why the forecast is not the whole story.
    pub unknowns: Vec<String>,
}

impl Node<'_> {
    /// The findings about its log directories as a whole.
    pub fn check_disks(&self) -> Vec<Diagnostic> {
        [identity::check(self), disk::check(self)].concat()
    }

    /// The forecast before any finding is added to it.
    pub fn forecast(&self) -> Forecast {
        let dirs = self
            .disks
            .iter()
            .map(|disk| disk.dir.path().display().to_string());
        let mut forecast = Forecast {
            node_id: self.id(),
            log_dirs: dirs.collect(),
            mode: self.mode,
            kafka_version: KAFKA_VERSION,
            action: BrokerAction::Starts,
            records_destroyed: 0,
            records_expired: 0,
            unknowns: Vec::new(),
        };
        match self.mode {
            _ if !self.is_whole() => forecast.doubt("only a part of a log directory was given"),
            Mode::ZooKeeper => forecast.doubt("the broker is on ZooKeeper, which holds its settings and assignments, and which needs Kafka 3"),
            _ if self.cluster().image().is_none() => forecast.doubt("no metadata log was given"),
            _ => {
                if let absent @ 1.. = self.absent_partitions() {
                    forecast.doubt(&format!("the directories given lack {} of this broker", count(absent, "partition")));
                }
            }
        }
        forecast
    }

    /// A broker creates these empty, and as their leader makes its followers truncate.
    fn absent_partitions(&self) -> usize {
        let topics = self
            .cluster()
            .image()
            .into_iter()
            .flat_map(|image| image.topics.live());
        let partitions =
            topics.flat_map(|topic| topic.partitions.values().map(move |it| (topic, it)));
        let own =
            partitions.filter(|(_, it)| self.id().is_some_and(|id| it.replicas.contains(&id)));
        let absent = own.filter(|(topic, assignment)| {
            let partition = self.source.partition(&topic.name, assignment.partition);
            let mut replicas = partition.into_iter().flat_map(|it| it.replicas());
            !replicas.any(|replica| self.disk_of(replica).is_some())
        });
        absent.count()
    }
}

impl Forecast {
    pub fn add(&mut self, findings: &[Diagnostic]) {
        for finding in findings {
            if finding.shortfall == Some(Shortfall::Unread) && finding.position.is_none() {
                self.doubt("some files were not read");
            }
            let Some(broker) = &finding.broker else {
                continue;
            };
            self.records_destroyed += broker.records_destroyed.unwrap_or(0);
            match broker.action {
                BrokerAction::Unknown => self.doubt(&format!("see the finding {}", finding.code)),
                action => self.worsen(action),
            }
        }
    }

    pub fn doubt(&mut self, why: &str) {
        self.worsen(BrokerAction::Unknown);
        if !self.unknowns.iter().any(|known| known == why) {
            self.unknowns.push(why.to_owned());
        }
    }

    fn worsen(&mut self, action: BrokerAction) {
        let mut worst_first = BrokerAction::WORST_FIRST.into_iter();
        self.action = worst_first
            .find(|it| [self.action, action].contains(it))
            .unwrap_or(action);
    }
}
