//! A broker's directory together with its remote tier gives what a real consumer gets.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::oracle::{Broker, Message, Setup, tier_plugin_classpath};
use crate::read::{FATE, Truth};
use crate::support::files::{Scratch, files_ending};
use crate::support::run::{Run, run};

pub const TOPIC: &str = "ledger";
/// DeleteRecords moves the log start here, which is inside the second segment.
const LOG_START: i64 = 130;

#[derive(Clone, Copy, PartialEq)]
pub enum Plugin {
    Local,
    Aiven,
    AivenEncrypted,
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_tier_that_kafka_wrote() {
    let dir = Scratch::empty();
    let (data, tier) = (dir.join("data"), dir.join("tier"));
    let kafka = offload(Plugin::Local, &dir);
    let truth = Truth::of(&kafka);
    kafka.stop();

    truth.check(&[&data, &tier]);
    let report = run("verify")
        .args([&data, &tier])
        .words("--strict")
        .report(0);
    assert_eq!(report["coverage"]["complete"], true);
}

/// Starts a broker on `dir/data`, and has it move most of a log to `dir/tier`.
pub fn offload(plugin: Plugin, dir: &Path) -> Broker {
    fs::create_dir(dir.join("tier")).unwrap();
    let kafka = setup(plugin, dir).start();
    let small_segments = match plugin {
        Plugin::Local => "internal.segment.bytes",
        Plugin::Aiven | Plugin::AivenEncrypted => "segment.bytes",
    };
    let settings = [
        ("remote.storage.enable", "true"),
        ("local.retention.bytes", "1"),
        (small_segments, "8192"),
        ("index.interval.bytes", "512"),
    ];
    kafka.create_topic(TOPIC, 1, &settings);
    produce(&kafka);
    kafka.await_markers();

    let segments = |folder: &str| files_ending(&dir.join(folder), ".log");
    kafka.wait_until("only the active segment is local", || {
        segments("data/ledger-0").len() == 1
    });
    let uploaded = segments("tier").len();
    kafka.delete_records(TOPIC, 0, LOG_START);
    kafka.wait_until("the first object is deleted", || {
        segments("tier").len() < uploaded
    });
    kafka
}

/// Each transaction stays open while other records are written, so some span two segments.
fn produce(kafka: &Broker) {
    let (plain, transactional) = (
        kafka.producer(&[]),
        kafka.producer(&[("transactional.id", "bookings")]),
    );
    let entries = |round: usize, part: &str| {
        Vec::from_iter((0..10).map(|line| {
            let value = format!(
                r#"{{"entry":"{round}-{part}-{line}","cents":{}}}"#,
                round * 997 + line * 31
            );
            Message::new(format!("account-{}", (round + line) % 23), value)
        }))
    };
    for round in 0..24 {
        let fate = if round % 3 == 1 {
            "aborted"
        } else {
            "committed"
        };
        let marked = entries(round, "booking").into_iter();
        transactional.begin();
        transactional.send(
            TOPIC,
            0,
            &Vec::from_iter(marked.map(|it| it.header(FATE, Some(fate.as_bytes())))),
        );
        plain.send(TOPIC, 0, &entries(round, "fee"));
        plain.send(TOPIC, 0, &entries(round, "interest"));
        match fate {
            "aborted" => transactional.abort(),
            _ => transactional.commit(),
        }
    }
}

fn setup(plugin: Plugin, dir: &Path) -> Setup {
    let path = |name: &str| dir.join(name).display().to_string();
    let setup = Setup::fresh(&[dir.join("data")]).with(&[
        ("remote.log.storage.system.enable", "true"),
        ("remote.log.metadata.manager.listener.name", "PLAINTEXT"),
        ("remote.log.manager.task.interval.ms", "200"),
        ("rlmm.config.remote.log.metadata.topic.num.partitions", "1"),
        (
            "rlmm.config.remote.log.metadata.topic.replication.factor",
            "1",
        ),
        ("rlmm.config.remote.log.metadata.topic.min.isr", "1"),
        ("log.retention.check.interval.ms", "200"),
        ("log.segment.delete.delay.ms", "0"),
        ("log.index.size.max.bytes", "4096"),
    ]);
    if plugin == Plugin::Local {
        return setup.with(&[
            (
                "remote.log.storage.manager.class.name",
                "org.apache.kafka.server.log.remote.storage.LocalTieredStorage",
            ),
            (
                "remote.log.storage.manager.class.path",
                &tier_plugin_classpath("local"),
            ),
            ("rsm.config.dir", &path("tier")),
        ]);
    }
    // Version 1.0.0 of the plug-in does not load in Kafka 4.4.
    let setup = setup.on_release("3.9.1").with(&[
        (
            "remote.log.storage.manager.class.name",
            "io.aiven.kafka.tieredstorage.RemoteStorageManager",
        ),
        (
            "remote.log.storage.manager.class.path",
            &tier_plugin_classpath("aiven"),
        ),
        (
            "rsm.config.storage.backend.class",
            "io.aiven.kafka.tieredstorage.storage.filesystem.FileSystemStorage",
        ),
        ("rsm.config.storage.root", &path("tier")),
        ("rsm.config.key.prefix", "shop"),
        ("rsm.config.chunk.size", "2048"),
    ]);
    if plugin == Plugin::Aiven {
        return setup.with(&[("rsm.config.compression.enabled", "true")]);
    }
    let mut keys = Command::new("sh");
    keys.current_dir(dir).args(["-ec", "openssl genpkey -algorithm RSA -out private.pem; openssl rsa -in private.pem -pubout -out public.pem"]);
    Run::of(keys).exits(0);
    setup.with(&[
        ("rsm.config.encryption.enabled", "true"),
        ("rsm.config.encryption.key.pair.id", "one"),
        ("rsm.config.encryption.key.pairs", "one"),
        (
            "rsm.config.encryption.key.pairs.one.private.key.file",
            &path("private.pem"),
        ),
        (
            "rsm.config.encryption.key.pairs.one.public.key.file",
            &path("public.pem"),
        ),
    ])
}
