//! Runs the commands in `docs/rebuild-metadata.md` as an operator would.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::operator::{Operator, blocks};
use crate::oracle::{Cluster, Setup};
use crate::support::run::{Output, Run};

const PAGE: &str = include_str!("../../../docs/rebuild-metadata.md");

pub struct Recipe {
    operator: Operator,
    release: String,
    pub is_dynamic: bool,
    /// Added to `DIRS`: copies of the metadata log, and flags that the page tells of.
    pub more_arguments: String,
}

impl Recipe {
    /// With the scripts of this version of Kafka, or else of the clients' own.
    pub fn new(version: Option<&str>) -> Self {
        Self {
            operator: Operator::new(version),
            release: version.unwrap_or("4.4").into(),
            is_dynamic: false,
            more_arguments: String::new(),
        }
    }

    /// Steps 2 to 6, on a cluster that is stopped. Steps 3 and 4 must exit with `status`. Returns
    /// the report.
    pub fn follow(&self, cluster: &mut Cluster, status: i32) -> Value {
        let variant = usize::from(self.is_dynamic);
        let nodes = Vec::from_iter(cluster.stopped().cloned());
        let controllers = || nodes.iter().filter(|it| it.controller_address().is_some());
        for node in controllers().filter(|it| !meta_properties(it).exists()) {
            let cluster_id = property(&nodes[0], "cluster.id");
            self.on_node(2, variant, node, &[("CLUSTER_ID", &cluster_id)])
                .exits(0);
        }
        self.plan(cluster).exits(status);
        assert!(!self.operator.here.join("rebuilt").exists());

        let voter = |it: &Setup| {
            let (address, directory) = (
                it.controller_address().unwrap(),
                property(it, "directory.id"),
            );
            format!("{}@{address}:{directory}", it.node_id())
        };
        let voters = Vec::from_iter(controllers().map(voter)).join(",");
        let variables = [("DIRS", &*self.dirs(cluster)), ("CONTROLLERS", &voters)];
        self.on_node(4, variant, &nodes[0], &variables)
            .exits(status);

        for node in &nodes {
            let aside = format!("aside-{}", node.node_id());
            self.on_node(5, 0, node, &[("ASIDE", &aside)]).exits(0);
        }
        for node in controllers() {
            self.on_node(5, 1, node, &[]).exits(0);
        }
        // The others must wait for a leader that comes late, and then find it.
        cluster.start_stopped_except(&[3]);
        cluster.start_stopped();
        cluster.await_full_isr();
        assert_eq!(self.on_cluster(6, 0, cluster).text().trim(), "");
        if self
            .operator
            .here
            .join("rebuilt/delete-records.json")
            .exists()
        {
            self.on_cluster(6, 1, cluster);
        }
        let report = fs::read(self.operator.here.join("rebuilt/rebuild-report.json")).unwrap();
        serde_json::from_slice(&report).unwrap()
    }

    /// Step 3.
    pub fn plan(&self, cluster: &Cluster) -> Run {
        self.block(3, 0, &[("DIRS", &self.dirs(cluster))])
    }

    /// A command that talks to the running cluster.
    pub fn on_cluster(&self, step: u32, index: usize, cluster: &Cluster) -> Output {
        let address = cluster.any_broker().address();
        self.block(step, index, &[("BOOTSTRAP", address)]).exits(0)
    }

    fn dirs(&self, cluster: &Cluster) -> String {
        let dirs = Vec::from_iter(cluster.stopped().map(log_dirs));
        format!("{} {}", dirs.join(" "), self.more_arguments)
    }

    fn on_node(&self, step: u32, index: usize, node: &Setup, more: &[(&str, &str)]) -> Run {
        fs::write(
            self.operator.here.join("server.properties"),
            node.server_properties(),
        )
        .unwrap();
        let variables = [
            ("PROPERTIES", "server.properties"),
            ("LOG_DIRS", &log_dirs(node)),
            ("METADATA_DIR", node.log_dirs()[0].to_str().unwrap()),
        ];
        self.block(step, index, &[&variables, more].concat())
    }

    /// One of the blocks of commands in a numbered step.
    fn block(&self, step: u32, index: usize, variables: &[(&str, &str)]) -> Run {
        let variables = [&[("RELEASE", &*self.release)], variables].concat();
        self.operator
            .shell(blocks(PAGE, &format!("{step}. "))[index], &variables)
    }
}

fn log_dirs(node: &Setup) -> String {
    Vec::from_iter(node.log_dirs().iter().map(|it| it.to_str().unwrap())).join(" ")
}

fn meta_properties(node: &Setup) -> PathBuf {
    node.log_dirs()[0].join("meta.properties")
}

fn property(node: &Setup, name: &str) -> String {
    let text = fs::read_to_string(meta_properties(node)).unwrap();
    let value = text
        .lines()
        .find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    value.unwrap().into()
}
