//! `--list ends` and `--follow`, with each step of a broker's work done by hand.
//! `tests/kafka/follow.rs` has the real one.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::files::{Scratch, fingerprint, names, patch, set_len, suffixed};
use crate::support::mount::{Mount, assert_files, errno};
use crate::support::run::{run, wait_until};
use crate::support::writer::{Batch, Log, Marker, Message};

/// A mounted `orders-0`.
struct Live {
    mount: Mount,
    dir: Scratch,
    here: PathBuf,
}

impl Live {
    fn new(log: &Log, flags: &str) -> Option<Self> {
        let dir = Scratch::with_logs(&[log]);
        let mount = run("mount").words(flags).arg(&dir).mounted()?;
        let here = mount.join("orders/0");
        Some(Self { mount, dir, here })
    }

    fn segment(&self, base: i64) -> PathBuf {
        self.dir.join(format!("orders-0/{base:020}.log"))
    }

    fn append(&self, base: i64, bytes: &[u8]) {
        let file = File::options()
            .append(true)
            .create(true)
            .open(self.segment(base));
        file.unwrap().write_all(bytes).unwrap();
    }

    fn read(&self, name: impl ToString) -> Result<String, Option<i32>> {
        fs::read_to_string(self.here.join(name.to_string())).map_err(|e| e.raw_os_error())
    }

    #[track_caller]
    fn await_value(&self, name: &str, value: &str) {
        wait_until(&format!("{name} holds {value}"), || {
            let read = self.read(name);
            assert!(read.is_ok() || read == ABSENT, "{name}: {read:?}");
            read.is_ok_and(|read| read.contains(value))
        });
    }

    /// Waits until the mount has seen all that has been done so far to the segment `base`.
    fn await_size(&self, base: i64) {
        let size = self.segment(base).metadata().unwrap().len();
        self.await_value("@/partition.json", &format!("\"size_bytes\": {size}"));
    }

    /// Whether the segment `base` has gone unwritten for so long that the mount no longer takes
    /// bad bytes at its end for a write in progress.
    fn has_rested(&self, base: i64) -> bool {
        let written = self.segment(base).metadata().unwrap().modified().unwrap();
        written.elapsed().is_ok_and(|age| age.as_secs() >= 1)
    }

    /// Asserts that the mount had nothing to warn of.
    #[track_caller]
    fn stop(self) {
        let said = self.mount.stop();
        assert!(!said.contains("warning"), "{said}");
    }
}

const ABSENT: Result<String, Option<i32>> = Err(Some(libc::ENOENT));

fn plain() -> Log {
    Log::new("orders", 0).filled(1, 2, 5)
}

#[test]
fn ends_lists_what_was_opened_and_rm_touches_no_data() {
    let Some(live) = Live::new(&plain(), "--list ends") else {
        return;
    };
    let (here, before) = (&live.here, fingerprint(&live.dir));
    for name in ["3.json", "4.key", "7", "5"] {
        live.read(name).unwrap();
    }
    here.join("2").metadata().unwrap();
    assert_eq!(names(here), ["0", "5", "7", "9"]);
    for name in ["0", "5", "2"] {
        fs::remove_file(here.join(name)).unwrap();
    }
    assert_eq!(names(here), ["0", "7", "9"]);
    assert_eq!(live.read(5).unwrap(), "value-5");
    assert_eq!(names(here), ["0", "5", "7", "9"]);
    assert_eq!(errno(fs::remove_file(here.join("10"))), Some(libc::ENOENT));
    assert_eq!(here.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(fingerprint(&live.dir), before);
}

#[test]
fn ends_allows_no_other_change() {
    let Some(live) = Live::new(&plain(), "--list ends") else {
        return;
    };
    let here = &live.here;
    let attempts = [
        fs::write(here.join("5"), "x"),
        fs::write(here.join("10"), "x"),
        fs::create_dir(here.join("folder")),
        fs::rename(here.join("5"), here.join("11")),
        fs::remove_file(here.join("@/first")),
        fs::remove_dir(here),
        fs::set_permissions(here.join("5"), fs::Permissions::from_mode(0o777)),
    ];
    for (number, attempt) in attempts.into_iter().enumerate() {
        assert!(
            matches!(errno(attempt), Some(libc::EROFS | libc::EACCES)),
            "attempt {number}"
        );
    }
    assert_files(&live.mount, &plain().records());
}

#[test]
fn without_follow_a_partition_keeps_to_its_first_opening() {
    let Some(live) = Live::new(&plain(), "") else {
        return;
    };
    live.append(0, &Batch::of(10..12).encode());
    assert_eq!(live.read(0).unwrap(), "value-0");
    live.append(0, &Batch::of(12..14).encode());
    live.append(14, &Batch::of(14..16).encode());
    assert_eq!(live.read("@/last").unwrap(), "value-11");
    assert_eq!(
        (live.read(12), live.read(14), names(&live.here).len()),
        (ABSENT, ABSENT, 12)
    );
}

#[test]
fn a_half_written_batch_is_not_yet() {
    let batch = Batch::of(10..15).encode();
    // Half a batch in a file that has rested is damage, so a run that a busy machine holds up
    // shows nothing and is made again.
    wait_until("a run ends without the file having rested", || {
        let Some(live) = Live::new(&plain(), "--follow") else {
            return true;
        };
        for part in [&batch[..7], &batch[7..70], &batch[70..batch.len() - 1]] {
            live.append(0, part);
            live.await_size(0);
            let seen = (live.read(10), live.read("@/next/10"));
            let listed = fs::read_dir(&live.here).map(Iterator::count);
            if live.has_rested(0) {
                return false;
            }
            assert_eq!((seen, listed.unwrap()), ((ABSENT, ABSENT), 10));
        }
        live.append(0, &batch[batch.len() - 1..]);
        live.await_value("14", "value-14");
        live.stop();
        true
    });
}

#[test]
fn a_preallocated_segment_fills_and_is_trimmed() {
    let Some(live) = Live::new(&plain(), "--follow") else {
        return;
    };
    let (end, batch) = (
        live.segment(0).metadata().unwrap().len(),
        Batch::of(10..15).encode(),
    );
    set_len(&live.segment(0), 1 << 20);
    live.await_size(0);
    patch(&live.segment(0), end, &batch);
    live.await_value("14", "value-14");
    set_len(&live.segment(0), end + batch.len() as u64);
    live.append(15, &Batch::of(15..16).encode());
    live.await_value("15", "value-15");
    assert_eq!(names(&live.here).len(), 16);
    live.stop();
}

#[test]
fn damage_in_a_followed_log_is_still_damage() {
    let Some(live) = Live::new(&plain(), "--follow") else {
        return;
    };
    let mut broken = Batch::of(10..15).encode();
    *broken.last_mut().unwrap() ^= 1;
    live.append(0, &[broken, Batch::of(15..16).encode()].concat());
    live.await_value("15", "value-15");
    assert_eq!(live.read(12), Err(Some(libc::EIO)));
    assert!(live.mount.stop().contains("lost offsets 10 to 14"));
}

#[test]
fn damage_at_the_end_of_a_resting_log_is_not_taken_for_a_write() {
    let (dir, written) = Scratch::with_log(&plain());
    written.batch_at(5).corrupt();
    let Some(mount) = run("mount").arg("--follow").arg(&dir).mounted() else {
        return;
    };
    wait_until("the loss shows", || {
        errno(fs::read(mount.join("orders/0/7"))) == Some(libc::EIO)
    });
    assert!(mount.stop().contains("lost offsets 5 to 9"));
}

#[test]
fn a_first_cleaning_is_no_loss_before_its_checkpoint_is_written() {
    let batches = [
        Batch::of(0..1).in_transaction(7),
        Batch::of(1..2),
        Batch::marker(2, 7, Marker::Commit),
    ];
    let log = Log::of(batches.clone()).roll().with(Batch::of(3..4));
    let Some(live) = Live::new(&log, "--follow --isolation read_committed") else {
        return;
    };
    assert_eq!(names(&live.here), ["0", "1", "3"]);
    let cleaned = suffixed(&live.segment(0), ".cleaned");
    fs::write(
        &cleaned,
        [batches[0].encode(), batches[2].encode()].concat(),
    )
    .unwrap();
    fs::rename(cleaned, live.segment(0)).unwrap();
    live.append(3, &Batch::of(4..5).encode());
    live.await_value("4", "value-4");
    assert_eq!(names(&live.here), ["0", "3", "4"]);
    live.stop();
}

#[test]
fn one_disk_can_go_while_the_other_is_followed() {
    let (kept, gone) = (
        Scratch::with_logs(&[&plain()]),
        Scratch::with_logs(&[&Log::new("carts", 0)]),
    );
    let Some(mount) = run("mount").arg("--follow").arg(&kept).arg(&gone).mounted() else {
        return;
    };
    fs::remove_dir_all(&gone).unwrap();
    Log::new("returns", 0).write(&kept.join("returns-0"));
    wait_until("the topics change", || {
        names(&mount) == ["orders", "returns"]
    });
    assert!(mount.stop().contains("going on without it"));
}

#[test]
fn no_step_of_a_cleaning_hides_a_survivor() {
    let log = Log::new("orders", 0).filled(3, 1, 5);
    let Some(live) = Live::new(&log, "--follow") else {
        return;
    };
    let survivors =
        [Batch::of(0..5), Batch::of(5..10)].map(|b| b.retain(|m| m.offset % 5 == 3).encode());
    let (first, second) = (live.segment(0), live.segment(5));
    fs::write(suffixed(&first, ".cleaned"), survivors.concat()).unwrap();
    let steps = [
        (suffixed(&first, ".cleaned"), suffixed(&first, ".swap")),
        (first.clone(), suffixed(&first, ".deleted")),
        (second.clone(), suffixed(&second, ".deleted")),
        (suffixed(&first, ".swap"), first.clone()),
    ];
    for ((from, to), fresh) in steps.into_iter().zip(15..) {
        fs::rename(from, to).unwrap();
        // Once from the view before the step, and once from one after it.
        assert_eq!(live.read(8).unwrap(), "value-8");
        live.append(10, &Batch::of(fresh..fresh + 1).encode());
        live.await_value(&fresh.to_string(), "value");
        assert_eq!(names(&live.here)[..3], ["3", "8", "10"]);
    }
    assert_eq!(
        (live.read(4), live.read("@/next/4")),
        (ABSENT, Ok("value-8".into()))
    );
    live.stop();
}

#[test]
fn a_deleted_segment_is_let_go_while_nobody_reads() {
    let Some(live) = Live::new(&Log::new("orders", 0).filled(3, 1, 5), "--follow") else {
        return;
    };
    let mut open = File::open(live.here.join("2")).unwrap();
    fs::remove_file(live.segment(0)).unwrap();
    let maps = format!("/proc/{}/maps", live.mount.pid());
    wait_until("the map is gone", || {
        !fs::read_to_string(&maps)
            .unwrap()
            .contains("00000000000000000000.log")
    });
    wait_until("the records are gone", || live.read(1) == ABSENT);
    live.await_value("@/first", "value-5");
    let mut value = [0; 7];
    open.read_exact(&mut value).unwrap();
    assert_eq!(&value, b"value-2");
    assert_eq!(open.metadata().unwrap().len(), 7);
    live.stop();
}

#[test]
fn topics_come_and_go_and_a_new_one_never_shows_the_old_ones_bytes() {
    let Some(live) = Live::new(&plain(), "--follow") else {
        return;
    };
    let root: &Path = &live.mount;
    assert_eq!(
        (live.read(0).unwrap(), root.join("carts").exists()),
        ("value-0".into(), false)
    );
    let deleted = format!("orders-0.{:032}-delete", 1);
    fs::rename(live.dir.join("orders-0"), live.dir.join(&deleted)).unwrap();
    Log::new("carts", 0).write(&live.dir.join("carts-0"));
    wait_until("the topics change", || {
        names(root) == ["carts"] && live.read(0) == ABSENT
    });
    assert_eq!(names(&root.join("@/leftovers")), [deleted]);

    let anew = Log::of([Batch::new([
        Message::at(0).value("a longer value than before")
    ])]);
    anew.write(&live.dir.join("orders-0"));
    live.await_value("0", "a longer value than before");
    assert_eq!(live.read(1), ABSENT);
    assert!(live.mount.stop().contains("may now name other records"));
}

#[test]
fn read_committed_moves_on_as_transactions_end() {
    let log = Log::of([
        Batch::of(0..1),
        Batch::of(1..3).in_transaction(7),
        Batch::of(3..4).in_transaction(8),
    ]);
    let Some(live) = Live::new(&log, "--follow --isolation read_committed") else {
        return;
    };
    assert_eq!(names(&live.here), ["0"]);
    live.append(0, &Batch::marker(4, 7, Marker::Commit).encode());
    live.await_value("@/last", "value-2");
    live.append(0, &Batch::of(5..6).encode());
    live.await_size(0);
    assert_eq!(live.read("@/next/3"), ABSENT);
    live.append(6, &Batch::marker(6, 8, Marker::Abort).encode());
    live.await_value("@/next/3", "value-5");
    assert_eq!(names(&live.here), ["0", "1", "2", "5"]);
    live.stop();
}

#[test]
fn a_followers_truncation_takes_back_what_was_learnt_from_the_old_tail() {
    let data = Batch::of(0..2).in_transaction(7);
    let log = Log::of([data.clone(), Batch::marker(2, 7, Marker::Commit)]);
    let Some(live) = Live::new(&log, "--follow") else {
        return;
    };
    live.await_value("0.json", r#""txn":"committed""#);
    let epochs = live.dir.join("orders-0/leader-epoch-checkpoint");
    fs::write(epochs, "0\n2\n0 0\n1 2\n").unwrap();
    // In one write, so that the file is never seen shorter.
    let tail =
        [Batch::marker(2, 7, Marker::Abort), Batch::of(3..4)].map(|b| b.leader_epoch(1).encode());
    patch(&live.segment(0), data.encode().len() as u64, &tail.concat());
    live.await_value("3", "value-3");
    assert!(live.read("0.json").unwrap().contains(r#""txn":"aborted""#));
    assert!(live.mount.stop().contains("may now name other records"));
}

#[test]
fn keys_and_json_lines_keep_up() {
    let Some(live) = Live::new(&plain(), "--follow") else {
        return;
    };
    assert_eq!(live.read("@/keys/key-1").unwrap(), "value-1");
    assert_eq!(
        live.read("@/segments/0/records.jsonl")
            .unwrap()
            .lines()
            .count(),
        10
    );
    let changes = [
        Message::at(10).key("key-2").tombstone(),
        Message::at(11).key("key-1"),
    ];
    live.append(0, &Batch::new(changes).encode());
    live.await_value("@/keys/key-1", "value-11");
    assert_eq!(live.read("@/keys/key-2"), ABSENT);
    assert_eq!(live.read("@/keys/key-3").unwrap(), "value-3");
    assert_eq!(names(&live.here.join("@/keys")).len(), 9);
    assert_eq!(
        live.read("@/segments/0/records.jsonl")
            .unwrap()
            .lines()
            .count(),
        12
    );
    live.stop();
}
