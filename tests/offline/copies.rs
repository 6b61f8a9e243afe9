//! Directories as people copy them and as brokers leave them, and several at once.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::files::*;
use crate::support::records::assert_records;
use crate::support::run::{Output, run, run_unprivileged};
use crate::support::writer::*;

/// Offsets 0 to 29 in segments at 0, 10 and 20.
fn orders() -> Log {
    Log::new("orders", 0).filled(3, 5, 2)
}

fn payments() -> Log {
    Log::new("payments", 0).filled(1, 2, 2)
}

fn trimmed() -> Log {
    Log {
        checkpointed_start: Some(3),
        ..orders()
    }
}

#[track_caller]
fn assert_cat(dirs: &[&Path], code: i32, logs: &[&Log]) -> Output {
    let output = run("cat").args(dirs).arg("--json").exits(code);
    let want: Vec<_> = logs.iter().flat_map(|log| log.records()).collect();
    assert_records(&output.records(), &want, &output.line);
    output
}

#[test]
fn nested_in_a_volume() {
    let volume = Scratch::empty();
    write_log_dir(&volume.join("pvc é/kafka/data/kafka-log0"), &[&trimmed()]);
    fs::create_dir(volume.join("lost+found")).unwrap();
    fs::create_dir_all(volume.join("logs/backup-2024")).unwrap();
    fs::write(volume.join("logs/server.log"), "[2024-01-01] INFO started").unwrap();
    assert_cat(&[&volume], 0, &[&trimmed()]);
    let listed = run("ls").arg(&volume).report(0);
    assert_eq!(listed["partitions"].as_array().unwrap().len(), 1);
}

#[test]
fn crlf_or_a_bom_in_the_text_files() {
    for (start, newline) in [("", "\r\n"), ("\u{feff}", "\n"), ("\u{feff}", "\r\n")] {
        let (dir, _) = Scratch::with_log(&trimmed());
        let suffixes = ["checkpoint", ".properties", ".metadata"];
        for path in suffixes.iter().flat_map(|end| files_ending(&dir, end)) {
            let text = fs::read_to_string(&path).unwrap().replace('\n', newline);
            fs::write(path, format!("{start}{text}")).unwrap();
        }
        assert_cat(&[&dir], 0, &[&trimmed()]).quiet();
    }
}

#[test]
fn litter_from_file_systems_and_finders() {
    let (dir, written) = Scratch::with_log(&orders());
    for folder in [&*dir, &written.folder] {
        fs::create_dir(folder.join("lost+found")).unwrap();
        for name in [".DS_Store", "._00000000000000000010.log", "._orders-1"] {
            fs::write(folder.join(name), b"\0\x05\x16\x07").unwrap();
        }
    }
    fs::create_dir(dir.join("remote-log-index-cache")).unwrap();
    fs::write(
        dir.join("log-start-offset-checkpoint.tmp"),
        "0\n1\norders 0 9\n",
    )
    .unwrap();
    assert_cat(&[&dir], 0, &[&orders()]);
}

#[test]
fn symlinked_partitions_segments_and_roots() {
    let (dir, written) = Scratch::with_log(&trimmed());
    for (path, name) in [(&written.segments[1], "file"), (&written.folder, "disk")] {
        fs::rename(path, dir.beside(name)).unwrap();
        symlink(dir.beside(name), path).unwrap();
    }
    symlink(&dir, dir.join("loop")).unwrap();
    symlink(&dir, dir.beside("link")).unwrap();
    assert_cat(&[&dir], 0, &[&trimmed()]);
    assert_cat(&[&dir.beside("link")], 0, &[&trimmed()]);
}

#[test]
fn a_symlinked_partition_whose_disk_was_not_copied_is_named() {
    let (dir, _) = Scratch::with_log(&orders());
    symlink(dir.beside("absent"), dir.join("payments-0")).unwrap();
    let output = run("cat").arg(&dir).arg("--json").output();
    assert_records(
        &output.says("payments-0").records(),
        &orders().records(),
        "the rest",
    );
}

#[test]
fn nothing_but_log_files() {
    let dir = Scratch::with_logs(&[&orders(), &payments()]);
    for path in files_ending(&dir, "") {
        if path.extension().is_none_or(|extension| extension != "log") {
            fs::remove_file(path).unwrap();
        }
    }
    assert_cat(&[&dir], 0, &[&orders(), &payments()]);
}

#[test]
fn one_partition_directory() {
    let dir = Scratch::with_logs(&[&trimmed(), &payments()]);
    let folder = dir.join("orders-0");
    assert_cat(&[&folder], 0, &[&trimmed()]);
    let mut from_inside = run("cat").arg(".");
    from_inside.command.current_dir(folder);
    assert_records(&from_inside.records(0), &trimmed().records(), "from inside");
}

#[test]
fn one_log_file_or_several() {
    let (dir, written) = Scratch::with_log(&orders());
    let records = orders().records();
    let one = run("cat").arg(&written.segments[1]).records(0);
    assert_records(&one, &records[10..20], "one segment");
    let two = run("cat").args(&written.segments[1..]).records(0);
    assert_records(&two, &records[10..], "two segments of a partition");

    let alone = dir.beside("00000000000000000020.log");
    fs::rename(&written.segments[2], &alone).unwrap();
    let printed = run("cat").arg(alone).words("-c 2").exits(0);
    assert_eq!(printed.text(), "value-20\nvalue-21\n");
}

#[test]
fn an_unreadable_folder_is_named_and_the_rest_is_read() {
    let dir = Scratch::with_logs(&[&orders(), &payments()]);
    let set_mode = |mode| fs::set_permissions(dir.join("orders-0"), Permissions::from_mode(mode));
    set_mode(0o000).unwrap();
    let output = run_unprivileged(&dir, "cat")
        .arg(&dir)
        .arg("--json")
        .output();
    set_mode(0o755).unwrap();
    output.says("orders-0");
    assert_records(&output.records(), &payments().records(), "the rest");
    assert_ne!(output.code, 2);
}

#[test]
fn an_unreadable_segment_is_a_loss_and_an_unreadable_index_is_not() {
    let (dir, written) = Scratch::with_log(&orders());
    let close = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o000)).unwrap();
    let mut want = orders().records();
    close(&written.segments[2].with_extension("index"));
    let cat = || run_unprivileged(&dir, "cat").arg(&dir);
    assert_records(&cat().words("-o 25").records(0), &want[25..], "no index");

    close(&written.segments[1]);
    let output = cat().arg("--json").output();
    want.drain(10..20);
    assert_records(&output.says("00010.log").records(), &want, "the rest");
    assert_ne!(output.code, 0);
}

#[test]
fn a_garbled_checkpoint_is_named_and_the_records_are_read() {
    let (dir, _) = Scratch::with_log(&orders());
    fs::write(dir.join("log-start-offset-checkpoint"), [0, 0xff, 0, 0]).unwrap();
    let output = run("cat").arg(&dir).arg("--json").output();
    output.says("log-start-offset-checkpoint");
    assert_records(&output.records(), &orders().records(), "the log");
}

#[test]
fn what_is_not_a_log_directory_is_called_by_its_name() {
    let cases = [
        ("backup.gz", "backup.gz", "no tar"),
        ("kafka/orders/0_12/0-1-v1.log", "", "Redpanda"),
        ("orders-0/00000000000000000000.kafka", "", "0.7"),
    ];
    for (file, argument, name) in cases {
        let dir = Scratch::empty();
        fs::create_dir_all(dir.join(file).parent().unwrap()).unwrap();
        fs::write(dir.join(file), Codec::Gzip.compress(&[7; 1024], 2)).unwrap();
        let argument: PathBuf = dir.join(argument).components().collect();
        let said = run("ls").arg(argument).exits(2).stderr;
        assert!(said.replacen(file, "", 1).contains(name), "{said}");
    }
}

#[test]
fn topic_names_with_dashes_dots_and_digits() {
    let long = "x".repeat(249);
    let topics = ["a-1", "a-1-2", "a.b-delete", "logs.0-stray", &long];
    let logs = topics.map(|topic| Log::new(topic, 12).filled(1, 1, 2));
    let logs = logs.each_ref();
    assert_cat(&[&Scratch::with_logs(&logs)], 0, &logs);
}

#[test]
fn deleted_stray_and_future_directories_are_not_the_live_log() {
    let (dir, _) = Scratch::with_log(&orders());
    for topic in ["orders", "gone"] {
        for ending in ["delete", "stray", "future"] {
            let name = format!("{topic}-0.{}-{ending}", "ab".repeat(16));
            Log::new(topic, 0).filled(5, 5, 2).write(&dir.join(name));
        }
    }
    assert_cat(&[&dir], 0, &[&orders()]);
    run("cat").arg(&dir).words("-t gone").exits(2);
}

/// [`orders`] after the cleaner has merged its first two segments and kept the odd offsets.
fn cleaned() -> Log {
    let mut log = orders();
    let second = log.segments.remove(1);
    let batches = log.segments[0].batches.drain(..).chain(second.batches);
    log.segments[0].batches = batches.map(|b| b.retain(|m| m.offset % 2 == 1)).collect();
    log
}

/// Puts `log`'s first segment in the folder, with a suffix on its index, time index and log.
fn add_segment(folder: &Path, log: &Log, suffixes: [&str; 3]) {
    let (_dir, written) = Scratch::with_log(log);
    for (kind, suffix) in ["index", "timeindex", "log"].into_iter().zip(suffixes) {
        let file = written.segments[0].with_extension(kind);
        let name = folder.join(file.file_name().unwrap());
        fs::copy(&file, suffixed(&name, suffix)).unwrap();
    }
}

fn mark_deleted(segment: &Path) {
    for kind in ["index", "timeindex", "log"] {
        let file = segment.with_extension(kind);
        fs::rename(&file, suffixed(&file, ".deleted")).unwrap();
    }
}

#[test]
fn a_cleaning_that_had_not_finished_is_ignored() {
    for suffixes in [
        [".cleaned"; 3],
        [".swap", ".swap", ".cleaned"],
        [".cleaned", ".swap", ".swap"],
    ] {
        let (dir, written) = Scratch::with_log(&orders());
        add_segment(&written.folder, &cleaned(), suffixes);
        assert_cat(&[&dir], 0, &[&orders()]);
    }
}

#[test]
fn a_finished_swap_replaces_the_segments_that_it_covers() {
    for deleted in 0..=2 {
        let (dir, written) = Scratch::with_log(&orders());
        written.segments[..deleted]
            .iter()
            .for_each(|s| mark_deleted(s));
        add_segment(&written.folder, &cleaned(), [".swap"; 3]);
        assert_cat(&[&dir], 0, &[&cleaned()]);
    }
}

#[test]
fn a_swap_whose_indexes_have_their_final_names() {
    let (dir, written) = Scratch::with_log(&orders());
    written.segments[..2].iter().for_each(|s| mark_deleted(s));
    add_segment(&written.folder, &cleaned(), ["", "", ".swap"]);
    assert_cat(&[&dir], 0, &[&cleaned()]);
}

#[test]
fn a_swap_counts_only_below_the_lowest_cleaned_file() {
    let (dir, written) = Scratch::with_log(&orders());
    add_segment(&written.folder, &cleaned(), [".swap"; 3]);
    add_segment(
        &written.folder,
        &Log::of([Batch::of(20..21)]),
        [".cleaned"; 3],
    );
    add_segment(&written.folder, &Log::of([Batch::of(25..26)]), [".swap"; 3]);
    assert_cat(&[&dir], 0, &[&cleaned()]);
}

#[test]
fn a_deleted_segment_moves_the_log_start() {
    let (dir, written) = Scratch::with_log(&trimmed());
    // Retention moves the first epoch at once, and the log start's checkpoint a minute later.
    mark_deleted(&written.segments[0]);
    let epochs = written.folder.join("leader-epoch-checkpoint");
    fs::write(epochs, "0\n1\n0 10\n").unwrap();
    fs::write(written.folder.join("00000000000000000099.index"), []).unwrap();
    let mut want = orders();
    want.segments.remove(0);
    assert_cat(&[&dir], 0, &[&want]);
    let listed = &run("ls").arg(&dir).report(0)["partitions"][0];
    assert_eq!(listed["log_start_offset"], 10);
    assert_eq!(listed["log_end_offset"], 30);
}

#[test]
fn offsets_in_tiered_storage_are_offloaded_and_not_lost() {
    let (dir, written) = Scratch::with_log(&trimmed());
    mark_deleted(&written.segments[0]);
    let listed = &run("ls").arg(&dir).report(0)["partitions"][0];
    assert_eq!(listed["log_start_offset"], 3);
    assert_eq!(listed["local_start_offset"], 10);
    let got = run("cat").arg(&dir).records(0);
    assert_records(&got, &orders().records()[10..], "the local records");
}

/// One broker's log directory for each log.
fn brokers<const N: usize>(logs: [&Log; N]) -> [Scratch; N] {
    let mut node_id = 0;
    logs.map(|log| {
        let (dir, _) = Scratch::with_log(log);
        node_id += 1;
        write_meta_properties(&dir, CLUSTER_ID, node_id);
        dir
    })
}

#[test]
fn two_disks_form_one_view() {
    let [a, b] = [payments(), trimmed()].map(|log| Scratch::with_log(&log).0);
    assert_cat(&[&a, &b], 0, &[&trimmed(), &payments()]).quiet();
}

#[test]
fn a_directory_named_twice_is_read_once() {
    let (dir, written) = Scratch::with_log(&orders());
    assert_cat(&[&dir, &dir.join("."), &written.folder], 0, &[&orders()]);
}

#[test]
fn the_longest_replica_of_an_epoch_is_read() {
    let longer = orders().with(Batch::of(30..33));
    let [a, b] = brokers([&orders(), &longer]);
    assert_cat(&[&a, &b], 0, &[&longer]).says(b.to_str().unwrap());
    assert_cat(&[&b, &a], 0, &[&longer]).says(b.to_str().unwrap());
}

#[test]
fn a_replica_that_is_an_epoch_behind_is_no_fork() {
    let newer = orders().with(Batch::of(30..33).leader_epoch(4));
    let [a, b] = brokers([&orders(), &newer]);
    assert_cat(&[&a, &b], 0, &[&newer]);
}

#[test]
fn a_fork_is_read_on_its_newest_epoch_and_the_rest_is_named() {
    let longer = orders().with(Batch::of(30..47));
    let newer = orders().with(Batch::new([Message::at(30).value("new")]).leader_epoch(1));
    let [a, b] = brokers([&longer, &newer]);
    for dirs in [[&*a, &*b], [&*b, &*a]] {
        assert_cat(&dirs, 1, &[&newer])
            .says(a.to_str().unwrap())
            .names(30);
    }
    run("ls").args([&a, &b]).exits(1);
}

#[test]
fn a_fork_in_another_topic_does_not_fail_the_one_asked_for() {
    let a = Scratch::with_logs(&[&orders().with(Batch::of(30..40)), &payments()]);
    let [b] = brokers([&orders().with(Batch::of(30..31).leader_epoch(1))]);
    write_meta_properties(&b, CLUSTER_ID, 2);
    let got = run("cat").args([&a, &b]).words("-t payments").records(0);
    assert_records(&got, &payments().records(), "payments");
}

#[test]
fn copies_with_different_topic_ids_are_not_merged() {
    let mut recreated = Log::of([Batch::of(0..2).leader_epoch(3)]);
    recreated.topic_id = "1EzT1ZA7EEgYBMNY6sz7FQ".to_owned();
    let [a, b] = brokers([&orders(), &recreated]);
    assert_cat(&[&a, &b], 1, &[&recreated]).says(a.to_str().unwrap());
}

#[test]
fn different_clusters_are_refused() {
    let [a, b] = brokers([&orders(), &payments()]);
    let other = "S05clXVc-GHLK3KYTLgnTg";
    write_meta_properties(&b, other, 2);
    assert_cat(&[&a, &b], 2, &[]).says(CLUSTER_ID).says(other);
    run("ls").args([&a, &b]).exits(2);
}

#[test]
fn nameless_segments_are_each_read() {
    let ((_dir, written), found) = (Scratch::with_log(&orders()), Scratch::empty());
    let files = ["#12", "#13", "#14"].map(|name| found.join(name));
    for (segment, file) in written.segments.iter().zip(&files) {
        fs::copy(segment, file).unwrap();
    }
    let records = run("cat").args(&files).arg(&files[1]).records(0);
    let places = Vec::from_iter(records.iter().map(|it| (it.partition, it.offset)));
    assert_eq!(
        places,
        Vec::from_iter((0..30).map(|it| (it as i32 / 10, it)))
    );
}
