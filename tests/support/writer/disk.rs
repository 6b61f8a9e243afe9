//! Lays logs out on disk as a broker does.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{IndexStyle, Log, Marker, Segment, reseal};

pub const CLUSTER_ID: &str = "MkU3OEVBNTcwNTJENDM2Qg";

/// Where a log was written.
#[derive(Clone, Debug)]
pub struct Written {
    pub folder: PathBuf,
    /// Each segment's `.log` file.
    pub segments: Vec<PathBuf>,
    /// In the order of [`Log::batches`].
    pub batches: Vec<Placed>,
}

impl Written {
    /// The batch that spans an offset.
    pub fn batch_at(&self, offset: i64) -> &Placed {
        let mut batches = self.batches.iter();
        batches.find(|b| b.offsets.contains(&offset)).unwrap()
    }
}

/// Where a batch was written.
#[derive(Clone, Debug)]
pub struct Placed {
    pub path: PathBuf,
    pub position: u64,
    pub size: u64,
    pub offsets: RangeInclusive<i64>,
}

impl Placed {
    pub fn read(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.size as usize];
        let file = File::open(&self.path).unwrap();
        file.read_exact_at(&mut bytes, self.position).unwrap();
        bytes
    }

    /// Overwrites bytes, counting from the start of the batch.
    pub fn patch(&self, at: u64, bytes: &[u8]) {
        let file = File::options().write(true).open(&self.path).unwrap();
        file.write_all_at(bytes, self.position + at).unwrap();
    }

    pub fn flip(&self, at: u64, mask: u8) {
        self.patch(at, &[self.read()[at as usize] ^ mask]);
    }

    /// Breaks the CRC and leaves the header alone.
    pub fn corrupt(&self) {
        self.flip(self.size - 1, 0x40);
    }

    /// In a magic 2 header, whatever its records say.
    pub fn set_max_timestamp(&self, time: i64) {
        self.patch(35, &time.to_be_bytes());
        self.reseal();
    }

    pub fn zero(&self) {
        self.patch(0, &vec![0; self.size as usize]);
    }

    /// Makes the CRC valid again after a patch.
    pub fn reseal(&self) {
        let mut bytes = self.read();
        reseal(&mut bytes);
        self.patch(0, &bytes);
    }
}

/// Writes the log directory of broker 1 after a clean stop.
pub fn write_log_dir(dir: &Path, logs: &[&Log]) -> Vec<Written> {
    fs::create_dir_all(dir).unwrap();
    write_meta_properties(dir, CLUSTER_ID, 1);
    let checkpoint = |name: &str, offset: fn(&Log) -> Option<i64>| {
        let line = |log: &&Log| Some(format!("{} {} {}", log.topic, log.partition, offset(log)?));
        let text = checkpoint_text(logs.iter().filter_map(line).collect());
        fs::write(dir.join(format!("{name}-offset-checkpoint")), text).unwrap();
    };
    checkpoint("recovery-point", |log| Some(log.end_offset()));
    checkpoint("log-start", |log| log.checkpointed_start);
    checkpoint("cleaner", |log| log.first_dirty_offset);
    checkpoint("replication", |log| {
        log.high_watermark.or(Some(log.end_offset()))
    });
    let clean = r#"{"version":0,"brokerEpoch":7}"#;
    fs::write(dir.join(".kafka_cleanshutdown"), clean).unwrap();
    let write = |log: &&Log| log.write(&dir.join(log.folder_name()));
    logs.iter().map(write).collect()
}

pub fn write_meta_properties(dir: &Path, cluster_id: &str, node_id: i32) {
    let text = format!("#\nnode.id={node_id}\nversion=1\ncluster.id={cluster_id}\n");
    fs::write(dir.join("meta.properties"), text).unwrap();
}

fn checkpoint_text(lines: Vec<String>) -> String {
    let head = format!("0\n{}\n", lines.len());
    lines.iter().fold(head, |text, line| text + line + "\n")
}

impl Log {
    /// Writes a partition directory.
    pub fn write(&self, folder: &Path) -> Written {
        fs::create_dir_all(folder).unwrap();
        let metadata = format!("version: 0\ntopic_id: {}", self.topic_id);
        fs::write(folder.join("partition.metadata"), metadata).unwrap();
        fs::write(folder.join("leader-epoch-checkpoint"), self.epochs_text()).unwrap();
        let mut written = Written {
            folder: folder.to_owned(),
            segments: Vec::new(),
            batches: Vec::new(),
        };
        let mut open_transactions = HashMap::new();
        for segment in &self.segments {
            let path = folder.join(format!("{:020}.log", segment.base_offset));
            let placed = segment.write_log(&path);
            let (index, time_index) = self.indexes(segment, &placed);
            fs::write(path.with_extension("index"), index).unwrap();
            fs::write(path.with_extension("timeindex"), time_index).unwrap();
            let aborted = segment.transaction_index(&mut open_transactions);
            if !aborted.is_empty() {
                fs::write(path.with_extension("txnindex"), aborted).unwrap();
            }
            written.batches.extend(placed);
            written.segments.push(path);
        }
        written
    }

    fn epochs_text(&self) -> String {
        let mut starts: Vec<_> = self
            .batches()
            .filter(|batch| batch.magic == 2 && batch.last_offset >= self.start_offset())
            .map(|b| (b.leader_epoch, b.base_offset.max(self.start_offset())))
            .collect();
        starts.dedup_by_key(|(epoch, _)| *epoch);
        let lines = starts.iter().map(|(epoch, at)| format!("{epoch} {at}"));
        checkpoint_text(lines.collect())
    }

    /// The `.index` and `.timeindex` of a closed segment.
    fn indexes(&self, segment: &Segment, placed: &[Placed]) -> (Vec<u8>, Vec<u8>) {
        let relative = |offset: i64| i32::try_from(offset - segment.base_offset);
        let (mut index, mut time_index) = (Vec::new(), Vec::new());
        let mut indexed_time = -1;
        let mut index_time = |(time, offset): (i64, i64)| {
            if let (true, Ok(offset)) = (time > indexed_time, relative(offset)) {
                time_index.extend(time.to_be_bytes());
                time_index.extend(offset.to_be_bytes());
                indexed_time = time;
            }
        };
        let per_append = match self.index_style {
            IndexStyle::Follower(batches) => batches,
            _ => 1,
        };
        let (mut newest, mut indexed_position) = ((-1, 0), 0);
        let appends = segment.batches.chunks(per_append);
        for (append, start) in appends.zip(placed.iter().step_by(per_append)) {
            for batch in append {
                if batch.max_timestamp() > newest.0 {
                    newest = (batch.max_timestamp(), batch.last_offset);
                }
            }
            let named = match self.index_style {
                IndexStyle::FirstOffset => append[0].base_offset,
                _ => append[append.len() - 1].last_offset,
            };
            let due = start.position - indexed_position > self.index_interval as u64;
            if let (true, Ok(offset)) = (due, relative(named)) {
                index.extend(offset.to_be_bytes());
                index.extend((start.position as i32).to_be_bytes());
                index_time(newest);
                indexed_position = start.position;
            }
        }
        index_time(newest);
        (index, time_index)
    }
}

impl Segment {
    fn write_log(&self, path: &Path) -> Vec<Placed> {
        let (mut bytes, mut placed) = (Vec::new(), Vec::new());
        for batch in &self.batches {
            let encoded = batch.encode();
            placed.push(Placed {
                path: path.to_owned(),
                position: bytes.len() as u64,
                size: encoded.len() as u64,
                offsets: batch.base_offset..=batch.last_offset,
            });
            bytes.extend(encoded);
        }
        fs::write(path, bytes).unwrap();
        placed
    }

    /// `open` maps each producer in a transaction to its first offset, across segments.
    fn transaction_index(&self, open: &mut HashMap<i64, i64>) -> Vec<u8> {
        let mut index = Vec::new();
        for batch in self.batches.iter().filter(|batch| batch.transactional) {
            if !batch.control {
                open.entry(batch.producer_id).or_insert(batch.base_offset);
            } else if let Some(marker) = batch.as_marker()
                && let Some(first) = open.remove(&batch.producer_id)
                && marker == Marker::Abort
            {
                let last = batch.last_offset;
                let stable = open.values().copied().min().unwrap_or(last + 1);
                index.extend(0i16.to_be_bytes());
                for field in [batch.producer_id, first, last, stable] {
                    index.extend(field.to_be_bytes());
                }
            }
        }
        index
    }
}
