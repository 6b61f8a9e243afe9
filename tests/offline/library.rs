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
    let errors = [
        partition.offset_for_time(EPOCH + 2500).unwrap_err(),
        dirs.partition("orders", 1).unwrap_err(),
        LogDirs::open(&[Scratch::empty()]).unwrap_err(),
        LogDirs::open(&[dir.beside("absent")]).unwrap_err(),
    ];
    use kafkafs_offline::ErrorKind::*;
    assert_eq!(
        errors.map(|it| it.kind()),
        [Lost, NotFound, NoKafkaData, Unreadable]
    );
}

#[test]
fn every_command_has_examples_and_is_in_the_help_and_the_completions() {
    let (man, bash) = (run("man").exits(0), run("completions").arg("bash").exits(0));
    let sections = man
        .text()
        .lines()
        .filter_map(|it| it.strip_prefix(".SH \""));
    let names = Vec::from_iter(sections.map(|it| it.trim_end_matches('"').to_lowercase()));
    assert!(names.len() >= 14, "{names:?}");
    let overview = run("--help").exits(0);
    for name in &names {
        assert!(overview.text().contains(&format!("\n  {name} ")), "{name}");
        let help = run(name).arg("--help").output();
        assert!(
            help.text()
                .contains(&format!("Examples:\n  kafkafs-offline {name}")),
            "{name}"
        );
        assert!(bash.text().contains(&format!(",{name})")), "{name}");
    }
}
