//! The tree, unmounted, against the model of seeded random logs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tempfile::TempDir;

use super::error::{Errno, Result};
use super::inodes::Inodes;
use super::latency::Operation;
use super::node::Node;
use super::{Options, Tree};
use crate::diagnostic::Diagnostics;
use crate::log::{Isolation, ReadOptions};
use crate::source::Source;
use crate::storage::Location;
use crate::writer::{Batch, Log, Message, Record, Written, seeds, write_log_dir};

struct Unmounted {
    tree: Tree,
    written: Written,
    said: Arc<Mutex<Vec<String>>>,
    _dir: TempDir,
}

impl Unmounted {
    fn new(log: &Log, isolation: Isolation) -> Self {
        let (dir, said) = (TempDir::new().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let written = write_log_dir(dir.path(), &[log]).remove(0);
        let sink = Arc::clone(&said);
        let diagnostics = Diagnostics::new(move |said| sink.lock().push(said.to_string()));
        let paths = vec![Location::local(dir.path())];
        let reading = ReadOptions::default();
        let source = Source::open(paths, reading, Default::default(), diagnostics).unwrap();
        let options = Options {
            isolation,
            ..Options::default()
        };
        Self {
            tree: Tree::new(Arc::new(source), options),
            written,
            said,
            _dir: dir,
        }
    }

    /// Goes from `orders/0` by inode numbers, as the kernel does.
    fn node(&self, path: impl ToString) -> Result<Node> {
        let path = format!("orders/0/{}", path.to_string());
        let names = path.split_terminator('/');
        let inode = names.into_iter().try_fold(Inodes::ROOT, |inode, name| {
            let folder = self.tree.inodes.node(inode)?;
            Ok::<_, Errno>(self.tree.lookup(&folder, name.as_bytes())?.inode)
        })?;
        self.tree.inodes.node(inode)
    }

    /// In pieces of `piece` bytes, last first.
    fn read(&self, path: impl ToString, piece: usize) -> Result<Vec<u8>> {
        let node = self.node(path)?;
        let mut pieces = Vec::new();
        let starts = Vec::from_iter((0..=self.tree.attr(&node)?.size).step_by(piece));
        for start in starts.into_iter().rev() {
            let content = self.tree.content(&node)?;
            let bytes = self.tree.read(&content, start..start + piece as u64)?;
            pieces.push(bytes.into_owned());
        }
        Ok(pieces.into_iter().rev().flatten().collect())
    }

    fn target(&self, path: impl ToString) -> Option<i64> {
        let node = self
            .node(path)
            .inspect_err(|e| assert_eq!(*e, Errno::ENOENT));
        let link = self.tree.read_link(&node.ok()?).unwrap();
        Some(link.trim_start_matches("../").parse().unwrap())
    }

    /// Names and inode numbers without the dots, in replies of `room` entries.
    fn entries(&self, path: &str, room: usize) -> Vec<(String, u64)> {
        let (folder, mut entries, mut cookie) = (self.node(path).unwrap(), Vec::new(), 0);
        loop {
            let before = entries.len();
            let listed = self.tree.list(&folder, cookie, |entry| {
                let is_full = entries.len() - before == room;
                if !is_full {
                    entries.push((entry.name.to_owned(), entry.inode));
                    cookie = entry.cookie;
                }
                is_full
            });
            listed.unwrap();
            if entries.len() == before {
                return entries.split_off(2);
            }
        }
    }

    fn names(&self, path: &str, room: usize) -> Vec<String> {
        let entries = self.entries(path, room);
        entries.into_iter().map(|(name, _)| name).collect()
    }

    fn json_lines(&self, file: &str, piece: usize) -> Vec<Value> {
        let read = |base| self.read(format!("@/segments/{base}/{file}"), piece);
        let files = self.names("@/segments", 2).into_iter().map(read);
        let text = Vec::from_iter(files.flat_map(Result::unwrap));
        let lines = str::from_utf8(&text).unwrap().lines();
        lines.map(|line| line.parse().unwrap()).collect()
    }
}

fn for_each_log(check: impl Fn(&Unmounted, &Log, &[Record], &mut Rng)) {
    for seed in seeds(40) {
        println!("seed {seed}");
        let log = Log::seeded(seed);
        let (isolation, records) = match seed % 2 {
            0 => (Isolation::ReadUncommitted, log.records()),
            _ => (Isolation::ReadCommitted, log.committed()),
        };
        let tree = Unmounted::new(&log, isolation);
        check(&tree, &log, &records, &mut Rng::with_seed(seed));
        let said = tree.said.lock();
        let is_expected = |line: &String| line.contains("holds back");
        assert!(said.iter().all(is_expected), "{said:?}");
    }
}

/// Every offset in and just around the log, in no order.
fn shuffled_offsets(log: &Log, rng: &mut Rng) -> Vec<i64> {
    let first = (log.segments[0].base_offset - 2).max(0);
    let mut offsets = Vec::from_iter(first..log.end_offset() + 2);
    rng.shuffle(&mut offsets);
    offsets
}

fn numbers(lines: &[Value], field: &str) -> Vec<i64> {
    Vec::from_iter(lines.iter().map(|line| line[field].as_i64().unwrap()))
}

#[test]
fn cold_lookups_agree_with_the_model() {
    for_each_log(|tree, log, records, rng| {
        for offset in shuffled_offsets(log, rng) {
            let record = records.iter().find(|record| record.offset == offset);
            let value = record.map(|record| record.content().to_vec());
            let key = record.and_then(|record| record.key.clone());
            for (name, bytes) in [(offset.to_string(), value), (format!("{offset}.key"), key)] {
                assert_eq!(tree.read(&name, 50), bytes.ok_or(Errno::ENOENT), "{name}");
            }
            if let Some(record) = record.filter(|record| record.timestamp >= 0) {
                let time = SystemTime::UNIX_EPOCH + Duration::from_millis(record.timestamp as u64);
                let attr = tree.tree.attr(&tree.node(offset).unwrap()).unwrap();
                assert_eq!(attr.modified, time);
            }
        }
    });
}

#[test]
fn listings_agree_with_the_model_at_any_reply_size() {
    for_each_log(|tree, _, records, rng| {
        let entries = tree.entries("", rng.usize(1..20));
        let listed = entries.iter().map(|(name, _)| name.parse::<i64>().unwrap());
        assert!(listed.eq(records.iter().map(|record| record.offset)));
        let mut seen = HashSet::new();
        for (name, inode) in entries {
            let node = tree.node(name).unwrap();
            assert_eq!(tree.tree.inodes.number_of(&node), Ok(inode));
            assert!(seen.insert(inode));
        }
    });
}

#[test]
fn links_agree_with_the_model() {
    for_each_log(|tree, log, records, rng| {
        let first =
            |test: &dyn Fn(&Record) -> bool| records.iter().find(|r| test(r)).map(|r| r.offset);
        assert_eq!(tree.target("@/last"), records.last().map(|r| r.offset));
        assert_eq!(tree.target("@/first"), first(&|_| true));
        for offset in shuffled_offsets(log, rng) {
            let next = first(&|r| r.offset >= offset);
            assert_eq!(tree.target(format!("@/next/{offset}")), next);
        }
        for record in log.records().iter().filter(|r| r.timestamp >= 0).step_by(7) {
            let time = record.timestamp + rng.i64(0..2);
            let next = first(&|r| r.timestamp >= time);
            assert_eq!(tree.target(format!("@/time/{time}")), next);
        }
    });
}

#[test]
fn keys_are_the_table_of_a_committed_consumer() {
    for_each_log(|tree, log, _, rng| {
        let mut table = BTreeMap::new();
        for record in log.committed() {
            match (record.key, record.value) {
                (Some(key), Some(_)) => _ = table.insert(key, record.offset),
                (Some(key), None) => _ = table.remove(&key),
                (None, _) => {}
            }
        }
        let names = tree.names("@/keys", rng.usize(1..9));
        let listed = names.into_iter().map(|name| {
            let key = percent_decode_str(name.trim_start_matches("@empty")).collect();
            (key, tree.target(format!("@/keys/{name}")).unwrap())
        });
        let mut listed: Vec<(Vec<u8>, i64)> = listed.collect();
        listed.sort();
        assert_eq!(listed, Vec::from_iter(table.clone()));
        for key in (0..20).map(|user| format!("user-{user}")) {
            let newest = table.get(key.as_bytes()).copied();
            assert_eq!(tree.target(format!("@/keys/{key}")), newest);
        }
    });
}

#[test]
fn json_lines_read_from_any_position() {
    for_each_log(|tree, log, records, rng| {
        let lines = tree.json_lines("records.jsonl", rng.usize(10_000..50_000));
        let offsets = records.iter().map(|record| record.offset);
        assert_eq!(numbers(&lines, "offset"), Vec::from_iter(offsets));
        for line in lines.iter().step_by(5) {
            let alone = tree.read(format!("{}.json", line["offset"]), 100).unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&alone).unwrap(), *line);
        }
        let lines = tree.json_lines("batches.jsonl", rng.usize(1000..5000));
        let placed = || tree.written.batches.iter();
        let ends = placed().map(|batch| *batch.offsets.end());
        assert_eq!(numbers(&lines, "last_offset"), Vec::from_iter(ends));
        let positions = placed().map(|batch| batch.position as i64);
        assert_eq!(numbers(&lines, "position"), Vec::from_iter(positions));
        let counts = log.batches().map(|batch| batch.messages.len() as i64);
        assert_eq!(numbers(&lines, "records"), Vec::from_iter(counts));
    });
}

#[test]
fn every_way_through_a_loss_meets_it() {
    let tree = Unmounted::new(&Log::new("orders", 0).filled(1, 4, 5), Isolation::default());
    tree.written.batch_at(7).corrupt();
    let every_offset = Vec::from_iter((0..20).map(|offset| offset.to_string()));
    assert_eq!(tree.names("", 3), every_offset);
    for name in ["5", "9", "7.key", "7.json"] {
        assert_eq!(tree.read(name, 50), Err(Errno::EIO));
    }
    assert_eq!(tree.read(10, 50).unwrap(), b"value-10");
    assert_eq!(tree.target("@/next/5"), Some(5));
    let time = Message::at(10).timestamp;
    assert_eq!(tree.target(format!("@/time/{time}")), Some(5));
    assert_eq!(tree.said.lock().len(), 1);
    assert!(tree.said.lock()[0].ends_with("lost offsets 5 to 9"));

    let batches = tree.json_lines("batches.jsonl", 100);
    let damaged = batches.iter().map(|line| line["damage"].is_string());
    assert_eq!(numbers(&batches, "base_offset"), [0, 5, 10, 15]);
    assert_eq!(Vec::from_iter(damaged), [false, true, false, false]);
    let survivors = numbers(&tree.json_lines("records.jsonl", 1000), "offset");
    assert_eq!(survivors, Vec::from_iter((0..5).chain(10..20)));
    assert_eq!(tree.names("@/keys", 4).len(), 15);
    assert!(tree.said.lock()[1].contains("keys/ lacks what offsets 5 to 9"));
}

#[test]
fn records_and_guessed_names_add_nothing_to_the_inode_table() {
    let log = Log::new("orders", 0).filled(2, 10, 500);
    let tree = Unmounted::new(&log, Isolation::default());
    let root = tree.tree.inodes.node(Inodes::ROOT).unwrap();
    for (name, _) in tree.entries("", 1000) {
        tree.node(format!("@/next/{name}")).unwrap();
        tree.node(&name).unwrap();
        assert!(tree.node(format!("{name}999999999999")).is_err());
        assert!(tree.tree.lookup(&root, name.as_bytes()).is_err());
    }
    // The root, the topic and the partition.
    assert_eq!(tree.tree.inodes.table_size(), 3);
}

#[test]
fn the_last_record_is_found_behind_a_wide_gap() {
    let (first, far) = (1 << 62, (1 << 62) + (1 << 39));
    let log = Log::of([Batch::of(first..first + 3)]).roll_at(far);
    let tree = Unmounted::new(&log, Isolation::default());
    assert_eq!(tree.target("@/last"), Some(first + 2));
    assert_eq!(tree.target(format!("@/next/{}", first + 3)), None);
}

#[test]
fn only_what_is_in_memory_counts_as_quick() {
    let log = Log::new("orders", 0).filled(2, 1, 5000);
    let tree = Unmounted::new(&log, Isolation::default());
    let (folder, inner) = (tree.node("").unwrap(), &tree.tree);
    let is_slow = |name: &str| inner.may_be_slow(&folder, Operation::Lookup(name.as_bytes()));
    assert!(is_slow("1") && inner.may_be_slow(&folder, Operation::List(0)));
    tree.node(0).unwrap();
    assert!(!is_slow("1") && !is_slow("1.key") && is_slow("1.json") && is_slow("5000"));
    assert!(inner.may_be_slow(&tree.node("@/keys").unwrap(), Operation::List(0)));
}

#[test]
fn a_request_outlasts_a_run_of_swaps_but_not_for_ever() {
    let log = Log::of([Batch::of(0..3)]);
    let tree = Unmounted::new(&log, Isolation::default());
    let owner = tree.node("").unwrap().owner;
    let spoilt = |mut swaps: u32| {
        tree.tree.with_view(&owner, |_| {
            swaps -= 1;
            (swaps == 0).then_some(()).ok_or(Errno::ESTALE)
        })
    };
    // A real cleaner has spoilt 12 tries in a row.
    assert!(spoilt(13).is_ok() && tree.said.lock().is_empty());
    assert!(matches!(spoilt(u32::MAX), Err(Errno::ESTALE)));
    assert!(tree.said.lock()[0].contains("change faster than they can be read"));
}
