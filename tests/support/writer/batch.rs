//! Batches in all three formats.

use std::ops::Range;

use super::{Bytes, Codec, EPOCH, Message, TimestampType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Abort = 0,
    Commit = 1,
}

#[derive(Clone, Debug)]
pub struct Batch {
    /// Without a codec, a batch of magic 0 or 1 holds exactly one message.
    pub magic: u8,
    pub base_offset: i64,
    pub last_offset: i64,
    pub leader_epoch: i32,
    pub codec: Codec,
    pub log_append_time: Option<i64>,
    pub delete_horizon: Option<i64>,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub transactional: bool,
    pub control: bool,
    pub messages: Vec<Message>,
}

impl Batch {
    /// An uncompressed magic 2 batch that spans exactly its messages.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        let messages: Vec<_> = messages.into_iter().collect();
        Self {
            magic: 2,
            base_offset: messages[0].offset,
            last_offset: messages[messages.len() - 1].offset,
            leader_epoch: 0,
            codec: Codec::None,
            log_append_time: None,
            delete_horizon: None,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            transactional: false,
            control: false,
            messages,
        }
    }

    /// [`Message::at`] for each offset.
    pub fn of(offsets: Range<i64>) -> Self {
        Self::new(offsets.map(Message::at))
    }

    pub fn marker(offset: i64, producer_id: i64, marker: Marker) -> Self {
        let message = Message::at(offset).key([0, 0, 0, marker as u8]);
        Self {
            control: true,
            base_sequence: -1,
            ..Self::new([message.value([0; 6])]).in_transaction(producer_id)
        }
    }

    pub fn magic(self, magic: u8) -> Self {
        Self { magic, ..self }
    }

    pub fn codec(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    pub fn leader_epoch(mut self, epoch: i32) -> Self {
        self.leader_epoch = epoch;
        self
    }

    pub fn log_append_time(mut self, time: i64) -> Self {
        self.log_append_time = Some(time);
        self
    }

    pub fn delete_horizon(mut self, time: i64) -> Self {
        self.delete_horizon = Some(time);
        self
    }

    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        (self.producer_id, self.producer_epoch) = (id, epoch);
        self.base_sequence = base_sequence;
        self
    }

    pub fn in_transaction(mut self, producer_id: i64) -> Self {
        self.transactional = true;
        self.producer(producer_id, 0, 0)
    }

    /// Drops messages as the cleaner does: only magic 2 remembers the offsets that it spanned.
    pub fn retain(mut self, keep: impl FnMut(&Message) -> bool) -> Self {
        self.messages.retain(keep);
        if self.magic < 2 {
            self.base_offset = self.messages[0].offset;
            self.last_offset = self.messages[self.messages.len() - 1].offset;
        } else if self.messages.is_empty() {
            self.codec = Codec::None;
        }
        self
    }

    /// The bare header that the cleaner leaves.
    pub fn emptied(self) -> Self {
        self.retain(|_| false)
    }

    /// How this batch ends a transaction, if it does.
    pub fn as_marker(&self) -> Option<Marker> {
        match self.messages.first()?.key.as_deref()? {
            [0, 0, 0, 0] if self.control => Some(Marker::Abort),
            [0, 0, 0, 1] if self.control => Some(Marker::Commit),
            _ => None,
        }
    }

    /// The time that a consumer sees on one of this batch's messages.
    pub fn timestamp_of(&self, message: &Message) -> (i64, TimestampType) {
        match self.log_append_time {
            _ if self.magic == 0 => (-1, TimestampType::None),
            Some(time) => (time, TimestampType::LogAppend),
            None => (message.timestamp, TimestampType::Create),
        }
    }

    /// An emptied batch keeps a time from the records that it has lost.
    pub fn max_timestamp(&self) -> i64 {
        let times = self.messages.iter().map(|m| self.timestamp_of(m).0);
        let lost = EPOCH + self.last_offset % 1_000_000 * 1000;
        times.max().or(self.log_append_time).unwrap_or(lost)
    }

    pub fn encode(&self) -> Vec<u8> {
        match (self.magic, self.codec) {
            (2, codec) => self.around(&codec.compress(&self.record_bytes(), 2)),
            (_, Codec::None) => {
                let [message] = self.messages.as_slice() else {
                    panic!("an uncompressed legacy batch holds one message");
                };
                let message = message.clone().time(self.max_timestamp());
                self.legacy_entry(&message, self.attributes())
            }
            _ => self.legacy_wrapper(),
        }
    }

    /// The records of a magic 2 batch, before compression.
    pub fn record_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for message in &self.messages {
            let mut body = vec![0];
            put_varint(&mut body, message.timestamp - self.base_timestamp());
            put_varint(&mut body, message.offset - self.base_offset);
            put_varbytes(&mut body, message.key.as_deref());
            put_varbytes(&mut body, message.value.as_deref());
            put_varint(&mut body, message.headers.len() as i64);
            for (key, value) in &message.headers {
                put_varbytes(&mut body, Some(key.as_bytes()));
                put_varbytes(&mut body, value.as_deref());
            }
            put_varbytes(&mut out, Some(&body));
        }
        out
    }

    /// This batch's magic 2 header and a valid CRC around any payload.
    pub fn around(&self, payload: &[u8]) -> Vec<u8> {
        let mut out = self.base_offset.to_be_bytes().to_vec();
        out.extend((49 + payload.len() as i32).to_be_bytes());
        out.extend(self.leader_epoch.to_be_bytes());
        out.extend([2, 0, 0, 0, 0, 0, self.attributes()]);
        out.extend(((self.last_offset - self.base_offset) as i32).to_be_bytes());
        out.extend(self.base_timestamp().to_be_bytes());
        out.extend(self.max_timestamp().to_be_bytes());
        out.extend(self.producer_id.to_be_bytes());
        out.extend(self.producer_epoch.to_be_bytes());
        out.extend(self.base_sequence.to_be_bytes());
        out.extend((self.messages.len() as i32).to_be_bytes());
        out.extend(payload);
        reseal(&mut out);
        out
    }

    fn base_timestamp(&self) -> i64 {
        let first = self.messages.first().map(|message| message.timestamp);
        self.delete_horizon.or(first).unwrap_or(-1)
    }

    fn attributes(&self) -> u8 {
        self.codec.id()
            | u8::from(self.log_append_time.is_some() && self.magic > 0) << 3
            | u8::from(self.transactional) << 4
            | u8::from(self.control) << 5
            | u8::from(self.delete_horizon.is_some()) << 6
    }

    fn legacy_wrapper(&self) -> Vec<u8> {
        let origin = if self.magic == 0 { 0 } else { self.base_offset };
        let mut inner = Vec::new();
        for mut message in self.messages.iter().cloned() {
            message.offset -= origin;
            inner.extend(self.legacy_entry(&message, 0));
        }
        let wrapper = Message::at(self.last_offset)
            .time(self.max_timestamp())
            .no_key()
            .value(self.codec.compress(&inner, self.magic));
        self.legacy_entry(&wrapper, self.attributes())
    }

    /// One entry of magic 0 or 1.
    pub fn legacy_entry(&self, message: &Message, attributes: u8) -> Vec<u8> {
        assert!(message.headers.is_empty(), "headers came with magic 2");
        let mut body = vec![0, 0, 0, 0, self.magic, attributes];
        if self.magic == 1 {
            body.extend(message.timestamp.to_be_bytes());
        }
        put_bytes(&mut body, &message.key);
        put_bytes(&mut body, &message.value);
        let mut out = message.offset.to_be_bytes().to_vec();
        put_bytes(&mut out, &Some(body));
        reseal(&mut out);
        out
    }
}

/// Makes the CRC of an encoded batch valid again.
pub fn reseal(batch: &mut [u8]) {
    let (at, crc) = match batch[16] {
        2 => (17, crc32c::crc32c(&batch[21..])),
        _ => (12, crc32fast::hash(&batch[16..])),
    };
    batch[at..at + 4].copy_from_slice(&crc.to_be_bytes());
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn put_varbytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend(bytes.unwrap_or_default());
}

fn put_bytes(out: &mut Vec<u8>, bytes: &Bytes) {
    let length = bytes.as_ref().map_or(-1, |bytes| bytes.len() as i32);
    out.extend(length.to_be_bytes());
    out.extend(bytes.iter().flatten());
}
