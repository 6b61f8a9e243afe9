//! Every public item of the library, used as release 0.1.0 allows. A change that would break a
//! program written for that release fails to compile here.

use std::fmt::{Debug, Display};
use std::ops::{Bound, Range};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kafkafs_offline::{Error, LogDirs, Partition, Record};

use crate::support::files::Scratch;
use crate::support::writer::{Batch, EPOCH, Log, Marker, Message};

const _: fn() -> ExitCode = kafkafs_offline::main;

const _: () = {
    const fn shareable<T: Debug + Send + Sync + Unpin>() {}
    const fn owned<T: 'static>() {}
    const fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    const fn error<T: std::error::Error + Display>() {}
    const fn clone<T: Clone>() {}
    const fn copy<T: Copy>() {}

    shareable::<Error>();
    owned::<Error>();
    unwind_safe::<Error>();
    error::<Error>();

    shareable::<LogDirs>();
    owned::<LogDirs>();

    shareable::<Partition<'_>>();
    copy::<Partition<'_>>();

    shareable::<Record>();
    owned::<Record>();
    unwind_safe::<Record>();
    clone::<Record>();
};

/// An `impl Iterator` shows the auto traits of the type behind it, so they are public too.
fn shareable<T: Send + Sync + Unpin>(value: T) -> T {
    value
}

/// A partition may stand in for one that is borrowed for less long.
fn shortened<'short, 'long: 'short>(partition: Partition<'long>) -> Partition<'short> {
    partition
}

type Records<'a> = Box<dyn Iterator<Item = Result<Record, Error>> + 'a>;

/// The name and the records borrow from the directories, and not from the partition or the range.
fn outliving(dirs: &LogDirs) -> (&str, [Records<'_>; 2]) {
    let partition: Partition<'_> = shortened(dirs.partition(&String::from("orders"), 0).unwrap());
    let all = shareable(partition.records::<Range<i64>>(0..9));
    let committed = shareable(partition.committed_records::<Range<i64>>(0..9));
    (partition.topic(), [Box::new(all), Box::new(committed)])
}

fn offsets(records: impl Iterator<Item = Result<Record, Error>>) -> Vec<i64> {
    records.map(|record| record.unwrap().offset()).collect()
}

fn log() -> Log {
    Log::of([
        Batch::new([Message::at(0).header("trace", None)]),
        Batch::of(1..2).in_transaction(7),
        Batch::marker(2, 7, Marker::Abort),
        Batch::of(3..4),
    ])
}

#[test]
fn log_dirs() {
    let dir = Scratch::with_logs(&[&log()]);
    // The paths may be of any type, and need not outlive the result.
    let opened: [Result<LogDirs, Error>; 3] = [
        LogDirs::open(&[dir.to_str().unwrap()]),
        LogDirs::open(&[&*dir as &Path]),
        LogDirs::open(&Vec::<PathBuf>::from([dir.to_path_buf()])),
    ];
    for dirs in opened.map(Result::unwrap) {
        let all: Vec<Result<Partition<'_>, Error>> = shareable(dirs.partitions()).collect();
        let one: Result<Partition<'_>, Error> = dirs.partition("orders", 0_i32);
        let warnings: Vec<String> = dirs.warnings();
        assert_eq!((all.len(), one.is_ok(), warnings.len()), (1, true, 0));
    }
}

#[test]
fn partition() {
    let dir = Scratch::with_logs(&[&log()]);
    let dirs = LogDirs::open(&[&dir]).unwrap();
    let (topic, [all, committed]) = outliving(&dirs);
    assert_eq!(topic, "orders");
    assert_eq!(offsets(all), [0, 1, 3]);
    assert_eq!(offsets(committed), [0, 3]);

    let partition = dirs.partition("orders", 0).unwrap();
    let (number, span): (i32, Range<i64>) = (partition.number(), partition.offsets());
    let found: Result<Option<i64>, Error> = partition.offset_for_time(EPOCH + 1);
    assert_eq!((number, span, found.unwrap()), (0, 0..4, Some(1)));
    assert_eq!(offsets(partition.records(..=1)), [0, 1]);
    assert_eq!(offsets(partition.committed_records(1..)), [3]);
    let after_first = (Bound::Excluded(&0), Bound::Unbounded);
    assert_eq!(offsets(partition.records(after_first)), [1, 3]);
}

#[test]
fn record() {
    let dir = Scratch::with_logs(&[&log()]);
    let dirs = LogDirs::open(&[&dir]).unwrap();
    let first = dirs.partition("orders", 0).unwrap().records(..).next();
    drop(dirs);
    let record: Record = first.unwrap().unwrap();
    let place: (i64, Option<i64>) = (record.offset(), record.timestamp());
    let content: [Option<&[u8]>; 2] = [record.key(), record.value()];
    let headers: Vec<(&[u8], Option<&[u8]>)> = shareable(record.headers()).collect();
    assert_eq!(place, (0, Some(EPOCH)));
    assert_eq!(content, [Some(&b"key-0"[..]), Some(b"value-0")]);
    assert_eq!(headers, [(&b"trace"[..], None)]);
}

#[test]
fn error() {
    let dir = Scratch::with_logs(&[&log()]);
    let dirs = LogDirs::open(&[&dir]).unwrap();
    let error: Error = dirs.partition("carts", 3).unwrap_err();
    let lost: Option<Range<i64>> = error.lost_offsets();
    assert_eq!(lost, None);
    assert!(error.to_string().contains("carts-3"), "{error}");
}
