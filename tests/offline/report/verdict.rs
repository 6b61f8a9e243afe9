//! The verdict says how much is lost, and is an all-clear only where that was earned.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{Case, damaged_broker};
use crate::support::files::{Scratch, files_ending, names, patch, set_len, testdata};
use crate::support::run::{Run, run};
use crate::support::writer::*;

/// Offsets 0 to 99, in batches of ten.
fn orders() -> Log {
    Log::new("orders", 0).filled(2, 5, 10)
}

fn marks(case: &Case) -> Value {
    let rows = case.json["troubled"].as_array().unwrap().iter();
    let brief = |it: &Value| json!([it["state"], it["first_offset"], it["last_offset"]]);
    rows.map(|row| Value::from_iter(row["marks"].as_array().unwrap().iter().map(brief)))
        .collect()
}

#[test]
fn a_healthy_broker_is_intact_alone_and_beside_a_replica() {
    let (broker, replica) = (testdata("broker"), Scratch::copy_of(testdata("broker")));
    for sources in [&[&*broker][..], &[&broker, &replica]] {
        let case = Case::of(sources, "", 0);
        case.concludes("intact", "No damage was found");
        assert_eq!(case.json["findings"], json!([]));
    }
    Case::of(&[&broker], "-t orders", 0).concludes("intact", "found in the chosen partitions");
}

#[test]
fn the_findings_are_those_of_verify_and_each_comes_once() {
    let dir = damaged_broker();
    for folder in [
        "customers-0",
        "__consumer_offsets-0",
        "__cluster_metadata-0",
    ] {
        let segment = &files_ending(&dir.join(folder), ".log")[0];
        patch(segment, 70, b"XXXX");
    }
    let (case, verified) = (Case::of(&[&dir], "", 1), run("verify").arg(&dir).report(1));
    let bad_crcs = |report: &Value| {
        let findings = report["findings"].as_array().unwrap().iter();
        Vec::from_iter(findings.filter(|it| it["code"] == "bad-crc").cloned())
    };
    assert_eq!(bad_crcs(&case.json).len(), 4);
    assert_eq!(bad_crcs(&case.json), bad_crcs(&verified));
    assert_eq!(case.json["coverage"], verified["coverage"]);
    case.concludes("lost", "of 4 partitions");
}

#[test]
fn only_what_no_replica_has_is_lost() {
    let [(a, in_a), (b, in_b)] = [(); 2].map(|()| Scratch::with_log(&orders()));
    write_meta_properties(&b, CLUSTER_ID, 2);
    in_a.batch_at(10).zero();
    in_a.batch_at(20).zero();
    Case::of(&[&a], "", 1).concludes("lost", "20 offsets of partition orders-0 cannot be read");

    let case = Case::of(&[&a, &b], "", 1);
    case.concludes("damaged", "One copy lacks 20 offsets");
    assert_eq!(marks(&case), json!([[["recoverable", 10, 29]]]));

    in_b.batch_at(20).corrupt();
    let case = Case::of(&[&a, &b], "", 1);
    case.concludes("lost", "10 offsets of partition orders-0 cannot be read");
    let expected = json!([
        [["recoverable", 10, 19], ["lost", 20, 29]],
        [["lost", 20, 29]]
    ]);
    assert_eq!(marks(&case), expected);
}

#[test]
fn replicas_that_have_forked_are_an_error() {
    let [a, b] = [1, 2].map(|epoch| {
        let log = orders().with(Batch::of(100..110).leader_epoch(10 + epoch));
        let dir = Scratch::with_logs(&[&log]);
        write_meta_properties(&dir, CLUSTER_ID, epoch);
        dir
    });
    let case = Case::of(&[&a, &b], "", 1);
    case.concludes("damaged", "The copies disagree");
    assert_eq!(marks(&case), json!([[["forked", 100, 109]]]));
    let only_fork = |report: &Value| {
        let findings = report["findings"].as_array().unwrap().iter();
        let forks = Vec::from_iter(findings.filter(|it| it["code"] == "forked-replica"));
        assert_eq!(forks.len(), 1, "{forks:#?}");
        forks[0].clone()
    };
    let (fork, verified) = (
        only_fork(&case.json),
        run("verify").arg(&a).arg(&b).report(0),
    );
    assert_eq!(fork["severity"], "error");
    assert!(fork["remedy"].is_string());
    assert_eq!(fork["remedy"], only_fork(&verified)["remedy"]);
}

#[test]
fn the_verdict_says_what_it_counts_over_several_copies() {
    let [(a, in_a), (b, in_b)] = [(); 2].map(|()| Scratch::with_log(&orders()));
    write_meta_properties(&b, CLUSTER_ID, 2);
    in_a.batch_at(10).corrupt();
    in_b.batch_at(30).corrupt();
    let case = Case::of(&[&a, &b], "", 1);
    case.concludes("damaged", "Between them, 2 copies lack 20 offsets");
    case.concludes(
        "damaged",
        "180 records in 2 partition folders. A record counts once for each copy",
    );
}

#[test]
fn a_partition_that_is_gone_whole_is_no_all_clear() {
    let by_metadata = Scratch::copy_of(testdata("broker"));
    let by_checkpoint = Scratch::with_logs(&[&orders(), &Log::new("orders", 1).filled(1, 1, 1)]);
    for dir in [by_metadata, by_checkpoint] {
        fs::remove_dir_all(dir.join("orders-1")).unwrap();
        let case = Case::of(&[&dir], "", 0);
        case.concludes("unproven", "lack partition orders-1");
        assert_eq!(
            case.json["examined"]["absent_partitions"],
            json!(["orders-1"])
        );
        let narrowed = Case::of(&[&dir], "-t orders -p 0", 0);
        assert_eq!(narrowed.json["examined"]["absent_partitions"], json!([]));
    }
}

#[test]
fn what_was_not_read_is_no_all_clear() {
    let (dir, written) = Scratch::with_log(&orders());
    fs::copy(
        &written.segments[0],
        written.segments[0].with_extension("log.bak"),
    )
    .unwrap();
    let case = Case::of(&[&dir], "--term nobody", 0);
    case.concludes("unproven", "1 file that may hold records could not be read");

    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(3, 2, 10));
    for file in names(&written.folder)
        .iter()
        .filter(|it| it.starts_with("00000000000000000020."))
    {
        fs::remove_file(written.folder.join(file)).unwrap();
    }
    let case = Case::of(&[&dir], "", 0);
    case.concludes(
        "unproven",
        "20 offsets of partition orders-0 could not be accounted for",
    );
    assert_eq!(marks(&case), json!([[["in_doubt", 20, 39]]]));

    let empty = Scratch::with_logs(&[&Log::new("orders", 0)]);
    Case::of(&[&empty], "", 0).concludes("unproven", "no intact record");
}

#[test]
fn an_unclean_election_is_no_all_clear() {
    let folder = testdata("unclean-election/__cluster_metadata-0");
    let case = Case::of(&[&folder], "", 0);
    case.concludes("unproven", "2 unclean leader elections");
    assert!(case.page.contains("amber-mirrored (2-3)"));
}

#[test]
fn damage_in_a_deleted_topic_loses_no_visible_record() {
    let dir = Scratch::copy_of(testdata("broker"));
    let deleted = names(&dir)
        .into_iter()
        .find(|it| it.starts_with("gift-cards"));
    patch(
        &files_ending(&dir.join(deleted.unwrap()), ".log")[0],
        70,
        b"XXXX",
    );
    Case::of(&[&dir], "", 0).concludes("unproven", "could not be read");
}

#[test]
fn a_tier_counts_only_if_it_was_given_and_can_be_read() {
    let archive = |name: &str| testdata(&format!("tiers/{name}.tar.gz"));
    for name in ["local", "aiven"] {
        Case::of(&[&archive(name)], "", 0).concludes("intact", "No damage was found");
    }
    Case::of(&[&archive("aiven-encrypted")], "", 0).concludes("unproven", "could not be read");

    let dir = Scratch::empty();
    let tar = Run::of(Command::new("tar"))
        .arg("-xf")
        .arg(archive("local"));
    tar.arg("-C").arg(&dir).exits(0);
    let (data, tier) = (dir.join("data"), dir.join("tier"));
    Case::of(&[&data], "", 0).concludes("unproven", "in remote storage, which was not examined");
    let consumed = fs::read_to_string(dir.join("records.jsonl")).unwrap();
    let whole = Case::of(&[&data, &tier], "-t ledger", 0);
    assert_eq!(whole.json["stats"]["records"], consumed.lines().count());

    let object = &files_ending(&tier, ".log")[1];
    patch(object, 70, b"XXXX");
    let damaged = Case::of(&[&data, &tier], "", 1);
    damaged.concludes("lost", "of partition ledger-0 cannot be read");
    let folder = object.parent().unwrap().to_str().unwrap();
    assert_eq!(damaged.json["troubled"][0]["path"], folder);
}

#[test]
fn a_cut_archive_is_an_error() {
    let (dir, _) = Scratch::with_log(&orders());
    let archive = dir.beside("broker.tar");
    let tar = Run::of(Command::new("tar")).arg("-cf").arg(&archive);
    tar.arg("-C").arg(&dir).words("--sort=name .").exits(0);
    let bytes = fs::read(&archive).unwrap();
    let last = memchr::memmem::rfind(&bytes, b"./replication-offset-checkpoint").unwrap();
    set_len(&archive, last as u64 + 100);
    Case::of(&[&archive], "", 1).concludes("damaged", "1 error");
}

#[test]
fn terms_get_the_verdicts_of_find() {
    let words = "--term customer-0011 --term nobody@example.org";
    let case = Case::of(&[&testdata("broker")], words, 0);
    case.concludes("attention", "Still in the data: 1 of 2 search terms");
    case.concludes(
        "attention",
        "Not found in any of the forms searched: 1 of 2",
    );
    let found = run("find").arg(testdata("broker")).words(words).report(0);
    assert_eq!(case.json["find"]["terms"], found["terms"]);

    let damaged = Case::of(&[&damaged_broker()], words, 1);
    damaged.concludes("lost", "possibly in what could not be read: 1 of 2");
    assert!(!damaged.page.contains("no trace"));
}

#[test]
fn another_brokers_replica_does_not_make_up_for_a_folder_that_is_gone() {
    let returns = Log::new("returns", 0).filled(1, 1, 1);
    let lagging = Scratch::with_logs(&[&Log::new("orders", 0).filled(1, 1, 10)]);
    let other = Scratch::with_logs(&[&orders(), &returns]);
    fs::remove_dir_all(other.join("orders-0")).unwrap();
    // As two disks of one broker, between which the partition has moved.
    let case = Case::of(&[&lagging, &other], "", 0);
    assert_eq!(case.json["examined"]["absent_partitions"], json!([]));
    write_meta_properties(&other, CLUSTER_ID, 2);
    Case::of(&[&lagging, &other], "", 0).concludes("unproven", "lack partition orders-0");
}

#[test]
fn the_verdict_says_that_copies_were_not_compared() {
    let [a, b] = [(); 2].map(|()| Scratch::with_logs(&[&orders()]));
    write_meta_properties(&b, CLUSTER_ID, 2);
    Case::of(&[&a, &b], "", 0).concludes("attention", "not compared record by record");
    assert!(!Case::of(&[&a], "", 0).page.contains("not compared"));
}

#[test]
fn a_stray_copy_of_a_segment_is_unread_with_or_without_terms() {
    for name in ["data/orders-0/copy", "copy"] {
        let volume = Scratch::empty();
        let written = write_log_dir(&volume.join("data"), &[&orders()]);
        fs::copy(&written[0].segments[0], volume.join(name)).unwrap();
        for words in ["", "--term nobody"] {
            let case = Case::of(&[&volume], words, 0);
            case.concludes("unproven", "1 file that may hold records");
            let findings = case.json["findings"].as_array().unwrap().iter();
            assert_eq!(findings.filter(|it| it["code"] == "unread-file").count(), 1);
        }
    }
}
