//! The metadata log's snapshots and `quorum-state`.

use super::root::refusal;
use crate::cluster::Snapshot;
use crate::diagnostic::{Finding, Severity};
use crate::log::Log;
use crate::log::checkpoint::Malformed;
use crate::source::{QUORUM_STATE, read_parsed};

const REFETCH: &str = "If other controllers hold a majority, move this folder away and let the \
    node fetch it again. Otherwise take the file from another node or a backup.";

pub(super) fn check(log: &Log) -> Vec<Finding> {
    let (folder, mut findings) = (log.folder(), Vec::new());
    let snapshots = Snapshot::list(folder);
    let newest = snapshots.last().map(|snapshot| snapshot.id);
    for snapshot in &snapshots {
        if let Err(why) = snapshot.read(&mut log.decoder(), |_| {}) {
            let (code, why) = ("bad-metadata-snapshot", format!("{why:#}"));
            findings.push(match Some(snapshot.id) == newest {
                true => refusal(code, &snapshot.path, why).remedy(REFETCH),
                false => Finding::new(Severity::Warning, code, &snapshot.path, why)
                    .remedy("Nothing: there is a newer one."),
            });
        }
    }
    let start = log.local_start_offset();
    if start > newest.map_or(0, |id| id.end_offset) {
        let message =
            format!("the metadata log starts at offset {start}, and no snapshot reaches that far");
        findings.push(refusal("missing-metadata-snapshot", folder, message).remedy(REFETCH));
    }
    let path = folder.join(QUORUM_STATE);
    let parse = |bytes: &[u8]| {
        serde_json::from_slice::<serde_json::Map<_, _>>(bytes)
            .map_err(|why| Malformed(why.to_string()))
    };
    if let Err(why) = read_parsed(&path, parse) {
        findings.push(refusal("bad-quorum-state", &path, why.to_string()).remedy(REFETCH));
    }
    findings
}
