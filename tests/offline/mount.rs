//! The `topic/partition/offset` tree and the life of a mount, through the kernel.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{collections::HashSet, thread};

use crate::support::files::*;
use crate::support::mount::*;
use crate::support::run::{BINARY, NOBODY, Run, run, run_after, wait_until};
use crate::support::writer::*;
use fastrand::Rng;
use rustix::process::{Signal, geteuid};

/// Offsets 0 to 29 in segments at 0, 10 and 20.
fn orders() -> Log {
    Log::new("orders", 0).filled(3, 5, 2)
}

fn mounted(logs: &[&Log], flags: &str) -> Option<(Mount, Scratch)> {
    let dir = Scratch::with_logs(logs);
    Some((run("mount").words(flags).arg(&dir).mounted()?, dir))
}

#[track_caller]
fn assert_absent(folder: &Path, names: &[&str]) {
    for name in names {
        let found = folder.join(name).symlink_metadata();
        assert_eq!(errno(found), Some(libc::ENOENT), "{name}");
    }
}

#[test]
fn a_walk_meets_each_record_once_with_its_size_and_time() {
    let mut rng = Rng::with_seed(1);
    let places = [
        ("a-1", 0),
        ("a-1", 2),
        ("a-1", 10),
        ("a.b", 0),
        ("__own", 0),
    ];
    let logs = places.map(|(t, p)| Log::random(t, p, Shape::random(&mut rng), &mut rng));
    let Some((mount, dir)) = mounted(&logs.each_ref(), "") else {
        return;
    };
    let before = fingerprint(&dir);
    let records: Vec<_> = logs.iter().flat_map(Log::records).collect();
    let mut paths: Vec<_> = records.iter().map(|r| mount.join(r.path())).collect();
    paths.sort();
    assert_eq!(files_ending(&mount, ""), paths);
    assert_eq!(names(&mount.join("a-1")), ["0", "2", "10"]);
    assert_files(&mount, &records);
    for record in &records {
        let stat = mount.join(record.path()).metadata().unwrap();
        assert_eq!(stat.len(), record.content().len() as u64, "{record:?}");
        assert!(
            stat.blocks() * 512 >= stat.len(),
            "tar would take it for a hole"
        );
        if record.timestamp >= 0 {
            let mtime = stat.mtime() * 1000 + stat.mtime_nsec() / 1_000_000;
            assert_eq!(mtime, record.timestamp, "{record:?}");
        }
    }
    mount.stop();
    assert_eq!(fingerprint(&dir), before);
}

#[test]
fn the_metadata_log_is_found_by_name_and_never_listed() {
    let metadata = Log::new("__cluster_metadata", 0).filled(1, 1, 2);
    let Some((mount, _dir)) = mounted(&[&orders(), &metadata, &Log::new("empty", 0)], "") else {
        return;
    };
    assert_files(&mount, &metadata.records());
    assert_eq!(names(&mount), ["empty", "orders"]);
    assert_eq!(names(&mount.join("empty/0")), [""; 0]);
}

#[test]
fn only_a_visible_records_own_spelling_exists() {
    let mut log = Log::of([
        Batch::of(0..8),
        Batch::of(8..11).retain(|message| message.offset != 9),
        Batch::marker(11, 1, Marker::Commit),
        Batch::new([Message::at(20).tombstone()]),
    ]);
    log.checkpointed_start = Some(3);
    let Some((mount, _dir)) = mounted(&[&log], "") else {
        return;
    };
    let here = mount.join("orders/0");
    assert_eq!(fs::read(here.join("20")).unwrap(), b"");
    assert_eq!(fs::read(here.join("7")).unwrap(), b"value-7");
    assert_absent(&here, &["0", "2", "9", "11", "12", "19", "21", "-1"]);
    assert_absent(
        &here,
        &["007", "+7", "7 ", " 7", "7.", "7.0", "0x7", "٧", "x"],
    );
    assert_absent(
        &here,
        &[
            "9223372036854775807",
            "9223372036854775815",
            "18446744073709551623",
        ],
    );
    assert_absent(
        &mount,
        &[
            "Orders",
            "orders-0",
            "orders/1",
            "orders/00",
            "orders/+0",
            "orders/4294967296",
        ],
    );
    assert_eq!(errno(fs::read(here.join("7/x"))), Some(libc::ENOTDIR));
}

#[test]
fn a_large_value_reads_from_any_position() {
    let mut value = vec![0; 3 << 20];
    Rng::with_seed(2).fill(&mut value);
    let batch = Batch::new([Message::at(0), Message::at(1).value(value.clone())]);
    let Some((mount, _dir)) = mounted(&[&Log::of([batch.codec(Codec::Lz4)])], "") else {
        return;
    };
    let file = File::open(mount.join("orders/0/1")).unwrap();
    for start in [value.len(), value.len() - 10, 1_000_001, 0] {
        let mut part = vec![0; 5000];
        let length = file.read_at(&mut part, start as u64).unwrap();
        assert!(part[..length] == value[start..value.len().min(start + 5000)]);
    }
    assert!(fs::read(mount.join("orders/0/1")).unwrap() == value);
}

#[test]
fn a_long_listing_is_complete_and_in_order() {
    let log = Log::new("orders", 0).filled(4, 30, 171);
    let Some((mount, _dir)) = mounted(&[&log], "") else {
        return;
    };
    let want: Vec<_> = (0..log.end_offset()).map(|at| at.to_string()).collect();
    assert!(names(&mount.join("orders/0")) == want);
}

#[test]
fn reading_a_listing_in_order_gives_each_record_and_each_loss() {
    let log = Log::new("orders", 0).filled(1, 300, 10);
    let (dir, written) = Scratch::with_log(&log);
    let size = fs::metadata(&written.segments[0]).unwrap().len();
    let file = File::options().write(true).open(&written.segments[0]);
    file.unwrap().write_all_at(b"\xff\xfe", size / 2).unwrap();
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    let (folder, mut lost) = (mount.join("orders/0"), 0);
    assert_eq!(names(&folder).len(), 3000);
    for record in log.records() {
        match fs::read(folder.join(record.offset.to_string())) {
            Ok(value) => assert_eq!(Some(value), record.value, "{}", record.offset),
            Err(error) => {
                assert_eq!(error.raw_os_error(), Some(libc::EIO));
                lost += 1;
            }
        }
    }
    assert_eq!(lost, 10);
}

#[test]
fn a_listing_does_not_disturb_the_reads_of_an_open_file() {
    let log = Log::new("orders", 0).filled(40, 1, 3);
    let Some((mount, _dir)) = mounted(&[&log], "") else {
        return;
    };
    for segment in &log.segments {
        let folder = mount.join(format!("orders/0/@/segments/{}", segment.base_offset));
        let whole = fs::read(folder.join("records.jsonl")).unwrap();
        let file = File::open(folder.join("records.jsonl")).unwrap();
        thread::scope(|scope| {
            let listing = scope.spawn(|| names(&folder));
            let mut buffer = [0; 8192];
            while !listing.is_finished() {
                let length = file.read_at(&mut buffer, 0).unwrap();
                assert!(buffer[..length] == whole);
            }
        });
    }
}

#[test]
fn inode_numbers_never_collide() {
    let spread = |partition| {
        let offsets = [0, 1].into_iter().chain((8..63).map(|bit| 1 << bit));
        let add = |log: Log, at| log.roll_at(at).with(Batch::of(at..at + 1));
        offsets.fold(Log::new("orders", partition), add)
    };
    let logs = [0, 1, 256, i32::MAX].map(spread);
    let Some((mount, _dir)) = mounted(&logs.each_ref(), "") else {
        return;
    };
    let paths = tree(&mount);
    let inodes: HashSet<_> = paths
        .iter()
        .map(|path| path.metadata().unwrap().ino())
        .collect();
    assert_eq!([paths.len(), inodes.len()], [1 + 4 + 4 * 57; 2]);
    // Some C libraries skip a directory entry whose inode number is 0.
    let mut entries = fs::read_dir(mount.join("orders/0")).unwrap();
    assert!(entries.all(|entry| entry.unwrap().ino() != 0));
    assert_files(
        &mount,
        &logs.iter().flat_map(Log::records).collect::<Vec<_>>(),
    );
}

#[test]
fn read_committed_hides_aborted_records_and_all_from_an_open_transaction_on() {
    let log = Log::of([
        Batch::of(0..1).in_transaction(1),
        Batch::of(1..2).in_transaction(2),
        Batch::marker(2, 1, Marker::Abort),
        Batch::marker(3, 2, Marker::Commit),
        Batch::of(4..5).in_transaction(1),
        Batch::of(5..6),
    ]);
    let Some((mount, _dir)) = mounted(&[&log], "--isolation read_committed") else {
        return;
    };
    assert_absent(&mount.join("orders/0"), &["5", "4", "0"]);
    assert_eq!(names(&mount.join("orders/0")), ["1"]);
    assert_files(&mount, &log.committed());
}

#[test]
fn nothing_can_be_changed() {
    let Some((mount, dir)) = mounted(&[&orders()], "") else {
        return;
    };
    let before = fingerprint(&dir);
    let (file, new) = (mount.join("orders/0/7"), mount.join("orders/0/30"));
    let attempts = [
        fs::write(&file, "x"),
        fs::write(&new, "x"),
        fs::rename(&file, &new),
        fs::remove_file(&file),
        fs::create_dir(mount.join("new")),
        fs::set_permissions(&file, Permissions::from_mode(0o777)),
    ];
    assert_eq!(attempts.map(errno), [Some(libc::EROFS); 6]);
    assert_eq!(fingerprint(&dir), before);
}

fn nobody_can_read(path: &Path) -> bool {
    let mut cat = Command::new("cat");
    cat.arg(path).uid(NOBODY).gid(NOBODY);
    cat.output().unwrap().status.success()
}

#[test]
fn the_tree_is_for_its_owner_alone() {
    let Some((mount, _dir)) = mounted(&[&orders()], "") else {
        return;
    };
    for (name, mode) in [
        ("", 0o500),
        ("orders", 0o500),
        ("orders/0", 0o500),
        ("orders/0/7", 0o400),
    ] {
        let stat = mount.join(name).metadata().unwrap();
        assert_eq!(
            (stat.mode() & 0o7777, stat.uid()),
            (mode, geteuid().as_raw()),
            "{name}"
        );
    }
    assert!(
        mount_options(&mount)
            .unwrap()
            .contains("default_permissions")
    );
    assert!(!(geteuid().is_root() && nobody_can_read(&mount.join("orders/0/7"))));
}

#[test]
fn allow_other_opens_the_tree_to_all_and_says_so() {
    if !geteuid().is_root() {
        let conf = fs::read_to_string("/etc/fuse.conf").unwrap_or_default();
        if have_fuse() && !conf.lines().any(|line| line.trim() == "user_allow_other") {
            let (dir, point) = (Scratch::with_logs(&[&orders()]), MountPoint::new());
            let refused = run("mount").arg("--allow-other").arg(&dir).arg(&*point);
            refused.exits(2).says("user_allow_other");
        }
        return;
    }
    let Some((mount, _dir)) = mounted(&[&orders()], "--allow-other") else {
        return;
    };
    assert!(nobody_can_read(&mount.join("orders/0/7")));
    let said = mount.stop();
    assert!(said.contains("user"), "{said}");
}

#[test]
fn flags_may_stand_between_the_directory_and_the_mount_point() {
    let dir = Scratch::with_logs(&[&orders()]);
    let mount = run("mount").arg(&dir).words("--isolation read_committed");
    if let Some(mount) = mount.mounted() {
        assert_files(&mount, &orders().records());
    }
}

#[test]
fn says_when_it_is_ready_and_unmounts_on_a_signal() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let Some((mut mount, _dir)) = mounted(&[&orders()], "") else {
            return;
        };
        wait_until("it is ready", || {
            mount.said().contains(mount.to_str().unwrap())
        });
        assert_eq!(mount.signal(signal).code(), Some(0), "{signal:?}");
        assert!(!is_mounted(&mount), "{signal:?}");
    }
}

#[test]
fn unmounts_on_a_signal_while_files_are_open() {
    let Some((mount, _dir)) = mounted(&[&orders()], "") else {
        return;
    };
    let _held = ["orders/0", "orders/0/7"].map(|name| File::open(mount.join(name)).unwrap());
    mount.stop();
}

#[test]
fn ends_when_unmounted_from_outside() {
    let Some((mut mount, _dir)) = mounted(&[&orders()], "") else {
        return;
    };
    assert_files(&mount, &orders().records());
    mount.point.detach();
    assert_eq!(mount.wait().code(), Some(0));
}

#[test]
fn a_daemon_answers_as_soon_as_the_command_returns() {
    if !have_fuse() {
        return;
    }
    let (dir, point) = (Scratch::with_logs(&[&orders()]), MountPoint::new());
    // Relative to a folder that the daemon may leave, and through a pipe that it must let go of.
    let script = r#"said=$("$0" mount --daemon data "$1" 2>&1) && cat "$1/orders/0/7""#;
    let mut shell = Run::of(Command::new("sh"))
        .args(["-c", script, BINARY])
        .arg(&*point);
    shell.command.current_dir(dir.parent().unwrap());
    assert_eq!(shell.exits(0).text(), "value-7");
    assert_files(&point, &orders().records());
}

#[test]
fn a_daemon_names_a_fork_before_it_falls_silent() {
    if !have_fuse() {
        return;
    }
    let logs = [0, 1].map(|epoch| Log::of([Batch::of(0..2), Batch::of(2..4).leader_epoch(epoch)]));
    let ([old, new], point) = (
        logs.map(|log| Scratch::with_logs(&[&log])),
        MountPoint::new(),
    );
    let script = r#""$0" mount --daemon "$@" 2>&1 | cat"#;
    let shell = Run::of(Command::new("sh")).args(["-c", script, BINARY]);
    let output = shell.args([&*old, &*new, &*point]).exits(0);
    let said = output.text();
    assert!(said.contains("fork") && said.contains("2> FILE"), "{said}");
}

#[test]
fn a_daemon_that_cannot_start_says_why() {
    let (empty, point) = (Scratch::empty(), MountPoint::new());
    let output = run("mount")
        .arg("--daemon")
        .arg(&empty)
        .arg(&*point)
        .exits(2);
    output.says(empty.to_str().unwrap());
    assert!(!point.exists());
}

#[test]
fn a_busy_or_stale_mount_point_gets_its_remedy() {
    let Some((mut mount, dir)) = mounted(&[&orders()], "") else {
        return;
    };
    let again = |point: &Path| run("mount").arg("--daemon").arg(&dir).arg(point).exits(2);
    let remedy = match geteuid().is_root() {
        true => "umount ",
        false => "fusermount3 -u",
    };
    again(&mount).says(remedy);
    assert_files(&mount, &orders().records());
    mount.signal(Signal::KILL);
    again(&mount).says(remedy);
}

#[test]
fn harmful_mount_points_are_refused() {
    let [dir, other] = [(); 2].map(|()| Scratch::with_logs(&[&orders()]));
    let occupied = Scratch::empty();
    fs::write(occupied.join(".notes"), "keep").unwrap();
    fs::create_dir(other.join("empty")).unwrap();
    symlink(&dir, dir.beside("link")).unwrap();
    let before = [&dir, &other].map(|dir| fingerprint(dir));
    let points = [
        dir.to_path_buf(),
        dir.join("new"),
        dir.join("orders-0/new/deeper"),
        dir.beside("link/new"),
        dir.beside("absent/../data/new"),
        dir.parent().unwrap().to_owned(),
        other.to_path_buf(),
        other.join("empty"),
        other.join("orders-0/new"),
        occupied.to_path_buf(),
        occupied.join(".notes"),
    ];
    for point in points {
        let output = run("mount").arg("--daemon").arg(&dir).arg(&point).output();
        if output.code == 0 {
            detach(&point);
        }
        assert_eq!(output.code, 2, "{point:?}: {}", output.stderr);
    }
    run("mount").arg(&dir).exits(2);
    assert_eq!([&dir, &other].map(|dir| fingerprint(dir)), before);
}

#[test]
fn without_fuse_only_mount_fails_and_it_names_the_device() {
    let (dir, point) = (Scratch::with_logs(&[&orders()]), MountPoint::new());
    let script = r#"mount -t tmpfs none /dev && : >/dev/null && exec "$0" "$@""#;
    let bare =
        |program| Run::of(Command::new("unshare")).args(["-rm", "sh", "-c", script, program]);
    if bare("true").output().code != 0 {
        return skip("it needs a mount namespace");
    }
    bare(BINARY)
        .arg("mount")
        .arg(&dir)
        .arg(&*point)
        .exits(2)
        .says("/dev/fuse");
    assert_eq!(
        bare(BINARY).arg("cat").arg(&dir).records(0),
        orders().records()
    );
}

#[test]
fn more_segments_than_descriptors_under_concurrent_readers() {
    let log = Log::new("orders", 0).filled(300, 1, 2);
    let (dir, _) = Scratch::with_log(&log);
    let Some(mount) = run_after("ulimit -n 48", "mount").arg(&dir).mounted() else {
        return;
    };
    thread::scope(|scope| {
        for seed in 0..8 {
            let (root, mut records): (&Path, _) = (&mount, log.records());
            Rng::with_seed(seed).shuffle(&mut records);
            scope.spawn(move || assert_files(root, &records));
        }
    });
    mount.stop();
}

#[test]
fn mounting_and_listing_topics_maps_nothing() {
    // A small file would be read without a map.
    let log = Log::of([Batch::new([Message::at(0).value(vec![7; 100_000])])]);
    let Some((mount, dir)) = mounted(&[&log], "") else {
        return;
    };
    assert_eq!(names(&mount), ["orders"]);
    assert_eq!(names(&mount.join("orders")), ["0"]);
    let mapped = || {
        let maps = fs::read_to_string(format!("/proc/{}/maps", mount.pid())).unwrap();
        maps.contains(dir.to_str().unwrap())
    };
    assert!(!mapped());
    assert_files(&mount, &log.records());
    assert!(mapped());
}
