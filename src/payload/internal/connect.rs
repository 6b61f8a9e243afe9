//! The secrets in Kafka Connect's config topic. That topic can have any name, so its records are
//! known by their shape.

use serde_json::Value as Json;

use super::json::RecordJson;
use super::secrets::REDACTED;

/// As with a broker's settings, a connector's are secret unless they are known not to be. These
/// are whole names, or the last parts of one.
const PLAIN_SETTINGS: &str = "
    name class type mode format converter transforms predicates predicate negate
    tasks.max topic topics topics.regex topic.prefix partitions replication.factor tolerance
    enable enabled ms size bytes rows records retries auto.create auto.evolve
    bootstrap.servers security.protocol sasl.mechanism alias group.id
    host hostname port user username dbname region tables include.list exclude.list whitelist blacklist";

/// A record that holds a connector's or a task's settings, or the workers' session key, with its
/// secrets replaced. `None` for any other record, and for one without secrets.
#[inline]
pub fn redact_connect_config(key: &[u8], value: &[u8]) -> Option<RecordJson> {
    Some(RecordJson {
        key: None,
        value: Some(redacted_value(key, value)?),
        redacted: true,
    })
}

#[inline]
fn redacted_value(key: &[u8], value: &[u8]) -> Option<Json> {
    let is_session_key = key == b"session-key";
    if !is_session_key && !key.starts_with(b"connector-") && !key.starts_with(b"task-") {
        return None;
    }
    let mut json: Json = serde_json::from_slice(value).ok()?;
    if is_session_key {
        json.get("algorithm")?;
        *json.get_mut("key")? = REDACTED.into();
        return Some(json);
    }
    let settings = json.get_mut("properties")?.as_object_mut()?;
    settings
        .get("connector.class")
        .or(settings.get("task.class"))?;
    let mut has_secrets = false;
    for (name, value) in settings {
        if !value.is_null() && !is_plain(name, value.as_str().unwrap_or_default()) {
            (*value, has_secrets) = (REDACTED.into(), true);
        }
    }
    has_secrets.then_some(json)
}

fn is_plain(name: &str, value: &str) -> bool {
    let ends_in = |end: &str| {
        let start = name.strip_suffix(end);
        start.is_some_and(|start| start.is_empty() || start.ends_with('.'))
    };
    // A password can be in a URL's user part, its parameters or, for a web hook, its path.
    let is_bare_address = !value.contains(['@', '?', ';', '='])
        && (value.starts_with("jdbc:") || value.trim_end_matches('/').matches('/').count() <= 2);
    match PLAIN_SETTINGS.split_whitespace().any(ends_in) {
        true => is_bare_address || !value.contains("://"),
        false => is_bare_address && ends_in("url"),
    }
}
