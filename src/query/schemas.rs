//! Gathers schemas from a source's `_schemas` topic, and from the paths that `--schemas` names.

use std::io;
use std::path::{Path, PathBuf};

use crate::cluster::StaticConfig;
use crate::diagnostic::{Code, Diagnostic, Diagnostics, Severity};
use crate::log::{ALL_OFFSETS, Event};
use crate::payload::Registry;
use crate::source::{OpenError, Partition, Source};
use crate::storage::Location;

/// Where a Schema Registry keeps its schemas, unless `kafkastore.topic` says otherwise.
const SCHEMAS_TOPIC: &str = "_schemas";

/// The schemas of `source`, and then those at `paths`, which win.
pub(super) fn gather(source: &Source, paths: &[PathBuf]) -> io::Result<Registry> {
    let mut registry = Registry::default();
    add_topic(
        &mut registry,
        source.topic(SCHEMAS_TOPIC),
        source.diagnostics(),
    );
    for path in paths {
        add_path(&mut registry, path, source)?;
    }
    Ok(registry)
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
