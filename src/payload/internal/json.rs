//! Kafka's own records as JSON, for `cat --decode` and the mount.

use serde_json::{Value as Json, json};

use super::message::{self, Coordinator, DecodeError, Message};
use super::secrets::{REDACTED, redact};
use super::value::{UnknownTags, Value};
use super::{
    CONSUMER_OFFSETS, METADATA_TOPICS, REMOTE_LOG_METADATA, SHARE_GROUP_STATE, TRANSACTION_STATE,
};

/// A key and value, each `None` where it is null or has no format to decode.
#[derive(Debug, Default, PartialEq)]
pub struct RecordJson {
    pub key: Option<Json>,
    pub value: Option<Json>,
    /// Secrets were taken out of the value, so its raw bytes must be withheld too.
    pub redacted: bool,
}

/// Decodes a data record of one of Kafka's own topics; `None` for any other topic.
pub fn decode_record(
    topic: &str,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    show_secrets: bool,
) -> Option<RecordJson> {
    Some(match topic {
        CONSUMER_OFFSETS => coordinator_record(Coordinator::Group, key, value),
        TRANSACTION_STATE => coordinator_record(Coordinator::Transaction, key, value),
        SHARE_GROUP_STATE => coordinator_record(Coordinator::Share, key, value),
        REMOTE_LOG_METADATA => RecordJson {
            value: value.map(|raw| value_json(message::remote_log(raw), raw)),
            ..RecordJson::default()
        },
        _ if METADATA_TOPICS.contains(&topic) => value
            .map(|raw| metadata_record(raw, show_secrets))
            .unwrap_or_default(),
        _ => return None,
    })
}

/// Decodes a transaction marker or one of KRaft's control records.
pub fn decode_control(key: Option<&[u8]>, value: Option<&[u8]>) -> RecordJson {
    let kind = message::control_type(key.unwrap_or_default());
    RecordJson {
        key: key.map(|raw| match kind {
            Ok((_, Some(name))) => json!({"type": name}),
            Ok((id, None)) => undecoded(DecodeError::UnknownType(id), raw),
            Err(error) => undecoded(error, raw),
        }),
        value: value.map(|raw| value_json(kind.and_then(|(id, _)| message::control(id, raw)), raw)),
        redacted: false,
    }
}

fn coordinator_record(
    coordinator: Coordinator,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
) -> RecordJson {
    let decoded_key = coordinator.key(key.unwrap_or_default());
    let id = (decoded_key.as_ref().map(|key| key.id)).map_err(|error| *error);
    RecordJson {
        key: key.map(|raw| match decoded_key {
            Ok(key) => json!({"type": key.kind, "data": key.data.to_json(UnknownTags::Show)}),
            Err(error) => undecoded(error, raw),
        }),
        value: value.map(|raw| value_json(id.and_then(|id| coordinator.value(id, raw)), raw)),
        redacted: false,
    }
}

fn metadata_record(raw: &[u8], show_secrets: bool) -> RecordJson {
    let (value, redacted) = match message::metadata(raw) {
        message if show_secrets => (value_json(message, raw), false),
        Ok(mut message) => {
            let redacted = redact(&mut message);
            (value_json(Ok(message), raw), redacted)
        }
        Err(error) => (json!({"error": error.to_string(), "raw": REDACTED}), true),
    };
    RecordJson {
        key: None,
        value: Some(value),
        redacted,
    }
}

fn value_json(message: Result<Message, DecodeError>, raw: &[u8]) -> Json {
    match message {
        Ok(message) => {
            let mut object = json!({"type": message.kind, "version": message.version});
            object["data"] = message.data.to_json(UnknownTags::Show);
            object
        }
        Err(error) => undecoded(error, raw),
    }
}

fn undecoded(error: DecodeError, raw: &[u8]) -> Json {
    json!({"error": error.to_string(), "raw": Value::Bytes(raw).to_json(UnknownTags::Show)})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(text: &str) -> Vec<u8> {
        hex::decode(text.replace(' ', "")).unwrap()
    }

    fn metadata(value: &[u8], show_secrets: bool) -> (Json, bool) {
        let decoded = decode_record("__cluster_metadata", None, Some(value), show_secrets).unwrap();
        (decoded.value.unwrap(), decoded.redacted)
    }

    fn broker_config(name: &str, value: Option<&str>) -> Vec<u8> {
        let compact = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
        let (name, value) = (compact(name), value.map_or(vec![0], compact));
        [vec![1, 4, 0, 4], compact("1"), name, value, vec![0]].concat()
    }

    #[test]
    fn other_topics_are_left_alone() {
        let decoded = decode_record("orders", None, Some(&[1, 20, 0, 0]), false);
        assert_eq!(decoded, None);
    }

    #[test]
    fn passwords_and_unknown_settings_are_redacted() {
        for (name, secret) in [
            ("log.retention.ms", false),
            ("listener.name.external.ssl.keystore.location", false),
            ("listener.name.external.ssl.keystore.password", true),
            ("listener.name.external.plain.sasl.jaas.config", true),
            ("ssl.keystore.key", true),
            ("acme.reporter.api.key", true),
        ] {
            let record = broker_config(name, Some("swordfish"));
            let shown = |show_secrets| {
                let (value, redacted) = metadata(&record, show_secrets);
                (value["data"]["value"].clone(), redacted)
            };
            let expected = if secret { REDACTED } else { "swordfish" };
            assert_eq!(shown(false), (json!(expected), secret), "{name}");
            assert_eq!(shown(true), (json!("swordfish"), false));
        }
        let (removal, redacted) = metadata(&broker_config("ssl.key.password", None), false);
        assert_eq!((&removal["data"]["value"], redacted), (&Json::Null, false));
    }

    #[test]
    fn undecodable_metadata_is_raw_only_on_request() {
        for (record, error, raw) in [
            ("01 63 00 ff", "unknown record type 99", "AWMA/w=="),
            (
                "01 14 07 00",
                "unknown version 7 of NO_OP_RECORD",
                "ARQHAA==",
            ),
            ("02 14 00 00", "unknown frame version 2", "AhQAAA=="),
            (
                "01 02 00 7f",
                "not a valid TOPIC_RECORD of version 0: a length is out of range",
                "AQIAfw==",
            ),
        ] {
            let record = bytes(record);
            let undecoded = |raw: &str| json!({"error": error, "raw": raw});
            assert_eq!(metadata(&record, true), (undecoded(raw), false));
            assert_eq!(metadata(&record, false), (undecoded(REDACTED), true));
        }
    }

    #[test]
    fn unknown_tags_are_shown_raw() {
        let record = bytes("01 14 00 01 09 02 6869");
        let expected = json!({"unknownTags": [{"tag": 9, "raw": "aGk="}]});
        assert_eq!(metadata(&record, true).0["data"], expected);
        let (value, redacted) = metadata(&record, false);
        assert_eq!(value["data"]["unknownTags"][0]["raw"], REDACTED);
        assert!(redacted);
    }

    #[test]
    fn layouts_of_previews_are_recognised() {
        let topic = bytes("00 02 00 0001 74 00000000000000000000000000000001");
        let expected = json!({"name": "t", "topicId": "AAAAAAAAAAAAAAAAAAAAAQ"});
        assert_eq!(metadata(&topic, false).0["data"], expected);
        let feature = bytes("01 0c 00 02 66 0001 0002 00");
        let expected = json!({"name": "f", "minFeatureLevel": 1, "maxFeatureLevel": 2});
        assert_eq!(metadata(&feature, false).0["data"], expected);
    }

    #[test]
    fn a_deleted_offset_has_a_key_and_no_value() {
        let key = bytes("0001 0001 67 0001 74 00000003");
        let decoded = decode_record("__consumer_offsets", Some(&key), None, false).unwrap();
        let expected =
            json!({"type": "OFFSET_COMMIT", "data": {"group": "g", "topic": "t", "partition": 3}});
        assert_eq!((decoded.key, decoded.value), (Some(expected), None));
    }

    #[test]
    fn markers_and_unknown_control_records() {
        let commit = decode_control(Some(&bytes("0000 0001")), Some(&bytes("0000 00000007")));
        assert_eq!(commit.key, Some(json!({"type": "COMMIT"})));
        assert_eq!(commit.value.unwrap()["data"]["coordinatorEpoch"], 7);
        let unknown = decode_control(Some(&bytes("0000 0063")), Some(&[0, 0, 1]));
        let expected = json!({"error": "unknown record type 99", "raw": "AAAB"});
        assert_eq!(unknown.value, Some(expected));
    }

    #[test]
    fn a_flood_of_tiny_values_is_refused() {
        // A delegation token with five million empty renewers.
        let mut record = bytes("01 0a 00 01 01 c1 96 b1 02");
        record.resize(record.len() + 5_000_000, 1);
        let error = metadata(&record, false).0["error"].to_string();
        assert!(error.contains("more than 4194304 values"), "{error}");
    }
}
