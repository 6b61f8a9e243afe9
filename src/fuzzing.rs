//! What each target in `.fuzz/` runs. `cargo test` replays the inputs kept in `testdata/fuzz/`.

mod evidence;
#[cfg(feature = "serve")]
pub(crate) mod serve;

use std::fmt::Debug;

#[cfg(feature = "serve")]
pub use serve::requests;

use crate::index::{AbortedTxn, Index, IndexEntry, OffsetEntry, OffsetIndex, TimeEntry, TimeIndex};
use crate::log::checkpoint::{self, LeaderEpochs, MetaProperties, OffsetCheckpoint};
use crate::payload::internal;
use crate::segment::{BatchDecoder, Bounds, Codec, Header, Inflater, Place, Step, Walk};
use crate::util::Cursor;
pub use evidence::{archives, carve, tiers};

/// The limit on a decoded batch. Small, so that the fuzzer reaches it and stays fast.
const LIMIT: usize = 1 << 17;

/// Walks `data` as a segment: as it is, with its CRCs mended, and inside a legacy wrapper.
pub fn batches(data: &[u8]) {
    let base_offset = Cursor::new(data).i64().unwrap_or(0).max(0);
    let rolled = Bounds {
        base_offset,
        limit: Some(base_offset.saturating_add(500)),
        ..Bounds::default()
    };
    let active = Bounds {
        reached: Some(100),
        ..Bounds::default()
    };
    let sealed = resealed(data.to_vec());
    for bounds in [rolled, active] {
        walk(data, bounds);
        walk(&sealed, bounds);
    }
    walk(&wrapped(&sealed), Bounds::default());
}

/// Steps must cover the file exactly, and offsets must rise through batches and losses alike.
fn walk(data: &[u8], bounds: Bounds) {
    let mut decoder = BatchDecoder::new(LIMIT);
    let mut before = Place::start(&bounds);
    let mut walk = Walk::new(data, bounds, &mut decoder);
    while let Some(step) = walk.step() {
        let after = walk.place();
        assert!(before.position < after.position && before.next_offset <= after.next_offset);
        match step {
            Step::Batch(header) => {
                assert_eq!(after, Place::after(before.position, &header));
                assert!(before.next_offset <= header.base_offset);
                assert!(header.last_offset < bounds.limit.unwrap_or(i64::MAX));
                decode(&mut walk, &header);
            }
            Step::Skipped(skipped) => {
                assert_eq!(skipped.bytes, before.position..after.position);
                assert_eq!(skipped.lost, before.next_offset..after.next_offset);
            }
        }
        before = after;
    }
    assert_eq!(before.position, data.len());
}

fn decode(walk: &mut Walk<'_>, header: &Header) {
    let Ok((batch, records)) = walk.open(header, true) else {
        return;
    };
    assert_eq!(header.check_crc(batch), Ok(()));
    assert_eq!(records.len(), header.count as usize);
    let mut least = header.base_offset;
    for record in records.iter() {
        assert!((least..=header.last_offset).contains(&record.offset));
        least = record.offset + 1;
        let mut headers = record.headers;
        headers.by_ref().for_each(drop);
        assert_eq!(headers.as_bytes(), b"");
    }
}

/// Mends the CRC of each batch that the lengths lead to: mutation alone never gets past one.
fn resealed(mut segment: Vec<u8>) -> Vec<u8> {
    let mut rest = segment.as_mut_slice();
    while let Some(length) = Cursor::at(rest, 8).u32().filter(|&length| length >= 14)
        && let Some((batch, later)) = rest.split_at_mut_checked(12 + length as usize)
    {
        let (at, crc) = match batch[16] {
            2 => (17, crc32c::crc32c(&batch[21..])),
            _ => (12, crc32fast::hash(&batch[16..])),
        };
        batch[at..at + 4].copy_from_slice(&crc.to_be_bytes());
        rest = later;
    }
    segment
}

/// A magic 1 snappy wrapper at offset 1000 with a null key.
fn wrapped(messages: &[u8]) -> Vec<u8> {
    let value = snappy(messages);
    let mut wrapper = 1000i64.to_be_bytes().to_vec();
    wrapper.extend((22 + value.len() as i32).to_be_bytes());
    wrapper.extend([0, 0, 0, 0, 1, 2]);
    wrapper.extend([0xff; 12]);
    wrapper.extend((value.len() as i32).to_be_bytes());
    wrapper.extend(value);
    resealed(wrapper)
}

fn snappy(plain: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(plain).unwrap()
}

/// Inflates `data` with each codec. The limit, and what the buffer held before, change no output.
pub fn codecs(data: &[u8]) {
    let mut used = Inflater::new(LIMIT);
    let plain = &data[..data.len().min(LIMIT)];
    assert_eq!(used.inflate(Codec::Snappy, 2, &snappy(plain)), Ok(plain));
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        // Magic 0 spares the fuzzer LZ4's header checksum.
        let Ok(output) = used.inflate(codec, 0, data) else {
            continue;
        };
        assert!(output.len() <= LIMIT);
        let mut exact = Inflater::new(output.len());
        assert_eq!(exact.inflate(codec, 0, data), Ok(output));
        if let Some(too_few) = output.len().checked_sub(1) {
            assert!(Inflater::new(too_few).inflate(codec, 0, data).is_err());
        }
    }
}

/// Reads `data` as each kind of index. A search never passes its target, even among unsorted entries.
pub fn indexes(data: &[u8]) {
    rewrite::<OffsetEntry>(data);
    rewrite::<TimeEntry>(data);
    rewrite::<AbortedTxn>(data);
    for base_offset in [0, i64::MAX - 9] {
        let index = OffsetIndex::new(data, base_offset);
        for target in index.iter().map(|entry| entry.offset) {
            let below = index.count_below(target).checked_sub(1);
            assert!(below.is_none_or(|slot| index.get(slot).unwrap().offset < target));
        }
        let index = TimeIndex::new(data, base_offset);
        for target in index.iter().map(|entry| entry.timestamp) {
            let before = index.last_before(target);
            assert!(before.is_none_or(|entry| entry.timestamp < target));
        }
    }
}

fn rewrite<E: IndexEntry>(data: &[u8]) {
    let mut written = Vec::new();
    for entry in Index::<E>::new(data, 7).iter() {
        entry.write(7, &mut written);
    }
    assert!(data.starts_with(&written));
}

/// Reads `data` as each text file. What can be written back must read back the same.
pub fn text_files(data: &[u8]) {
    reread(data, OffsetCheckpoint::parse, OffsetCheckpoint::to_text);
    reread(data, LeaderEpochs::parse, LeaderEpochs::to_text);
    if let Ok(meta) = MetaProperties::parse(data) {
        assert!(meta.node_id.is_some() || meta.cluster_id.is_some());
    }
    if let Ok(topic_id) = checkpoint::parse_partition_metadata(data) {
        assert!(topic_id.len() == 22 && topic_id.is_ascii());
    }
}

fn reread<T: Debug + PartialEq, E>(
    data: &[u8],
    parse: fn(&[u8]) -> Result<T, E>,
    to_text: fn(&T) -> String,
) {
    if let Ok(parsed) = parse(data) {
        assert_eq!(parse(to_text(&parsed).as_bytes()).ok(), Some(parsed));
    }
}

/// Reads `data` as a producer snapshot, as it is and with its CRC mended.
pub fn snapshots(data: &[u8]) {
    let mut sealed = data.to_vec();
    if let Some((head, body)) = sealed.split_at_mut_checked(6) {
        head[2..].copy_from_slice(&crc32c::crc32c(body).to_be_bytes());
    }
    for snapshot in [data, &sealed] {
        if let Ok(producers) = checkpoint::parse_producer_snapshot(snapshot) {
            assert_eq!(snapshot, sealed);
            assert_eq!(10 + 46 * producers.len(), snapshot.len());
        }
    }
}

/// Decodes a record as each of Kafka's own. `data` is the key's length in a byte, the key, the value.
pub fn internal_records(data: &[u8]) {
    let split = |(&length, rest): (&u8, _)| <[u8]>::split_at_checked(rest, length.into());
    let Some((key, value)) = data.split_first().and_then(split) else {
        return;
    };
    let (key, value) = (Some(key), Some(value));
    let topics = [
        internal::METADATA_TOPICS[0],
        internal::CONSUMER_OFFSETS,
        internal::TRANSACTION_STATE,
        "__share_group_state",
        "__remote_log_metadata",
    ];
    for topic in topics {
        let decode = |show_secrets| internal::decode_record(topic, key, value, show_secrets);
        let (hidden, shown) = (decode(false).unwrap(), decode(true).unwrap());
        assert!(shown.value.is_some() && !shown.redacted);
        assert!(hidden.redacted || hidden == shown);
    }
    let control = internal::decode_control(key, value);
    assert!(control.key.is_some() && control.value.is_some());
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    macro_rules! replay {
        ($($target:ident),*) => {$(
            #[test]
            fn $target() {
                let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/fuzz");
                for input in fs::read_dir(kept.join(stringify!($target))).unwrap() {
                    let path = input.unwrap().path();
                    println!("{}", path.display());
                    super::$target(&fs::read(path).unwrap());
                }
            }
        )*};
    }

    replay!(
        archives,
        carve,
        tiers,
        batches,
        codecs,
        indexes,
        text_files,
        snapshots,
        internal_records
    );
    #[cfg(feature = "serve")]
    replay!(requests);
}
