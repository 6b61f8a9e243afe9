//! What follows a record's metadata on its line: key and value, or what a control record says.

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::java::JavaText;
use super::remote_log;
use crate::payload::internal::{self, Coordinator, DecodeError, UnknownTags};
use crate::segment::Record;

/// How keys and values are printed.
#[derive(Clone, Copy, Debug)]
pub enum PayloadFormat {
    Text,
    Coordinator(Coordinator),
    ClusterMetadata { show_secrets: bool },
    RemoteLogMetadata,
}

impl PayloadFormat {
    /// `prefix` goes before the first thing printed. Fails where Kafka's tool gives up.
    #[inline]
    pub fn print(self, out: &mut Vec<u8>, prefix: &str, record: &Record) -> Result<()> {
        let (offset, value) = (record.offset, record.value.unwrap_or_default());
        match self {
            Self::Text => text(out, prefix, record),
            Self::Coordinator(coordinator) => {
                let Some(key) = record.key else {
                    bail!(
                        "the record at offset {offset} has no key, so this is not the decoder for its topic"
                    );
                };
                coordinator_record(out.text(prefix).text("key: "), coordinator, key, record);
            }
            Self::ClusterMetadata { show_secrets } => {
                out.text(prefix).text("payload: ");
                metadata_record(out, value, offset, show_secrets);
            }
            Self::RemoteLogMetadata => {
                out.text(prefix).text("payload: ");
                match internal::remote_log(value) {
                    Ok(message) => remote_log::print(out, &message),
                    Err(error) => skipping(out, "Error at offset ", offset, error),
                }
            }
        }
        Ok(())
    }
}

#[inline]
fn text(out: &mut Vec<u8>, mut prefix: &str, record: &Record) {
    if let Some(key) = record.key {
        out.text(prefix).text("key: ").lossy(key);
        prefix = " ";
    }
    if let Some(value) = record.value {
        out.text(prefix).text("payload: ").lossy(value);
    }
}

fn coordinator_record(out: &mut Vec<u8>, coordinator: Coordinator, key: &[u8], record: &Record) {
    match coordinator.record(key, record.value) {
        Ok((key, value)) => {
            let data = key.data.to_json(UnknownTags::Omit);
            out.json(&json!({"type": key.id.to_string(), "data": data}));
            out.text(" payload: ");
            match value {
                Some(value) => out.json(&json!({
                    "version": value.version.to_string(),
                    "data": value.data.to_json(UnknownTags::Omit),
                })),
                None => out.text("<DELETE>"),
            };
        }
        Err(DecodeError::UnknownType(id)) => {
            out.number("Unknown record type ", id)
                .number(" at offset ", record.offset)
                .text(", skipping.");
        }
        Err(DecodeError::UnknownVersion { id, version, .. }) => {
            let why = format!("Found an unknown record version {version} for {id} type");
            skipping(out, "Error at offset ", record.offset, why);
        }
        Err(error) => skipping(out, "Error at offset ", record.offset, error),
    }
}

fn metadata_record(out: &mut Vec<u8>, value: &[u8], offset: i64, show_secrets: bool) {
    match internal::metadata(value) {
        Ok(mut message) => {
            if !show_secrets {
                internal::redact(&mut message);
            }
            let data = message.data.to_json(UnknownTags::Omit);
            out.json(&json!({"type": message.kind, "version": message.version, "data": data}));
        }
        Err(error) => skipping(out, "Error at ", offset, error),
    }
}

fn skipping(out: &mut Vec<u8>, label: &str, offset: i64, why: impl ToString) {
    out.number(label, offset)
        .text(", skipping. ")
        .text(&why.to_string());
}

pub fn print_control(out: &mut Vec<u8>, record: &Record) -> Result<()> {
    let offset = record.offset;
    let refused = |why| anyhow!("the control record at offset {offset} cannot be read: {why}");
    let (id, name) = internal::control_type(record.key.unwrap_or_default()).map_err(refused)?;
    let Some(name) = name else {
        out.number(" controlType: UNKNOWN(", id).text(")");
        return Ok(());
    };
    let data = match internal::control(id, record.value.unwrap_or_default()) {
        Err(DecodeError::UnknownVersion { .. }) => {
            out.text(&format!(" controlType: {name}({id})"));
            return Ok(());
        }
        decoded => decoded.map_err(refused)?.data,
    };
    let label = match name {
        "LEADER_CHANGE" => " LeaderChange: ",
        "SNAPSHOT_HEADER" => " SnapshotHeader ",
        "SNAPSHOT_FOOTER" => " SnapshotFooter ",
        "KRAFT_VERSION" => " KRaftVersion ",
        "KRAFT_VOTERS" => " KRaftVoters ",
        marker => {
            let epoch: i32 = data.int("coordinatorEpoch").unwrap_or(-1);
            out.text(" endTxnMarker: ").text(marker);
            out.number(" coordinatorEpoch: ", epoch);
            return Ok(());
        }
    };
    out.text(label).json(&data.to_json(UnknownTags::Omit));
    Ok(())
}
