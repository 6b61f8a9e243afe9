//! `--decode`: keys and values as JSON, wherever their format is known.

use std::io;
use std::path::PathBuf;

use crate::dir::Source;
use crate::internal;
use crate::segment::{Header, Record};

#[derive(Clone, Debug, Default)]
pub struct DecodeOptions {
    /// Other brokers' directories, or folders of schema files.
    pub schemas: Vec<PathBuf>,
    pub show_secrets: bool,
}

/// What is known of a key or a value. All `None` where its format is not known.
#[derive(Clone, Debug, Default)]
pub struct DecodedField {
    /// Compact, on one line.
    pub json: Option<String>,
    pub schema_id: Option<u32>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Decoded {
    pub key: DecodedField,
    pub value: DecodedField,
    /// The raw value holds a secret, and must not be shown.
    pub redacted: bool,
}

pub struct Decoder {
    show_secrets: bool,
}

impl Decoder {
    pub fn new(_source: &Source, options: &DecodeOptions) -> io::Result<Self> {
        let show_secrets = options.show_secrets;
        Ok(Self { show_secrets })
    }

    pub fn decode(&self, topic: &str, batch: &Header, record: &Record<'_>) -> Decoded {
        if batch.is_control() {
            return Decoded::control(record);
        }
        internal::decode_record(topic, record.key, record.value, self.show_secrets)
            .map(Decoded::from)
            .unwrap_or_default()
    }
}

impl Decoded {
    pub fn control(record: &Record<'_>) -> Self {
        internal::decode_control(record.key, record.value).into()
    }
}

impl From<internal::Decoded> for Decoded {
    fn from(decoded: internal::Decoded) -> Self {
        let field = |json: Option<serde_json::Value>| DecodedField {
            json: json.map(|json| json.to_string()),
            ..DecodedField::default()
        };
        Self {
            key: field(decoded.key),
            value: field(decoded.value),
            redacted: decoded.redacted,
        }
    }
}
