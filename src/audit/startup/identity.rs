//! `KafkaRaftServer.initializeLogDirs`: whose disks these are, and what a new cluster starts from.

use std::collections::{BTreeSet, HashMap};

use super::node::{Mode, Node, is_listed, is_metadata_log};
use super::quorum::Standing;
use super::{snapshot, text};
use crate::diagnostic::{BrokerAction, Code, Diagnostic};
use crate::log::checkpoint::{Malformed, MetaProperties, parse_java_properties, read_parsed};
use crate::source::{BOOTSTRAP_CHECKPOINT, LogDir, META_PROPERTIES, Replica};

/// `DirectoryId` keeps the ids below this for itself.
const FIRST_DIRECTORY_ID: u128 = 100;

pub(super) fn check(node: &Node<'_>) -> Vec<Diagnostic> {
    let (mut findings, mut directory_ids) = (Vec::new(), HashMap::new());
    for dir in node
        .disks
        .iter()
        .map(|disk| disk.dir)
        .filter(|dir| dir.is_whole())
    {
        let path = dir.path().join(META_PROPERTIES);
        let refusal = |why: String| {
            Diagnostic::refusal(Code::BadMetaProperties, &path, why).remedy(rewrite(node, dir))
        };
        match read_parsed(&path, |bytes| parse(bytes, node.mode)) {
            Err(why) => findings.push(refusal(why.to_string())),
            Ok(None) => findings.push(missing(node, dir)),
            Ok(Some(meta)) => {
                let id = meta.directory_id.as_deref().and_then(text::uuid);
                let other = id.and_then(|id| directory_ids.insert(id, dir));
                findings.extend(other.map(|other| same_directory_id(node, [other, dir])));
                findings.extend(node_id(node, dir, &meta));
                findings.extend(voter(node, dir, id));
                findings.extend(cluster_id(node, dir, &meta));
            }
        }
    }
    findings.extend(metadata_folders(node));
    findings.extend(bootstrap(node));
    findings
}

fn parse(bytes: &[u8], mode: Mode) -> Result<MetaProperties, Malformed> {
    let meta = MetaProperties::of(parse_java_properties(bytes))?;
    let bad = |why: String| Err(Malformed(why));
    match &meta.directory_id {
        Some(id) if text::uuid(id) < Some(FIRST_DIRECTORY_ID) => {
            bad(format!("directory.id {id:?} is not an id that Kafka takes"))
        }
        _ if mode == Mode::Kraft && (meta.node_id.is_none() || meta.cluster_id.is_none()) => {
            bad("the line version=1 is missing, or an id".to_owned())
        }
        _ => Ok(meta),
    }
}

/// A dynamic quorum knows a voter by its node id together with this.
fn voters_directory_id(node: &Node<'_>, dir: &LogDir) -> Option<u128> {
    let holds_log = std::ptr::eq(node.metadata_folders.first()?.log_dir(), dir);
    let quorum = &node.metadata_log().filter(|_| holds_log)?.quorum;
    quorum.directory_id(node.id()?)
}

/// The id under which the metadata log knows this disk's partitions, if no disk has it now. With a
/// new id instead, the controller may take them for offline and leave them without a leader.
fn lost_directory_id(node: &Node<'_>, dir: &LogDir) -> Option<u128> {
    let (cluster, broker) = (node.cluster(), node.id()?);
    let replicas = node.source.replicas().iter();
    let held = replicas.filter(|it| std::ptr::eq(it.log_dir(), dir) && it.leftover().is_none());
    let assigned = held.filter_map(|it| {
        text::uuid(cluster.directory_id(&it.topic_id()?, it.name().partition, broker)?)
    });
    let mut lost = BTreeSet::from_iter(assigned.filter(|&id| id >= FIRST_DIRECTORY_ID));
    for meta in node.source.log_dirs().iter().filter_map(|dir| dir.meta()) {
        lost.retain(|&id| Some(id) != meta.directory_id.as_deref().and_then(text::uuid));
    }
    lost.pop_first().filter(|_| lost.is_empty())
}

fn same_directory_id(node: &Node<'_>, mut dirs: [&LogDir; 2]) -> Diagnostic {
    if lost_directory_id(node, dirs[0]).is_some() {
        dirs.reverse();
    }
    let [other, dir] = dirs;
    let why = format!("{} has the same directory.id", other.path().display());
    let remedy = match lost_directory_id(node, dir) {
        Some(_) => rewrite(node, dir),
        None => "Delete the directory.id line on the disk that was added last. A broker gives it a new one.".to_owned(),
    };
    let path = dir.path().join(META_PROPERTIES);
    Diagnostic::refusal(Code::BadMetaProperties, &path, why).remedy(remedy)
}

fn rewrite(node: &Node<'_>, dir: &LogDir) -> String {
    let metas = node.source.log_dirs().iter().filter_map(|dir| dir.meta());
    let cluster_id = metas.filter_map(|meta| meta.cluster_id.as_deref()).next();
    let cluster_id = cluster_id.unwrap_or("<as on the cluster's other disks>");
    let id = node.configured_id().or(node.id());
    let unknown_voter = match id.is_none() && node.metadata_log().is_some() {
        true => {
            " A controller needs its old directory.id too, which this names once it has --config node.id=N."
        }
        false => "",
    };
    let id = id.map_or("<as in server.properties>".to_owned(), |id| id.to_string());
    let known = voters_directory_id(node, dir).or_else(|| lost_directory_id(node, dir));
    let directory_id = known.or_else(|| {
        text::uuid(dir.meta()?.directory_id.as_ref()?).filter(|&id| id >= FIRST_DIRECTORY_ID)
    });
    let directory_id = directory_id.map(|id| format!(", `directory.id={}`", text::uuid_text(id)));
    let (version, id_name) = match node.mode {
        Mode::ZooKeeper => (0, "broker.id"),
        Mode::Kraft | Mode::Unknown => (1, "node.id"),
    };
    format!(
        "Write it anew with the lines `version={version}`, `{id_name}={id}`, `cluster.id={cluster_id}`{}. Do not format the directory.{unknown_voter}",
        directory_id.unwrap_or_default()
    )
}

fn missing(node: &Node<'_>, dir: &LogDir) -> Diagnostic {
    let (code, path) = (
        Code::MissingMetaProperties,
        dir.path().join(META_PROPERTIES),
    );
    let message = "it is not in the copy; a KRaft broker does not start without it";
    match node.mode {
        Mode::Kraft => Diagnostic::warning(code, &path, message)
            .broker(BrokerAction::RefusesToStart, "refuses to start")
            .remedy(rewrite(node, dir)),
        Mode::ZooKeeper | Mode::Unknown => Diagnostic::note(code, &path, message),
    }
}

fn node_id(node: &Node<'_>, dir: &LogDir, meta: &MetaProperties) -> Option<Diagnostic> {
    let (stored, expected) = (meta.node_id?, node.configured_id().or(node.id())?);
    // One broker's settings may be given with the disks of several.
    let is_expected = |dir: &LogDir| {
        dir.meta()
            .is_some_and(|meta| meta.node_id == Some(expected))
    };
    let is_anothers = node.source.log_dirs().iter().any(|dir| is_expected(dir));
    if stored == expected || (is_anothers && !is_listed(node.source, dir)) {
        return None;
    }
    let message = format!(
        "it says that this is a disk of node {stored}, but the settings are for node {expected}"
    );
    let remedy = format!(
        "If the disk is node {stored}'s, start that node on it: set `node.id={stored}` in server.properties. \
         Under another id, a broker would set every partition aside."
    );
    let path = dir.path().join(META_PROPERTIES);
    Some(Diagnostic::refusal(Code::NodeIdMismatch, &path, message).remedy(remedy))
}

fn voter(node: &Node<'_>, dir: &LogDir, stored: Option<u128>) -> Option<Diagnostic> {
    let expected = voters_directory_id(node, dir).filter(|&id| Some(id) != stored)?;
    let (code, path) = (Code::BadMetaProperties, dir.path().join(META_PROPERTIES));
    let message = format!(
        "the quorum knows this controller by the directory.id {}, which is not the one here",
        text::uuid_text(expected)
    );
    let finding = match node.standing() {
        Standing::OnlyVoter => Diagnostic::error(code, &path, message).broker(
            BrokerAction::RefusesToStart,
            "never comes up, as its quorum has no voter",
        ),
        _ => Diagnostic::warning(code, &path, message).broker(
            BrokerAction::Unknown,
            "no longer votes, and comes up only if the other voters are a majority",
        ),
    };
    Some(finding.remedy(rewrite(node, dir)))
}

/// Java keeps a space at the end of a value, which no other node's id has.
fn cluster_id(node: &Node<'_>, dir: &LogDir, meta: &MetaProperties) -> Option<Diagnostic> {
    let id = meta.cluster_id.as_ref().filter(|id| id.trim() != *id)?;
    let is_alone = node.standing() == Standing::OnlyVoter && node.disks.len() == 1;
    let (path, message) = (
        dir.path().join(META_PROPERTIES),
        format!("cluster.id {id:?} ends in a space"),
    );
    (!is_alone).then(|| {
        Diagnostic::refusal(Code::BadMetaProperties, &path, message).remedy(rewrite(node, dir))
    })
}

fn metadata_folders(node: &Node<'_>) -> Option<Diagnostic> {
    if node.mode != Mode::Kraft || !node.is_whole() {
        return None;
    }
    match node.metadata_folders[..] {
        [] => missing_metadata_log(node),
        [_] => None,
        [first, second, ..] => {
            let message = format!(
                "the same node also has a metadata log in {}",
                first.path().display()
            );
            let remedy = "Move the one that is not in metadata.log.dir, or the first of log.dirs, out of log.dirs.";
            Some(
                Diagnostic::refusal(Code::DuplicatePartition, second.path(), message)
                    .remedy(remedy),
            )
        }
    }
}

fn missing_metadata_log(node: &Node<'_>) -> Option<Diagnostic> {
    let has_log = |other: &Replica| {
        is_metadata_log(other)
            && other
                .broker_id()
                .is_none_or(|id| node.quorum().may_vote(id))
    };
    if node.source.replicas().iter().any(|other| has_log(other)) {
        return None;
    }
    let message = "this KRaft node's metadata log is not among the directories given, nor any other controller's";
    let finding = Diagnostic::warning(
        Code::MissingMetadataLog,
        node.disks.first()?.dir.path(),
        message,
    );
    let finding = match node.standing() {
        Standing::OnlyVoter => finding.broker(
            BrokerAction::SetsAside,
            "is the only controller, so without that log it renames every partition to -stray",
        ),
        _ => finding.broker(
            BrokerAction::Unknown,
            "fetches it if the controllers still have it, and otherwise renames every partition to -stray",
        ),
    };
    Some(finding.remedy(
        "If it is on another disk, give that directory too. If no controller has it, start no broker: \
         `rebuild-metadata` writes one from the data.",
    ))
}

/// Kafka 3 formatted a directory with this file. Every start reads it, though only the first needs it.
fn bootstrap(node: &Node<'_>) -> Option<Diagnostic> {
    let dir = node
        .metadata_folders
        .first()
        .filter(|_| node.mode == Mode::Kraft)?
        .log_dir();
    let path = dir.path().join(BOOTSTRAP_CHECKPOINT);
    let why = read_parsed(&path, snapshot::check_bootstrap)
        .err()
        .filter(|_| dir.is_whole())?;
    let remedy = "Move it out of log.dirs. Only a cluster's first start needs it.";
    Some(Diagnostic::refusal(Code::BadMetadataSnapshot, &path, why.to_string()).remedy(remedy))
}
