//! A machine that gives little, and signals from outside.

use std::fs::{self, File};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::files::{Scratch, testdata};
use crate::support::mount::errno;
use crate::support::records::assert_records;
use crate::support::run::{Run, run, run_unprivileged, wait_until};
use crate::support::writer::*;

#[test]
fn commands_give_the_same_with_no_thread_to_be_had() {
    let logs = [0, 1].map(|partition| Log::new("orders", partition).filled(3, 20, 5));
    let dir = Scratch::with_logs(&logs.each_ref());
    Run::of(Command::new("chmod"))
        .args(["-R", "a+rX"])
        .arg(dir.beside(""))
        .exits(0);
    let segment = dir.join("orders-0/00000000000000000000.log");
    let (dir_name, segment) = (dir.to_str().unwrap(), segment.to_str().unwrap());
    for args in [
        &["ls", dir_name][..],
        &["cat", dir_name],
        &["diff", dir_name, dir_name],
        &["dump", "--files", segment],
    ] {
        let free = run(args[0]).args(&args[1..]).exits(0);
        // The limit does not bind root.
        let user = run_unprivileged(&dir, args[0]).command;
        let mut limited = Command::new("prlimit");
        limited.arg("--nproc=1").arg(user.get_program()).args(args);
        if rustix::process::geteuid().is_root() {
            std::os::unix::process::CommandExt::uid(&mut limited, crate::support::run::NOBODY);
        }
        assert_eq!(Run::of(limited).exits(0).text(), free.text(), "{args:?}");
    }
}

#[test]
fn a_sigbus_from_outside_leaves_the_mount_protected() {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 2000, 5));
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    fs::read(mount.join("orders/0/0")).unwrap();
    kill_process(Pid::from_raw(mount.pid() as i32).unwrap(), Signal::BUS).unwrap();
    wait_until("the signal is taken", || {
        let status = fs::read_to_string(format!("/proc/{}/status", mount.pid())).unwrap();
        status.contains("ShdPnd:\t0000000000000000")
    });
    let segment = File::options().write(true).open(&written.segments[0]);
    segment.unwrap().set_len(0).unwrap();
    assert_eq!(
        errno(fs::read(mount.join("orders/0/9000"))),
        Some(libc::EIO)
    );
    mount.stop();
}

#[test]
fn a_lookup_in_a_large_directory_gives_what_a_full_read_does() {
    let mut log = Log::new("orders", 7).filled(2, 2, 5);
    (log.checkpointed_start, log.high_watermark) = (Some(3), Some(4));
    let (dir, written) = Scratch::with_log(&log);
    for number in 0..1500 {
        fs::create_dir(dir.join(format!("a-topic-with-many-partitions-{number}"))).unwrap();
    }
    let cat = |words: &str| run("cat").arg(&dir).words("-t orders -p 7").words(words);
    assert_records(&cat("-c 2").records(0), &log.records()[..2], "a lookup");
    let whole = cat("--json").exits(0).text().to_owned();
    assert!(whole.starts_with(cat("--json -c 2").exits(0).text()));
    let flags = "--json --from-beginning --max-messages 99";
    assert_eq!(cat(flags).exits(0).text(), whole);
    fs::remove_file(&written.segments[1]).unwrap();
    cat("-o 10 -c 1").exits(1).says("10");
    fs::create_dir(dir.join("__cluster_metadata-0")).unwrap();
    assert_eq!(cat("-c 1").exits(0).text(), "value-3\n");
}

#[test]
fn a_record_whose_json_is_many_times_its_size_is_printed_whole() {
    let record = Message::at(0).value("é\0".repeat(1 << 20) + "end");
    let record = (0..200_000).fold(record, |it, _| it.header("", None));
    let log = Log::of([Batch::new([record, Message::at(1)]).codec(Codec::Zstd)]);
    let (dir, _) = Scratch::with_log(&log);
    assert_records(&run("cat").arg(&dir).records(0), &log.records(), "cat");
}

#[test]
fn a_format_named_json_points_to_the_flag() {
    let cat = run("cat").arg(testdata("broker")).words("--format json");
    cat.exits(2).says("--json prints JSON");
}

#[test]
fn audits_fold_the_losses_of_a_log_past_ten_thousand() {
    let log = Log::of((0..=20_100).map(|offset| Batch::of(offset..offset + 1)));
    let (dir, written) = Scratch::with_log(&log);
    let mut bytes = fs::read(&written.segments[0]).unwrap();
    for batch in written.batches.iter().skip(1).step_by(2) {
        bytes[(batch.position + batch.size) as usize - 2] ^= 1;
    }
    fs::write(&written.segments[0], bytes).unwrap();
    for (command, flags) in [("compaction", "-t orders"), ("find", "--term nobody")] {
        let report = run(command).arg(&dir).words(flags).report(1);
        let findings = report["findings"].as_array().unwrap().iter();
        let losses = Vec::from_iter(findings.filter(|it| it["code"] == "bad-crc"));
        assert_eq!(
            (losses.len(), &losses[10_000]["count"]),
            (10_001, &50.into())
        );
        let last = report["coverage"]["lost"].as_array().unwrap().last();
        assert_eq!(last.unwrap()["last_offset"], 19_999, "{command}");
        let rest = report["coverage"]["unread"][0]["reason"].as_str().unwrap();
        assert!(rest.ends_with("among offsets 20001 to 20099"), "{rest}");
    }
}

#[test]
fn historys_table_has_the_newest_versions_and_counts_the_rest() {
    let versions = (0..10_003).map(|offset| Message::at(offset).key("k"));
    let (dir, _) = Scratch::with_log(&Log::of([Batch::new(versions)]));
    let history = run("history").arg(&dir).words("--key k").exits(0);
    let text = history.text();
    assert!(text.contains("leaves out 3 older versions") && text.contains("10,003 versions"));
    assert!(text.contains("value-3\n") && !text.contains("value-2\n"));
}
