//! MirrorMaker 2's checkpoints, which translate a group's offsets from one cluster to another.

use serde_json::{Value as Json, json};

use super::json::RecordJson;
use crate::util::Cursor;

const KIND: &str = "CHECKPOINT";

/// `None` unless both the topic's name and the record's shape are a checkpoint's, since anyone may
/// name a topic so.
#[inline]
pub fn decode_checkpoint(topic: &str, key: &[u8], value: Option<&[u8]>) -> Option<RecordJson> {
    // `SOURCE.checkpoints.internal`, with whichever separator the replication policy uses.
    let name = topic.strip_suffix("internal")?;
    (name.trim_end_matches(['.', '_', '-'])).strip_suffix("checkpoints")?;
    Some(RecordJson {
        key: Some(key_json(key)?),
        value: match value {
            Some(value) => Some(value_json(value)?),
            None => None,
        },
        redacted: false,
    })
}

fn key_json(bytes: &[u8]) -> Option<Json> {
    let mut at = Cursor::new(bytes);
    let (group, topic, partition) = (string(&mut at)?, string(&mut at)?, at.i32()?);
    let data = json!({"group": group, "topic": topic, "partition": partition});
    at.is_empty().then(|| json!({"type": KIND, "data": data}))
}

fn value_json(bytes: &[u8]) -> Option<Json> {
    let mut at = Cursor::new(bytes);
    let version = at.i16().filter(|&version| version == 0)?;
    let (upstream, offset, metadata) = (at.i64()?, at.i64()?, string(&mut at)?);
    let data = json!({"upstreamOffset": upstream, "offset": offset, "metadata": metadata});
    at.is_empty()
        .then(|| json!({"type": KIND, "version": version, "data": data}))
}

fn string<'a>(at: &mut Cursor<'a>) -> Option<&'a str> {
    let length = usize::try_from(at.i16()?).ok()?;
    str::from_utf8(at.take(length)?).ok()
}
