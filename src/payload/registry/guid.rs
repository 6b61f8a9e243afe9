//! A schema's GUID: the MD5 of its text, references, metadata and rules.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::Value;

use crate::payload::schema::Schema;

/// The GUIDs by which a producer may name `schema`.
pub fn of(schema: &Schema) -> impl Iterator<Item = u128> + use<> {
    let in_answer = schema.guid.as_ref();
    let in_answer =
        in_answer.and_then(|text| u128::from_str_radix(&text.replace('-', ""), 16).ok());
    let stored = schema.md5.as_ref();
    let stored = stored.and_then(|text| BASE64_STANDARD.decode(text).ok()?.try_into().ok());
    let digest = stored.unwrap_or_else(|| digest(schema));
    in_answer.into_iter().chain([u128::from_be_bytes(digest)])
}

fn digest(schema: &Schema) -> [u8; 16] {
    let mut md5 = Md5::new_with_prefix(&schema.text);
    for reference in schema.references.iter().flatten() {
        md5.update(&reference.name);
        md5.update(&reference.subject);
        md5.update(reference.version.to_be_bytes());
    }
    // The byte 1 tells an empty part from an absent one.
    if !schema.metadata.is_null() {
        md5.update([1]);
        for field in ["tags", "properties", "sensitive"] {
            add_strings(&mut md5, &schema.metadata[field]);
        }
    }
    if !schema.rule_set.is_null() {
        md5.update([1]);
        for phase in ["migrationRules", "domainRules", "encodingRules"] {
            for rule in schema.rule_set[phase].as_array().into_iter().flatten() {
                add_rule(&mut md5, rule);
            }
        }
        add_strings(&mut md5, &schema.rule_set["enableAt"]);
    }
    md5.finalize().into()
}

fn add_rule(md5: &mut Md5, rule: &Value) {
    add_strings(md5, &rule["name"]);
    add_strings(md5, &rule["doc"]);
    md5.update(rule["kind"].as_str().unwrap_or("TRANSFORM"));
    md5.update(rule["mode"].as_str().unwrap_or("WRITEREAD"));
    for field in ["type", "tags", "params", "expr", "onSuccess", "onFailure"] {
        add_strings(md5, &rule[field]);
    }
    if rule["disabled"] == true {
        md5.update([1]);
    }
}

/// Adds a string, or a set or map of them in Java's order, which is that of UTF-16.
fn add_strings(md5: &mut Md5, value: &Value) {
    let mut entries: Vec<(&str, &Value)> = match value {
        Value::String(text) => return md5.update(text),
        Value::Array(set) => {
            let items = set.iter().filter_map(Value::as_str);
            items.map(|item| (item, &Value::Null)).collect()
        }
        Value::Object(map) => map.iter().map(|(key, value)| (&**key, value)).collect(),
        _ => return,
    };
    entries.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
    entries.dedup();
    for (key, value) in entries {
        md5.update(key);
        add_strings(md5, value);
    }
}
