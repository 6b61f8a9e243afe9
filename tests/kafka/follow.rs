//! `--follow` beside a real broker that appends, rolls, compacts, deletes and creates.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::{fs, thread};

use crate::oracle::{self, Broker, Isolation, Message, Setup};
use crate::support::files::{Scratch, names};
use crate::support::mount::Mount;
use crate::support::run::{run, wait_until};

const SMALL_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "4096");
const BATCHES: usize = 300;
const END: &[u8] = b"end";

type Values = BTreeMap<i64, Vec<u8>>;

fn start(dir: &Scratch) -> Broker {
    let quick = [
        ("log.segment.delete.delay.ms", "200"),
        ("log.retention.check.interval.ms", "200"),
    ];
    Setup::fresh(&[dir]).with(&quick).start()
}

/// One key is the batch's own, so that a cleaning leaves something of every batch.
fn batch(number: usize) -> Vec<Message> {
    let keys = [
        format!("once-{number}"),
        format!("often-{}", number % 7),
        "always".to_owned(),
    ];
    let message = |key: String| Message::new(&*key, format!("{key} in batch {number:040}"));
    keys.into_iter().map(message).collect()
}

/// Sends one batch, and returns each value under the offset that the broker gave it.
fn send(producer: &oracle::Producer, topic: &str, messages: Vec<Message>) -> Values {
    let offsets = producer.send(topic, 0, &messages);
    offsets
        .into_iter()
        .zip(messages.into_iter().map(|m| m.value.unwrap()))
        .collect()
}

fn absent_or<T>(result: std::io::Result<T>) -> Option<T> {
    result
        .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::NotFound, "{error}"))
        .ok()
}

/// The loop of the Go tool kafkafs: open the next offset, read, remove.
fn consume_in_order(partition: &Path) -> Values {
    let mut got = Values::new();
    while got.values().next_back().is_none_or(|value| value != END) {
        let offset = got.len() as i64;
        let path = partition.join(offset.to_string());
        wait_until("the next record appears", || {
            absent_or(fs::read(&path))
                .map(|value| got.insert(offset, value))
                .is_some()
        });
        fs::remove_file(path).unwrap();
    }
    got
}

/// The same over gaps.
fn consume_by_next(partition: &Path) -> Values {
    let (mut got, mut next) = (Values::new(), 0);
    while got.values().next_back().is_none_or(|value| value != END) {
        wait_until("the next record appears", || {
            let Some(link) = absent_or(fs::read_link(partition.join(format!("@/next/{next}"))))
            else {
                return false;
            };
            let offset: i64 = link.file_name().unwrap().to_str().unwrap().parse().unwrap();
            // The cleaner may take the record between the two calls.
            got.extend(
                absent_or(fs::read(partition.join(offset.to_string()))).map(|v| (offset, v)),
            );
            next = offset + 1;
            true
        });
    }
    got
}

fn consumed(kafka: &Broker, topic: &str) -> Values {
    let records = kafka
        .consume(topic, 0, Isolation::ReadCommitted)
        .into_iter();
    records.map(|r| (r.offset, r.value.unwrap())).collect()
}

#[track_caller]
fn assert_no_damage(mount: Mount) {
    let said = mount.stop();
    assert!(!said.contains("warning"), "{said}");
}

#[test]
#[ignore = "needs Java and Maven"]
fn consumers_miss_nothing_while_a_broker_rolls_and_compacts() {
    let dir = Scratch::empty();
    let kafka = start(&dir);
    let flags = "--follow --list ends --isolation read_committed";
    let Some(mount) = run("mount").words(flags).arg(&dir).mounted() else {
        return;
    };
    let root: &Path = &mount;
    let compacted = [
        SMALL_SEGMENTS,
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0.01"),
    ];
    thread::scope(|scope| {
        // These start before their topics exist.
        let plain = scope.spawn(|| consume_in_order(&root.join("plain/0")));
        let table = scope.spawn(|| consume_by_next(&root.join("table/0")));
        let ledger = scope.spawn(|| consume_by_next(&root.join("ledger/0")));
        kafka.create_topic("plain", 1, &[SMALL_SEGMENTS]);
        kafka.create_topic("table", 1, &compacted);
        kafka.create_topic("ledger", 1, &compacted);
        let producer = kafka.producer(&[("compression.type", "lz4")]);
        let transactional = kafka.producer(&[("transactional.id", "ledger")]);
        let (mut to_table, mut to_ledger) = (Values::new(), Values::new());
        for number in 0..BATCHES {
            send(&producer, "plain", batch(number));
            to_table.extend(send(&producer, "table", batch(number)));
            transactional.begin();
            let sent = send(&transactional, "ledger", batch(number));
            match number % 3 {
                0 => transactional.abort(),
                _ => {
                    transactional.commit();
                    to_ledger.extend(sent);
                }
            }
        }
        for topic in ["table", "ledger"] {
            kafka.await_cleaner(topic, 0, BATCHES as i64);
        }
        let end = || vec![Message::new(END, END)];
        send(&producer, "plain", end());
        to_table.extend(send(&producer, "table", end()));
        to_ledger.extend(send(&producer, "ledger", end()));

        assert_eq!(plain.join().unwrap(), consumed(&kafka, "plain"));
        assert_eq!(
            names(&root.join("plain/0")),
            ["0".to_owned(), (3 * BATCHES).to_string()]
        );
        for (topic, consumer, sent) in [("table", table, to_table), ("ledger", ledger, to_ledger)] {
            let (got, survivors) = (consumer.join().unwrap(), consumed(&kafka, topic));
            assert!(survivors.len() < sent.len(), "{topic} was not compacted");
            for (offset, value) in &got {
                assert_eq!(sent.get(offset), Some(value), "{topic}: wrong at {offset}");
            }
            for offset in survivors.keys() {
                assert!(got.contains_key(offset), "{topic}: skipped {offset}");
            }
        }
    });
    assert_no_damage(mount);
}

#[test]
#[ignore = "needs Java and Maven"]
fn what_a_broker_deletes_leaves_the_tree_and_the_maps() {
    let dir = Scratch::empty();
    let kafka = start(&dir);
    let Some(mount) = run("mount").arg("--follow").arg(&dir).mounted() else {
        return;
    };
    let (here, producer) = (mount.join("events/0"), kafka.producer(&[]));
    kafka.create_topic("events", 1, &[SMALL_SEGMENTS, ("retention.bytes", "16384")]);
    let mut sent = Values::new();
    for number in 0..BATCHES {
        sent.extend(send(&producer, "events", batch(number)));
        let listing = absent_or(fs::read_dir(&here)).filter(|_| number % 10 == 0);
        for entry in listing.into_iter().flatten().map(Result::unwrap) {
            let offset: i64 = entry.file_name().to_str().unwrap().parse().unwrap();
            assert!(absent_or(fs::read(entry.path())).is_none_or(|value| value == sent[&offset]));
        }
    }
    wait_until("the mount agrees with the broker", || {
        let ends = kafka.offsets("events", 0);
        let offsets = (ends.log_start_offset..ends.log_end_offset).map(|o| o.to_string());
        ends.log_start_offset > 0 && here.exists() && names(&here).into_iter().eq(offsets)
    });

    kafka.delete_topic("events");
    let maps = format!("/proc/{}/maps", mount.pid());
    wait_until("the topic and its maps are gone", || {
        !here.exists() && !fs::read_to_string(&maps).unwrap().contains("events-0")
    });
    kafka.create_topic("events", 1, &[]);
    send(
        &kafka.producer(&[]),
        "events",
        vec![Message::keyless("anew")],
    );
    wait_until("the new topic appears", || {
        absent_or(fs::read(here.join("0"))).is_some()
    });
    assert_eq!(
        (names(&here), fs::read(here.join("0")).unwrap()),
        (vec!["0".into()], b"anew".into())
    );
    let said = mount.stop();
    let warnings = Vec::from_iter(said.lines().filter(|line| line.contains("warning")));
    assert!(
        matches!(warnings[..], [only] if only.contains("created again")),
        "{said}"
    );
}
