//! The records of `__remote_log_metadata`, which Kafka prints as Java objects instead of JSON.

use std::collections::BTreeMap;

use super::java::JavaText;
use crate::payload::internal::{Message, Struct, Value};

const SEGMENT_STATES: &[&str] = &[
    "COPY_SEGMENT_STARTED",
    "COPY_SEGMENT_FINISHED",
    "DELETE_SEGMENT_STARTED",
    "DELETE_SEGMENT_FINISHED",
];
const PARTITION_STATES: &[&str] = &[
    "DELETE_PARTITION_MARKED",
    "DELETE_PARTITION_STARTED",
    "DELETE_PARTITION_FINISHED",
];

pub fn print(out: &mut Vec<u8>, message: &Message) {
    let (class, properties) = match message.kind {
        "REMOTE_LOG_SEGMENT_METADATA_RECORD" => (
            "RemoteLogSegmentMetadata",
            "remoteLogSegmentId startOffset endOffset brokerId maxTimestampMs eventTimestampMs \
             segmentLeaderEpochs segmentSizeInBytes customMetadata state txnIdxEmpty",
        ),
        "REMOTE_LOG_SEGMENT_METADATA_UPDATE_RECORD" => (
            "RemoteLogSegmentMetadataUpdate",
            "remoteLogSegmentId customMetadata state eventTimestampMs brokerId",
        ),
        "REMOTE_PARTITION_DELETE_METADATA_RECORD" => (
            "RemotePartitionDeleteMetadata",
            "topicPartition state eventTimestampMs brokerId",
        ),
        _ => (
            "RemoteLogSegmentMetadataSnapshot",
            "segmentId startOffset endOffset maxTimestampMs segmentLeaderEpochs segmentSizeInBytes \
             customMetadata state txnIdxEmpty",
        ),
    };
    let properties = properties.split(' ').map(|name| {
        let value = property(&message.data, name);
        format!("{name}={}", value.as_deref().unwrap_or("null"))
    });
    out.text(class).text(&braced(properties));
}

fn property(data: &Struct, name: &str) -> Option<String> {
    Some(match name {
        "remoteLogSegmentId" => {
            let segment = data.child(name)?;
            let (partition, id) = (partition(segment)?, segment.uuid("id")?);
            format!("RemoteLogSegmentId{{topicIdPartition={partition}, id={id}}}")
        }
        "topicPartition" => partition(data)?,
        "segmentId" => data.uuid(name)?,
        "segmentLeaderEpochs" => {
            let entry = |entry: &Struct| entry.int("leaderEpoch").zip(entry.int("offset"));
            let epochs: BTreeMap<i32, i64> = data.structs(name).filter_map(entry).collect();
            braced((epochs.iter()).map(|(epoch, offset)| format!("{epoch}={offset}")))
        }
        "customMetadata" => match data.get(name)? {
            Value::Bytes(bytes) => format!("Optional[CustomMetadata{{{} bytes}}]", bytes.len()),
            _ => "Optional.empty".to_owned(),
        },
        "state" => match data.int::<usize>("remoteLogSegmentState") {
            Some(state) => SEGMENT_STATES.get(state)?,
            None => PARTITION_STATES.get(data.int::<usize>("remotePartitionDeleteState")?)?,
        }
        .to_string(),
        "txnIdxEmpty" => data.bool("txnIndexEmpty").unwrap_or(false).to_string(),
        _ => data.int::<i64>(name)?.to_string(),
    })
}

fn partition(parent: &Struct) -> Option<String> {
    let data = parent.child("topicIdPartition")?;
    let (id, topic) = (data.uuid("id")?, data.str("name")?);
    Some(format!("{id}:{topic}-{}", data.int::<i32>("partition")?))
}

fn braced(items: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", items.collect::<Vec<_>>().join(", "))
}
