//! The records that Kafka writes for itself: their layouts as data, and one reader for all.

mod connect;
pub mod encode;
mod json;
mod layout;
mod message;
mod mirror;
mod secrets;
mod value;
mod wire;

pub use connect::redact_connect_config;
pub use json::{RecordJson, decode_control, decode_record};
pub use message::{
    Coordinator, DecodeError, Message, control, control_type, metadata, remote_log,
    with_member_field,
};
pub use mirror::decode_checkpoint;
pub use secrets::{REDACTED, is_secret_config, redact};
pub use value::{Struct, UnknownTags, Value};

/// The KRaft log's topic, and its name in Kafka 2.8.
pub const METADATA_TOPICS: [&str; 2] = ["__cluster_metadata", "@metadata"];
pub const CONSUMER_OFFSETS: &str = "__consumer_offsets";
pub const TRANSACTION_STATE: &str = "__transaction_state";
const SHARE_GROUP_STATE: &str = "__share_group_state";
pub const REMOTE_LOG_METADATA: &str = "__remote_log_metadata";

/// Whether Kafka itself writes the topic, in layouts that are known here.
pub fn has_layouts(topic: &str) -> bool {
    decode_record(topic, None, None, false).is_some()
}
