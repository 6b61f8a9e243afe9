//! Every command that sees both sides of a fork says so, and none takes a lag for one.

use serde_json::{Value, json};

use crate::support::files::Scratch;
use crate::support::run::{Run, run};
use crate::support::writer::*;

/// Offsets 0 to 3 are from epoch 1, and those from there to `end` from `later`.
fn broker(id: i32, later: i32, end: i64) -> (Scratch, Written) {
    let batch = |n| Batch::of(n..n + 1).leader_epoch(if n < 4 { 1 } else { later });
    let (dir, written) = Scratch::with_log(&Log::of((0..end).map(batch)));
    write_meta_properties(&dir, CLUSTER_ID, id);
    (dir, written)
}

fn forks(report: &Value) -> Value {
    let findings = report["findings"].as_array().unwrap().iter();
    let forks = findings.filter(|it| it["code"] == "forked-replica");
    forks
        .map(|it| {
            json!([
                it["severity"],
                it["path"],
                it["first_offset"],
                it["last_offset"]
            ])
        })
        .collect()
}

fn salvage(dir: &Scratch, other: &Scratch, out: &str) -> Run {
    run("salvage")
        .arg(dir)
        .arg(dir.beside(out))
        .arg("--replica")
        .arg(other)
}

#[test]
fn verify_warns_of_a_fork() {
    // A new leader that has written nothing has forked from a longer replica too.
    let (idle, written) = broker(2, 1, 4);
    std::fs::write(
        written.folder.join("leader-epoch-checkpoint"),
        "0\n2\n1 0\n2 4\n",
    )
    .unwrap();
    let [(old, written), (new, _)] = [broker(1, 1, 10), broker(2, 2, 8)];
    for dirs in [[&old, &new], [&new, &old], [&old, &idle]] {
        let report = run("verify").args(dirs).report(0);
        assert_eq!(forks(&report), json!([["warning", written.folder, 4, 9]]));
        let mut findings = report["findings"].as_array().unwrap().iter();
        let fork = findings.find(|it| it["code"] == "forked-replica").unwrap();
        let remedy = fork["remedy"].as_str().unwrap();
        // By this ending, `tests/kafka/remedies` knows that it changes nothing.
        assert!(remedy.starts_with("Keep both") && remedy.ends_with("`diff`."));
        assert_eq!(report["coverage"]["complete"], true);
    }
}

#[test]
fn a_follower_that_is_behind_is_no_fork() {
    for end in [2, 4, 6] {
        let [(behind, _), (leader, _)] = [broker(1, 2, end), broker(2, 2, 8)];
        let report = run("verify").arg(&behind).arg(&leader).report(0);
        assert_eq!(forks(&report), json!([]));
        assert_eq!(
            forks(&salvage(&behind, &leader, "out").report(0)),
            json!([])
        );
    }
}

#[test]
fn salvage_warns_of_a_fork_from_an_undamaged_replica() {
    let [(old, written), (new, _)] = [broker(1, 1, 10), broker(2, 2, 8)];
    let want = json!([["warning", written.folder, 4, 9]]);
    for (own, other) in [(&old, &new), (&new, &old)] {
        assert_eq!(forks(&salvage(own, other, "json").report(0)), want);
        assert_eq!(
            forks(&salvage(own, other, "patch").arg("--patch").report(0)),
            want
        );
        let said = salvage(own, other, "text").exits(0);
        said.says("keep every replica's folder, and run `diff`");
        assert!(
            said.text()
                .contains("the newer leader epoch and other records at offsets 4 to 7")
        );
        assert!(
            said.text()
                .contains("no offsets are lost, but the replicas have forked")
        );
    }
}

#[test]
fn a_damaged_folder_on_a_fork_is_to_be_kept() {
    let [(old, _), (new, written)] = [broker(1, 1, 10), broker(2, 2, 8)];
    written.batch_at(4).corrupt();
    let report = run("verify").arg(&old).arg(&new).report(1);
    let remedy = report["findings"][0]["remedy"].as_str().unwrap();
    assert!(remedy.starts_with("Keep this folder"), "{remedy}");
    assert!(
        remedy.contains("at offset 4, and what it holds at offsets 5 to 7"),
        "{remedy}"
    );
}

#[test]
fn diff_names_a_fork_that_damage_hides() {
    let [(old, written), (new, _)] = [broker(1, 1, 10), broker(2, 2, 8)];
    written.batch_at(1).corrupt();
    let said = run("diff").arg(&old).arg(&new).exits(1);
    assert!(said.text().contains("diverges at offset 1"));
    assert!(said.text().contains("the leader epochs fork at offset 4"));
}

#[test]
fn diff_sums_up_a_lag_in_words() {
    let [(behind, _), (leader, _)] = [broker(1, 2, 6), broker(2, 2, 8)];
    let said = run("diff").arg(&behind).arg(&leader).exits(1);
    assert!(said.text().ends_with("1 partition: 1 where A is behind\n"));
    assert!(!said.text().contains("epochs fork"));
}
