//! Makes a restored topic's batches harmless in their new topic. Their records stay as they are.

use crate::segment::{
    FIRST_RESTORED_PRODUCER_ID, Header, LEADER_EPOCH_AT, PRODUCER_ID_AT, V2_CHECKSUMMED_AT,
    V2_CRC_AT,
};

/// A broker takes a batch for a retry if the log has one of the same producer id and sequence. So
/// the old producers get ids that no cluster ever gives out.
pub(super) fn producer_id(old: i64) -> i64 {
    match old {
        ..0 => old,
        _ => old | FIRST_RESTORED_PRODUCER_ID,
    }
}

/// The leader epoch becomes 0, as a consumer that has seen one ignores every leader with a lower one.
pub(super) fn batch(header: &Header, batch: &mut [u8]) {
    if header.magic < 2 {
        return;
    }
    batch[LEADER_EPOCH_AT..][..4].fill(0);
    if header.producer_id >= 0 {
        batch[PRODUCER_ID_AT..][..8]
            .copy_from_slice(&producer_id(header.producer_id).to_be_bytes());
        let crc = crc32c::crc32c(&batch[V2_CHECKSUMMED_AT..]);
        batch[V2_CRC_AT..][..4].copy_from_slice(&crc.to_be_bytes());
    }
}

/// The ABORT marker that a coordinator would write, had it known of the new topic. It lacks its CRC
/// until it has been through [`batch`].
pub(super) fn abort_marker(offset: i64, producer_id: i64, timestamp: i64) -> (Header, Vec<u8>) {
    const TRANSACTIONAL_CONTROL: i16 = 0x30;
    // Its length, three zero fields, a key of version 0 and type ABORT, a value of version 0 and
    // coordinator epoch 0, and no headers.
    const RECORD: [u8; 17] = [32, 0, 0, 0, 8, 0, 0, 0, 0, 12, 0, 0, 0, 0, 0, 0, 0];
    let after_length = [
        &0_i32.to_be_bytes()[..], // leader epoch
        &[2],                     // magic
        &[0; 4],                  // CRC
        &TRANSACTIONAL_CONTROL.to_be_bytes(),
        &0_i32.to_be_bytes(), // last offset delta
        &timestamp.to_be_bytes(),
        &timestamp.to_be_bytes(),
        &producer_id.to_be_bytes(),
        &i16::MAX.to_be_bytes(), // producer epoch
        &(-1_i32).to_be_bytes(), // base sequence
        &1_i32.to_be_bytes(),    // count
        &RECORD,
    ]
    .concat();
    let length = (after_length.len() as i32).to_be_bytes();
    let bytes = [&offset.to_be_bytes()[..], &length, &after_length].concat();
    (
        Header::parse(&bytes).expect("the marker is well formed"),
        bytes,
    )
}
