//! The lines of one batch and of its records.

use anyhow::Result;

use super::DumpOptions;
use super::frames::Frame;
use super::java::JavaText;
use super::payload::print_control;
use crate::segment::{BatchDecoder, Header, Record, TimestampType};

/// Calls `on_record` with the offset of each record printed.
pub fn print_batch(
    out: &mut Vec<u8>,
    frame: Frame,
    options: &DumpOptions,
    decoder: &mut BatchDecoder,
    mut on_record: impl FnMut(i64),
) -> Result<()> {
    let header = frame.header()?;
    let crc = header.check_crc(frame.bytes);
    let is_valid = crc.is_ok();
    batch_line(out, frame, &header, is_valid)?;
    if !options.deep {
        return Ok(());
    }
    let records = decoder.decode_as_stored(&header, frame.bytes);
    // A wrong CRC is the cause of whatever else is wrong.
    let records = records.map_err(|fault| crc.err().unwrap_or(fault))?;
    let mut legacy_messages = records.stored();
    for record in records.iter() {
        let mut prefix = "| ";
        if options.record_metadata {
            record_metadata(out, &header, &record);
            if header.magic < 2 {
                // The decoder has checked the CRCs of the messages inside a wrapper.
                let message = Header::parse(legacy_messages)?;
                legacy_messages = &legacy_messages[message.size..];
                out.flag(" isValid: ", is_valid || header.is_wrapper())
                    .number(" crc: ", message.crc);
            }
            if header.is_control() {
                print_control(out, &record)?;
            }
            prefix = " ";
        }
        if let Some(payload) = options.payload.filter(|_| !header.is_control()) {
            payload.print(out, prefix, &record)?;
        }
        out.push(b'\n');
        on_record(record.offset);
    }
    Ok(())
}

fn batch_line(out: &mut Vec<u8>, frame: Frame, header: &Header, is_valid: bool) -> Result<()> {
    if header.magic == 2 {
        let last_sequence = header.sequence_at(header.last_offset).unwrap_or(-1);
        out.number("baseOffset: ", header.base_offset)
            .number(" lastOffset: ", header.last_offset)
            .number(" count: ", header.count)
            .number(" baseSequence: ", header.base_sequence)
            .number(" lastSequence: ", last_sequence)
            .number(" producerId: ", header.producer_id)
            .number(" producerEpoch: ", header.producer_epoch)
            .number(" partitionLeaderEpoch: ", header.leader_epoch)
            .flag(" isTransactional: ", header.is_transactional())
            .flag(" isControl: ", header.is_control())
            .optional_long(" deleteHorizonMs: ", header.delete_horizon());
    } else {
        out.number("offset: ", header.last_offset);
    }
    let codec = header.codec()?;
    out.number(" position: ", frame.position)
        .number(timestamp_label(header), header.max_timestamp)
        .number(" size: ", header.size)
        .number(" magic: ", frame.magic())
        .text(" compresscodec: ")
        .text(codec.name())
        .number(" crc: ", header.crc)
        .flag(" isvalid: ", is_valid)
        .push(b'\n');
    Ok(())
}

#[inline]
fn record_metadata(out: &mut Vec<u8>, header: &Header, record: &Record) {
    let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i32);
    out.number("| offset: ", record.offset)
        .number(timestamp_label(header), record.timestamp)
        .number(" keySize: ", size(record.key))
        .number(" valueSize: ", size(record.value));
    if header.magic == 2 {
        let sequence = header.sequence_at(record.offset).unwrap_or(-1);
        out.number(" sequence: ", sequence).text(" headerKeys: [");
        for (index, (name, _)) in record.headers.enumerate() {
            out.text(if index == 0 { "" } else { "," }).lossy(name);
        }
        out.push(b']');
    }
}

fn timestamp_label(header: &Header) -> &'static str {
    match header.timestamp_type() {
        TimestampType::None => " NoTimestampType: ",
        TimestampType::Create => " CreateTime: ",
        TimestampType::LogAppend => " LogAppendTime: ",
    }
}
