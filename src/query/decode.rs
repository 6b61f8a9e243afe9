//! `--decode`: keys and values as JSON, wherever their format is known.

use std::io;
use std::path::PathBuf;

use super::formats::{ChosenFormats, FormatChoice};
use super::schemas;
use crate::payload::{Payload, PayloadDecoder, RecordPart, SchemaHints, internal};
use crate::segment::{Header, Record};
use crate::source::Source;

#[derive(Clone, Debug, Default)]
pub struct DecodeOptions {
    /// Other brokers' directories, or folders of schema files.
    pub schemas: Vec<PathBuf>,
    pub show_secrets: bool,
    pub formats: Vec<FormatChoice>,
    /// Leave alone every key and value that none of `formats` is for.
    pub only_chosen: bool,
}

/// What is known of a key or a value. All `None` where its format is not known.
#[derive(Clone, Debug, Default)]
pub struct DecodedField {
    /// Compact, on one line.
    pub json: Option<String>,
    /// What `%k` and `%s` print, where that is not the JSON.
    pub text: Option<String>,
    pub schema_id: Option<u32>,
    pub error: Option<String>,
    /// The JSON leaves some of the bytes out. Only [`RecordDecoder::decode_binary`] tells.
    pub is_partial: bool,
}

/// A record's key and value as JSON.
#[derive(Clone, Debug, Default)]
pub struct DecodedRecord {
    pub key: DecodedField,
    pub value: DecodedField,
    /// The raw value holds a secret, and must not be shown.
    pub redacted: bool,
}

/// Decodes the records of any topic: Kafka's own by their layouts, and others by their schemas.
pub struct RecordDecoder {
    payloads: PayloadDecoder,
    formats: ChosenFormats,
    options: DecodeOptions,
}

impl RecordDecoder {
    pub fn new(source: &Source, options: &DecodeOptions) -> io::Result<Self> {
        let mut registry = schemas::gather(source, &options.schemas)?;
        Ok(Self {
            formats: ChosenFormats::load(&options.formats, source, &mut registry)?,
            payloads: PayloadDecoder::new(registry),
            options: options.clone(),
        })
    }

    #[cfg(feature = "export")]
    pub fn options(&self) -> &DecodeOptions {
        &self.options
    }

    pub fn decode(&self, topic: &str, batch: &Header, record: &Record<'_>) -> DecodedRecord {
        if batch.is_control() {
            return DecodedRecord::control(record);
        }
        if let Some(decoded) = self.internal(topic, record) {
            return decoded.into();
        }
        let decode = |part| {
            let (hints, bytes) = part_of(topic, batch, record, part)?;
            match self.formats.of(topic, part) {
                Some(format) => Some(format.decode(&self.payloads, hints, bytes)),
                None if self.options.only_chosen => None,
                None => self.payloads.decode(hints, bytes),
            }
        };
        DecodedRecord {
            key: decode(RecordPart::Key).into(),
            value: decode(RecordPart::Value).into(),
            redacted: false,
        }
    }

    /// A key or value whose bytes do not show all that it holds. Plain JSON is left alone.
    #[inline]
    pub fn decode_binary(
        &self,
        topic: &str,
        batch: &Header,
        record: &Record<'_>,
        part: RecordPart,
    ) -> DecodedField {
        let Some((hints, bytes)) = part_of(topic, batch, record, part) else {
            return DecodedField::default();
        };
        let framed = self.payloads.decode_framed(hints, bytes);
        match self.formats.of(topic, part) {
            // A format for all topics must not hide what a payload's own schema shows.
            Some(format) if framed.as_ref().is_none_or(|it| it.json.is_err()) => DecodedField {
                is_partial: format.stops_short_of(bytes.len()),
                ..Some(format.decode(&self.payloads, hints, bytes)).into()
            },
            _ => framed.into(),
        }
    }

    /// The same for bytes from anywhere, which must name their schema themselves.
    #[inline]
    pub fn decode_framed(&self, bytes: &[u8]) -> DecodedField {
        (self.payloads.decode_framed(SchemaHints::default(), bytes)).into()
    }

    /// The records that Kafka, MirrorMaker and Connect write for themselves. They come before a
    /// chosen format, so that no format shows a secret.
    fn internal(&self, topic: &str, record: &Record<'_>) -> Option<internal::RecordJson> {
        let (key, value, show_secrets) = (record.key, record.value, self.options.show_secrets);
        let decoded = internal::decode_record(topic, key, value, show_secrets)
            .or_else(|| internal::decode_checkpoint(topic, key?, value))
            .or_else(|| internal::redact_connect_config(key?, value.filter(|_| !show_secrets)?))?;
        let guards_secret = decoded.redacted && self.formats.of(topic, RecordPart::Value).is_some();
        (guards_secret || !self.options.only_chosen).then_some(decoded)
    }
}

/// A key or a value, with what its record says about its schema.
#[inline]
fn part_of<'a>(
    topic: &'a str,
    batch: &Header,
    record: &Record<'a>,
    part: RecordPart,
) -> Option<(SchemaHints<'a>, &'a [u8])> {
    let bytes = match part {
        RecordPart::Key => record.key,
        RecordPart::Value => record.value,
    }?;
    let mut hints = SchemaHints {
        topic,
        part,
        batch_records: usize::try_from(batch.count).unwrap_or(1),
        ..SchemaHints::default()
    };
    for (name, value) in record.headers {
        hints.read_header(name, value);
    }
    Some((hints, bytes))
}

impl DecodedField {
    /// The decoded form as `%k` and `%s` print it.
    #[inline]
    pub fn shown(&self) -> Option<&[u8]> {
        (self.text.as_ref().or(self.json.as_ref())).map(String::as_bytes)
    }
}

impl From<Option<Payload>> for DecodedField {
    #[inline]
    fn from(payload: Option<Payload>) -> Self {
        payload.map_or_else(Self::default, |payload| Self {
            schema_id: payload.schema_id,
            error: payload.json.as_ref().err().cloned(),
            json: payload.json.ok(),
            text: payload.text,
            is_partial: false,
        })
    }
}

impl DecodedRecord {
    pub fn control(record: &Record<'_>) -> Self {
        internal::decode_control(record.key, record.value).into()
    }
}

impl From<internal::RecordJson> for DecodedRecord {
    fn from(decoded: internal::RecordJson) -> Self {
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
