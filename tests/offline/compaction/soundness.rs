//! Whatever is taken out of a log, `ok` and `same` mean that a consumer ends up with the same keys.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::script::log;
use super::{COMPACT, items};
use crate::support::files::Scratch;
use crate::support::run::run;
use crate::support::writer::{Bytes, Log, seeds};

fn random_script(rng: &mut Rng) -> Vec<String> {
    let word = |number: usize| {
        let key = rng.choice(["a", "b"]).unwrap();
        let producer = rng.u8(7..9);
        match rng.u8(..9) {
            0..3 => format!("{key}={number}"),
            3 => format!("{key}=@0"),
            4 | 5 => format!("{producer}:{key}={number}"),
            6 => format!("{producer}:{key}=@0"),
            7 => format!("{producer}:commit@0"),
            _ => format!("{producer}:abort@0"),
        }
    };
    let end = ["7:commit@0", "8:abort@0"].map(String::from);
    (0..8).map(word).chain(end).collect()
}

/// What a `read_committed` consumer builds.
fn state(log: &Log) -> BTreeMap<Bytes, Bytes> {
    let mut state: BTreeMap<_, _> = log
        .committed()
        .into_iter()
        .map(|record| (record.key, record.value))
        .collect();
    state.retain(|_, value| value.is_some());
    state
}

#[test]
fn no_change_of_state_passes() {
    for seed in seeds(1) {
        let mut rng = Rng::with_seed(seed);
        let pair = |partition| {
            let whole = random_script(&mut rng);
            let thinned = whole
                .iter()
                .map(|word| if rng.u8(..4) == 0 { "_" } else { word });
            let scripts = [whole.join(" "), thinned.collect::<Vec<_>>().join(" ")];
            (
                scripts.each_ref().map(|script| Log {
                    partition,
                    ..log(&format!("^ {script} | z=1"))
                }),
                scripts,
            )
        };
        let pairs: Vec<_> = (0..400).map(pair).collect();
        let [before, after] = [0, 1].map(|side| {
            Scratch::with_logs(
                &pairs
                    .iter()
                    .map(|(logs, _)| &logs[side])
                    .collect::<Vec<_>>(),
            )
        });
        let audit = run("compaction")
            .arg(&*after)
            .arg("--before")
            .arg(&*before)
            .words(COMPACT)
            .report(1);
        let diff = run("diff")
            .arg(&*before)
            .arg(&*after)
            .words(COMPACT)
            .report(1);
        let mut passed = 0;
        for (place, ([before, after], scripts)) in pairs.iter().enumerate() {
            let verdicts = [&audit, &diff].map(|report| {
                items(&report["partitions"])[place]["verdict"]
                    .as_str()
                    .unwrap()
            });
            if state(before) == state(after) {
                passed += usize::from(verdicts == ["ok", "same"]);
            } else {
                assert_eq!(verdicts, ["violation", "diverged"], "{scripts:?}");
            }
        }
        assert!(passed > 50, "only {passed} of the harmless removals passed");
    }
}
