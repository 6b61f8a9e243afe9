//! Topic ids, and the one log that must never be served.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use crate::source::{METADATA_TOPIC, Replica};

/// The id that Kafka reserves for the metadata log.
const METADATA_TOPIC_ID: Uuid = Uuid::from_u128(1);

/// Reads an id as Kafka spells it.
pub fn parse_id(text: &str) -> Option<Uuid> {
    Uuid::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}

/// Knows the metadata log by its folder's name or by its id.
pub fn is_metadata_log(replica: &Replica) -> bool {
    let has_its_id = || replica.topic_id().as_deref().and_then(parse_id) == Some(METADATA_TOPIC_ID);
    replica.name().topic == METADATA_TOPIC || has_its_id()
}
