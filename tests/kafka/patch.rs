//! Follows `docs/patch.md` on three nodes, each of which is damaged.

use std::fs;
use std::path::{Path, PathBuf};

use crate::incident::{self, Contents, ORDERS};
use crate::operator::{Operator, blocks};
use crate::oracle::{Cluster, Setup};
use crate::support::files::{Scratch, files_ending, patch, set_len};
use crate::support::run::{Run, run};

const PAGE: &str = include_str!("../../docs/patch.md");

/// One of the blocks of commands in a numbered step, for one of the disks.
fn block(operator: &Operator, step: u32, index: usize, disks: &[Scratch; 3], disk: usize) -> Run {
    let out = disks[disk].beside("patch");
    let dirs = [0, 1, 2].map(|distance| disks[(disk + distance) % 3].to_str().unwrap());
    let mut variables = Vec::from_iter(["DIR", "OTHER1", "OTHER2"].into_iter().zip(dirs));
    variables.push(("OUT", out.to_str().unwrap()));
    operator.shell(blocks(PAGE, &format!("{step}. "))[index], &variables)
}

/// Flips a bit in the batch that holds `offset`.
fn corrupt(disk: &Path, folder: &str, offset: i64) {
    for path in files_ending(&disk.join(folder), ".log") {
        let (bytes, mut at) = (fs::read(&path).unwrap(), 0);
        let int = |at: usize| i32::from_be_bytes(bytes[at..at + 4].try_into().unwrap());
        while at < bytes.len() {
            let end = at + 12 + int(at + 8) as usize;
            if i64::from(int(at + 4) + int(at + 23)) >= offset {
                return patch(&path, end as u64 - 2, &[bytes[end - 2] ^ 4]);
            }
            at = end;
        }
    }
    panic!("{folder} ends before offset {offset}");
}

fn files(disk: &Path, folder: &str, ending: &str) -> Vec<PathBuf> {
    files_ending(&disk.join(folder), ending)
}

#[test]
#[ignore = "needs Java and Maven"]
fn three_damaged_nodes_are_patched_from_each_other() {
    let operator = Operator::new(None);
    let disks = [(); 3].map(|()| Scratch::empty());
    let mut cluster = Cluster::start(Setup::quorum(&disks));
    incident::workload(&cluster);
    let mut before = Contents::of(&cluster);
    cluster.stop_all();

    for (disk, n) in disks.iter().zip(0..) {
        corrupt(disk, "orders-0", 3 + 15 * n);
        // The records of the first aborted transaction, its marker, and the next COMMIT.
        corrupt(disk, "payments-0", [4, 7, 11][n as usize]);
        corrupt(disk, "orders-1", 18);
    }
    let survivors = before.records.get_mut(&(ORDERS.into(), 1)).unwrap();
    survivors.retain(|it| !(18..21).contains(&it.offset));
    corrupt(&disks[0], "__cluster_metadata-0", 10);
    fs::remove_file(&files(&disks[0], "orders-2", ".log")[1]).unwrap();
    fs::write(disks[0].join("orders-2/partition.metadata"), "\0\0").unwrap();
    fs::write(disks[0].join("orders-2/old copy.log"), "text").unwrap();
    for index in files(&disks[1], "payments-1", ".txnindex") {
        fs::remove_file(index).unwrap();
    }
    set_len(&files(&disks[1], "orders-2", ".timeindex")[0], 4096);
    fs::create_dir(disks[1].join("lost+found")).unwrap();
    set_len(&files(&disks[2], "orders-2", ".log").pop().unwrap(), 100);
    fs::write(disks[2].join("replication-offset-checkpoint"), "0\n7\n").unwrap();
    fs::write(disks[2].join("payments-1/leader-epoch-checkpoint"), "x").unwrap();

    let each_disk = |step, index, status| {
        (0..3).for_each(|disk| _ = block(&operator, step, index, &disks, disk).exits(status));
    };
    each_disk(2, 0, 1);
    each_disk(3, 0, 0);
    each_disk(4, 1, 0);
    each_disk(4, 0, 1);
    each_disk(3, 0, 0);
    each_disk(4, 0, 0);
    for disk in &disks {
        let report = run("verify").arg(disk).report(0);
        assert_eq!(report["forecasts"][0]["action"], "starts", "{report:#}");
    }
    cluster.start_stopped();
    for (step, index) in [(3, 0), (4, 1)] {
        block(&operator, step, index, &disks, 0)
            .exits(1)
            .says("holds this directory");
    }
    incident::assert_recovered(&mut cluster, &before);

    // Clients read only the leaders.
    cluster.stop_all();
    for other in &disks[1..] {
        let diff = run("diff").arg(&disks[0]).arg(other);
        diff.words("-t orders -t payments").exits(0);
    }
    block(&operator, 4, 1, &disks, 0)
        .exits(1)
        .says("not the directory as apply left it");
}
