//! The forecast against Kafka's own start-up, on real directories with random faults.
//!
//! `TRIAL_SEEDS=0..10000` runs other cases than CI's, and `TRIAL_KEEP=FOLDER` keeps a copy of each
//! directory for which the forecast was not right.

mod faults;
mod original;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

use crate::oracle::{Loaded, Loader, Setup};
use crate::support::files::{Scratch, copy_tree, names};
use crate::support::run::run;
use original::{METADATA_LOG, Original, RETENTION_MS};

const SEEDS_IN_CI: Range<u64> = 0..400;
/// One case in this many harms the root or the metadata log, and so boots a whole node.
const CASES_A_NODE: u64 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Starts,
    LosesRecords,
    Refuses,
    /// Only a forecast can be this.
    Unknown,
}

struct Case {
    dir: Scratch,
    /// The live partitions in it.
    partitions: Vec<String>,
    boots_node: bool,
    faults: Vec<String>,
}

impl Case {
    fn new(seed: u64, original: &Original) -> Self {
        let (mut rng, dir) = (fastrand::Rng::with_seed(seed), Scratch::empty());
        let boots_node = seed.is_multiple_of(CASES_A_NODE);
        let mut folders = original.folders();
        let target = rng.choice(&folders).unwrap().clone();
        folders.retain(|folder| boots_node || *folder == target);
        let mut shared_files = Vec::new();
        for name in names(&original.dir) {
            let (from, to) = (original.dir.join(&name), dir.join(&name));
            if from.is_file() {
                fs::copy(from, &to).unwrap();
                shared_files.push(to);
            } else if name == METADATA_LOG || folders.contains(&name) {
                copy_tree(&from, &to);
            }
        }
        shared_files.extend(files_in(&dir.join(METADATA_LOG)));
        shared_files.sort();
        let own_files = files_in(&dir.join(&target));
        // Two faults in one partition are the ones that can act together.
        let mut pools = vec![if boots_node {
            &shared_files
        } else {
            &own_files
        }];
        if rng.bool() {
            pools.push(if boots_node && rng.bool() {
                &shared_files
            } else {
                &own_files
            });
        }
        let mut harm = |pool: &Vec<PathBuf>| {
            let file = rng.choice(pool).unwrap();
            let name = file.strip_prefix(&*dir).unwrap().display();
            format!("{name} {}", faults::apply(file, &mut rng))
        };
        let faults = pools.into_iter().map(&mut harm).collect();
        folders.retain(|folder| !folder.ends_with("-delete"));
        Self {
            dir,
            partitions: folders,
            boots_node,
            faults,
        }
    }

    /// The outcome, and the number of records that it says would go.
    fn forecast(&self) -> (Outcome, u64, Value) {
        let settings =
            format!("--config node.id=1 --config log.retention.ms={RETENTION_MS} --json");
        let report = run("verify")
            .arg(&self.dir)
            .words(&settings)
            .output()
            .json();
        let forecast = &report["forecasts"][0];
        let gone =
            ["records_destroyed", "records_expired"].map(|it| forecast[it].as_u64().unwrap());
        let gone = gone.iter().sum();
        // The forecast of the whole is `unknown` wherever partitions were left out of the copy.
        let mut findings = report["findings"].as_array().unwrap().iter();
        let outcome = match gone {
            _ if forecast["action"] == "refuses_to_start" => Outcome::Refuses,
            1.. => Outcome::LosesRecords,
            0 if findings.any(|it| it["broker"]["action"] == "unknown") => Outcome::Unknown,
            0 => Outcome::Starts,
        };
        (outcome, gone, report)
    }

    /// The same from Kafka, with its reason for a refusal.
    fn start(&self, original: &Original, loader: &mut Loader) -> (Outcome, u64, String) {
        let intact = Vec::from_iter(
            self.partitions
                .iter()
                .map(|it| (it, original.intact(it, &self.dir))),
        );
        let loaded = match self.boots_node {
            true => loader.boot(&Setup::existing(&[&self.dir]).with(&[
                ("node.id", "1"),
                ("log.retention.ms", RETENTION_MS),
                ("log.initial.task.delay.ms", "600000"),
                ("server.max.startup.time.ms", "15000"),
            ])),
            false => loader.load(
                &self.dir,
                &original.topics,
                &[("retention.ms", RETENTION_MS)],
            ),
        };
        let logs = match loaded {
            Loaded::Refused(why) => return (Outcome::Refuses, 0, why),
            Loaded::Logs(logs) => logs,
        };
        let batches = intact
            .iter()
            .flat_map(|(name, batches)| batches.iter().map(|it| (logs.get(*name), it)));
        match batches
            .map(|(log, batch)| batch.records_out_of_reach(log))
            .sum()
        {
            0 => (Outcome::Starts, 0, String::new()),
            gone => (Outcome::LosesRecords, gone, String::new()),
        }
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    crate::support::files::files_ending(folder, "")
}

fn seeds() -> Range<u64> {
    env::var("TRIAL_SEEDS").map_or(SEEDS_IN_CI, |seeds| {
        let (first, end) = seeds.split_once("..").expect("seeds like 0..10000");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

#[test]
#[ignore = "needs Java and Maven"]
fn no_harmful_start_is_called_safe() {
    let (originals, mut loader) = (Original::after_clean_and_unclean_stop(), Loader::default());
    let (mut table, mut exact_counts) = (BTreeMap::<_, u64>::new(), 0);
    for seed in seeds() {
        let stop = (seed % 2) as usize;
        let case = Case::new(seed, &originals[stop]);
        let before = env::var_os("TRIAL_KEEP").map(|keep| (keep, Scratch::copy_of(&case.dir)));
        let (foretold, foretold_gone, report) = case.forecast();
        let (real, gone, why) = case.start(&originals[stop], &mut loader);
        *table.entry((real, foretold)).or_default() += 1;
        exact_counts += u64::from(real == foretold && gone > 0 && gone == foretold_gone);
        if real != foretold || (real == Outcome::LosesRecords && gone != foretold_gone) {
            let findings = report["findings"].as_array().unwrap().iter();
            let said = Vec::from_iter(
                findings.map(|it| format!("{} {}", it["code"], it["broker"]["message"])),
            );
            println!(
                "seed {seed}, {} stop, {:?}:\n  Kafka: {real:?} {gone} {why:.300}\n  forecast: {foretold:?} {foretold_gone} {said:?}",
                ["clean", "unclean"][stop],
                case.faults,
            );
            if let Some((keep, before)) = before {
                copy_tree(&before, &Path::new(&keep).join(seed.to_string()));
            }
        }
    }
    println!("(Kafka, forecast): cases\n{table:#?}\nlosses counted to the record: {exact_counts}");
    let sum = |counts: fn(Outcome, Outcome) -> bool| -> u64 {
        table
            .iter()
            .filter(|&(&(real, foretold), _)| counts(real, foretold))
            .map(|(_, cases)| cases)
            .sum()
    };
    let called_safe = sum(|real, foretold| real != Outcome::Starts && foretold == Outcome::Starts);
    assert_eq!(called_safe, 0, "harmful starts that were called safe");
    let (right, all) = (sum(|real, foretold| real == foretold), sum(|_, _| true));
    assert!(
        100 * right >= 99 * all,
        "{right} of {all} forecasts are right"
    );
    for outcome in [Outcome::Starts, Outcome::LosesRecords, Outcome::Refuses] {
        assert!(
            table.contains_key(&(outcome, outcome)),
            "no case has the outcome {outcome:?}"
        );
    }
}
