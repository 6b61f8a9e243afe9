//! Every command on logs in which one thing grows tenfold: time should stay linear, and memory flat.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::measure::{anonymous_memory, at_most, heading, ours, row, seconds, watched};
use crate::support::files::Scratch;
use crate::support::run::Run;
use crate::support::writer::{Batch, Codec, EPOCH, Log, Message, write_log_dir};

/// What grows, how many of it the larger log has, and how such a log is written.
type Growth = (&'static str, i64, fn(&Path, i64));

const GROWTHS: [Growth; 12] = [
    ("Partitions", 10_000, |dir, n| {
        write(
            dir,
            (0..n).map(|at| Log::new("orders", at as i32).filled(1, 1, 10)),
        );
    }),
    ("Topics", 10_000, |dir, n| {
        write(dir, (0..n).map(topic));
    }),
    ("Segments", 20_000, |dir, n| {
        write(dir, [Log::new("orders", 0).filled(n as usize, 1, 10)]);
    }),
    ("Keys", 2_000_000, |dir, n| {
        write(dir, [of_records("orders", n, Message::at)])
    }),
    ("Versions of one key", 2_000_000, |dir, n| {
        write(
            dir,
            [of_records("orders", n, |at| Message::at(at).key(KEY))],
        );
    }),
    ("Producer ids", 1_000_000, |dir, n| {
        write(
            dir,
            [Log::of((0..n).map(|at| single(at).producer(at, 0, 0)))],
        );
    }),
    ("Open transactions", 200_000, |dir, n| {
        write(
            dir,
            [Log::of((0..n).map(|at| single(at).in_transaction(at)))],
        );
    }),
    ("Damaged stretches", 200_000, damaged),
    ("Gaps", 500_000, |dir, n| {
        write(dir, [Log::of((0..n).map(|at| single(2 * at)))]);
    }),
    ("Group offsets", 500_000, |dir, n| {
        let commits = of_records("__consumer_offsets", n, commit);
        write(dir, [commits, Log::of([single(0)])]);
    }),
    ("Bytes in a record", 50 << 20, |dir, n| {
        let record = Message::at(0).key(KEY).value(vec![0; n as usize]);
        write(dir, [Log::of([Batch::new([record]).codec(Codec::Zstd)])]);
    }),
    ("Headers in a record", 2_000_000, |dir, n| {
        let record = (0..n).fold(Message::at(0).key(KEY), |it, _| it.header("", None));
        write(dir, [Log::of([Batch::new([record]).codec(Codec::Zstd)])]);
    }),
];

/// `DIR` stands for the directory once more, and `OUT` for a new folder.
const COMMANDS: [&str; 17] = [
    "ls",
    "cat --json",
    "cat --latest",
    "cat --isolation read_committed",
    "verify",
    "compaction -t orders",
    "compaction -t orders --before DIR",
    "history --key key-0",
    "history --key key-0 --json",
    "find --term key-0",
    "diff DIR",
    "groups",
    "txns",
    "stats",
    "export OUT",
    "salvage OUT",
    "report OUT",
];
const KEY: &str = "key-0";
/// A shorter run is mostly the start of the process.
const LEAST_SECONDS: f64 = 0.2;

fn topic(number: i64) -> Log {
    let name = format!("orders-{number}");
    Log::new(name.trim_end_matches("-0"), 0).filled(1, 1, 10)
}

fn single(offset: i64) -> Batch {
    Batch::of(offset..offset + 1)
}

fn of_records(topic: &str, count: i64, record: fn(i64) -> Message) -> Log {
    let batch = |base| Batch::new((base..base + 1000).map(record));
    let batches = (0..count).step_by(1000).map(batch);
    batches.fold(Log::new(topic, 0), Log::with)
}

fn write(dir: &Path, logs: impl IntoIterator<Item = Log>) {
    let logs = Vec::from_iter(logs);
    write_log_dir(dir, &Vec::from_iter(&logs));
}

fn damaged(dir: &Path, count: i64) {
    let written = write_log_dir(dir, &[&Log::of((0..=2 * count).map(single))]).remove(0);
    let mut bytes = fs::read(&written.segments[0]).unwrap();
    for batch in written.batches.iter().skip(1).step_by(2) {
        bytes[(batch.position + batch.size) as usize - 2] ^= 1;
    }
    fs::write(&written.segments[0], bytes).unwrap();
}

/// A commit, for one of its group's ten partitions.
fn commit(offset: i64) -> Message {
    let string = |text: &str| [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat();
    let (group, partition) = (format!("group-{}", offset / 10), offset as i32 % 10);
    let key: [&[u8]; 4] = [
        &[0, 1],
        &string(&group),
        &string("orders"),
        &partition.to_be_bytes(),
    ];
    // Version 3: offset 0, leader epoch 0, no metadata, and the time.
    let value: [&[u8]; 3] = [&[0, 3], &[0; 14], &EPOCH.to_be_bytes()];
    Message::at(offset).key(key.concat()).value(value.concat())
}

/// Writes the log directory, unless an earlier run has.
fn data((name, _, write): Growth, count: i64) -> PathBuf {
    let name = format!("limits/{}-{count}", name.replace(' ', "-"));
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !dir.exists() {
        let draft = dir.with_extension("draft");
        write(&draft, count);
        fs::rename(draft, &dir).unwrap();
    }
    dir
}

fn command(words: &str, dir: &Path, out: &Path) -> Command {
    let (name, rest) = words.split_once(' ').unwrap_or((words, ""));
    let mut command = ours(name, dir, "");
    command.args(rest.split_whitespace().map(|word| match word {
        "DIR" => dir,
        "OUT" => out,
        _ => Path::new(word),
    }));
    command
}

pub fn table() {
    heading(&[
        "What grows",
        "To",
        "Slowest",
        "Steepest, times longer",
        "Largest, MiB",
    ]);
    for growth @ (name, count, _) in GROWTHS {
        let dirs = [count / 10, count].map(|count| data(growth, count));
        let runs = COMMANDS.map(|words| {
            let [(_, less, _), (code, time, memory)] = dirs.each_ref().map(|dir| {
                let scratch = Scratch::empty();
                watched(command(words, dir, &scratch.beside("out")))
            });
            assert!(code < 2, "{words} fails on {name}");
            let factor = if time > LEAST_SECONDS {
                time / less
            } else {
                0.0
            };
            eprintln!(
                "{name}, {words}: {}, {:.1} times, {memory:.0} MiB",
                seconds(time),
                time / less
            );
            (words, [time, factor, memory])
        });
        let worst = |figure: usize, show: fn(f64) -> String| {
            let figures = runs.iter().map(|(words, it)| (words, it[figure]));
            let (words, most) = figures.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            format!("`{words}` {}", show(most))
        };
        row(&[
            name,
            &count.to_string(),
            &worst(0, seconds),
            &worst(1, |factor| format!("{factor:.1}")),
            &worst(2, |memory| at_most(memory, 256.0)),
        ]);
    }
    heading(&[
        "Readers of one mount, each of its own partition",
        "Time",
        "MiB",
    ]);
    for count in [20, 200] {
        let (time, memory) = readers(count);
        row(&[&count.to_string(), &seconds(time), &at_most(memory, 256.0)]);
    }
}

/// Each looks a key up among 50,000, and then reads 2,000 records.
fn readers(count: usize) -> (f64, f64) {
    let partitions = |dir: &Path, count| {
        let mut log = of_records("orders", 50_000, Message::at);
        let partition = |number| {
            log.partition = number as i32;
            log.write(&dir.join(log.folder_name()));
        };
        (0..count).for_each(partition);
    };
    let dir = data(("Readers", 200, partitions), 200);
    let mount = Run::of(ours("mount", &dir, "")).mounted().unwrap();
    let read = |folder: PathBuf| {
        assert_eq!(fs::read(folder.join("@/keys/key-7")).unwrap(), b"value-7");
        for offset in 0..2000 {
            let value = fs::read_to_string(folder.join(offset.to_string()));
            assert_eq!(value.unwrap(), format!("value-{offset}"));
        }
    };
    let (started, mut peak) = (Instant::now(), 0.0);
    thread::scope(|scope| {
        let folders = (0..count).map(|number| mount.join(format!("orders/{number}")));
        let readers = Vec::from_iter(folders.map(|folder| scope.spawn(move || read(folder))));
        while !readers.iter().all(|reader| reader.is_finished()) {
            peak = anonymous_memory(mount.pid()).max(peak);
            thread::sleep(Duration::from_millis(5));
        }
    });
    (started.elapsed().as_secs_f64(), peak)
}
