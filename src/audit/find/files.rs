//! Searches bytes that the scan gives no records for: damage, stray files and KRaft snapshots.

use std::collections::BTreeSet;
use std::ops::Range;

use hashbrown::HashMap;

use super::compressed;
use super::form::Form;
use super::layers::{Searcher, Sightings};
use super::terms::MAX_TERM_BYTES;
use crate::diagnostic::Shortfall;
use crate::payload::internal::METADATA_TOPICS;
use crate::query::decode::DecodedField;
use crate::segment::Header;
use crate::source::{BOOTSTRAP_CHECKPOINT, Replica, Source};
use crate::storage::{Bytes, Location};

/// A file is searched in pieces, since undoing a layer takes a copy.
const PIECE: usize = 4 << 20;
/// Room for the longest term, even with each of its bytes written as an escape.
const OVERLAP: usize = 16 * MAX_TERM_BYTES;

/// The terms in a stretch of a file, each with the form in which it first appears.
pub fn search_bytes(
    searcher: &Searcher,
    file: &Bytes,
    stretch: Range<usize>,
    is_kafkas: bool,
) -> HashMap<u32, Form> {
    let (mut seen, end) = (Sightings::default(), stretch.end.min(file.len()));
    for start in (stretch.start..end).step_by(PIECE) {
        let piece = start..end.min(start + PIECE + OVERLAP);
        let bytes = &file[piece.clone()];
        match is_kafkas {
            true => searcher.search_strings(bytes, &mut seen),
            false => searcher.search(bytes, &DecodedField::default(), &mut seen),
        }
        file.release(piece);
    }
    seen.terms.retain(|_, form| !form.is_lookalike());
    seen.terms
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
pub fn may_hold_batches(file: &[u8]) -> bool {
    const TAR_MAGIC_AT: usize = 257;
    Header::plausible(file).is_some()
        || (file.get(TAR_MAGIC_AT..)).is_some_and(|rest| rest.starts_with(b"ustar"))
        || compressed::is_packed(file)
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
