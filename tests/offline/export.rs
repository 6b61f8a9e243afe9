//! `export`, read back with the `parquet` crate. `engines.rs` does that with DuckDB and Spark.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use crate::support::{files::*, records::*, run::*, writer::*};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::record::{Field, Row};
use serde_json::Value;

fn export(dir: &Path, out: &Path) -> Run {
    run("export").arg(dir).arg(out)
}

pub fn file_of(out: &Path, topic: &str, partition: i32) -> PathBuf {
    out.join(format!(
        "topic={topic}/partition={partition}/records.parquet"
    ))
}

fn open(path: &Path) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(path).unwrap()).unwrap()
}

pub fn footer(path: &Path) -> Value {
    let file = open(path);
    let entries = file.metadata().file_metadata().key_value_metadata();
    let entry = &entries.unwrap()[0];
    assert_eq!(entry.key, "kafkafs-offline.export");
    entry.value.as_ref().unwrap().parse().unwrap()
}

pub fn rows(path: &Path) -> Vec<Row> {
    open(path).into_iter().map(Result::unwrap).collect()
}

fn column<'a>(row: &'a Row, name: &str) -> &'a Field {
    row.get_column_iter()
        .find(|(column, _)| *column == name)
        .unwrap()
        .1
}

fn bytes(field: &Field) -> Bytes {
    match field {
        Field::Null => None,
        Field::Bytes(bytes) => Some(bytes.data().to_vec()),
        other => panic!("{other:?} is not binary"),
    }
}

fn text(field: &Field) -> Option<&str> {
    match field {
        Field::Null => None,
        Field::Str(text) => Some(text),
        other => panic!("{other:?} is not text"),
    }
}

fn record(topic: &str, partition: i32, row: &Row) -> Record {
    let header = |field: &Field| match field {
        Field::Group(header) => (
            text(column(header, "key")).unwrap().into(),
            bytes(column(header, "value")),
        ),
        other => panic!("{other:?} is not a header"),
    };
    let &Field::Long(offset) = column(row, "offset") else {
        panic!("no offset in {row}")
    };
    Record {
        topic: topic.into(),
        partition,
        offset,
        timestamp: match column(row, "timestamp") {
            Field::Null => -1,
            &Field::TimestampMillis(time) if time != -1 => time,
            other => panic!("{other:?} is not a time"),
        },
        timestamp_type: match column(row, "timestampType") {
            Field::Int(-1) => TimestampType::None,
            Field::Int(0) => TimestampType::Create,
            Field::Int(1) => TimestampType::LogAppend,
            other => panic!("{other:?} is not a timestamp type"),
        },
        key: bytes(column(row, "key")),
        value: bytes(column(row, "value")),
        headers: match column(row, "headers") {
            Field::Null => Vec::new(),
            Field::ListInternal(list) if list.len() > 0 => {
                list.elements().iter().map(header).collect()
            }
            other => panic!("{other:?} are not headers"),
        },
        txn: text(column(row, "txn")).map(|fate| match fate {
            "committed" => Fate::Committed,
            "aborted" => Fate::Aborted,
            "open" => Fate::Open,
            "unknown" => Fate::Unknown,
            other => panic!("{other} is not a fate"),
        }),
    }
}

/// Every record that a query over `out` would see.
pub fn exported(out: &Path) -> Vec<Record> {
    let mut records = Vec::new();
    for path in files_ending(out, ".parquet") {
        let parts: Vec<_> = path
            .strip_prefix(out)
            .unwrap()
            .to_str()
            .unwrap()
            .split(['/', '='])
            .collect();
        let ["topic", topic, "partition", partition, _] = parts[..] else {
            panic!("{path:?}")
        };
        records.extend(
            rows(&path)
                .iter()
                .map(|row| record(topic, partition.parse().unwrap(), row)),
        );
    }
    records.sort_by_key(|record| (record.topic.clone(), record.partition));
    records
}

#[track_caller]
fn assert_holds(out: &Path, logs: &[&Log]) {
    let records: Vec<_> = logs.iter().flat_map(|log| log.records()).collect();
    assert_records(&exported(out), &records, "the export");
}

fn broker(id: i32, logs: &[&Log]) -> Scratch {
    let dir = Scratch::with_logs(logs);
    write_meta_properties(&dir, CLUSTER_ID, id);
    dir
}

/// `orders-N` with a batch for each of `epochs`, of ten records.
fn orders(partition: i32, epochs: &[i32]) -> Log {
    let batches = (0..).step_by(10).zip(epochs);
    batches.fold(Log::new("orders", partition), |log, (offset, &epoch)| {
        log.with(Batch::of(offset..offset + 10).leader_epoch(epoch))
    })
}

/// A metadata log with a `TopicRecord` for `orders`, and a `PartitionRecord` for each leader.
fn metadata(leaders: &[i32]) -> Log {
    const TOPIC_ID: &[u8] = &[7; 16];
    const BROKERS_1_AND_2: &[u8] = &[3, 0, 0, 0, 1, 0, 0, 0, 2];
    let topic = [b"\x01\x02\x00\x07orders", TOPIC_ID, &[0]].concat();
    let partitions = (0_i32..).zip(leaders).map(|(partition, leader)| {
        let (partition, leader) = (&partition.to_be_bytes(), &leader.to_be_bytes());
        let fields: [&[u8]; 8] = [
            &[1, 3, 0],
            partition,
            TOPIC_ID,
            BROKERS_1_AND_2,
            BROKERS_1_AND_2,
            &[1, 1],
            leader,
            &[0; 9],
        ];
        fields.concat()
    });
    let values = (0..).zip([topic].into_iter().chain(partitions));
    let messages = values.map(|(offset, value)| Message::at(offset).no_key().value(value));
    Log::new("__cluster_metadata", 0).with(Batch::new(messages))
}

#[test]
fn any_log_comes_back_as_it_was_written() {
    for seed in seeds(20) {
        let log = Log::seeded(seed);
        let dir = Scratch::with_logs(&[&log]);
        let out = dir.beside("out");
        export(&dir, &out).exits(0);
        assert_records(&exported(&out), &log.records(), &format!("seed {seed}"));
        export(&dir, &out)
            .words("--isolation read_committed")
            .exits(0);
        assert_records(
            &exported(&out),
            &log.committed(),
            &format!("seed {seed}, committed"),
        );
    }
}

#[test]
fn it_chooses_the_records_that_cat_does() {
    let dir = testdata("broker");
    for flags in [
        "",
        "-t orders -p 1 -o 50:70",
        "-t orders -c 250",
        "-t customers --latest",
        "-t customers --key customer-0011",
        "-t __consumer_offsets",
        "-t orders -o -7",
        "-t orders -o s@2026-03-02T09:00:00Z -o e@2026-03-02T12:00:00Z",
        "-t orders --since 2026-03-02T09:00:00Z --until 2026-03-02T12:00:00Z",
        "-t orders --header source=web",
        "-t orders --grep kettle",
        "-t orders --key-hex 6f726465722d3130303031",
        "-t orders --key-base64 b3JkZXItMTAwMDE=",
        "-t payments --isolation read_committed",
    ] {
        let out = Scratch::empty();
        export(&dir, &out).words(flags).exits(0);
        let printed = run("cat").arg(&dir).words(flags).records(0);
        assert!(!printed.is_empty(), "{flags}");
        assert_records(&exported(&out), &printed, flags);
    }
}

#[test]
fn producers_and_leftovers_have_their_columns() {
    let dir = testdata("broker");
    for (topic, flags) in [
        ("payments", ""),
        ("promotions", "--leftovers"),
        ("gift-cards", "--leftovers"),
        ("search-queries", "--leftovers"),
        ("search-queries", "--leftovers -c 70"),
    ] {
        let (out, flags) = (Scratch::empty(), format!("-t {topic} -p 0 {flags}"));
        export(&dir, &out).words(&flags).exits(0);
        let printed = run("cat").arg(&dir).words(&flags).arg("--json").exits(0);
        let (printed, rows) = (printed.json_lines(), rows(&file_of(&out, topic, 0)));
        assert!(!rows.is_empty() && rows.len() == printed.len(), "{flags}");
        let mut names = vec!["offset", "producer_id", "sequence", "leader_epoch"];
        names.extend(
            ["leftover", "topic_id"]
                .iter()
                .filter(|_| topic != "payments"),
        );
        for (row, record) in rows.iter().zip(&printed) {
            for name in &names {
                assert_eq!(column(row, name).to_string(), record[name].to_string());
            }
        }
    }

    let batch = Batch::of(0..2).producer(77, 1, 500).leader_epoch(4);
    let (dir, out) = (Scratch::with_logs(&[&Log::of([batch])]), Scratch::empty());
    export(&dir, &out).exits(0);
    let row = &rows(&file_of(&out, "orders", 0))[1];
    assert_eq!(
        ["producer_id", "sequence", "leader_epoch"].map(|name| column(row, name)),
        [&Field::Long(77), &Field::Int(501), &Field::Int(4)]
    );
}

#[test]
fn a_narrower_file_is_announced() {
    let (dir, out) = (broker(1, &[&orders(0, &[0, 0])]), Scratch::empty());
    let export = |flags| export(&dir, &out).words(flags).exits(0);
    export("-o 0:10").quiet();
    export("-o 10:20").says("by a narrower file: 10 records (offsets 10 to 19) in place of");
    export("-s value=string").quiet();
    let decoded = rows(&file_of(&out, "orders", 0));
    assert_eq!(
        text(column(&decoded[0], "value_decoded")),
        Some("\"value-0\"")
    );
    export("").says("it lacks the columns key_decoded");
    export("").quiet();
    export("--key nobody").says("0 records in place of 20 records");
}

#[test]
fn what_it_does_not_write_unasked_is_explained() {
    let (dir, out) = (testdata("broker"), Scratch::empty());
    let control = export(&dir, &out).arg("--control").exits(2);
    control.says("`cat --json --control`");
    let deleted = names(&dir)
        .into_iter()
        .find(|name| name.ends_with("-delete"));
    export(&dir.join(deleted.unwrap()), &out)
        .exits(2)
        .says("`cat --leftovers`");
    assert!(names(&out).is_empty());
}

#[test]
fn many_partitions_need_few_open_files() {
    let logs: Vec<_> = (0..300).map(|partition| orders(partition, &[0])).collect();
    let logs: Vec<_> = logs.iter().collect();
    let (dir, out) = (broker(1, &logs), Scratch::empty());
    let limited = run_after("ulimit -n 128", "export").arg(&*dir).arg(&*out);
    let summary = limited.exits(0);
    assert!(
        summary
            .text()
            .starts_with("exported 3,000 records of 300 partitions")
    );
    assert_holds(&out, &logs);
    assert!(files_ending(&out, ".partial").is_empty());
}

#[test]
fn partitions_finished_before_a_failure_stay() {
    let (short, long) = (orders(0, &[0]), Log::new("orders", 1).filled(1, 100, 100));
    let (dir, out) = (broker(1, &[&short, &long]), Scratch::empty());
    let full_disk = run_after("trap '' XFSZ && ulimit -f 16", "export");
    full_disk.arg(&*dir).arg(&*out).exits(2).says("partition=1");
    assert_holds(&out, &[&short]);
    assert!(files_ending(&out, ".partial").is_empty());
}

#[test]
fn a_large_partition_has_row_groups_that_know_their_offsets() {
    let message = |offset: i64| Message::at(offset).value(offset.to_be_bytes().repeat(16 << 10));
    let log = Log::of((0..600).map(|offset| Batch::new([message(offset)]).codec(Codec::Lz4)));
    let dir = Scratch::with_logs(&[&log]);
    let out = dir.beside("out");
    export(&dir, &out).exits(0);
    assert_holds(&out, &[&log]);
    let (file, mut next) = (open(&file_of(&out, "orders", 0)), 0);
    assert_eq!(file.num_row_groups(), 2);
    for group in file.metadata().row_groups() {
        let Some(Statistics::Int64(offsets)) = group.column(2).statistics() else {
            panic!("none")
        };
        assert_eq!(offsets.min_opt(), Some(&next));
        next += group.num_rows();
        assert_eq!(offsets.max_opt(), Some(&(next - 1)));
    }
}

#[test]
fn the_footer_says_where_the_records_are_from() {
    let log = orders(3, &[0, 4]);
    let dir = broker(2, &[&log]);
    let out = dir.beside("out");
    let said = export(&dir, &out).exits(0);
    assert!(
        said.quiet()
            .text()
            .starts_with("exported 20 records of 1 partition to ")
    );
    let mut footer = footer(&file_of(&out, "orders", 3));
    assert!(footer["query"].take().is_string());
    let expected = serde_json::json!({
        "format_version": 1, "cluster_id": CLUSTER_ID, "topic": "orders", "topic_id": log.topic_id,
        "partition": 3, "broker": 2, "leader_epochs": [[0, 0], [4, 10]], "local_start_offset": 0,
        "log_end_offset": 20, "query": null, "complete": true,
    });
    assert_eq!(footer, expected);
}

#[test]
fn a_time_that_would_fail_a_query_is_null() {
    let in_nanoseconds = Message::at(0).time(EPOCH * 1_000_000);
    let dir = Scratch::with_logs(&[&Log::of([Batch::new([in_nanoseconds])])]);
    let out = dir.beside("out");
    export(&dir, &out)
        .exits(0)
        .says("null timestamp for 1 record");
    assert_eq!(exported(&out)[0].timestamp, -1);
}

#[test]
fn decoding_adds_columns_and_keeps_secrets() {
    let values: [&[u8]; 3] = [b"{ \"n\": 1 }", b"text", b"\0\0\0\0\x07x"];
    let messages = (0..)
        .zip(values)
        .map(|(offset, value)| Message::at(offset).key("5").value(value));
    let log = Log::of([Batch::new(messages)]);
    let dir = Scratch::with_logs(&[&log]);
    let out = dir.beside("out");
    export(&dir, &out).arg("--decode").exits(0);
    assert_holds(&out, &[&log]);
    let decoded = rows(&file_of(&out, "orders", 0));
    let texts = |name| {
        decoded
            .iter()
            .map(|row| text(column(row, name)))
            .collect::<Vec<_>>()
    };
    assert_eq!(texts("key_decoded"), [Some("5"); 3]);
    assert_eq!(texts("value_decoded"), [Some(r#"{"n":1}"#), None, None]);
    assert_eq!(column(&decoded[2], "value_schema_id"), &Field::Int(7));
    assert!(texts("value_decode_error")[2].unwrap().contains("schema 7"));

    let out = dir.beside("metadata");
    let holds_password = |flags| {
        export(&testdata("broker"), &out)
            .words("-t __cluster_metadata --decode")
            .words(flags)
            .exits(0);
        let values = exported(&out)
            .into_iter()
            .map(|record| record.content().escape_ascii().to_string());
        let decoded = rows(&file_of(&out, "__cluster_metadata", 0))
            .into_iter()
            .map(|row| row.to_string());
        values
            .chain(decoded)
            .any(|text| text.contains("made-up-key-password"))
    };
    assert!(holds_password("--show-secrets"));
    assert!(!holds_password(""));
}

#[test]
fn damage_is_named_and_the_rest_is_exported() {
    let log = orders(0, &[0, 0, 0]);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(10).corrupt();
    let out = dir.beside("out");
    export(&dir, &out).exits(1).says("offsets 10 to 19");
    assert_eq!(
        offsets(&exported(&out)),
        (0..10).chain(20..30).collect::<Vec<_>>()
    );

    export(&broker(2, &[&log]), &out)
        .exits(1)
        .says("could not read all of its log");
    export(&broker(2, &[&log, &metadata(&[2])]), &out)
        .arg("--leaders-only")
        .exits(0);
    assert_holds(&out, &[&log]);
}

#[test]
fn the_output_is_private_and_the_source_unchanged() {
    let dir = Scratch::with_logs(&[&orders(0, &[0])]);
    let (before, out) = (fingerprint(&dir), dir.beside("out"));
    run_after("umask 0", "export")
        .arg(&*dir)
        .arg(out.join("deeper"))
        .exits(0);
    assert_eq!(fingerprint(&dir), before);
    for path in tree(&out).into_iter().chain([out]) {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
}

#[test]
fn it_never_writes_into_kafkas_data() {
    let log = orders(0, &[0]);
    let (dir, other) = (broker(1, &[&log]), broker(2, &[&log]));
    let before = [fingerprint(&dir), fingerprint(&other)];
    export(&dir, &dir.join("out")).exits(2);
    export(&dir, dir.parent().unwrap()).exits(2);
    export(&dir, &other)
        .exits(2)
        .says("is the last argument missing?");
    let out = Scratch::empty();
    symlink(&*dir, out.join("topic=orders")).unwrap();
    export(&dir, &out).exits(2).says("is a link");
    assert_eq!([fingerprint(&dir), fingerprint(&other)], before);
}

#[test]
fn a_rerun_replaces_its_own_files_only() {
    let (first, second, longer) = (orders(0, &[0]), orders(1, &[0]), orders(0, &[0, 0]));
    let out = Scratch::empty();
    export(&broker(1, &[&first]), &out).exits(0);
    export(&broker(2, &[&second]), &out).exits(0);
    let notes = out.join("topic=orders/partition=0/notes.txt");
    fs::write(&notes, "mine").unwrap();
    let before = fingerprint(&out.join("topic=orders/partition=1"));

    let grown = broker(1, &[&longer]);
    export(&grown, &out).exits(0);
    assert_holds(&out, &[&longer, &second]);
    export(&grown, &out).words("--key nobody").exits(0);
    assert_holds(&out, &[&second]);
    assert_eq!(fingerprint(&out.join("topic=orders/partition=1")), before);
    assert_eq!(fs::read(notes).unwrap(), b"mine");
}

#[test]
fn a_file_from_elsewhere_is_never_replaced() {
    let log = orders(0, &[0]);
    let out = Scratch::empty();
    let file = file_of(&out, "orders", 0);
    let refuses = |dir: &Path, why| {
        let before = fs::read(&file).unwrap();
        export(dir, &out).exits(1).says(why);
        assert_eq!(fs::read(&file).unwrap(), before);
    };
    let dir = broker(1, &[&log]);
    export(&dir, &out).exits(0);

    let topic_id = "AAAAAAAAAAAAAAAAAAAAAg".into();
    refuses(
        &broker(
            1,
            &[&Log {
                topic_id,
                ..log.clone()
            }],
        ),
        "another topic of that name",
    );
    let stranger = broker(1, &[&log]);
    write_meta_properties(&stranger, "AAAAAAAAAAAAAAAAAAAAAg", 1);
    refuses(&stranger, "another cluster");
    let version = b"\"format_version\":";
    let at = memchr::memmem::find(&fs::read(&file).unwrap(), version).unwrap();
    patch(&file, (at + version.len()) as u64, b"2");
    refuses(&dir, "a later release");
    fs::write(&file, "mine").unwrap();
    refuses(&dir, "not written by `export`");
}

#[test]
fn a_run_that_is_cut_short_leaves_the_old_file() {
    let (short, long) = (orders(0, &[0]), Log::new("orders", 0).filled(1, 100, 100));
    let (out, dir) = (Scratch::empty(), broker(1, &[&long]));
    let folder = out.join("topic=orders/partition=0");
    export(&broker(1, &[&short]), &out).exits(0);

    let full_disk = run_after("trap '' XFSZ && ulimit -f 16", "export");
    full_disk
        .arg(&*dir)
        .arg(&*out)
        .exits(2)
        .says("records.parquet: File too large");
    assert_eq!(names(&folder), ["records.parquet"]);
    let mut killed = run_after("ulimit -c 0 && ulimit -f 16", "export")
        .arg(&*dir)
        .arg(&*out);
    assert_eq!(
        killed.command.output().unwrap().status.signal(),
        Some(libc::SIGXFSZ)
    );
    assert_eq!(names(&folder).len(), 2);
    assert_holds(&out, &[&short]);

    export(&dir, &out).exits(0);
    assert_eq!(names(&folder), ["records.parquet"]);
    assert_holds(&out, &[&long]);
}

#[test]
fn a_replica_is_not_exported_twice() {
    let (behind, ahead) = (orders(0, &[0]), orders(0, &[0, 1]));
    let out = Scratch::empty();
    export(&broker(1, &[&ahead]), &out).exits(0);
    let before = fingerprint(&out);
    export(&broker(2, &[&ahead]), &out)
        .exits(0)
        .says("other brokers have exported");
    export(&broker(3, &[&behind]), &out).exits(0);
    export(&broker(3, &[&behind]), &out)
        .arg("--decode")
        .exits(1)
        .says("with other flags");
    export(&broker(4, &[&orders(0, &[0, 1, 1])]), &out)
        .exits(1)
        .says("ends at offset 20, not 30");
    assert_eq!(fingerprint(&out), before);
}

#[test]
fn older_records_that_are_left_out_are_mentioned() {
    let log = orders(0, &[0, 0]);
    let trimmed = Log {
        checkpointed_start: Some(10),
        ..log.clone()
    };
    let out = Scratch::empty();
    export(&broker(1, &[&trimmed]), &out).exits(0);
    export(&broker(2, &[&log]), &out)
        .exits(0)
        .says("this disk has older records");
}

#[test]
fn brokers_that_export_at_once_leave_one_copy() {
    let logs: Vec<_> = (0..30)
        .map(|partition| orders(partition, &[0, 0]))
        .collect();
    let logs: Vec<_> = logs.iter().collect();
    let (out, dirs) = (Scratch::empty(), [1, 2, 3].map(|id| broker(id, &logs)));
    let summaries = std::thread::scope(|scope| {
        let runs = dirs
            .each_ref()
            .map(|dir| scope.spawn(|| export(dir, &out).exits(0)));
        runs.map(|run| run.join().unwrap())
    });
    let records = |said: &Output| {
        said.text()
            .split(' ')
            .nth(1)
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    assert_eq!(summaries.iter().map(records).sum::<u32>(), 600);
    assert_holds(&out, &logs);
    assert!(files_ending(&out, ".partial").is_empty());
}

#[test]
fn each_leader_exports_its_own_partitions() {
    let logs = [0, 1, 2].map(|partition| orders(partition, &[0]));
    let [led_by_1, led_by_2, leaderless] = logs.each_ref();
    let disk = |id| {
        broker(
            id,
            &[led_by_1, led_by_2, leaderless, &metadata(&[1, 2, -1])],
        )
    };
    let out = Scratch::empty();
    export(&disk(1), &out)
        .arg("--leaders-only")
        .exits(0)
        .says("1 partition to broker 2");
    assert_holds(&out, &[led_by_1, leaderless]);
    export(&disk(2), &out).arg("--leaders-only").exits(0);
    assert_holds(&out, &logs.each_ref());

    export(&broker(1, &[led_by_1]), &out)
        .arg("--leaders-only")
        .exits(2)
        .says("metadata log");
}

#[test]
fn in_a_stopped_cluster_the_last_leader_counts() {
    let dir = Scratch::copy_of(testdata("broker"));
    let out = dir.beside("out");
    let properties = dir.join("meta.properties");
    let as_broker_2 = fs::read_to_string(&properties)
        .unwrap()
        .replace("node.id=1", "node.id=2");
    fs::write(properties, as_broker_2).unwrap();
    let flags = "-t orders --leaders-only";
    export(&dir, &out)
        .words(flags)
        .exits(0)
        .says("3 partitions to broker 1");
    assert_eq!(exported(&out), []);
    export(&testdata("broker"), &out).words(flags).exits(0);
    assert_eq!(exported(&out).len(), 600);
}

#[test]
fn a_new_leader_takes_the_file_over_in_any_order() {
    let (before, after) = (orders(0, &[0]), orders(0, &[0, 1]));
    let old = broker(1, &[&before, &metadata(&[1])]);
    let new = broker(2, &[&after, &metadata(&[2])]);
    let demoted = broker(1, &[&after, &metadata(&[2])]);
    for order in [
        [&old, &new, &old],
        [&new, &old, &demoted],
        [&old, &demoted, &new],
    ] {
        let out = Scratch::empty();
        for dir in order {
            export(dir, &out).arg("--leaders-only").exits(0);
        }
        assert_holds(&out, &[&after]);
    }
}

#[test]
fn a_fork_is_reported_and_nothing_is_overwritten() {
    for epochs in [
        [&[0, 0][..], &[0, 1, 1]],
        [&[0, 0, 0], &[0, 1]],
        [&[0, 1], &[0, 0, 2]],
    ] {
        for [first, second] in
            [epochs, [epochs[1], epochs[0]]].map(|pair| pair.map(|e| orders(0, e)))
        {
            let out = Scratch::empty();
            export(&broker(1, &[&first]), &out).exits(0);
            let leader = broker(2, &[&second, &metadata(&[2])]);
            export(&leader, &out)
                .arg("--leaders-only")
                .exits(1)
                .says("forks from this one at offset 10");
            assert_holds(&out, &[&first]);
        }
    }
}
