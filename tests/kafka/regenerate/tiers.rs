//! Has each plug-in write one of the archives in `testdata/tiers`.

use std::fs;
use std::process::Command;

use super::is_replacing;
use crate::read::Truth;
use crate::support::files::{Scratch, testdata};
use crate::support::run::Run;
use crate::tiers::{Plugin, TOPIC, offload};

#[test]
#[ignore = "needs Java, Maven and OpenSSL"]
fn regenerate() {
    let plugins = [
        ("local", Plugin::Local),
        ("aiven", Plugin::Aiven),
        ("aiven-encrypted", Plugin::AivenEncrypted),
    ];
    for (name, plugin) in plugins {
        let dir = Scratch::empty();
        let kafka = offload(plugin, &dir);
        let line = |record| serde_json::to_string(&record).unwrap() + "\n";
        let records = String::from_iter(kafka.records(TOPIC, 0).into_iter().map(line));
        let truth = Truth::of(&kafka);
        kafka.stop();
        if plugin != Plugin::AivenEncrypted {
            truth.check(&[&dir.join("data"), &dir.join("tier")]);
        }
        if is_replacing() {
            fs::write(dir.join("records.jsonl"), records).unwrap();
            Run::of(Command::new("tar"))
                .words("--sparse --numeric-owner --owner=0 --group=0 -czf")
                .arg(testdata(&format!("tiers/{name}.tar.gz")))
                .arg("-C")
                .arg(&*dir)
                .words("data tier records.jsonl")
                .exits(0);
        }
    }
}
