//! What the mount says once it is ready.

use std::cmp::Reverse;
use std::path::Path;

use super::point::unmount_command;
use super::{Args, Listing, daemon};
use crate::cli::output;
use crate::log::Log;
use crate::source::{CheckpointFile, METADATA_TOPIC, Partition, Replica, Source};
use crate::util::text::{count, shell_word, size};

/// Above this many offsets, `ls` takes seconds and fills the screen.
const MANY_OFFSETS: i64 = 100_000;
/// How many partitions to look into, so that a large broker is ready as soon as a small one.
const CANDIDATES: usize = 16;
/// With no index, finding a log's end means reading all of its active segment.
const MOST_BYTES_READ: u64 = 32 << 20;

pub(super) fn announce(args: &Args, point: &Path, source: &Source) {
    let is_listed = |partition: &&Partition| partition.name().topic != METADATA_TOPIC;
    let partitions = Vec::from_iter(source.partitions().iter().filter(is_listed));
    let topics = partitions.chunk_by(|a, b| a.name().topic == b.name().topic);
    let stop = match args.daemon {
        true => unmount_command(point),
        false => "Ctrl-C".to_owned(),
    };
    output::note(format!(
        "ready: {} with {} mounted at {}; {} explains the layout, and {stop} unmounts",
        count(topics.count(), "topic"),
        count(partitions.len(), "partition"),
        point.display(),
        point.join("@/README").display(),
    ));
    if args.daemon && !daemon::keeps_log() {
        // Choosing among replicas may warn, and after this nobody reads the warnings.
        for partition in &partitions {
            partition.replica();
        }
        output::note(
            "later warnings, such as the cause of an I/O error, are lost; `2> FILE` keeps them",
        );
    }
    if args.allow_other {
        output::warn("--allow-other: every user of this machine can read these records");
    }
    if args.list == Listing::All
        && let Some((replica, extent)) = find_large(&partitions)
    {
        let name = replica.name();
        let folder = point.join(&name.topic).join(name.partition.to_string());
        output::note(format!(
            "{} spans {extent}, too much for `ls`; use `ls -f`, open an offset by name, go through \
             @/first, @/last and @/time/TIME in it, or mount with --list ends",
            shell_word(&folder.to_string_lossy()),
        ));
    }
}

/// The first large partition among those with the highest high watermarks, and its size in words.
fn find_large<'a>(partitions: &[&'a Partition]) -> Option<(&'a Replica, String)> {
    let replicas = partitions.iter().map(|partition| &*partition.replicas()[0]);
    let mut marks = Vec::from_iter(replicas.map(|replica| (replica, high_watermark(replica))));
    marks.sort_by_key(|&(_, mark)| Reverse(mark));
    let mut candidates = marks.into_iter().take(CANDIDATES);
    candidates
        .find_map(|(replica, mark)| Some((replica, extent_if_large(&replica.glance()?, mark)?)))
}

fn extent_if_large(log: &Log, high_watermark: Option<i64>) -> Option<String> {
    let end = match high_watermark {
        Some(mark) => mark,
        None if log.size() > MOST_BYTES_READ => return Some(size(log.size())),
        None => log.log_end_offset(),
    };
    let offsets = end.saturating_sub(log.local_start_offset());
    (offsets >= MANY_OFFSETS).then(|| count(offsets, "offset"))
}

fn high_watermark(replica: &Replica) -> Option<i64> {
    let (log_dir, name) = (replica.log_dir(), replica.name());
    let checkpoint = log_dir.parsed_checkpoint(CheckpointFile::HighWatermark);
    let marks = checkpoint.as_ref().ok()?.as_ref()?;
    marks.get(&name.topic, name.partition)
}
