//! Holds a tier's objects against `__remote_log_metadata`, against each other, and against the brokers'
//! own copies of the same offsets.

use std::ops::Range;

use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::{
    Chain, Depth, Log, Presence, RemoteSegment, Unused, UploadState, describe_offsets,
};
use crate::segment::Header;
use crate::source::Replica;

const COPY_AGAIN: &str = "If the bucket itself has this object whole, copy it again.";

/// Adds what is wrong with a tier's folder to the `findings` of its scan.
pub(super) fn check(replica: &Replica, log: &Log, findings: &mut Vec<Diagnostic>) {
    // No broker loads these files, so what it would do to a segment of its own does not apply.
    for finding in findings.iter_mut() {
        finding.broker = None;
        if finding.code != Code::UnreadFile && finding.code != Code::OverLimit {
            finding.remedy = (finding.severity != Severity::Note).then(|| COPY_AGAIN.to_owned());
        }
    }
    let Some(chain) = replica.chain() else {
        return;
    };
    if replica.leftover().is_some() {
        let message = "its topic has been deleted, and its objects are still in the tier";
        return findings.push(Diagnostic::warning(
            Code::OrphanObject,
            replica.path(),
            message,
        ));
    }
    findings.extend(missing(chain));
    findings.extend(chain.tier.segments.iter().filter_map(orphan));
    findings.extend(overlapping(chain));
    let brokers = replica.brokers().iter();
    findings.extend(brokers.filter_map(|broker| conflict(log, broker.try_log().ok()?)));
}

fn missing(chain: &Chain) -> impl Iterator<Item = Diagnostic> {
    let absent = chain
        .lacking()
        .filter(|(it, _)| it.presence == Presence::Absent);
    absent.map(|(segment, offsets)| {
        let finding = |message| {
            Diagnostic::warning(Code::MissingObject, &segment.file, message).remedy(COPY_AGAIN)
        };
        match segment.state {
            UploadState::Finished => {
                let held = describe_offsets(&offsets);
                finding(format!(
                    "it is absent, though __remote_log_metadata has it as copied, with {held}"
                ))
                .offsets(offsets)
            }
            _ => finding("it is absent, though the segment's other objects are here".to_owned()),
        }
    })
}

fn orphan(segment: &RemoteSegment) -> Option<Diagnostic> {
    let why = match segment.state {
        _ if segment.presence == Presence::Absent => return None,
        UploadState::Finished | UploadState::Unknown => return None,
        UploadState::Unlisted => "does not list it, or is older than this copy of the tier",
        UploadState::Started => "has its upload as unfinished, though the object is whole",
        UploadState::Partial => "has its upload as unfinished, and the object is not whole",
        UploadState::Deleted => "has it as deleted",
    };
    let finding = Diagnostic::warning(
        Code::OrphanObject,
        &segment.file,
        format!("__remote_log_metadata {why}"),
    );
    Some(finding.offsets(segment.offsets.clone()))
}

fn overlapping(chain: &Chain) -> Vec<Diagnostic> {
    let repeated = |segment: &RemoteSegment, offsets: Range<i64>| {
        let message = format!(
            "another object also holds {}, as after a change of leader",
            describe_offsets(&offsets)
        );
        Diagnostic::note(Code::OverlappingObjects, &segment.file, message).offsets(offsets)
    };
    let pairs = chain.links().zip(chain.links().skip(1));
    let cut = pairs.filter(|((_, end), (next, _))| next.offsets.start < *end);
    let cut = cut.map(|((segment, end), (next, _))| repeated(segment, next.offsets.start..end));
    let unused = chain.unused().filter_map(|(segment, why)| match why {
        Unused::ByState => None,
        Unused::Duplicate => Some(repeated(segment, segment.offsets.clone())),
        Unused::ForkedAt(fork) => {
            let offsets = fork..segment.offsets.end;
            let message = format!(
                "it holds {} from a leader epoch that the log has dropped, as after an unclean election",
                describe_offsets(&offsets)
            );
            let finding = Diagnostic::warning(Code::OverlappingObjects, &segment.file, message);
            Some(finding.offsets(offsets).remedy("`cat --leftovers` reads those records."))
        }
    });
    cut.chain(unused).collect()
}

/// An error for the first place at which the two logs hold different batches.
fn conflict(remote: &Log, local: &Log) -> Option<Diagnostic> {
    let start = local.local_start_offset().max(remote.local_start_offset());
    let shared = start..remote.log_end_offset().min(local.log_end_offset());
    let [mut ours, mut theirs] = [remote, local].map(|log| {
        let batches = log.scan(shared.clone()).depth(Depth::Batches).pull();
        batches.flatten().peekable()
    });
    while let (Some(our), Some(their)) = (ours.peek(), theirs.peek()) {
        let Header {
            base_offset,
            last_offset,
            size,
            ..
        } = our.header;
        if our.header.contradicts(&their.header) {
            let message = format!(
                "the batch at offset {base_offset} is not the one in {}",
                their.segment.path().display()
            );
            let finding = Diagnostic::error(Code::TierConflict, our.segment.path(), message)
                .bytes(our.position..our.position + size)
                .offsets(base_offset..last_offset + 1);
            return Some(
                finding.remedy("Keep both. `diff` compares the tier with the broker's directory."),
            );
        }
        match last_offset < their.header.last_offset {
            true => ours.next(),
            false => theirs.next(),
        };
    }
    None
}
