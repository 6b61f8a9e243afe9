//! Archives, mended replicas, remote tiers and a running broker's directory.

use std::fs;
use std::process::Command;
use std::thread;

use super::{all, serve, stored};
use crate::support::answers::{answers, without_fates};
use crate::support::files::{Scratch, testdata};
use crate::support::records::assert_records;
use crate::support::run::{Run, run, wait_until};
use crate::support::wire::*;
use crate::support::writer::*;
use crate::tiers::{Sample, each_object};

/// The records in the batches that a consumer kept, from the offset `start` on.
fn records_in(consumed: &Consumed, start: i64) -> Vec<Record> {
    let dir = Scratch::empty();
    let segment = dir.join("ledger-0/00000000000000000000.log");
    fs::create_dir(segment.parent().unwrap()).unwrap();
    fs::write(&segment, consumed.batches.concat()).unwrap();
    let mut records = run("cat").arg(segment).arg("--json").output().records();
    records.retain(|record| record.offset >= start);
    without_fates(records)
}

#[test]
fn a_tier_is_served_as_the_older_part_of_its_brokers_log() {
    for name in ["local", "aiven"] {
        let sample = Sample::of(name);
        let archive = testdata(&format!("tiers/{name}.tar.gz"));
        for command in [sample.run("serve"), run("serve").arg(archive)] {
            let server = command.serving();
            for mut client in [server.client(), server.client().read_committed()] {
                let wanted = sample.consumed(client.read_committed, 0..0);
                assert_eq!(client.offset("ledger", 0, EARLIEST), Ok(130));
                assert_records(
                    &records_in(&client.consume("ledger", 0), 130),
                    &wanted,
                    name,
                );
                let time = wanted[40].timestamp;
                let first = sample
                    .consumed(false, 0..0)
                    .into_iter()
                    .find(|it| it.timestamp >= time);
                assert_eq!(client.offset("ledger", 0, time), Ok(first.unwrap().offset));
            }
        }
    }
}

#[test]
fn a_missing_object_stops_a_consumer_and_an_encrypted_one_is_named() {
    let sample = Sample::of("aiven");
    let (object, held) = &sample.objects()[1];
    each_object(object, |it| fs::remove_file(it).unwrap());
    let consumed = sample.run("serve").serving().client().consume("ledger", 0);
    assert_eq!(consumed.error, Some((held.start.max(130), CORRUPT_MESSAGE)));
    let server = sample.run("serve").arg("--skip-damage").serving();
    let rest = records_in(&server.client().consume("ledger", 0), 130);
    assert_records(&rest, &sample.consumed(false, held.clone()), "the rest");

    let sample = Sample::of("aiven-encrypted");
    let offloaded = 0..sample.objects().pop().unwrap().1.end;
    let server = sample.run("serve").serving();
    let local = records_in(&server.client().consume("ledger", 0), 0);
    assert_records(&local, &sample.consumed(false, offloaded), "local");
    server.says("it is encrypted");
}

#[test]
fn the_tier_of_a_deleted_topic_is_named_where_it_is_left_out() {
    let removed = answers("broker", "removed.jsonl.gz");
    let row = removed.iter().find(|row| row["topic"] == "gift-cards");
    let id = row.unwrap()["topic_id"].as_str().unwrap();
    let tier = Scratch::empty();
    let folder = tier.join(format!("gift-cards-0-{id}"));
    fs::create_dir(&folder).unwrap();
    let object = format!("{:020}-{}.log", 0, "a".repeat(22));
    fs::write(folder.join(object), Batch::of(0..1).encode()).unwrap();
    let command = run("serve").arg(testdata("broker")).arg(&tier);
    let server = command.words("--deleted gift-cards").serving();
    server.says("serve the tier on its own");
}

#[test]
fn an_archive_and_mended_replicas_are_served() {
    let log = Log::new("orders", 0).filled(2, 4, 5);
    let [(first, ours), (second, theirs)] = [(); 2].map(|()| Scratch::with_log(&log));
    write_meta_properties(&second, CLUSTER_ID, 2);
    ours.batch_at(7).corrupt();
    theirs.batch_at(22).corrupt();
    let archive = first.beside("first.tar.gz");
    let tar = Run::of(Command::new("tar")).arg("czf").arg(&archive);
    tar.arg("-C").arg(&first).arg(".").exits(0);
    let server = run("serve").arg(archive).arg(&second).serving();
    assert_eq!(server.client().consume("orders", 0), all(&log));
}

#[test]
fn a_followed_log_wakes_a_waiting_fetch_and_shows_a_new_topic() {
    let log = Log::of([Batch::of(0..3), Batch::of(3..4).in_transaction(9)]);
    let (dir, written) = Scratch::with_log(&log);
    let server = serve(&dir, "--follow");
    let mut client = Client {
        max_wait_ms: 30_000,
        ..server.client().read_committed()
    };
    assert_eq!(client.offset("orders", 0, LATEST), Ok(3));
    let waiting = thread::spawn(move || client.fetch("orders", 0, 3));
    let last = written.batch_at(3);
    let marker = Batch::marker(4, 9, Marker::Commit).encode();
    last.patch(last.size, &marker);
    let fetched = waiting.join().unwrap();
    assert_eq!(
        (fetched.last_stable_offset, fetched.batches),
        (5, vec![last.read(), marker])
    );

    let later = Log::new("returns", 0).filled(1, 1, 2);
    fs::rename(
        later.write(&dir.beside("new")).folder,
        dir.join("returns-0"),
    )
    .unwrap();
    wait_until("the topic shows", || {
        server.client().metadata().1.len() == 2
    });
    assert_eq!(server.client().consume("returns", 0), all(&later));
}

#[test]
fn a_followed_log_rolls_and_loses_its_oldest_segment() {
    let log = Log::new("orders", 0).filled(2, 2, 5);
    let (dir, written) = Scratch::with_log(&log);
    let server = serve(&dir, "--follow");
    let mut client = server.client();
    assert_eq!(client.consume("orders", 0), all(&log));
    let newest = Batch::of(20..25);
    fs::write(
        written.folder.join(format!("{:020}.log", 20)),
        newest.encode(),
    )
    .unwrap();
    each_object(&written.segments[0], |it| fs::remove_file(it).unwrap());
    wait_until("both changes show", || {
        [EARLIEST, LATEST].map(|end| client.offset("orders", 0, end)) == [Ok(10), Ok(25)]
    });
    assert_eq!(client.fetch("orders", 0, 5).error, OFFSET_OUT_OF_RANGE);
    let kept = stored(&log.with(newest), |batch, _| batch.base_offset >= 10);
    assert_eq!(client.consume("orders", 0), kept);
    assert_eq!(server.log(), "");
}

#[test]
fn offsets_in_a_tier_that_was_not_given_are_named() {
    let sample = Sample::of("local");
    let server = serve(&sample.data, "");
    assert_eq!(server.client().offset("ledger", 0, EARLIEST), Ok(620));
    server.says("offsets 130 to 619: in tiered storage");
    for command in [
        sample.run("serve"),
        run("serve")
            .arg(&sample.data)
            .words("--range ledger-0=620:"),
    ] {
        let server = command.serving();
        server.client().consume("ledger", 0);
        assert!(!server.log().contains("tiered storage"));
    }
}
