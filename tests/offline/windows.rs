//! `--since` and `--until`, and what `s@` and `e@` say where they differ from them.

use crate::support::files::Scratch;
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::{Batch, EPOCH, Log, Message, seeds};

/// One batch for each record, with these timestamps in seconds after `EPOCH`.
fn timed(seconds: &[i64]) -> Log {
    let batch = |(offset, s): (i64, &i64)| Batch::new([Message::at(offset).time(EPOCH + s * 1000)]);
    Log::of((0..).zip(seconds).map(batch))
}

#[test]
fn a_window_gives_the_records_of_the_model() {
    for seed in seeds(16) {
        let log = Log::seeded(seed);
        let (dir, all) = (Scratch::with_logs(&[&log]), log.records());
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut times = [(); 2].map(|()| rng.choice(&all).map_or(0, |r| r.timestamp.max(0)));
        times.sort_unstable();
        let [since, until] = times;
        for (flags, times) in [
            (format!("--since {since} --until {until}"), since..until),
            (format!("--since {since}"), since..i64::MAX),
            (format!("--until {until}"), 0..until),
        ] {
            let mut expected = all.clone();
            expected.retain(|record| times.contains(&record.timestamp));
            let found = run("cat").arg(&dir).words(&flags).records(0);
            assert_records(&found, &expected, &format!("seed {seed}, {flags}"));
        }
    }
}

#[test]
fn seeks_say_where_they_differ_from_the_window() {
    let dir = Scratch::with_logs(&[&timed(&[0, 10, 1, 11, 30, 12, 13, 31])]);
    let cat = |flags: String| run("cat").arg(&dir).arg("--json").words(&flags).exits(0);
    let (from, to) = (EPOCH + 10_000, EPOCH + 20_000);
    let window = cat(format!("--since {from} --until {to}"));
    assert_eq!(offsets(&window.quiet().records()), [1, 3, 5, 6]);
    let sought = cat(format!("-o s@{from} -o e@{to}"));
    assert_eq!(offsets(&sought.records()), [1, 2, 3]);
    sought.says("printed 1 record from outside the times");
    sought.says("passed over 2 records inside the times");
    cat(format!("-o s@{from} -o e@{to} --key key-3")).quiet();
}

#[test]
fn damage_counts_unless_the_window_starts_after_it() {
    let (dir, written) = Scratch::with_log(&timed(&[0, 1, 2, 3]));
    written.batch_at(2).corrupt();
    let until = run("cat")
        .arg(&dir)
        .words(&format!("--until {}", EPOCH + 500));
    assert_eq!(offsets(&until.records(1)), [0]);
    let later = run("cat").arg(&dir).words(&format!("-o 3 --since {EPOCH}"));
    assert_eq!(offsets(&later.records(0)), [3]);
}

#[test]
fn times_that_are_probably_mistakes_get_a_warning() {
    let dir = Scratch::with_logs(&[&timed(&[0])]);
    let cat = |flags| run("cat").arg(&dir).words(flags).exits(0);
    cat("--since 1700000000").says("for 2023-11-14T22:13:20Z give 1700000000000");
    cat("-o s@1700000000").says("looks like seconds");
    cat("--since 2023").says("so 2023 means 1970-01-01");
    cat("--since 20231114").says("write a date as in");
    cat("--until 1700000000000000").says("a time in milliseconds");
    cat("--since 0").quiet();
    cat("--since 2023-11-14 --until 2023-11-14").says("give the next day");
    let day = cat("--since 2023-11-14 --until 2023-11-15");
    assert_eq!(day.quiet().text(), "value-0\n");

    let undated = Scratch::with_logs(&[&Log::of([0..1, 1..2].map(|one| Batch::of(one).magic(0)))]);
    let left = run("cat")
        .arg(&undated)
        .words("--since 2020-01-01")
        .exits(0);
    assert_eq!(left.says("left out 2 records with no timestamp").text(), "");
}
