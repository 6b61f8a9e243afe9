//! What in the metadata log must not be shown unless it is asked for.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::message::Message;
use super::value::{Struct, Value};

/// Stands in for a secret.
pub const REDACTED: &str = "[redacted]";

static PLAIN_CONFIGS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lines = include_str!("plain-configs.txt").lines();
    let names = lines.filter(|line| !line.starts_with("//"));
    names.flat_map(str::split_whitespace).collect()
});

/// Kafka's own rule: a setting is secret unless it is known not to be, as plug-ins keep their
/// credentials under names of their own.
pub fn is_secret_config(name: &str) -> bool {
    let for_listener = name
        .strip_prefix("listener.name.")
        .and_then(|rest| rest.split_once('.'));
    !PLAIN_CONFIGS.contains(for_listener.map_or(name, |(_listener, name)| name))
}

/// Replaces the secrets in a metadata record, and says whether there were any.
pub fn redact(message: &mut Message) -> bool {
    let data = &mut message.data;
    let secret_fields: &[&str] = match message.kind {
        "CONFIG_RECORD" if data.str("name").is_none_or(is_secret_config) => &["value"],
        "USER_SCRAM_CREDENTIAL_RECORD" => &["salt", "storedKey", "serverKey"],
        "DELEGATION_TOKEN_RECORD" | "REMOVE_DELEGATION_TOKEN_RECORD" => &["tokenId"],
        _ => &[],
    };
    let mut redacted = redact_unknown_tags(data);
    for name in secret_fields {
        // A null value removes a setting, which is no secret.
        if let Some(value) = data.get_mut(name)
            && !matches!(value, Value::Null)
        {
            *value = Value::Str(REDACTED.into());
            redacted = true;
        }
    }
    redacted
}

/// Nothing says that a field from a later release is harmless.
fn redact_unknown_tags(data: &mut Struct) -> bool {
    fn within(value: &mut Value) -> bool {
        match value {
            Value::Struct(data) => redact_unknown_tags(data),
            Value::Array(items) => items.iter_mut().fold(false, |any, item| within(item) | any),
            _ => false,
        }
    }
    let mut redacted = !data.unknown_tags.is_empty();
    for (_, raw) in &mut data.unknown_tags {
        *raw = Value::Str(REDACTED.into());
    }
    for value in data.values.iter_mut().flatten() {
        redacted |= within(value);
    }
    redacted
}
