//! Batches as brokers stored them from producers that got the offset deltas wrong.

use super::{Batch, Message};

impl Batch {
    /// This magic 2 batch as a broker stored it, had its producer written these deltas. The broker
    /// gives each record an offset, and stores the last one less `last_delta` as the base offset.
    pub fn encode_with_deltas(&self, last_delta: i64, delta: impl Fn(i64) -> i64) -> Vec<u8> {
        let base_offset = self.last_offset - last_delta;
        let messages = (0..).zip(&self.messages).map(|(index, message)| Message {
            offset: base_offset + delta(index),
            ..message.clone()
        });
        let stored = Self {
            base_offset,
            messages: messages.collect(),
            ..self.clone()
        };
        stored.encode()
    }
}
