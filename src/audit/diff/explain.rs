//! Puts the first difference between two replicas into words.

use super::differences::Divergence;
use crate::audit::key::ReportedKey;
use crate::audit::lookup::read_record;
use crate::audit::pair::fields;
use crate::log::Log;
use crate::segment::Marker;

/// `is_key_absent` says that one replica has no record at all of the key at `offset`.
pub fn divergence(
    topic: &str,
    logs: [&Log; 2],
    offset: i64,
    cause: Divergence,
    is_key_absent: bool,
) -> String {
    let records =
        logs.map(|log| read_record(log, offset, |batch, record| fields(batch.header, record)));
    let lacking = if records[0].is_none() { "A" } else { "B" };
    let key = ReportedKey::at(topic, &logs, offset);
    let with_key = match key.is_null() {
        true => String::new(),
        false => format!(" with key {key}"),
    };
    match (cause, records) {
        (Divergence::Fork, _) => "two leaders wrote here, as after an unclean election".to_owned(),
        (Divergence::Unreadable, _) => "damage keeps these records from being compared".to_owned(),
        (Divergence::MissingMarker, _) => {
            format!("{lacking} lacks the marker of a transaction whose records it has")
        }
        (Divergence::MissedTombstone, _) => {
            format!("{lacking} lacks the tombstone{with_key}, and has an older value")
        }
        (_, [Some(_), Some(_)])
            if let [Some(a), Some(b)] = logs.map(|log| marker_at(log, offset))
                && a != b =>
        {
            format!("the transaction ends with {a} in A and with {b} in B")
        }
        (_, [Some(a), Some(b)]) => {
            let differing = a.iter().zip(b).filter(|(a, b)| *a != b);
            let names = Vec::from_iter(differing.map(|(_, (name, _))| name)).join(" and ");
            format!("the record{with_key} differs in its {names}")
        }
        _ if is_key_absent => {
            format!(
                "{lacking} has no record{with_key}: either it lost that, or the other missed a tombstone that has expired since"
            )
        }
        _ => {
            format!("{lacking} lacks the record{with_key}, and compaction does not explain it")
        }
    }
}

fn marker_at(log: &Log, offset: i64) -> Option<&'static str> {
    let marker = read_record(log, offset, |batch, _| batch.marker());
    Some(match marker?? {
        Marker::Commit => "COMMIT",
        Marker::Abort => "ABORT",
    })
}
