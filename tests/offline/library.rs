//! The public Rust API, and the help, completions and man page.

use crate::support::files::Scratch;
use crate::support::run::run;
use crate::support::writer::{Batch, EPOCH, Log};
use kafkafs_offline::{Error, LogDirs, Record};

fn offsets(records: impl Iterator<Item = Result<Record, Error>>) -> Vec<i64> {
    records.map(|record| record.unwrap().offset()).collect()
}

#[test]
fn records_are_those_that_were_written() {
    for seed in 0..30 {
        let log = Log::seeded(seed);
        let (dir, _) = Scratch::with_log(&log);
        let dirs = LogDirs::open(&[&dir]).unwrap();
        let partition = dirs.partitions().next().unwrap().unwrap();
        assert_eq!(
            (partition.topic(), partition.number()),
            (&*log.topic, log.partition)
        );
        assert_eq!(partition.offsets(), log.start_offset()..log.end_offset());
        let got: Vec<_> = partition.records(..).map(Result::unwrap).collect();
        assert_eq!(got.len(), log.records().len());
        for (got, want) in got.iter().zip(log.records()) {
            assert_eq!(
                (got.offset(), got.timestamp().unwrap_or(-1)),
                (want.offset, want.timestamp)
            );
            assert_eq!(
                (got.key(), got.value()),
                (want.key.as_deref(), want.value.as_deref())
            );
            assert!(
                got.headers().eq(want
                    .headers
                    .iter()
                    .map(|(k, v)| (k.as_bytes(), v.as_deref())))
            );
        }
        let committed = Vec::from_iter(log.committed().iter().map(|record| record.offset));
        assert_eq!(offsets(partition.committed_records(..)), committed);
    }
}

#[test]
fn damage_is_an_error_between_records() {
    let (dir, written) = Scratch::with_log(&Log::of([0..2, 2..4, 4..6].map(Batch::of)));
    written.batch_at(2).corrupt();
    let dirs = LogDirs::open(&[&dir]).unwrap();
    let partition = dirs.partition("orders", 0).unwrap();
    let outcome =
        |record: Result<Record, Error>| record.map(|r| r.offset()).map_err(|e| e.lost_offsets());
    assert_eq!(
        Vec::from_iter(partition.records(1..=4).map(outcome)),
        [Ok(1), Err(Some(2..4)), Ok(4)]
    );
    assert_eq!(partition.offset_for_time(EPOCH + 1).unwrap(), Some(1));
    assert!(partition.offset_for_time(EPOCH + 2500).is_err());
    assert!(dirs.partition("orders", 1).is_err() && LogDirs::open(&[Scratch::empty()]).is_err());
}

#[test]
fn every_command_has_examples_and_is_in_the_manual_and_the_completions() {
    let help = run("--help").exits(0);
    let listed = help
        .text()
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next()
        .unwrap();
    let names = listed
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !matches!(*name, "" | "help")).collect();
    assert!(names.len() >= 14, "{names:?}");
    let (man, bash) = (run("man").exits(0), run("completions").arg("bash").exits(0));
    for name in names {
        let help = run(name).arg("--help").output();
        assert!(
            help.text()
                .contains(&format!("Examples:\n  kafkafs-offline {name}")),
            "{name}"
        );
        assert!(
            man.text()
                .contains(&format!(".SH \"{}\"", name.to_uppercase())),
            "{name}"
        );
        assert!(bash.text().contains(&format!(",{name})")), "{name}");
    }
}
