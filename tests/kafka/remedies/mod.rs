//! Each remedy that changes something, followed by its own words on real Kafka.

mod one_node;
mod three_nodes;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::operator::Operator;
use crate::oracle::Broker;
use crate::support::files::{copy_tree, files_ending, patch};
use crate::support::run::run;

/// The findings whose remedy changes something.
fn to_mend(dirs: &[&Path], flags: &str) -> Vec<Value> {
    let report = run("verify")
        .args(dirs)
        .words(flags)
        .arg("--json")
        .output()
        .json();
    let mut findings = report["findings"].as_array().unwrap().clone();
    let changes = |remedy: &str| {
        !remedy.starts_with("Nothing")
            && !remedy.starts_with("Look for")
            && !remedy.ends_with("`diff`.")
    };
    findings.retain(|it| it["remedy"].as_str().is_some_and(changes));
    findings
}

/// Overwrites a byte in the records of the batch that holds `offset`.
fn corrupt(dir: &Path, topic: &str, partition: i32, offset: i64) {
    let flags = format!("-t {topic} -p {partition} -o {offset} -c 1 --control --json");
    let record = run("cat").arg(dir).words(&flags).output().json();
    patch(
        Path::new(record["file"].as_str().unwrap()),
        record["position"].as_u64().unwrap() + 62,
        &[0xa5],
    );
}

/// Does what a remedy says. It knows only phrases, and fails on a remedy that has none of them.
struct Follower<'a> {
    operator: Operator,
    /// Each broker's log directory, in the order of their ids.
    brokers: Vec<&'a Path>,
    /// A broker to ask about the cluster, while one runs.
    running: Option<&'a Broker>,
    /// What the operator knows, and puts in place of a remedy's placeholder.
    cluster_id: &'a str,
}

impl<'a> Follower<'a> {
    fn new(brokers: &[&'a Path], running: Option<&'a Broker>) -> Self {
        Self {
            operator: Operator::new(None),
            brokers: brokers.to_vec(),
            running,
            cluster_id: "",
        }
    }

    fn follow(&self, finding: &Value) {
        let (remedy, path) = (
            finding["remedy"].as_str().unwrap(),
            Path::new(finding["path"].as_str().unwrap()),
        );
        let quoted = Vec::from_iter(remedy.split('`').skip(1).step_by(2));
        let says = |words: &str| remedy.contains(words);
        if !path.exists() && !says("anew") && !says("Stop the broker, and delete") {
            // An earlier remedy has taken it away.
        } else if says("Mend the metadata log first") {
            // That has a finding of its own.
        } else if says("If `kafka-topics --describe` then shows") {
            match self.has_other_leader(remedy) {
                true => self.move_out(&self.folder_of(path)),
                false => self.salvage(quoted[1]),
            }
        } else if says(
            "If `kafka-metadata-quorum describe --status` shows that another controller leads",
        ) {
            let status = self
                .ask("kafka-metadata-quorum.sh --bootstrap-server $BOOTSTRAP describe --status");
            assert!(status.contains("LeaderId:"), "{status}");
            if !says("start the node as it is") {
                assert!(says("move this folder out of log.dirs"), "{remedy}");
                self.move_out(&self.folder_of(path));
            }
        } else if says(", run `kafkafs-offline salvage") {
            self.salvage(quoted[0]);
        } else if says("Move this leftover folder out") {
            self.move_out(&self.folder_of(path));
        } else if says("Move every file whose name starts with") {
            let files = self.brokers.iter().flat_map(|dir| files_ending(dir, ""));
            let is_meant = |file: &std::path::PathBuf| {
                file.file_name()
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .starts_with(quoted[0])
            };
            files.filter(is_meant).for_each(|file| self.move_out(&file));
        } else if says("Unpack them") {
            let script = r#"gzip -d "$FOLDER"/*.log.gz"#;
            self.operator
                .shell(script, &[("FOLDER", path.to_str().unwrap())])
                .exits(0);
        } else if says("Move it out of log.dirs")
            || says("move the stale one away")
            || says("move the one that is behind out")
        {
            self.move_out(path);
        } else if says("Stop the broker, and delete") {
            let folder = self.folder_of(path);
            let files = quoted
                .iter()
                .flat_map(|name| files_ending(&folder, name.trim_start_matches('*')));
            Vec::from_iter(files)
                .iter()
                .try_for_each(fs::remove_file)
                .unwrap();
        } else if remedy.starts_with("Delete it.") {
            fs::remove_file(path).unwrap();
        } else if says("anew with the lines") {
            let lines = quoted
                .join("\n")
                .replace("<as on the cluster's other disks>", self.cluster_id);
            fs::write(path, lines + "\n").unwrap();
        } else if says("Mend the line") {
            keep_lines(path, |line| !line.is_empty());
        } else if says("Delete the directory.id line") {
            keep_lines(path, |line| !line.starts_with("directory.id"));
        } else if says(
            "delete this partition's line from log-start-offset-checkpoint, and lower the count on line 2",
        ) {
            let (topic, partition) = path
                .file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .rsplit_once('-')
                .unwrap();
            let file = path.with_file_name("log-start-offset-checkpoint");
            let text = fs::read_to_string(&file).unwrap();
            let entries = Vec::from_iter(
                text.lines()
                    .skip(2)
                    .filter(|it| !it.starts_with(&format!("{topic} {partition} "))),
            );
            fs::write(
                file,
                format!("0\n{}\n{}\n", entries.len(), entries.join("\n")),
            )
            .unwrap();
        } else {
            panic!("no way to follow {finding:#}");
        }
    }

    /// The folder of a log directory in which `path` lies.
    fn folder_of(&self, path: &Path) -> PathBuf {
        let is_top = |folder: &&Path| self.brokers.iter().any(|dir| folder.parent() == Some(dir));
        path.ancestors().find(is_top).unwrap().to_owned()
    }

    fn move_out(&self, path: &Path) {
        let aside = self
            .operator
            .here
            .join(format!("aside-{}", fastrand::u64(..)));
        fs::rename(path, aside).unwrap();
    }

    fn ask(&self, command: &str) -> String {
        let variables = [("BOOTSTRAP", self.running.unwrap().address())];
        self.operator
            .shell(command, &variables)
            .exits(0)
            .text()
            .to_owned()
    }

    fn has_other_leader(&self, remedy: &str) -> bool {
        let words =
            regex::Regex::new(r"shows broker ([\d or]+) as the leader of (\S+)-(\d+),").unwrap();
        let (_, [brokers, topic, partition]) = words.captures(remedy).unwrap().extract();
        self.running.is_some() && {
            let described = self.ask(&format!(
                "kafka-topics.sh --bootstrap-server $BOOTSTRAP --describe --topic {topic}"
            ));
            let leads =
                |broker| described.contains(&format!("Partition: {partition}\tLeader: {broker}\t"));
            brokers.split(" or ").any(leads)
        }
    }

    /// Runs the command, and does what that says in turn.
    fn salvage(&self, command: &str) {
        let out = format!("out-{}", fastrand::u64(..));
        let mut command = command.replace(" OUT ", &format!(" {out} "));
        for (dir, id) in self.brokers.iter().zip(1..) {
            command = command.replace(&format!("DIR_OF_BROKER_{id}"), dir.to_str().unwrap());
        }
        let said = self.operator.shell(&command, &[]).output();
        said.says("put the copy's folder in place of the one of the same name");
        for (folder, broker) in placements(&said.stderr) {
            let target = self.brokers[broker - 1].join(&folder);
            self.move_out(&target);
            copy_tree(&self.operator.here.join(&out).join(folder), &target);
        }
    }
}

/// Each folder and broker in notes such as "orders-0 goes on broker 1 and broker 2".
fn placements(notes: &str) -> Vec<(String, usize)> {
    let notes = notes
        .lines()
        .filter_map(|line| line.strip_prefix("note: ")?.split_once(" goes on broker "));
    let each = notes.flat_map(|(folder, brokers)| {
        brokers
            .split(" and broker ")
            .map(|id| (folder.to_owned(), id.parse().unwrap()))
    });
    each.collect()
}

fn keep_lines(file: &Path, keep: impl Fn(&str) -> bool) {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().filter(|line| keep(line));
    fs::write(file, String::from_iter(lines.flat_map(|line| [line, "\n"]))).unwrap();
}
