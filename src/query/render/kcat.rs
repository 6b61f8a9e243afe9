//! A record in the JSON of kcat's `-J`.

use std::borrow::Cow;
use std::io::Write;

use super::sink::Sink;
use super::{Row, string};
use crate::segment::TimestampType;

/// Appends the record and a newline. Returns whether it had bytes that are not UTF-8, which this
/// form cannot hold: kcat writes them as they are, and so invalid JSON, and here they become U+FFFD.
pub fn write_kcat_json<S: Sink>(out: &mut S, row: &Row<'_>) -> bool {
    let (origin, record, mut is_lossy) = (row.batch.origin, row.record, false);
    let mut text = |out: &mut S, bytes: Option<&[u8]>| {
        let text = bytes.map(String::from_utf8_lossy);
        is_lossy |= matches!(text, Some(Cow::Owned(_)));
        string::bytes(out, text.as_deref().map(str::as_bytes));
        out.pause();
    };
    let (topic, partition, offset) = (&origin.name.topic, origin.name.partition, record.offset);
    let _ = write!(
        out.tail(),
        r#"{{"topic":"{topic}","partition":{partition},"offset":{offset}"#
    );
    let _ = match row.batch.header.timestamp_type() {
        TimestampType::None => Ok(()),
        TimestampType::Create => write!(
            out.tail(),
            r#","tstype":"create","ts":{}"#,
            record.timestamp
        ),
        TimestampType::LogAppend => {
            write!(
                out.tail(),
                r#","tstype":"logappend","ts":{}"#,
                record.timestamp
            )
        }
    };
    let _ = write!(
        out.tail(),
        r#","broker":{}"#,
        origin.broker_id.unwrap_or(-1)
    );
    for (index, (name, value)) in record.headers.enumerate() {
        out.put(if index == 0 { br#","headers":["# } else { b"," });
        text(out, Some(name));
        out.tail().push(b',');
        text(out, value);
    }
    out.tail()
        .extend((!record.headers.as_bytes().is_empty()).then_some(b']'));
    let parts = [
        ("key", "key", record.key, row.decoded.map(|it| &it.key)),
        (
            "payload",
            "value",
            row.raw_value(),
            row.decoded.map(|it| &it.value),
        ),
    ];
    for (name, part, bytes, decoded) in parts {
        let _ = write!(out.tail(), r#","{name}":"#);
        match decoded.and_then(|decoded| decoded.json.as_ref()) {
            Some(json) => out.put(json.as_bytes()),
            None => text(out, bytes),
        }
        if let Some(error) = decoded.and_then(|decoded| decoded.error.as_ref()) {
            let _ = write!(out.tail(), r#","{name}_error":"#);
            string::text(out, error.as_bytes());
        } else if let Some(id) = decoded.and_then(|decoded| decoded.schema_id) {
            let _ = write!(out.tail(), r#","{part}_schema_id":{id}"#);
        }
    }
    if let Some(reason) = origin.leftover {
        let _ = write!(out.tail(), r#","leftover":"{}""#, reason.name());
    }
    out.put(b"}\n");
    is_lossy
}
