//! Runs the commands in `docs/rebuild-metadata.md` as an operator would.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::oracle::{Cluster, Setup, classpath, java_with, release_classpath};
use crate::support::files::Scratch;
use crate::support::run::{BINARY, Output, Run};

const PAGE: &str = include_str!("../../../docs/rebuild-metadata.md");

/// Kafka's scripts, and the classes that they start.
const SCRIPTS: [(&str, &str); 5] = [
    ("storage", "kafka.tools.StorageTool"),
    ("configs", "org.apache.kafka.tools.ConfigCommand"),
    ("topics", "org.apache.kafka.tools.TopicCommand"),
    ("features", "org.apache.kafka.tools.FeatureCommand"),
    (
        "delete-records",
        "org.apache.kafka.tools.DeleteRecordsCommand",
    ),
];

pub struct Recipe {
    /// The working directory, with Kafka's scripts in `bin`.
    here: Scratch,
    release: String,
    pub is_dynamic: bool,
    /// Added to `DIRS`: copies of the metadata log, and flags that the page tells of.
    pub more_arguments: String,
}

impl Recipe {
    /// With the scripts of this version of Kafka, or else of the clients' own.
    pub fn new(version: Option<&str>) -> Self {
        let here = Scratch::empty();
        let java = java_with(&version.map_or(classpath().into(), release_classpath));
        let options = shlex::try_join(java.get_args().map(|it| it.to_str().unwrap())).unwrap();
        fs::create_dir(here.join("bin")).unwrap();
        for (name, class) in SCRIPTS {
            let class = match (name, version) {
                ("configs", Some(version)) if version < "4.4" => "kafka.admin.ConfigCommand",
                _ => class,
            };
            let path = here.join(format!("bin/kafka-{name}.sh"));
            fs::write(
                &path,
                format!("#!/bin/sh\nexec java {options} {class} \"$@\"\n"),
            )
            .unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
        }
        Self {
            here,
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
        assert!(!self.here.join("rebuilt").exists());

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
        if self.here.join("rebuilt/delete-records.json").exists() {
            self.on_cluster(6, 1, cluster);
        }
        let report = fs::read(self.here.join("rebuilt/rebuild-report.json")).unwrap();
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
            self.here.join("server.properties"),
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
        let (_, rest) = PAGE.split_once(&format!("\n### {step}. ")).unwrap();
        let section = rest.split("\n##").next().unwrap();
        let block = section.split("```sh\n").nth(index + 1).unwrap();
        let (commands, _) = block.split_once("```").unwrap();
        let binaries = Path::new(BINARY).parent().unwrap().display();
        let path = std::env::var("PATH").unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-euc", commands]).current_dir(&self.here);
        shell.env(
            "PATH",
            format!("{binaries}:{}/bin:{path}", self.here.display()),
        );
        shell
            .env("RELEASE", &self.release)
            .envs(variables.iter().copied());
        Run::of(shell)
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
