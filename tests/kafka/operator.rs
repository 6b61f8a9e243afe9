//! An operator's shell, with Kafka's scripts and our binary on the `PATH`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::oracle::{classpath, java_with, release_classpath};
use crate::support::files::Scratch;
use crate::support::run::{BINARY, Run};

/// Kafka's scripts, and the classes that they start.
const SCRIPTS: [(&str, &str); 7] = [
    ("storage", "kafka.tools.StorageTool"),
    ("configs", "org.apache.kafka.tools.ConfigCommand"),
    ("topics", "org.apache.kafka.tools.TopicCommand"),
    ("features", "org.apache.kafka.tools.FeatureCommand"),
    (
        "delete-records",
        "org.apache.kafka.tools.DeleteRecordsCommand",
    ),
    (
        "metadata-quorum",
        "org.apache.kafka.tools.MetadataQuorumCommand",
    ),
    (
        "reassign-partitions",
        "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    ),
];

pub struct Operator {
    /// The working directory, with Kafka's scripts in `bin`.
    pub here: Scratch,
}

impl Operator {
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
        Self { here }
    }

    pub fn shell(&self, commands: &str, variables: &[(&str, &str)]) -> Run {
        let binaries = Path::new(BINARY).parent().unwrap().display();
        let path = std::env::var("PATH").unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-euc", commands]).current_dir(&self.here);
        shell.env(
            "PATH",
            format!("{binaries}:{}/bin:{path}", self.here.display()),
        );
        shell.envs(variables.iter().copied());
        Run::of(shell)
    }
}

/// The blocks of commands under the heading of a page that starts with `heading`.
pub fn blocks<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let (_, rest) = page.split_once(&format!("# {heading}")).unwrap();
    let section = rest.split("\n##").next().unwrap();
    let blocks = section.split("```sh\n").skip(1);
    blocks
        .map(|block| block.split_once("```").unwrap().0)
        .collect()
}
