//! A small Kafka client, which shares no code with the server and shows the bytes that it gets.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use byteorder::{BigEndian, ByteOrder, ReadBytesExt};

pub const OFFSET_OUT_OF_RANGE: i16 = 1;
pub const CORRUPT_MESSAGE: i16 = 2;
pub const UNKNOWN_TOPIC: i16 = 3;
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;

pub struct Client {
    pub stream: TcpStream,
    pub read_committed: bool,
    pub max_bytes: i32,
    pub max_wait_ms: i32,
}

/// One partition's part of a fetch.
#[derive(Debug)]
pub struct Fetched {
    pub error: i16,
    pub high_watermark: i64,
    pub last_stable_offset: i64,
    /// Producer ids and first offsets.
    pub aborted: Vec<(i64, i64)>,
    pub batches: Vec<Vec<u8>>,
}

/// What a consumer keeps: the batches that have data for it, and where an error stopped it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Consumed {
    pub batches: Vec<Vec<u8>>,
    pub error: Option<(i64, i16)>,
}

/// A request with its size, and with a null client id.
pub fn frame(key: i16, version: i16, body: &[&[u8]]) -> Vec<u8> {
    let header = [
        &key.to_be_bytes()[..],
        &version.to_be_bytes(),
        &[0, 0, 0, 1, 0xff, 0xff],
    ];
    let request = [header.concat(), body.concat()].concat();
    [&(request.len() as i32).to_be_bytes()[..], &request].concat()
}

/// The start of an array of one topic with one partition.
fn one_partition(topic: &str, partition: i32) -> Vec<u8> {
    let (one, length) = (1i32.to_be_bytes(), (topic.len() as i16).to_be_bytes());
    [
        &one[..],
        &length,
        topic.as_bytes(),
        &one,
        &partition.to_be_bytes(),
    ]
    .concat()
}

impl Client {
    pub fn to(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        Self {
            stream,
            read_committed: false,
            max_bytes: 1 << 20,
            max_wait_ms: 0,
        }
    }

    pub fn read_committed(self) -> Self {
        Self {
            read_committed: true,
            ..self
        }
    }

    /// The answer after its correlation id, or `None` if the server closes the connection.
    pub fn exchange(&mut self, frame: &[u8]) -> Option<Answer> {
        let size = self
            .stream
            .write_all(frame)
            .and_then(|()| self.stream.read_u32::<BigEndian>());
        let size = size
            .inspect_err(|error| assert_ne!(error.kind(), io::ErrorKind::WouldBlock, "no answer"));
        let mut bytes = vec![0; size.ok()? as usize];
        self.stream.read_exact(&mut bytes).unwrap();
        Some(Answer(io::Cursor::new(bytes.split_off(4))))
    }

    /// Whether the server answers ApiVersions.
    pub fn is_answered(&mut self) -> bool {
        self.exchange(&frame(18, 0, &[])).is_some()
    }

    /// The advertised address, and each topic's name and partition count.
    pub fn metadata(&mut self) -> (String, Vec<(String, usize)>) {
        let mut answer = self.exchange(&frame(3, 0, &[&[0; 4]])).unwrap();
        let mut brokers = answer.array(|at| format!("{}:{}", at.skip(4).string(), at.number(4)));
        // With one replica, a partition takes 26 bytes.
        let topics = answer.array(|at| (at.skip(2).string(), at.array(|at| _ = at.skip(26)).len()));
        (brokers.remove(0), topics)
    }

    /// The offset for a time, or the error.
    pub fn offset(&mut self, topic: &str, partition: i32, time: i64) -> Result<i64, i16> {
        let partition = one_partition(topic, partition);
        let body: [&[u8]; _] = [
            &[0xff; 4],
            &[self.read_committed.into()],
            &partition,
            &time.to_be_bytes(),
        ];
        let mut answer = self.exchange(&frame(2, 2, &body)).unwrap();
        match answer.skip(4 + partition.len()).number(2) {
            0 => Ok(answer.skip(8).number(8)),
            error => Err(error as i16),
        }
    }

    pub fn fetch_request(&self, topic: &str, partition: i32, offset: i64) -> Vec<u8> {
        let (partition, max_bytes) = (
            one_partition(topic, partition),
            self.max_bytes.to_be_bytes(),
        );
        let limits = [-1, self.max_wait_ms, 1, self.max_bytes].map(i32::to_be_bytes);
        let isolation = [self.read_committed.into()];
        let body = [
            limits.as_flattened(),
            &isolation,
            &partition,
            &offset.to_be_bytes(),
            &max_bytes,
        ];
        frame(1, 4, &body)
    }

    pub fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> Fetched {
        let mut answer = self
            .exchange(&self.fetch_request(topic, partition, offset))
            .unwrap();
        Fetched {
            error: answer
                .skip(4 + one_partition(topic, partition).len())
                .number(2) as i16,
            high_watermark: answer.number(8),
            last_stable_offset: answer.number(8),
            aborted: answer.array(|at| (at.number(8), at.number(8))),
            batches: split_batches(&answer.bytes(4)),
        }
    }

    /// Reads a partition from its start to its end, and drops what Kafka's Java consumer drops.
    pub fn consume(&mut self, topic: &str, partition: i32) -> Consumed {
        let [mut offset, end] =
            [EARLIEST, LATEST].map(|time| self.offset(topic, partition, time).unwrap());
        let mut consumed = Consumed::default();
        while offset < end {
            let Fetched {
                error,
                mut aborted,
                batches,
                ..
            } = self.fetch(topic, partition, offset);
            if error != 0 {
                consumed.error = Some((offset, error));
                break;
            }
            assert!(
                !batches.is_empty(),
                "a consumer is stuck at {offset}, below {end}"
            );
            let mut aborting = HashSet::new();
            for batch in batches {
                assert!(
                    last_offset(&batch) >= offset,
                    "a batch lies before {offset}"
                );
                offset = last_offset(&batch) + 1;
                aborting.extend(
                    aborted
                        .extract_if(.., |(_, first)| *first < offset)
                        .map(|(id, _)| id),
                );
                if is_kept(&batch, &mut aborting) {
                    consumed.batches.push(batch);
                }
            }
        }
        consumed
    }
}

fn is_kept(batch: &[u8], aborting: &mut HashSet<i64>) -> bool {
    if batch[16] < 2 {
        return true;
    }
    assert_eq!(
        crc32c::crc32c(&batch[21..]),
        BigEndian::read_u32(&batch[17..])
    );
    let (is_transactional, is_control) = (batch[22] & 0x10 != 0, batch[22] & 0x20 != 0);
    let (producer, count) = (
        BigEndian::read_i64(&batch[43..]),
        BigEndian::read_i32(&batch[57..]),
    );
    // A marker's key follows its length, 4, and is all zeros for ABORT.
    if is_control
        && batch[61..]
            .windows(6)
            .any(|bytes| bytes == [8, 0, 0, 0, 0, 12])
    {
        aborting.remove(&producer);
    }
    !(is_control || count == 0 || (is_transactional && aborting.contains(&producer)))
}

pub fn last_offset(batch: &[u8]) -> i64 {
    let delta = if batch[16] < 2 {
        0
    } else {
        BigEndian::read_i32(&batch[23..])
    };
    BigEndian::read_i64(batch) + i64::from(delta)
}

fn split_batches(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut batches = Vec::new();
    while !bytes.is_empty() {
        let size = 12 + BigEndian::read_u32(&bytes[8..]) as usize;
        batches.push(bytes.split_off(..size).unwrap().to_vec());
    }
    batches
}

pub struct Answer(io::Cursor<Vec<u8>>);

impl Answer {
    pub fn number(&mut self, width: usize) -> i64 {
        self.0.read_int::<BigEndian>(width).unwrap()
    }

    fn skip(&mut self, count: usize) -> &mut Self {
        self.0.set_position(self.0.position() + count as u64);
        self
    }

    fn bytes(&mut self, width: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.number(width).max(0) as usize];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    fn string(&mut self) -> String {
        String::from_utf8(self.bytes(2)).unwrap()
    }

    fn array<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.number(4)).map(|_| item(self)).collect()
    }
}
