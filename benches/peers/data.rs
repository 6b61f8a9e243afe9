//! The benchmark's log directories, made by the tests' own writer and kept under `target/tmp`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use byteorder::{BigEndian, ByteOrder};
use fastrand::Rng;

use crate::support::writer::{Batch, CLUSTER_ID, Codec, EPOCH, Message, write_meta_properties};

pub const TOPIC: &str = "orders";
pub const KEYS: i64 = 1_000_000;
/// In every thousandth value.
pub const NEEDLE: &str = r#""status":"refunded""#;
/// This many records make a batch of 16 KiB.
const USUAL_BATCH: i64 = 72;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub codec: Codec,
    pub batch_records: i64,
    pub partitions: i32,
    pub segments: i64,
    pub segment_bytes: usize,
}

pub const USUAL: Shape = Shape {
    codec: Codec::None,
    batch_records: USUAL_BATCH,
    partitions: 1,
    segments: 1,
    segment_bytes: 1_000_000_000,
};

pub struct Data {
    pub dir: PathBuf,
    /// In each partition.
    pub records: i64,
}

impl Data {
    pub fn partition(&self) -> PathBuf {
        self.dir.join(format!("{TOPIC}-0"))
    }

    pub fn first_segment(&self) -> PathBuf {
        self.partition().join("00000000000000000000.log")
    }
}

/// A JSON document of exactly 200 bytes, the same for offsets that are `KEYS` apart.
pub fn value(offset: i64) -> Vec<u8> {
    const WORDS: [&str; 8] = [
        "leave",
        "with",
        "neighbour",
        "gift",
        "wrap",
        "call",
        "before",
        "noon",
    ];
    let order = offset % KEYS;
    let mut rng = Rng::with_seed(order as u64);
    let status = match order % 1000 {
        0 => "refunded",
        _ => ["paid", "packed", "shipped"][rng.usize(..3)],
    };
    let mut text = format!(
        r#"{{"order":{order},"customer":"c-{:06}","sku":"{:08x}","qty":{},"cents":{},"currency":"EUR","status":"{status}","note":""#,
        rng.u32(..500_000),
        rng.u32(..),
        rng.u8(1..20),
        rng.u32(100..90_000),
    );
    while text.len() < 198 {
        text += WORDS[rng.usize(..WORDS.len())];
        text.push(' ');
    }
    text.truncate(198);
    (text + "\"}").into_bytes()
}

impl Shape {
    /// Each has ten segments of 8 KB.
    pub fn small_partitions(partitions: i32) -> Self {
        Self {
            partitions,
            segments: 10,
            segment_bytes: 8000,
            batch_records: 12,
            ..USUAL
        }
    }

    /// Generates it, unless an earlier run has.
    pub fn data(self) -> Data {
        let Self {
            codec,
            batch_records,
            partitions,
            segments,
            segment_bytes,
        } = self;
        let name = format!("{codec:?}-{batch_records}-{partitions}-{segments}-{segment_bytes}");
        let home = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("peers")
            .join(name);
        let (dir, count) = (home.join("data"), home.join("records"));
        if !count.exists() {
            fs::create_dir_all(&dir).unwrap();
            fs::write(&count, self.write(&dir).to_string()).unwrap();
            rustix::fs::sync();
        }
        let records = fs::read_to_string(count).unwrap().parse().unwrap();
        Data { dir, records }
    }

    fn write(self, dir: &Path) -> i64 {
        let (mut batches, mut end, mut ends) = (
            Batches {
                shape: self,
                encoded: Vec::new(),
            },
            0,
            String::new(),
        );
        for partition in 0..self.partitions {
            let folder = dir.join(format!("{TOPIC}-{partition}"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("leader-epoch-checkpoint"), "0\n1\n0 0\n").unwrap();
            end = (0..self.segments).fold(0, |base, _| batches.write_segment(&folder, base));
            ends += &format!("{TOPIC} {partition} {end}\n");
        }
        write_meta_properties(dir, CLUSTER_ID, 1);
        for name in [
            "recovery-point-offset-checkpoint",
            "replication-offset-checkpoint",
        ] {
            fs::write(dir.join(name), format!("0\n{}\n{ends}", self.partitions)).unwrap();
        }
        fs::write(dir.join(".kafka_cleanshutdown"), "").unwrap();
        end
    }
}

/// Compresses each batch of the first `KEYS` records once, and reuses it at later offsets.
struct Batches {
    shape: Shape,
    encoded: Vec<Vec<u8>>,
}

impl Batches {
    /// The batch that starts at `base`, and its record count.
    fn at(&mut self, base: i64) -> (&[u8], i64) {
        let first = base % KEYS;
        let count = self.shape.batch_records.min(KEYS - first);
        let index = (first / self.shape.batch_records) as usize;
        if index == self.encoded.len() {
            let message = |at| {
                Message::at(at)
                    .key(format!("order-{at:07}"))
                    .value(value(at))
                    .time(EPOCH + at)
            };
            self.encoded.push(
                Batch::new((first..first + count).map(message))
                    .codec(self.shape.codec)
                    .leader_epoch(0)
                    .encode(),
            );
        }
        let batch = &mut self.encoded[index];
        BigEndian::write_i64(batch, base);
        BigEndian::write_i64(&mut batch[27..], EPOCH + base);
        BigEndian::write_i64(&mut batch[35..], EPOCH + base + count - 1);
        let crc = crc32c::crc32c(&batch[21..]);
        BigEndian::write_u32(&mut batch[17..], crc);
        (batch, count)
    }

    /// Returns the next offset.
    fn write_segment(&mut self, folder: &Path, base: i64) -> i64 {
        let path = |extension| folder.join(format!("{base:020}.{extension}"));
        let mut log = BufWriter::new(File::create(path("log")).unwrap());
        let (mut index, mut time_index) = (Vec::new(), Vec::new());
        let (mut next, mut position, mut indexed, size) = (base, 0, 0, self.shape.segment_bytes);
        while position < size {
            let (batch, count) = self.at(next);
            log.write_all(batch).unwrap();
            next += count;
            let (last, is_due) = (
                ((next - 1 - base) as i32).to_be_bytes(),
                position - indexed > 4096,
            );
            if is_due {
                index.extend([last, (position as i32).to_be_bytes()].concat());
                indexed = position;
            }
            position += batch.len();
            if is_due || position >= size {
                time_index.extend([&(EPOCH + next - 1).to_be_bytes()[..], &last].concat());
            }
        }
        log.flush().unwrap();
        fs::write(path("index"), index).unwrap();
        fs::write(path("timeindex"), time_index).unwrap();
        next
    }
}
