//! Says what something is when it is not a Kafka log.

use std::io;

use crate::log::FileName;
use crate::segment::Header;
use crate::storage::{Entry, Location};

pub(super) const NOTHING_KNOWN: &str = "name a broker's log directory (see log.dirs in its \
    server.properties), a folder above it, a partition directory, a .log file, or an archive of them";
pub(super) const ARCHIVE_ENDINGS: [&str; 5] = [".tar", ".tar.gz", ".tgz", ".tar.zst", ".zip"];
const ARCHIVE: &str = "it is packed, but is no tar (plain, gzip or zstd) and no zip; unpack it first \
    and name the folder";
const HOLDS_ARCHIVE: &str =
    "there is an archive in it; name that, or unpack it if it is itself in one";
const REDPANDA: &str = "this is Redpanda's data, whose segments have another format; \
    Redpanda's offline log viewer reads it";
const KAFKA_07: &str = "these are Kafka 0.7 .kafka segments, whose format has no offsets; \
    Kafka 0.8 and later can be read";
const NOT_THE_LOG: &str = "it is an index or a snapshot; name the .log file or its folder, or use \
    `dump --files`";

/// What a file is, unless it starts with a batch.
pub(super) fn of_file(path: &Location) -> io::Result<Option<&'static str>> {
    let bytes = path.bytes()?;
    let name = path.file_name().unwrap_or_default();
    let magics: [&[u8]; 4] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ"];
    Ok(match of_name(&name.to_string_lossy()) {
        _ if FileName::parse(name).is_some() => Some(NOT_THE_LOG),
        _ if magics.iter().any(|magic| bytes.starts_with(magic)) => Some(ARCHIVE),
        Some(hint) => Some(hint),
        None => Header::plausible(&bytes).is_none().then_some(NOTHING_KNOWN),
    })
}

pub(super) fn of_folder(entries: &[Entry]) -> Option<&'static str> {
    entries.iter().find_map(|entry| {
        let name = entry.name.to_string_lossy();
        let is_archive = ARCHIVE_ENDINGS.iter().any(|e| name.ends_with(e));
        of_name(&name).or(is_archive.then_some(HOLDS_ARCHIVE))
    })
}

fn of_name(name: &str) -> Option<&'static str> {
    let numbered = name.starts_with(|c: char| c.is_ascii_digit());
    let redpanda = ["-v1.log", "-v2.log", ".base_index"]
        .iter()
        .any(|e| name.ends_with(e));
    match name {
        ".redpanda_data_dir" => Some(REDPANDA),
        _ if numbered && redpanda => Some(REDPANDA),
        _ if numbered && name.ends_with(".kafka") => Some(KAFKA_07),
        _ => None,
    }
}
