//! Where `find` looks, and what it says of each hit.

use std::fs;

use serde_json::{Value, json};

use super::{find, of_hits, verdicts, with_values};
use crate::support::files::{Scratch, files_ending, set_len, suffixed, testdata};
use crate::support::run::run;
use crate::support::writer::{Batch, Codec, EPOCH, Log, Marker, Message, seeds, write_log_dir};

#[test]
fn hits_are_those_of_a_plain_search_of_the_model() {
    for seed in seeds(8) {
        let log = Log::seeded(seed);
        let terms = ["user-1", "lorem ipsum lorem", "trace", "nobody-at-all"];
        let dir = Scratch::with_logs(&[&log]);
        let report = find(&dir, &terms).words("--max-hits 100000").report(0);
        for (index, term) in terms.iter().enumerate() {
            let has = |bytes: Option<&[u8]>| {
                bytes.is_some_and(|bytes| memchr::memmem::find(bytes, term.as_bytes()).is_some())
            };
            let mut expected = Vec::new();
            for record in log.records_on_disk() {
                let headers = record.headers.iter();
                let headers =
                    headers.map(|(name, v)| has(Some(name.as_bytes())) || has(v.as_deref()));
                let fields = [&record.key, &record.value].map(|bytes| has(bytes.as_deref()));
                let hits = fields.into_iter().chain(headers).filter(|&has| has);
                expected.extend(hits.map(|_| record.offset));
            }
            assert_eq!(
                of_hits(&report, index, "offset"),
                json!(expected),
                "{seed} {term}"
            );
        }
    }
}

#[test]
fn it_reads_what_no_consumer_would_get() {
    let secret = |offset| Batch::new([Message::at(offset).header("who", Some(b"ann-77"))]);
    let mut log = Log::of([secret(0)]).roll().with(secret(1));
    log.push(secret(2).in_transaction(5));
    log.push(Batch::marker(3, 5, Marker::Abort));
    log.checkpointed_start = Some(2);
    let dir = Scratch::with_logs(&[&log]);
    let first = &files_ending(&dir.join("orders-0"), ".log")[0];
    fs::rename(first, suffixed(first, ".deleted")).unwrap();
    Log::of([secret(9)]).write(&dir.join(format!("old-0.{}-delete", "ab".repeat(16))));
    let backup = Scratch::with_logs(&[&Log::of([secret(0)])]);

    let report = find(&dir, &["ann-77"]).report(0);
    let reasons = json!([
        "deleted_partition",
        "deleted_segment",
        "below_log_start",
        null
    ]);
    assert_eq!(of_hits(&report, 0, "leftover"), reasons);
    assert_eq!(of_hits(&report, 0, "status")[3], "aborted");
    assert_eq!(of_hits(&report, 0, "header"), json!(vec!["who"; 4]));

    let both = find(&dir, &["ann-77"])
        .arg(&backup)
        .words("--max-hits 2")
        .report(0);
    let topics = json!([{"topic": "old", "hit_count": 1}, {"topic": "orders", "hit_count": 4}]);
    assert_eq!(both["terms"][0]["topics"], topics);
    assert_eq!(both["terms"][0]["hit_count"], 5);
    assert_eq!(of_hits(&both, 0, "offset").as_array().unwrap().len(), 2);
}

#[test]
fn a_hit_in_a_key_has_the_outlook_that_history_gives() {
    let dir = testdata("broker");
    let ask = |command, flag| {
        run(command)
            .arg(&dir)
            .args(["-t", "customers", flag, "customer-0011"])
    };
    let (found, history) = (
        ask("find", "--term").report(0),
        ask("history", "--key").report(0),
    );
    let fields = [
        "offset",
        "status",
        "superseded_by",
        "outlook",
        "removable_from",
    ];
    let story = |record: &Value| fields.map(|name| record[name].clone());
    let hits = found["terms"][0]["hits"].as_array().unwrap().iter();
    let hits = Vec::from_iter(hits.filter(|hit| hit["field"] == "key").map(story));
    assert_eq!(hits.len(), 2);
    assert_eq!(
        hits,
        Vec::from_iter(history["versions"].as_array().unwrap().iter().map(story))
    );
}

#[test]
fn kafkas_own_topics_and_snapshots_are_searched() {
    let dir = Scratch::copy_of(testdata("broker"));
    let snapshot = "__cluster_metadata-0/00000000000000000007-0000000001.checkpoint.deleted";
    let batch = Batch::new([Message::at(0).value("User:ann-77")]);
    fs::write(dir.join(snapshot), batch.encode()).unwrap();
    let report = find(&dir, &["billing", "ann-77", "nobody-at-all"]).report(0);
    assert!(
        report["terms"][0]["topics"]
            .to_string()
            .contains("__consumer_offsets")
    );
    assert_eq!(of_hits(&report, 1, "field"), json!(["snapshot"]));
    assert_eq!(verdicts(&report), ["found", "found", "no_trace"]);
}

#[test]
fn a_match_in_damaged_or_unread_bytes_is_found_and_the_rest_is_unproven() {
    let value = format!("ann-7 ~ n-77 ~ ann-77 {}", "x".repeat(200));
    for codec in [Codec::None, Codec::Gzip, Codec::Zstd] {
        let batch = Batch::new([Message::at(1).value(&*value)]).codec(codec);
        let (dir, written) = Scratch::with_log(&Log::of([Batch::of(0..1), batch, Batch::of(2..3)]));
        written.batch_at(1).flip(18, 1);
        let report = find(&dir, &["ann-77", "nobody"]).report(1);
        assert_eq!(verdicts(&report), ["found", "unproven"], "{codec:?}");
        assert_eq!(of_hits(&report, 0, "field"), json!(["damaged_bytes"]));
        assert_eq!(report["coverage"]["complete"], false);
    }

    // A killed broker's last write is no loss, but it is on the disk.
    let mut log = Log::of([Batch::of(0..1), Batch::new([Message::at(1).value(&*value)])]);
    log.high_watermark = Some(1);
    let dir = Scratch::empty();
    log.write(&dir.join("orders-0"));
    let segment = &files_ending(&dir, ".log")[0];
    for index in ["index", "timeindex"] {
        fs::remove_file(segment.with_extension(index)).unwrap();
    }
    set_len(segment, segment.metadata().unwrap().len() - 50);
    let report = find(&dir, &["ann-77", "nobody"]).report(0);
    assert_eq!(verdicts(&report), ["found", "unproven"]);

    let dir = with_values(["a"]);
    fs::write(dir.join("orders-0/00000000000000000000.log.bak"), value).unwrap();
    let report = find(&dir, &["ann-77", "nobody"]).report(0);
    assert_eq!(of_hits(&report, 0, "field"), json!(["unread_file"]));
    assert_eq!(verdicts(&report)[1], "unproven");
    find(&dir, &["nobody"]).arg("--expect-none").exits(1);
}

#[test]
fn files_that_kafka_did_not_put_there_are_searched() {
    let batch = Batch::new([Message::at(0).value("ann-77")]).encode();
    for (name, content, other) in [
        ("orders-0/dump.txt", &b"for ann-77"[..], "no_trace"),
        ("dump.json", b"for ann-77", "no_trace"),
        ("notes/2026/todo", b"for ann-77", "no_trace"),
        ("orders-0/copy.log", &batch, "unproven"),
        ("lost+found/#123", &batch, "unproven"),
        (
            "orders-0/old.gz",
            &Codec::Gzip.compress(&batch, 2),
            "unproven",
        ),
    ] {
        let dir = with_values(["a"]);
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), content).unwrap();
        // The second is in Kafka's own files, which hold no ids.
        let report = find(&dir, &["ann-77", "version"]).report(0);
        assert_eq!(verdicts(&report), ["found", other], "{name}");
        assert_eq!(of_hits(&report, 0, "path"), json!([dir.join(name)]));
    }
}

#[test]
fn a_window_narrows_the_search_and_the_report_says_so() {
    let dir = with_values(["ann", "ann", "ann"]);
    let flags = format!("--since {} --until {}", EPOCH + 1000, EPOCH + 2000);
    let report = find(&dir, &["ann"]).words(&flags).report(0);
    assert_eq!(of_hits(&report, 0, "offset"), json!([1]));
    let text = find(&dir, &["ann"]).words(&flags).exits(0);
    assert!(
        text.text()
            .contains("Only records from 2023-11-14T22:13:21Z and before")
    );
}

#[test]
fn the_exit_status_and_the_text_follow_the_verdicts() {
    let dir = with_values(["for \x1b[2Jann"]);
    let list = dir.beside("terms.txt");
    fs::write(&list, "\u{feff}bob\r\n\r\neve\r\n").unwrap();
    let absent = || {
        find(&dir, &[])
            .arg("--terms")
            .arg(&list)
            .arg("--expect-none")
    };
    assert!(
        absent()
            .exits(0)
            .quiet()
            .text()
            .ends_with("2 terms: 2 with no trace\n")
    );
    let found = absent().args(["--term", "\x1b[2Jann"]).exits(1);
    assert!(
        found
            .text()
            .starts_with(r#""\x1b[2Jann": found, 1 hit (1 in orders)"#)
    );
    find(&dir, &[]).exits(2).says("--term");
    find(&dir, &[""]).exits(2).says("a term is empty");
    fs::write(&list, b"bob\nM\xfcller").unwrap();
    absent().exits(2).says("terms.txt: line 2: it is not UTF-8");
    let history = run("history").arg(&dir).words("--key ann").exits(0);
    assert!(history.text().contains("`find DIR --term ID`"));
}

#[test]
fn files_beside_the_log_directory_are_searched_if_their_folder_was_given() {
    for has_root_files in [true, false] {
        let volume = Scratch::empty();
        let (data, log) = (volume.join("data"), Log::of([Batch::of(0..1)]));
        match has_root_files {
            true => drop(write_log_dir(&data, &[&log])),
            false => drop(log.write(&data.join("orders-0"))),
        }
        fs::create_dir(volume.join("notes")).unwrap();
        let files = ["data/dump", "dump.json", "notes/todo"].map(|name| volume.join(name));
        files.iter().for_each(|it| fs::write(it, "ann-77").unwrap());
        let report = find(&volume, &["ann-77", "nobody"]).report(0);
        assert_eq!(of_hits(&report, 0, "path"), json!(files));
        assert_eq!(verdicts(&report), ["found", "no_trace"]);
        let partition = run("find").arg(data.join("orders-0"));
        assert_eq!(
            verdicts(&partition.words("--term ann-77").report(0)),
            ["no_trace"]
        );
    }
}

#[test]
fn a_search_of_nothing_proves_nothing() {
    let dir = with_values(["ann"]);
    let search = |flags| find(&dir, &["ann"]).arg("--expect-none").words(flags);
    search("--since 2023-11-15 --until 2023-11-14")
        .exits(2)
        .says("no time lies");
    assert_eq!(
        verdicts(&search("--since 2024-01-01").report(1)),
        ["unproven"]
    );
    assert!(
        search("--since 2024-01-01")
            .exits(1)
            .text()
            .contains("No record lies in that time")
    );
    let emptied = Scratch::with_logs(&[&Log::new("orders", 0)]);
    assert_eq!(verdicts(&find(&emptied, &["ann"]).report(0)), ["no_trace"]);
}

#[test]
fn a_partition_that_is_gone_whole_leaves_terms_unproven() {
    let dir = Scratch::with_logs(&[&Log::new("orders", 0), &Log::new("returns", 0)]);
    fs::remove_dir_all(dir.join("returns-0")).unwrap();
    let report = find(&dir, &["nobody"]).report(0);
    assert_eq!(verdicts(&report), ["unproven"]);
    assert_eq!(report["findings"][0]["code"], "missing-partition");
    let narrowed = find(&dir, &["nobody"]).words("-t orders").report(0);
    assert_eq!(verdicts(&narrowed), ["no_trace"]);
}

#[test]
fn a_window_does_not_go_by_a_batchs_header() {
    let batch = Batch::new([Message::at(0), Message::at(1).value("ann")]);
    let (dir, written) = Scratch::with_log(&Log::of([batch, Batch::of(2..3)]));
    written.batch_at(0).set_max_timestamp(EPOCH);
    let search = find(&dir, &["ann"]).words(&format!("--since {}", EPOCH + 500));
    assert_eq!(of_hits(&search.report(0), 0, "offset"), json!([1]));
}
