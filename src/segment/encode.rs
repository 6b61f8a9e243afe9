//! Writes a batch.

use super::header::{CODEC, LOG_OVERHEAD, V2_CHECKSUMMED_AT, V2_CRC_AT, V2_RECORDS_AT};
use super::{Header, Record};
use crate::util::varint::put_varint;

/// Appends an uncompressed magic 2 batch of `records`. Its size, count and CRC are worked out, and
/// its other fields come from `header`.
pub fn write_batch<'a>(
    out: &mut Vec<u8>,
    header: &Header,
    records: impl IntoIterator<Item = Record<'a>>,
) {
    let (mut body, mut count) = (Vec::new(), 0i32);
    for record in records {
        put_bytes(&mut body, Some(&encode_record(header, &record)));
        count += 1;
    }
    let start = out.len();
    out.extend(header.base_offset.to_be_bytes());
    out.extend(((V2_RECORDS_AT - LOG_OVERHEAD + body.len()) as i32).to_be_bytes());
    out.extend(header.leader_epoch.to_be_bytes());
    // The magic, and room for the CRC.
    out.extend([2, 0, 0, 0, 0]);
    out.extend((header.attributes & !CODEC).to_be_bytes());
    out.extend(((header.last_offset - header.base_offset) as i32).to_be_bytes());
    out.extend(header.base_timestamp.to_be_bytes());
    out.extend(header.max_timestamp.to_be_bytes());
    out.extend(header.producer_id.to_be_bytes());
    out.extend(header.producer_epoch.to_be_bytes());
    out.extend(header.base_sequence.to_be_bytes());
    out.extend(count.to_be_bytes());
    out.extend(body);
    let (head, checksummed) = out[start..].split_at_mut(V2_CHECKSUMMED_AT);
    head[V2_CRC_AT..].copy_from_slice(&crc32c::crc32c(checksummed).to_be_bytes());
}

fn encode_record(header: &Header, record: &Record<'_>) -> Vec<u8> {
    // A record has no attributes.
    let mut out = vec![0];
    put_varint(
        &mut out,
        record.timestamp.wrapping_sub(header.base_timestamp),
    );
    put_varint(&mut out, record.offset - header.base_offset);
    put_bytes(&mut out, record.key);
    put_bytes(&mut out, record.value);
    put_varint(&mut out, record.headers.count() as i64);
    out.extend(record.headers.as_bytes());
    out
}

fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |it| it.len() as i64));
    out.extend(bytes.unwrap_or_default());
}
