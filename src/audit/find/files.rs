//! Searches bytes that the scan gives no records for: damage, stray files and KRaft snapshots.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::layers::{Searcher, Sightings};
use super::magic;
use super::terms::MAX_TERM_BYTES;
use crate::diagnostic::{Code, Diagnostic, Severity, Shortfall};
use crate::payload::internal::METADATA_TOPICS;
use crate::query::decode::DecodedField;
use crate::segment::Header;
use crate::source::{BOOTSTRAP_CHECKPOINT, Replica, Source};
use crate::storage::{Bytes, Location};

/// A file is searched in pieces, since undoing a layer takes a copy.
const PIECE: usize = 4 << 20;
/// Room for the longest term, even with each of its bytes written as an escape.
const OVERLAP: usize = 16 * MAX_TERM_BYTES;

/// What a stretch of a file holds, and may hide.
pub fn search_bytes(
    searcher: &Searcher,
    file: &Bytes,
    stretch: Range<usize>,
    is_kafkas: bool,
) -> Sightings {
    let (mut seen, end) = (Sightings::default(), stretch.end.min(file.len()));
    // A cut inside a character would make text pass for binary data.
    let cut = |at: usize| {
        let rest = file[at.min(end)..end].iter().take(3);
        at.min(end) + rest.take_while(|&&byte| byte & 0xc0 == 0x80).count()
    };
    for start in (stretch.start..end).step_by(PIECE) {
        let first = if start == stretch.start {
            start
        } else {
            cut(start)
        };
        let piece = first..cut(start + PIECE + OVERLAP);
        let bytes = &file[piece.clone()];
        match is_kafkas {
            true => searcher.search_strings(bytes, &mut seen),
            false => searcher.search(bytes, &DecodedField::default(), &mut seen),
        }
        file.release(piece);
    }
    seen
}

/// The snapshots of a metadata log, finished or not. They name users, in ACLs, quotas and SCRAM
/// credentials, long after the log's own records are gone.
pub fn snapshots(replica: &Replica) -> Vec<Location> {
    let is_metadata = METADATA_TOPICS.contains(&&*replica.name().topic) && replica.is_whole();
    let Some(log) = is_metadata.then(|| replica.log()).flatten() else {
        return Vec::new();
    };
    let names = log.other_entries().iter().map(|entry| &entry.name);
    let names = names.filter(|name| name.to_string_lossy().contains(".checkpoint"));
    let mut files = Vec::from_iter(names.map(|name| log.folder().join(name)));
    files.push(replica.log_dir().path().join(BOOTSTRAP_CHECKPOINT));
    files.retain(Location::is_file);
    files.sort_by(|a, b| a.cmp(b));
    files
}

/// Whether a file starts like a segment or an archive, whose compressed batches a search of its bytes
/// can miss.
fn may_hold_batches(file: &[u8]) -> bool {
    const TAR_MAGIC_AT: usize = 257;
    Header::plausible(file).is_some()
        || (file.get(TAR_MAGIC_AT..)).is_some_and(|rest| rest.starts_with(b"ustar"))
        || magic::is_packed(file)
}

/// The files that may hold records, and that no log takes in.
pub fn unread_files(source: &Source) -> Vec<Location> {
    let reported = source.diagnostics().all().into_iter();
    let unread = reported.filter(|it| it.shortfall == Some(Shortfall::Unread));
    let paths = BTreeSet::from_iter(unread.map(|it| it.path));
    let locate = |path: &String| {
        let mut places = source.paths().iter().map(|given| given.at(path));
        places.find(Location::is_file)
    };
    paths.iter().filter_map(locate).collect()
}

/// The files that Kafka did not put there, and that are not known as unread already.
pub fn strays(source: &Source, replicas: &[&Arc<Replica>]) -> Vec<Location> {
    let mut files = source.stray_files(replicas);
    let snapshots = replicas.iter().flat_map(|replica| snapshots(replica));
    let known = snapshots.chain(unread_files(source));
    let mut known: HashSet<_> = known.map(|file| file.to_path_buf()).collect();
    files.retain(|file| known.insert(file.to_path_buf()));
    files
}

/// A warning for each stray file that may hold records, for a caller that searches nothing.
pub fn unread_strays(source: &Source, replicas: &[&Arc<Replica>]) -> Vec<Diagnostic> {
    let files = strays(source, replicas).into_iter();
    Vec::from_iter(files.filter_map(|file| unread_stray(&file, file.bytes())))
}

/// Why a stray file counts as unread, if it does.
pub fn unread_stray(file: &Location, content: io::Result<Bytes>) -> Option<Diagnostic> {
    match content {
        Err(error) => Some(unreadable(file, &error)),
        Ok(bytes) => may_hold_batches(&bytes).then(|| {
            let message = "it starts like a segment or an archive, and its records were not read";
            let warning = Diagnostic::warning(Code::UnreadFile, file, message).unread();
            warning.remedy("Move it out of this directory, and give it as one more DIR.")
        }),
    }
}

pub fn unreadable(file: &Location, error: &io::Error) -> Diagnostic {
    Diagnostic::unreadable(Severity::Warning, file, error).unread()
}
