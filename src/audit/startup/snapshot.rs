//! A KRaft snapshot as Kafka reads it: it wants a header, but does not miss a footer.

use crate::log::ReadOptions;
use crate::log::checkpoint::Malformed;
use crate::payload::internal;
use crate::segment::{BatchDecoder, Fault, Header, MAGIC_AT, Record};

/// How far Kafka's reading of a snapshot got, without an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    NoBatch,
    NoFooter,
    Whole,
}

/// `Snapshots.parse` throws over a name that ends like a snapshot's, and lacks the two numbers.
pub(super) fn is_foreign(name: &str) -> bool {
    let endings = [".checkpoint", ".checkpoint.part", ".checkpoint.deleted"];
    let is_number = |digits| {
        name.get(digits)
            .is_some_and(|it: &str| it.parse::<i64>().is_ok())
    };
    endings.iter().any(|ending| name.ends_with(ending)) && !(is_number(0..20) && is_number(21..31))
}

/// `RecordsSnapshotReader`. `visit` is told whether each record is a control record.
pub(super) fn read(
    file: &[u8],
    mut visit: impl FnMut(&Record<'_>, bool),
) -> Result<Extent, Malformed> {
    let mut extent = Extent::NoBatch;
    for_each_record(file, true, |record, is_control| {
        let key = record.key.filter(|_| is_control);
        let kind = key.and_then(|key| internal::control_type(key).ok()?.1);
        extent = match (extent, kind) {
            (_, Some("SNAPSHOT_HEADER")) => Extent::NoFooter,
            (Extent::NoBatch, _) => return Err("it does not start with a header".to_owned()),
            (_, Some("SNAPSHOT_FOOTER")) => Extent::Whole,
            _ => extent,
        };
        visit(record, is_control);
        Ok(())
    })?;
    match file.len() {
        1..=MAGIC_AT => Err(Malformed("it is cut short".to_owned())),
        _ => Ok(extent),
    }
}

/// `BootstrapMetadata.fromCheckpointFile`, which checks no CRC.
pub(super) fn check_bootstrap(file: &[u8]) -> Result<(), Malformed> {
    let mut has_version = false;
    for_each_record(file, false, |record, is_control| {
        if !is_control {
            let message = internal::metadata(record.value.unwrap_or_default())
                .map_err(|why| why.to_string())?;
            has_version |= message.kind == "FEATURE_LEVEL_RECORD"
                && message.data.str("name") == Some("metadata.version");
        }
        Ok(())
    })?;
    has_version
        .then_some(())
        .ok_or(Malformed("it sets no metadata.version".to_owned()))
}

fn for_each_record(
    file: &[u8],
    checks_crc: bool,
    mut visit: impl FnMut(&Record<'_>, bool) -> Result<(), String>,
) -> Result<(), Malformed> {
    let (mut decoder, mut position) = (BatchDecoder::new(ReadOptions::DEFAULT_MAX_BATCH_BYTES), 0);
    loop {
        let at = |why: &dyn std::fmt::Display| Malformed(format!("byte {position}: {why}"));
        let header = match Header::parse(&file[position..]) {
            Err(Fault::Torn) => return Ok(()),
            header => header.map_err(|fault| at(&fault))?,
        };
        let batch = &file[position..][..header.size];
        if checks_crc {
            header.check_crc(batch).map_err(|fault| at(&fault))?;
        }
        // Kafka ignores a snapshot's offsets.
        let header = Header {
            base_offset: 0,
            last_offset: header.span() - 1,
            ..header
        };
        for record in decoder
            .decode(&header, batch)
            .map_err(|fault| at(&fault))?
            .iter()
        {
            visit(&record, header.is_control()).map_err(|why| at(&why))?;
        }
        position += header.size;
    }
}
