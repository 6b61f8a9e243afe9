//! What `verify` says that a broker would do. `tests/kafka/trial` and `tests/kafka/recovery.rs`
//! hold the same kinds of fault against Kafka itself.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::files::{Scratch, files_ending, patch, remove_batches, set_len, testdata};
use crate::support::run::run;
use crate::support::writer::*;

const METADATA: &str = "__cluster_metadata-0";
const SNAPSHOT: &str = "__cluster_metadata-0/00000000000000000099-0000000002.checkpoint";

/// Three segments of six batches of five records, written just now: offsets 0 to 89.
fn orders() -> Log {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let mut log = Log::new("orders", 0).filled(3, 6, 5);
    log.index_interval = 100;
    for batch in log.segments.iter_mut().flat_map(|it| &mut it.batches) {
        batch.log_append_time = Some(now + batch.base_offset);
    }
    log
}

fn broker() -> Scratch {
    Scratch::copy_of(testdata("broker"))
}

fn verify(dir: &Path, flags: &str) -> Value {
    run("verify")
        .arg(dir)
        .words(flags)
        .arg("--json")
        .output()
        .json()
}

/// The severity, action and cost of the first finding with this code.
#[track_caller]
fn foretold(report: &Value, code: &str) -> Value {
    let found = finding(report, code);
    json!([
        found["severity"],
        found["broker"]["action"],
        found["broker"]["records_destroyed"]
    ])
}

#[track_caller]
fn finding<'a>(report: &'a Value, code: &str) -> &'a Value {
    let found = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {report:#}"))
}

fn refusal() -> Value {
    json!(["error", "refuses_to_start", null])
}

fn edit(file: &Path, change: impl FnOnce(String) -> String) {
    fs::write(file, change(fs::read_to_string(file).unwrap())).unwrap();
}

#[test]
fn only_a_whole_healthy_directory_is_said_to_start() {
    let action = |dir: &Path, flags| verify(dir, flags)["forecasts"][0]["action"].clone();
    let whole = &verify(&testdata("broker"), "--config log.retention.ms=-1")["forecasts"];
    let want = json!([{
        "node_id": 1, "log_dirs": [testdata("broker")], "mode": "kraft", "kafka_version": "4.4.0",
        "action": "starts", "records_destroyed": 0, "records_expired": whole[0]["records_expired"], "unknowns": [],
    }]);
    assert_eq!(*whole, want);
    for flags in ["--quick", "-t orders"] {
        assert_eq!(action(&testdata("broker"), flags), "unknown", "{flags}");
    }
    assert_eq!(action(&testdata("broker/orders-0"), ""), "unknown");
    let dir = broker();
    fs::remove_dir_all(dir.join("orders-1")).unwrap();
    assert_eq!(action(&dir, ""), "unknown");
}

#[test]
fn retention_is_foretold_only_if_the_broker_starts() {
    let (dir, _) = Scratch::with_log(&Log::new("orders", 0).filled(3, 6, 5));
    let said = run("verify").arg(&dir).exits(0);
    let (_, rest) = said.text().split_once("is not known").unwrap();
    assert!(rest.contains("\nIf it starts, its first retention check would delete 90 records"));
}

#[test]
fn old_records_expire_without_being_a_finding() {
    let (dir, _) = Scratch::with_log(&Log::new("orders", 0).filled(3, 6, 5));
    let gone = |flags| {
        let forecast = &verify(&dir, flags)["forecasts"][0];
        json!([forecast["records_expired"], forecast["records_destroyed"]])
    };
    assert_eq!(gone(""), json!([90, 0]));
    assert_eq!(gone("--config log.retention.ms=-1"), json!([0, 0]));
    assert_eq!(
        gone("--config log.retention.ms=-1 --config log.retention.bytes=1"),
        json!([60, 0])
    );
}

#[test]
fn after_a_clean_stop_the_end_is_found_from_the_last_index_entry() {
    type Harm<'a> = &'a dyn Fn(&Placed, &Path, u64);
    let cases: [(&str, Harm, Value); 3] = [
        (
            "truncated-segment",
            &|last, _, _| set_len(&last.path, last.position + 30),
            json!(["error", "truncates", 25]),
        ),
        (
            "bad-length",
            &|last, _, _| last.patch(8, &[0, 16, 0, 0]),
            json!(["error", "truncates", 25]),
        ),
        (
            "bad-index",
            &|_, index, at| patch(index, at, &100_000_u32.to_be_bytes()),
            json!(["error", "truncates", 30]),
        ),
    ];
    for (code, harm, want) in cases {
        let (dir, written) = Scratch::with_log(&orders());
        let index = written.segments[2].with_extension("index");
        harm(
            written.batch_at(89),
            &index,
            index.metadata().unwrap().len() - 4,
        );
        assert_eq!(foretold(&verify(&dir, ""), code), want, "{code}");
    }
    // Here Kafka takes the base offset's low half, which is all zeros but the last byte, for a length.
    let (dir, written) = Scratch::with_log(&orders());
    let index = written.segments[2].with_extension("index");
    let inside = written.batch_at(89).position as u32 - 8;
    patch(
        &index,
        index.metadata().unwrap().len() - 4,
        &inside.to_be_bytes(),
    );
    assert_eq!(foretold(&verify(&dir, ""), "bad-index"), refusal());
}

#[test]
fn text_files_are_read_forgivingly_and_forecast_strictly() {
    type Edit = fn(String) -> String;
    let cases: [(&str, &str, Edit); 8] = [
        ("bad-checkpoint", "replication-offset-checkpoint", |it| {
            it + "\n"
        }),
        ("bad-checkpoint", "cleaner-offset-checkpoint", |it| {
            it.replacen('\n', " \n", 1)
        }),
        ("bad-checkpoint", "orders-0/leader-epoch-checkpoint", |it| {
            it + "\n"
        }),
        ("bad-checkpoint", "orders-0/leader-epoch-checkpoint", |it| {
            format!("\u{feff}{it}")
        }),
        (
            "bad-partition-metadata",
            "orders-0/partition.metadata",
            |it| it + " \n",
        ),
        (
            "bad-partition-metadata",
            "orders-0/partition.metadata",
            |it| it.replace(": ", ":"),
        ),
        ("bad-meta-properties", "meta.properties", |it| {
            it.replace("node.id=1", "node.id=1 ")
        }),
        (
            "bad-quorum-state",
            "__cluster_metadata-0/quorum-state",
            |it| format!("\n{it}"),
        ),
    ];
    for (code, file, change) in cases {
        let dir = broker();
        edit(&dir.join(file), change);
        assert_eq!(foretold(&verify(&dir, ""), code), refusal(), "{file}");
        assert_eq!(
            run("cat")
                .arg(&dir)
                .words("-t orders -p 0")
                .records(0)
                .len(),
            240
        );
    }
    let dir = broker();
    for file in [
        "meta.properties",
        "replication-offset-checkpoint",
        "orders-0/partition.metadata",
    ] {
        edit(&dir.join(file), |it| it.replace('\n', "\r\n"));
    }
    edit(&dir.join("orders-1/leader-epoch-checkpoint"), |it| {
        it.trim_end().to_owned() + " \n"
    });
    edit(&dir.join("orders-2/partition.metadata"), |it| it + "\n\n");
    run("verify").arg(&dir).arg("--strict").exits(0);
}

#[test]
fn a_bad_number_in_the_recovery_points_is_survived_at_a_price() {
    let (dir, written) = Scratch::with_log(&orders());
    written.batch_at(10).corrupt();
    fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap();
    fs::write(
        dir.join("recovery-point-offset-checkpoint"),
        "0\n1\norders 0 9o\n",
    )
    .unwrap();
    let report = verify(&dir, "");
    assert_eq!(
        foretold(&report, "bad-checkpoint"),
        json!(["warning", "starts", null])
    );
    assert_eq!(
        foretold(&report, "bad-crc"),
        json!(["error", "truncates", 75])
    );
    let remedy = finding(&report, "bad-checkpoint")["remedy"]
        .as_str()
        .unwrap();
    assert!(
        remedy.starts_with("Mend the line") && remedy.contains("every partition"),
        "{remedy}"
    );
}

#[test]
fn a_leftover_can_stop_a_broker() {
    for (suffix, file, content, code) in [
        (
            "stray",
            "leader-epoch-checkpoint",
            &[0; 8][..],
            "bad-checkpoint",
        ),
        (
            "delete",
            "partition.metadata",
            &[],
            "bad-partition-metadata",
        ),
        (
            "future",
            "00000000000000000000.txnindex",
            &[9; 34],
            "unloadable-segment",
        ),
    ] {
        let (dir, _) = Scratch::with_log(&orders());
        let folder = dir.join(format!("other-0.{}-{suffix}", "7".repeat(32)));
        orders().write(&folder);
        fs::write(folder.join(file), content).unwrap();
        assert_eq!(foretold(&verify(&dir, ""), code), refusal(), "{suffix}");
    }
}

#[test]
fn a_segment_is_dated_by_the_last_slot_of_its_time_index() {
    let harmed = |segment: usize, harm: &dyn Fn(&Path, u64), flags| {
        let (dir, written) = Scratch::with_log(&orders());
        let index = written.segments[segment].with_extension("timeindex");
        harm(&index, index.metadata().unwrap().len());
        verify(&dir, flags)
    };
    let pad = |index: &Path, size| set_len(index, size + 1200);
    let zero = |index: &Path, size| patch(index, 0, &vec![0; size as usize]);
    let code = "untrimmed-index";
    assert_eq!(
        foretold(&harmed(0, &pad, ""), code),
        json!(["error", "truncates", 30])
    );
    assert_eq!(
        foretold(&harmed(0, &zero, ""), code),
        json!(["error", "truncates", 30])
    );
    assert_eq!(
        foretold(&harmed(1, &pad, ""), code),
        json!(["error", "starts", null])
    );
    assert_eq!(
        foretold(&harmed(0, &pad, "--config retention.ms=-1"), code),
        json!(["error", "starts", null])
    );
    let undated = json!(["warning", "starts", null]);
    assert_eq!(
        foretold(
            &harmed(0, &|index, _| set_len(index, 0), ""),
            "missing-index"
        ),
        undated
    );
    assert_eq!(
        foretold(
            &harmed(0, &|index, _| fs::remove_file(index).unwrap(), ""),
            "missing-index"
        ),
        undated
    );
}

#[test]
fn producer_state_is_rebuilt_from_batches_whose_crc_is_not_checked() {
    let zeroed = |removes_snapshots: bool| {
        let dir = broker();
        patch(&dir.join("orders-0/00000000000000000117.log"), 0, &[0; 40]);
        let snapshots = files_ending(&dir.join("orders-0"), ".snapshot");
        for snapshot in snapshots[1..].iter().filter(|_| removes_snapshots) {
            fs::remove_file(snapshot).unwrap();
        }
        foretold(&verify(&dir, ""), "hole")
    };
    assert_eq!(zeroed(false), json!(["error", "starts", null]));
    assert_eq!(zeroed(true), refusal());
}

#[test]
fn a_disk_is_held_against_the_settings_and_the_other_disks() {
    let dir = broker();
    assert_eq!(
        foretold(&verify(&dir, "--config node.id=1001"), "node-id-mismatch"),
        refusal()
    );
    run("verify")
        .arg(&dir)
        .words("--config node.id=1 --strict")
        .exits(0);

    let second = dir.beside("second");
    fs::create_dir(&second).unwrap();
    fs::copy(dir.join("meta.properties"), second.join("meta.properties")).unwrap();
    fs::rename(dir.join("orders-1"), second.join("orders-1")).unwrap();
    let report = run("verify").arg(&dir).arg(&second).report(1);
    assert_eq!(foretold(&report, "bad-meta-properties"), refusal());

    let dir = broker();
    edit(&dir.join("meta.properties"), |it| {
        it.replace("directory.id=f", "directory.id=g")
    });
    assert_eq!(
        foretold(&verify(&dir, ""), "bad-meta-properties"),
        refusal()
    );
}

#[test]
fn a_zookeeper_broker_takes_no_notice_of_a_stale_metadata_log() {
    let dir = broker();
    fs::write(dir.join("meta.properties"), "version=0\nbroker.id=1\n").unwrap();
    orders().write(&dir.join("later-0"));
    fs::write(dir.join(METADATA).join("quorum-state"), "").unwrap();
    let report = run("verify").arg(&dir).arg("--strict").report(0);
    let forecast = &report["forecasts"][0];
    assert_eq!(
        json!([forecast["mode"], forecast["action"]]),
        json!(["zookeeper", "unknown"])
    );
}

#[test]
fn lost_metadata_is_named_before_and_after_a_start() {
    let dir = broker();
    fs::remove_dir_all(dir.join(METADATA)).unwrap();
    let code = "missing-metadata-log";
    assert_eq!(
        foretold(&verify(&dir, ""), code),
        json!(["warning", "unknown", null])
    );
    let alone = verify(&dir, "--config controller.quorum.voters=1@localhost:9093");
    assert_eq!(
        foretold(&alone, code),
        json!(["warning", "sets_aside", null])
    );

    let dir = broker();
    for name in ["orders-0", "__consumer_offsets-0", "__consumer_offsets-1"] {
        fs::rename(
            dir.join(name),
            dir.join(format!("{name}.{}-stray", "7".repeat(32))),
        )
        .unwrap();
    }
    assert_eq!(finding(&verify(&dir, ""), "stray-replica")["count"], 3);
    run("groups")
        .arg(&dir)
        .output()
        .says("set aside 2 partitions");
}

#[test]
fn data_that_is_newer_than_the_metadata_is_an_error() {
    let dir = broker();
    let mut log =
        Log::of([0..2, 2..4].map(|it| Batch::of(it).leader_epoch(40).producer(5000, 0, 0)));
    let metadata = fs::read_to_string(dir.join("webhooks-0/partition.metadata")).unwrap();
    log.topic_id = metadata.rsplit(' ').next().unwrap().to_owned();
    fs::remove_dir_all(dir.join("webhooks-0")).unwrap();
    log.write(&dir.join("webhooks-0"));
    let report = verify(&dir, "");
    for code in ["producer-id-ahead", "leader-epoch-ahead"] {
        assert_eq!(foretold(&report, code), json!(["error", "starts", null]));
    }
}

#[test]
fn leader_epochs_that_fall_are_reported() {
    let epochs = [7, 7, 2, 2, 3].into_iter().zip(0..);
    let log = Log::of(epochs.map(|(epoch, n)| Batch::of(n..n + 1).leader_epoch(epoch)));
    let (dir, written) = Scratch::with_log(&log);
    let report = verify(&dir, "");
    let found = finding(&report, "falling-leader-epoch");
    assert_eq!(
        json!([found["position"], found["count"]]),
        json!([written.batch_at(2).position, 1])
    );
}

/// Damages the metadata batch that holds the first mention of `text`.
fn damage_metadata(dir: &Path, text: &str) {
    let log = dir.join(METADATA).join("00000000000000000000.log");
    let bytes = fs::read(&log).unwrap();
    let at = bytes
        .windows(text.len())
        .position(|it| it == text.as_bytes());
    patch(&log, at.unwrap() as u64, b"#");
}

#[test]
fn the_only_controller_forgets_what_it_cuts_off() {
    let dir = broker();
    fs::remove_file(dir.join(SNAPSHOT)).unwrap();
    damage_metadata(&dir, "orders");
    let report = verify(&dir, "");
    assert_eq!(
        foretold(&report, "bad-crc"),
        json!(["error", "truncates", null])
    );
    let mut findings = report["findings"].as_array().unwrap().iter();
    let orders = findings
        .find(|it| it["path"].as_str().unwrap().contains("orders-0"))
        .unwrap();
    assert_eq!(
        json!([
            orders["broker"]["action"],
            orders["broker"]["records_destroyed"]
        ]),
        json!(["sets_aside", 240])
    );
}

#[test]
fn salvage_writes_no_metadata_log_with_a_hole() {
    let dir = broker();
    damage_metadata(&dir, "metadata.version");
    let out = dir.beside("mended");
    run("salvage").arg(&dir).arg(&out).exits(1);
    assert_eq!(verify(&out, "")["forecasts"][0]["action"], "starts");
    let topics = |dir: &Path| {
        run("metadata").arg(dir).report(0)["topics"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(topics(&out), topics(&testdata("broker")));

    fs::remove_file(dir.join(SNAPSHOT)).unwrap();
    let out = dir.beside("without");
    let report = run("salvage").arg(&dir).arg(&out).report(1);
    assert_eq!(
        finding(&report, "metadata-log-skipped")["severity"],
        "error"
    );
    assert!(!out.join(METADATA).exists() && out.join("orders-0").exists());
}

#[test]
fn a_metadata_log_that_lacks_a_topics_creation_halts_the_node() {
    let dir = broker();
    fs::remove_file(dir.join(SNAPSHOT)).unwrap();
    remove_batches(
        &dir.join(METADATA).join("00000000000000000000.log"),
        b"\x07orders",
    );
    assert_eq!(foretold(&verify(&dir, ""), "bad-metadata-log"), refusal());
}

#[test]
fn a_remedy_rebuilds_nothing_over_damage() {
    let remedy = |is_damaged: bool| {
        let other = Log::new("other", 0).filled(1, 2, 2);
        let dir = Scratch::empty();
        let written = write_log_dir(&dir, &[&orders(), &other]);
        fs::write(dir.join("orders-0/leader-epoch-checkpoint"), [0; 8]).unwrap();
        written[usize::from(!is_damaged)].batch_at(0).corrupt();
        finding(&verify(&dir, ""), "bad-checkpoint")["remedy"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let rebuild = remedy(false);
    assert!(
        rebuild.contains("`*.index` in this folder") && !rebuild.contains("recovery-point"),
        "{rebuild}"
    );
    assert!(remedy(true).contains("kafkafs-offline salvage"));
}

#[test]
fn damage_below_the_log_start_forbids_a_recovery_too() {
    let (dir, written) = Scratch::with_log(&Log {
        checkpointed_start: Some(10),
        ..orders()
    });
    written.batch_at(0).corrupt();
    fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap();
    edit(&dir.join("recovery-point-offset-checkpoint"), |it| {
        it + "\n"
    });
    set_len(&written.segments[0].with_extension("timeindex"), 1200);
    let report = verify(&dir, "");
    let remedy = |code| finding(&report, code)["remedy"].as_str().unwrap();
    assert!(remedy("bad-checkpoint").starts_with("Mend the line"));
    assert!(remedy("untrimmed-index").contains("kafkafs-offline salvage"));
}

#[test]
fn only_a_voter_can_give_a_node_its_metadata_log() {
    let (controller, observer) = (broker(), Scratch::empty());
    fs::rename(controller.join(METADATA), observer.join(METADATA)).unwrap();
    write_meta_properties(&observer, "ANGuUaxrCWIhzAaTBcYs9g", 2);
    let report = run("verify").arg(&controller).arg(&observer).report(0);
    assert_eq!(
        foretold(&report, "missing-metadata-log"),
        json!(["warning", "sets_aside", null])
    );
    assert_eq!(report["forecasts"][1]["action"], "unknown");

    // A killed observer may not have heard of a topic yet.
    orders().write(&observer.join("later-0"));
    assert_eq!(
        foretold(&verify(&observer, ""), "unknown-topic-id"),
        json!(["warning", "unknown", null])
    );
}
