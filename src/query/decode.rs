//! `--decode`: keys and values as JSON, wherever their format is known.

use std::io;

use std::path::{Path, PathBuf};

use crate::cluster::StaticConfig;
use crate::diagnostic::{Code, Diagnostic, Diagnostics, Severity};
use crate::log::{ALL_OFFSETS, Event};
use crate::payload::internal;
use crate::payload::{Payload, PayloadDecoder, RecordPart, Registry, SchemaHints};
use crate::segment::{Header, Record};
use crate::source::{OpenError, Partition, Source};
use crate::storage::Location;

/// Where a Schema Registry keeps its schemas, unless `kafkastore.topic` says otherwise.
const SCHEMAS_TOPIC: &str = "_schemas";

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
    show_secrets: bool,
}

impl RecordDecoder {
    /// Gathers the schemas of `source`, and then those of the options, which win.
    pub fn new(source: &Source, options: &DecodeOptions) -> io::Result<Self> {
        let mut registry = Registry::default();
        add_topic(
            &mut registry,
            source.topic(SCHEMAS_TOPIC),
            source.diagnostics(),
        );
        for path in &options.schemas {
            add_path(&mut registry, path, source)?;
        }
        Ok(Self {
            payloads: PayloadDecoder::new(registry),
            show_secrets: options.show_secrets,
        })
    }

    pub fn decode(&self, topic: &str, batch: &Header, record: &Record<'_>) -> DecodedRecord {
        if batch.is_control() {
            return DecodedRecord::control(record);
        }
        match internal::decode_record(topic, record.key, record.value, self.show_secrets) {
            Some(decoded) => decoded.into(),
            None => DecodedRecord {
                key: self.payload(topic, batch, record, RecordPart::Key),
                value: self.payload(topic, batch, record, RecordPart::Value),
                redacted: false,
            },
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
        let (hints, bytes) = part_of(topic, batch, record, part);
        bytes
            .and_then(|bytes| self.payloads.decode_framed(hints, bytes))
            .into()
    }

    /// The same for bytes from anywhere, which must name their schema themselves.
    #[inline]
    pub fn decode_framed(&self, bytes: &[u8]) -> DecodedField {
        (self.payloads.decode_framed(SchemaHints::default(), bytes)).into()
    }

    fn payload(
        &self,
        topic: &str,
        batch: &Header,
        record: &Record<'_>,
        part: RecordPart,
    ) -> DecodedField {
        let (hints, bytes) = part_of(topic, batch, record, part);
        bytes
            .and_then(|bytes| self.payloads.decode(hints, bytes))
            .into()
    }
}

fn part_of<'a>(
    topic: &'a str,
    batch: &Header,
    record: &Record<'a>,
    part: RecordPart,
) -> (SchemaHints<'a>, Option<&'a [u8]>) {
    let bytes = match part {
        RecordPart::Key => record.key,
        RecordPart::Value => record.value,
    };
    let header = record
        .headers
        .filter(|(name, _)| *name == part.schema_header())
        .last();
    let hints = SchemaHints {
        topic,
        part,
        header: header.and_then(|(_, value)| value),
        batch_records: usize::try_from(batch.count).unwrap_or(1),
    };
    (hints, bytes)
}

impl From<Option<Payload>> for DecodedField {
    #[inline]
    fn from(payload: Option<Payload>) -> Self {
        payload.map_or_else(Self::default, |payload| Self {
            schema_id: payload.schema_id,
            error: payload.json.as_ref().err().cloned(),
            json: payload.json.ok(),
        })
    }
}

/// Adds the schemas at a `--schemas` path: from Kafka's logs if it has any, or else from files.
fn add_path(registry: &mut Registry, path: &Path, beside: &Source) -> io::Result<()> {
    registry.begin_source();
    let before = registry.len();
    let (options, diagnostics) = (beside.store().options(), beside.diagnostics());
    match Source::open(
        vec![Location::local(path)],
        options,
        StaticConfig::default(),
        diagnostics.clone(),
    ) {
        Ok(other) => match (other.topic(SCHEMAS_TOPIC), other.partitions()) {
            // One partition, named directly, may be the registry's topic under another name.
            ([], only @ [_]) => add_topic(registry, only, diagnostics),
            (topic, _) => add_topic(registry, topic, diagnostics),
        },
        Err(OpenError::NoKafkaData(..)) => registry.add_folder(path)?,
        Err(error) => return Err(io::Error::other(error)),
    }
    if registry.len() == before {
        return Err(io::Error::other(format!(
            "no schemas in {}: --schemas takes a log directory that holds {SCHEMAS_TOPIC}, \
             or a folder of files such as 7.avsc, 8.proto and 9.json",
            path.display()
        )));
    }
    Ok(())
}

fn add_topic(registry: &mut Registry, partitions: &[Partition], diagnostics: &Diagnostics) {
    for partition in partitions {
        let Some(log) = partition.log() else { continue };
        // Below the log start too: a schema that retention has dropped still fits its records.
        log.scan(ALL_OFFSETS).for_each(|event| {
            match event {
                Event::Batch(batch) => {
                    for record in batch.records.iter() {
                        registry.add_record(record.key, record.value);
                    }
                }
                Event::Gap(gap) => diagnostics.extend(gap.problem().map(|loss| {
                    // The records that were asked for are all there, so this is no loss of theirs.
                    let message = format!("{}, so schemas may be missing", loss.message);
                    Diagnostic {
                        severity: Severity::Warning,
                        code: Code::MissingSchemas,
                        message,
                        shortfall: None,
                        ..loss
                    }
                })),
            }
        });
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
