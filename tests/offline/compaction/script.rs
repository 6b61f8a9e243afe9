//! Small keyed logs, written as text.

use crate::support::writer::{Batch, EPOCH, Log, Marker, Message, Segment};

/// `orders-0`, with one batch for each word, and an offset for each word but `|`.
///
/// | Word | Batch |
/// |---|---|
/// | `a=1`, `a=`, `=1` | a value, a tombstone, a null key |
/// | `a=@9` | a tombstone whose horizon is the time of offset 9 |
/// | `7:a=1`, `7:commit`, `7:abort` | in a transaction of producer 7 |
/// | `a=1#2` | in leader epoch 2 |
/// | `_` | none: the offset is gone |
/// | `\|` | none: the segment rolls |
/// | `^` | none: the cleaner's checkpoint is here |
pub fn log(script: &str) -> Log {
    let (mut log, mut offset) = (Log::new("orders", 0), 0);
    for word in script.split_whitespace() {
        match word {
            "|" => log.segments.push(Segment {
                base_offset: offset,
                batches: Vec::new(),
            }),
            "^" => log.first_dirty_offset = Some(offset),
            "_" => offset += 1,
            word => {
                log.push(batch(word, offset));
                offset += 1;
            }
        }
    }
    log
}

fn batch(word: &str, offset: i64) -> Batch {
    if let Some((word, epoch)) = word.split_once('#') {
        return batch(word, offset).leader_epoch(epoch.parse().unwrap());
    }
    if let Some((word, horizon)) = word.split_once('@') {
        return batch(word, offset).delete_horizon(EPOCH + 1000 * horizon.parse::<i64>().unwrap());
    }
    if let Some((producer, word)) = word.split_once(':') {
        let producer = producer.parse().unwrap();
        return match word {
            "commit" => Batch::marker(offset, producer, Marker::Commit),
            "abort" => Batch::marker(offset, producer, Marker::Abort),
            word => batch(word, offset).in_transaction(producer),
        };
    }
    let (key, value) = word.split_once('=').unwrap();
    let field = |text: &str| (!text.is_empty()).then(|| text.into());
    Batch::new([Message {
        key: field(key),
        value: field(value),
        ..Message::at(offset)
    }])
}
