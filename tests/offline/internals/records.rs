//! Kafka's own records, encoded without the decoder's layouts.

use crate::support::writer::{Batch, EPOCH, Log, Message};

pub const ORDERS: [u8; 16] = [1; 16];
pub const ORDERS_ID: &str = "AQEBAQEBAQEBAQEBAQEBAQ";

pub fn compact(text: &str) -> Vec<u8> {
    [&[text.len() as u8 + 1], text.as_bytes()].concat()
}

pub fn classic(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// Version 0 of a metadata record, with no tagged fields.
pub fn record(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    [&[1, kind, 0], &fields.concat()[..], &[0]].concat()
}

pub fn topic(name: &str, id: [u8; 16]) -> Vec<u8> {
    record(2, &[&compact(name), &id])
}

/// Replicas 1 and 2, of which only the leader is in sync.
pub fn partition(id: [u8; 16], leader: u8) -> Vec<u8> {
    let (replicas, isr) = ([3, 0, 0, 0, 1, 0, 0, 0, 2], [2, 0, 0, 0, leader]);
    record(
        3,
        &[
            &[0; 4],
            &id,
            &replicas,
            &isr,
            &[1, 1],
            &[0, 0, 0, leader],
            &[0; 8],
        ],
    )
}

pub fn topic_config(topic: &str, name: &str, value: &str) -> Vec<u8> {
    record(4, &[&[2], &compact(topic), &compact(name), &compact(value)])
}

pub fn metadata_log(records: &[Vec<u8>]) -> Log {
    let mut log = Log::new("__cluster_metadata", 0);
    for (offset, value) in (0..).zip(records) {
        log.push(Batch::new([Message::at(offset)
            .no_key()
            .value(value.clone())]));
    }
    log
}

pub fn snapshot(last_offset: i64, records: &[Vec<u8>]) -> Vec<u8> {
    let control = |offset, kind: u8, value: Vec<u8>| Batch {
        control: true,
        ..Batch::new([Message::at(offset).key([0, 0, 0, kind]).value(value)])
    };
    let header = [
        &[0, 0][..],
        &(EPOCH + 1000 * last_offset).to_be_bytes(),
        &[0],
    ]
    .concat();
    let data = (1..)
        .zip(records)
        .map(|(offset, value)| Message::at(offset).no_key().value(value.clone()));
    let batches = [
        control(0, 3, header),
        Batch::new(data),
        control(records.len() as i64 + 1, 4, vec![0; 3]),
    ];
    batches.iter().flat_map(Batch::encode).collect()
}
