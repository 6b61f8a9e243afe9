//! Random logs of many keys: the answer is a simple model's, under any `--memory`.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::Value;

use super::COMPACT;
use crate::support::files::Scratch;
use crate::support::run::{Run, run};
use crate::support::writer::{Batch, Log, Message, seeds};

fn random_log(rng: &mut Rng) -> Log {
    let mut log = Log::new("orders", 0);
    for number in 1..=300 {
        let first = log.end_offset();
        let messages = (first..first + rng.i64(1..8))
            .map(|offset| Message::at(offset).key(format!("k{}", rng.u32(..400))));
        log.push(Batch::new(messages));
        if number % 100 == 0 {
            log = log.roll();
        }
    }
    log
}

/// The report, which a table of 21 keys must give too.
fn in_any_memory(run: impl Fn() -> Run, code: i32) -> Value {
    let mut report = run().words(COMPACT).report(code);
    assert_eq!(
        run().words(COMPACT).words("--memory 1KiB").report(code),
        report
    );
    report["partitions"][0].take()
}

#[test]
fn every_lost_key_is_found() {
    for seed in seeds(4) {
        let mut rng = Rng::with_seed(seed);
        let mut before = random_log(&mut rng);
        before.first_dirty_offset = Some(before.segments[1].base_offset);
        let records = before.records();
        let newest: HashMap<_, _> = records
            .iter()
            .map(|record| (record.key.clone(), record.offset))
            .collect();

        let (mut after, mut lost, mut altered) = (before.clone(), 0, 0);
        for batch in after
            .segments
            .iter_mut()
            .flat_map(|segment| &mut segment.batches)
        {
            batch.messages.retain_mut(|message| {
                let (is_newest, luck) = (newest[&message.key] == message.offset, rng.u8(..10));
                lost += usize::from(is_newest && luck == 0);
                if is_newest && luck == 1 {
                    message.value = Some("other".into());
                    altered += 1;
                }
                is_newest && luck != 0
            });
        }
        let removed = records.len() - after.records().len();
        let (before, after) = (Scratch::with_log(&before).0, Scratch::with_log(&after).0);

        let row = in_any_memory(|| run("compaction").arg(&*before), 0);
        assert_eq!(
            (&row["keys"], &row["superseded"]),
            (&newest.len().into(), &(records.len() - newest.len()).into())
        );
        let row = in_any_memory(
            || {
                run("compaction")
                    .arg(&*after)
                    .arg("--before")
                    .arg(&*before)
                    .arg("--removals")
            },
            1,
        );
        assert_eq!(
            (&row["removed"], &row["altered"]),
            (&removed.into(), &altered.into())
        );
        assert_eq!(row["removed_by"]["unexplained"], lost);
        let row = in_any_memory(|| run("diff").arg(&*before).arg(&*after), 1);
        assert_eq!(row["keys_differing"], lost + altered);
    }
}
