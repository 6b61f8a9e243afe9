//! `stats`, against what a consumer got and against the writer's own account.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::answers::{consumed, consumed_record};
use crate::support::files::{Scratch, testdata};
use crate::support::run::{Run, run};
use crate::support::writer::{Batch, Codec, EPOCH, Log, Message, Record, seeds};

/// Each key with its partition of 7, from Kafka 4.4.0's `BuiltInPartitioner.partitionForKey` and
/// from librdkafka 2.16.0's `rd_kafka_msg_partitioner_consistent_random`.
const PLACES: [(&str, i32, i32); 7] = [
    ("ann", 0, 5),
    ("bob", 5, 2),
    ("carol", 1, 5),
    ("dave", 0, 5),
    ("Müller", 6, 3),
    ("order-10001", 4, 0),
    ("a-key-of-more-than-sixteen-bytes", 1, 1),
];

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// Holds the figures of a topic or a partition to its records.
#[track_caller]
fn assert_figures(row: &Value, records: &[&Record]) {
    let length = |field: &Option<Vec<u8>>| field.as_ref().map_or(0, Vec::len);
    let headers = |it: &Record| -> usize {
        let each = it
            .headers
            .iter()
            .map(|(name, value)| name.len() + length(value));
        each.sum()
    };
    let size = |it: &Record| length(&it.key) + length(&it.value) + headers(it);
    let sum = |of: &dyn Fn(&Record) -> usize| records.iter().map(|it| of(it)).sum::<usize>();
    let mut by_key = BTreeMap::<_, usize>::new();
    for it in records.iter().filter(|it| it.key.is_some()) {
        *by_key.entry(&it.key).or_default() += length(&it.key) + length(&it.value);
    }
    let name = format!("{}-{}", row["topic"], row["partition"]);
    for (field, expected) in [
        ("records", records.len()),
        ("tombstones", sum(&|it| it.value.is_none().into())),
        ("null_keys", sum(&|it| it.key.is_none().into())),
        ("key_bytes", sum(&|it| length(&it.key))),
        ("value_bytes", sum(&|it| length(&it.value))),
        ("header_bytes", sum(&headers)),
        ("distinct_keys", by_key.len()),
    ] {
        assert_eq!(row[field], expected, "{field} of {name}");
    }

    let mut heaviest = Vec::from_iter(by_key.into_values());
    heaviest.sort_by(|a, b| b.cmp(a));
    let top = rows(&row["top_keys"]).iter().map(|it| it["bytes"].clone());
    assert_eq!(
        Value::from_iter(top),
        json!(heaviest[..heaviest.len().min(5)]),
        "{name}"
    );

    let mut sizes = Vec::from_iter(records.iter().map(|it| size(it)));
    sizes.sort();
    for percent in [50, 90, 99].into_iter().filter(|_| !sizes.is_empty()) {
        let exact = sizes[(sizes.len() * percent).div_ceil(100) - 1] as u64;
        let given = row["record_size"][format!("p{percent}")].as_u64().unwrap();
        let slack = if exact < 2048 { 0 } else { exact / 1000 };
        assert!(
            (exact..=exact + slack).contains(&given),
            "p{percent} of {name}"
        );
    }
    assert_eq!(row["record_size"]["max"], json!(sizes.last()));

    let volume = &row["volume"];
    let mut counted = volume["undated_records"].as_u64().unwrap();
    for bucket in rows(&volume["buckets"]) {
        let start = bucket["start"].as_i64().unwrap();
        let times = start.max(0)..start + volume["interval_ms"].as_i64().unwrap();
        let inside = |it: &Record| usize::from(times.contains(&it.timestamp));
        assert_eq!(bucket["records"], sum(&inside), "{name} at {start}");
        assert_eq!(bucket["bytes"], sum(&|it| inside(it) * size(it)));
        counted += bucket["records"].as_u64().unwrap();
    }
    assert_eq!(counted, records.len() as u64, "the volume of {name}");
}

fn assert_report(report: &Value, records: &[Record]) {
    let all = rows(&report["topics"])
        .iter()
        .chain(rows(&report["partitions"]));
    for row in all.filter(|row| !row["topic"].as_str().unwrap().starts_with("__")) {
        let is_own = |it: &&Record| {
            row["topic"] == it.topic && row.get("partition").is_none_or(|n| n == it.partition)
        };
        assert_figures(row, &Vec::from_iter(records.iter().filter(is_own)));
    }
}

#[test]
fn the_figures_are_those_of_what_a_consumer_got() {
    for (name, partitions) in [("broker", 31), ("legacy", 18)] {
        for isolation in ["read_uncommitted", "read_committed"] {
            let stats = run("stats").arg(testdata(name));
            let report = stats.args(["--isolation", isolation]).report(0);
            assert_eq!(rows(&report["partitions"]).len(), partitions);
            assert_report(&report, &consumed(name, isolation));
        }
    }
}

#[test]
fn a_tier_in_an_archive_is_counted_with_its_broker() {
    for name in ["local", "aiven"] {
        let archive = testdata(&format!("tiers/{name}.tar.gz"));
        let tar = Run::of(Command::new("tar")).arg("-xOf").arg(&archive);
        let answers = tar
            .words("--wildcards *records.jsonl")
            .exits(0)
            .json_lines();
        let records = Vec::from_iter(answers.iter().map(consumed_record));
        let report = run("stats").arg(archive).words("-t ledger").report(0);
        assert_eq!(report["records"], records.len());
        assert_report(&report, &records);
    }
}

#[test]
fn a_window_counts_the_records_with_those_timestamps() {
    for seed in seeds(15) {
        let log = Log::seeded(seed);
        let (dir, mut records) = (Scratch::with_logs(&[&log]), log.records());
        assert_report(&run("stats").arg(&dir).report(0), &records);
        let time = |third: usize| {
            records
                .get(third * records.len() / 3)
                .map_or(0, |it| it.timestamp.max(0))
        };
        let (since, until) = (time(1), time(2));
        records.retain(|it| (since..until).contains(&it.timestamp));
        let window = format!("--since {since} --until {until}");
        assert_report(&run("stats").arg(&dir).words(&window).report(0), &records);
    }
}

#[test]
fn compression_skew_and_producers_come_from_the_batches() {
    let big = |offsets: std::ops::Range<i64>| {
        Batch::new(offsets.map(|at| Message::at(at).key("k").value([b'x'; 999])))
    };
    let (packed, plain) = (big(0..4).codec(Codec::Zstd).producer(7, 0, 0), big(0..3));
    let logs = [(0, &packed), (1, &plain)].map(|(n, it)| Log::new("t", n).with(it.clone()));
    let dir = Scratch::with_logs(&[&logs[0], &logs[1]]);
    let report = run("stats").arg(&dir).report(0);
    let [packed, unpacked, plain] = [packed, big(0..4), plain].map(|it| it.encode().len());
    let hundredths = |a: usize, b: usize| (100.0 * a as f64 / b as f64).round() / 100.0;
    let (first, topic) = (&report["partitions"][0], &report["topics"][0]);
    assert_eq!(first["uncompressed_bytes"], unpacked);
    assert_eq!(first["compression_ratio"], hundredths(unpacked, packed));
    assert_eq!(topic["codecs"], json!({"none": plain, "zstd": packed}));
    assert_eq!(topic["skew"], hundredths(2 * plain, plain + packed));
    let producers = rows(&topic["top_producers"]).iter();
    let producers = producers.map(|it| json!([it["producer_id"], it["bytes"], it["records"]]));
    assert_eq!(
        Value::from_iter(producers),
        json!([[7, 4000, 4], [null, 3000, 3]])
    );
    assert_eq!(first["estimated"], json!(["placement"]));

    let cut = format!("-p 1 --since {}", EPOCH + 1000);
    let part = &run("stats").arg(&dir).words(&cut).report(0)["partitions"][0];
    assert_eq!(part["stored_bytes"], plain * 2 / 3);
    assert_eq!(part["estimated"][0], "stored_bytes");
    let text = run("stats").arg(&dir).words(&cut).exits(0);
    assert!(
        text.text().contains("~2.0 KiB  ████████████████████████\n"),
        "{}",
        text.text()
    );
}

#[test]
fn a_transactional_producer_has_its_name() {
    let stats = run("stats").arg(testdata("broker")).words("-t payments");
    let topic = &stats.report(0)["topics"][0];
    assert_eq!(topic["top_producers"][0]["transactional_id"], "checkout-1");
    // The metadata log gives the number of partitions.
    assert_eq!(topic["placement"]["partition_count"], 2);
    assert_eq!(topic["estimated"], json!([]));
}

#[test]
fn keys_are_held_to_the_partitioners_of_java_and_librdkafka() {
    let placement = |keys: &[(&str, i32)], words: &str| {
        let logs = (0..7).map(|partition| {
            let here = keys.iter().filter(|it| it.1 == partition).zip(0..);
            let batches = here.map(|((key, _), at)| Batch::new([Message::at(at).key(*key)]));
            batches.fold(Log::new("t", partition), Log::with)
        });
        let logs = Vec::from_iter(logs);
        let dir = Scratch::with_logs(&Vec::from_iter(&logs));
        run("stats").arg(&dir).words(words).report(0)["topics"][0]["placement"].take()
    };
    let summary = |it: &Value| {
        json!([
            it["partitioner"],
            it["not_murmur2"],
            it["not_crc32"],
            it["neither"]
        ])
    };
    let java = PLACES.map(|(key, partition, _)| (key, partition));
    let librdkafka = PLACES.map(|(key, _, partition)| (key, partition));
    assert_eq!(summary(&placement(&java, "")), json!(["murmur2", 0, 6, 0]));
    assert_eq!(
        summary(&placement(&librdkafka, "")),
        json!(["crc32", 6, 0, 0])
    );
    assert_eq!(
        placement(&java, "--partition-count 8")["partitioner"],
        "other"
    );

    let mixed = placement(&[&java[..], &[("bob", 2)]].concat(), "");
    assert_eq!(summary(&mixed), json!(["mixed", 1, 6, 0]));
    let bob = json!({"key": "bob", "key_encoding": "utf8", "partition": 2, "offset": 0, "murmur2_partition": 5, "crc32_partition": 2});
    assert_eq!(mixed["examples"], json!([bob]));
    let stray = placement(&[&java[..], &[("bob", 3)]].concat(), "");
    assert_eq!(summary(&stray), json!(["other", 1, 7, 1]));
}

#[test]
fn damage_is_named_and_keys_stay_text() {
    let hostile = Batch::new([Message::at(6).key("\x1b[2J").value([0; 100])]);
    let (dir, written) = Scratch::with_log(&Log::of([Batch::of(0..3), Batch::of(3..6), hostile]));
    written.batch_at(3).corrupt();
    let report = run("stats").arg(&dir).report(1);
    assert_eq!(report["records"], 4);
    assert_eq!(report["coverage"]["lost"][0]["last_offset"], 5);
    let output = run("stats").arg(&dir).exits(1);
    let text = output.says("offsets 3 to 5").text();
    assert!(
        text.contains(r#""\x1b[2J""#) && text.contains("some offsets are missing"),
        "{text}"
    );
}
