//! `serve` with real clients, beside a real broker on a copy of the same directory.

mod by_hand;
mod groups;
mod kcat;
mod questions;
mod restore;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crate::oracle::{Broker, Setup};
use crate::support::files::{Scratch, testdata};
use crate::support::run::run;
use crate::support::serve::Server;

/// The static settings that `testdata/broker` was written with, and one that keeps it as it is.
const SETTINGS: [(&str, &str); 2] = [
    ("log.index.interval.bytes", "512"),
    ("log.cleaner.enable", "false"),
];

type Part = fn(&Broker, &Server);

/// Serves `testdata/broker`.
fn serve(flags: &str) -> Server {
    run("serve").arg(testdata("broker")).words(flags).serving()
}

/// One test, so that its parts share a JVM and a broker. The restores change the broker's data.
#[test]
#[ignore = "needs Java, Maven and kcat"]
fn real_clients_get_a_real_brokers_answers() {
    let dir = Scratch::copy_of(testdata("broker"));
    let setup = Setup::existing(&[&dir]).with(&SETTINGS);
    let properties = dir.beside("server.properties");
    std::fs::write(&properties, setup.server_properties()).unwrap();
    let kafka = setup.start();
    let server = serve(&format!("--server-properties {}", properties.display()));
    let follower = run("serve").arg(&dir).arg("--follow").serving();
    kafka.asking(&follower.address, || kafka.partitions());
    let parts: [(_, Part); _] = [
        ("admin client and consumer", questions::by_the_java_clients),
        ("tools", questions::by_kafkas_tools),
        ("old formats and damage", questions::old_formats_and_damage),
        ("writes", questions::writes_are_refused),
        ("kcat", kcat::gets_the_same),
        ("groups", groups::of_two_members),
        ("restore of topics", |kafka, _| {
            restore::of_whole_topics(kafka)
        }),
        ("restore of a range", |kafka, _| restore::of_a_range(kafka)),
    ];
    let mut failed = Vec::new();
    for (name, part) in parts {
        let started = Instant::now();
        // A part that fails has said why, and should not hide the others.
        if catch_unwind(AssertUnwindSafe(|| part(&kafka, &server))).is_err() {
            kafka.asking(kafka.address(), || ());
            failed.push(name);
        }
        println!("{name}: {:.0?}", started.elapsed());
    }
    assert!(failed.is_empty(), "{failed:?} failed");
    questions::after_the_restores(&kafka, &follower);
}
