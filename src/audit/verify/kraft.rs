//! The metadata log's snapshots and `quorum-state`.

use super::root::refusal;
use crate::cluster::Snapshot;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::Log;
use crate::log::checkpoint::{Malformed, read_parsed};
use crate::source::QUORUM_STATE;

const REFETCH: &str = "If other controllers hold a majority, move this folder away and let the \
    node fetch it again. Otherwise take the file from another node or a backup.";

pub(super) fn check(log: &Log) -> Vec<Diagnostic> {
    let (folder, mut findings) = (log.folder(), Vec::new());
    let snapshots = Snapshot::list(log);
    let newest = snapshots.last().map(|snapshot| snapshot.id);
    for snapshot in &snapshots {
        if let Err(why) = snapshot.read(&mut log.decoder(), |_| {}) {
            let (code, why) = (Code::BadMetadataSnapshot, format!("{why:#}"));
            findings.push(match Some(snapshot.id) == newest {
                true => refusal(code, &snapshot.path, why).remedy(REFETCH),
                false => Diagnostic::warning(code, &snapshot.path, why)
                    .remedy("Nothing: there is a newer one."),
            });
        }
    }
    let start = log.local_start_offset();
    if start > newest.map_or(0, |id| id.end_offset) {
        let message =
            format!("the metadata log starts at offset {start}, and no snapshot reaches that far");
        findings.push(refusal(Code::MissingMetadataSnapshot, folder, message).remedy(REFETCH));
    }
    let path = folder.join(QUORUM_STATE);
    let parse = |bytes: &[u8]| {
        serde_json::from_slice::<serde_json::Map<_, _>>(bytes)
            .map_err(|why| Malformed(why.to_string()))
    };
    if let Err(why) = read_parsed(&path, parse) {
        findings.push(refusal(Code::BadQuorumState, &path, why.to_string()).remedy(REFETCH));
    }
    findings
}
