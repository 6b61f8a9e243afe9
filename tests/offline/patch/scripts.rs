//! `apply` and `undo`.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::geteuid;

use super::{make_patch, orders, script, state};
use crate::support::files::{Scratch, copy_tree, set_len, tree};
use crate::support::run::{NOBODY, Run, run};
use crate::support::writer::{CLUSTER_ID, Log, Written, write_meta_properties};

const UNFINISHED: &str = "unfinished-patch.run-apply-or-undo";
/// The commands of the scripts that change something.
const WRITERS: [&str; 8] = ["chmod", "chown", "cp", "ln", "mkdir", "mv", "rm", "touch"];
const READERS: [&str; 11] = [
    "awk", "cksum", "diff", "dirname", "find", "grep", "id", "ls", "sed", "sort", "sync",
];

/// A directory whose patch replaces, adds and sets aside.
fn damaged() -> (Scratch, Written) {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(3, 2, 5));
    written.batch_at(15).corrupt();
    fs::write(written.folder.join("old.log"), "old").unwrap();
    fs::create_dir(dir.join("notes")).unwrap();
    fs::write(dir.join("notes/todo"), "todo").unwrap();
    make_patch(&dir).exits(1);
    (dir, written)
}

fn installed(command: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let mut places = std::env::split_paths(&path).map(|folder| folder.join(command));
    places.find(|it| it.is_file()).unwrap()
}

/// A folder for `PATH` without Perl. Each command that writes first runs `hook`.
fn commands(dir: &Scratch, hook: &str) -> PathBuf {
    let folder = dir.beside("bin");
    fs::create_dir(&folder).unwrap();
    for name in READERS {
        symlink(installed(name), folder.join(name)).unwrap();
    }
    for name in WRITERS {
        let text = format!(
            "#!/bin/sh\nreal={}\n{hook}\nexec $real \"$@\"\n",
            installed(name).display()
        );
        // A child writes it, since a file that is open for writing here cannot be executed.
        let write = r#"printf %s "$1" > "$2" && chmod 700 "$2""#;
        Run::of(Command::new("sh"))
            .args(["-c", write, "sh", &text])
            .arg(folder.join(name))
            .exits(0);
    }
    folder
}

#[test]
fn either_script_can_be_killed_at_any_step_and_followed_by_either() {
    let (dir, _) = damaged();
    // `ln` fails as it does between file systems, and a `cp` that is killed leaves half a file.
    let hook = r#"
        read -r left < "$STEPS"; echo $((left - 1)) > "$STEPS"
        if [ "$left" = 0 ]; then
            case $real in */cp) $real "$@"; for last; do :; done; [ -d "$last" ] || echo half > "$last";; esac
            kill -9 $PPID; exit 1
        fi
        case $real in */ln) exit 1;; esac"#;
    let (bin, steps) = (commands(&dir, hook), dir.beside("steps"));
    let before = state(&dir);
    script("apply", &dir).exits(0);
    let after = state(&dir);
    let scripts = [("apply", &after), ("undo", &before)];
    for (victim, opposite) in [("undo", "apply"), ("apply", "undo")] {
        for step in 0.. {
            let mut has_ended = false;
            for (next, want) in scripts {
                script(opposite, &dir).exits(0);
                if victim == "apply" {
                    fs::remove_dir_all(dir.beside("patch/originals")).unwrap_or_default();
                }
                fs::write(&steps, format!("{step}\n")).unwrap();
                let mut killed = script(victim, &dir).command;
                has_ended = killed
                    .env("PATH", &bin)
                    .env("STEPS", &steps)
                    .output()
                    .unwrap()
                    .status
                    .success();
                let now = state(&dir);
                assert!(
                    now == before || now == after || dir.join(UNFINISHED).is_dir(),
                    "{victim} {step}"
                );
                script(next, &dir).exits(0);
                assert_eq!(state(&dir), *want, "{next} after step {step} of {victim}");
            }
            if has_ended {
                assert!(step > 15);
                break;
            }
        }
    }
}

#[test]
fn a_full_disk_gives_up_the_old_file_first() {
    let (dir, written) = damaged();
    let before = state(&dir);
    let hook = r#"case $real:$1 in */cp:*10.log) [ ! -e "$SEGMENT" ] || exit 1;; esac"#;
    let mut apply = script("apply", &dir);
    apply
        .command
        .env("PATH", commands(&dir, hook))
        .env("SEGMENT", &written.segments[1]);
    apply.exits(0);
    run("verify").arg(&dir).exits(0);
    script("undo", &dir).exits(0);
    assert_eq!(state(&dir), before);
}

#[test]
fn a_half_patched_directory_is_an_error_and_gets_no_other_patch() {
    let (dir, _) = Scratch::with_log(&orders());
    fs::create_dir(dir.join(UNFINISHED)).unwrap();
    let report = run("verify").arg(&dir).report(1);
    assert_eq!(report["forecasts"][0]["action"], "refuses_to_start");
    make_patch(&dir).exits(2).says("half applied");
}

#[test]
fn a_directory_that_has_changed_is_refused() {
    let changes: [fn(&Path, &Written); 7] = [
        |_, it| it.batch_at(10).flip(30, 1),
        |_, it| set_len(&it.segments[2], 10),
        |_, it| fs::remove_file(&it.segments[0]).unwrap(),
        |_, it| fs::write(it.folder.join(format!("{:020}.log", 30)), "").unwrap(),
        |dir, _| fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap(),
        |dir, _| write_meta_properties(dir, CLUSTER_ID, 2),
        |_, it| {
            let file = File::options().write(true).open(&it.segments[0]).unwrap();
            file.set_modified(SystemTime::now() + Duration::from_secs(5))
                .unwrap();
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        for name in ["apply", "undo"] {
            let (dir, written) = damaged();
            if name == "undo" {
                script("apply", &dir).exits(0);
            }
            change(&dir, &written);
            let changed = state(&dir);
            script(name, &dir)
                .exits(1)
                .says("this is not the directory");
            assert_eq!(state(&dir), changed, "{name} after change {index}");
        }
    }
}

#[test]
fn a_damaged_patch_is_refused_and_a_copy_of_the_directory_is_not() {
    let (dir, _) = damaged();
    let (before, copy) = (state(&dir), Scratch::empty());
    copy_tree(&dir, &copy);
    copy_tree(&dir.beside("patch"), &copy.beside("patch"));
    set_len(
        &dir.beside(&format!("patch/new/orders-0/{:020}.log", 10)),
        3,
    );
    script("apply", &dir).exits(1).says("the patch is damaged");
    assert_eq!(state(&dir), before);

    let apply = File::options().write(true).open(copy.beside("patch/apply"));
    apply.unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    script("apply", &copy).exits(0);
    fs::remove_file(copy.beside("patch/originals/orders-0/old.log")).unwrap();
    script("undo", &copy).exits(1).says("is gone or damaged");
}

#[test]
fn a_brokers_lock_is_seen_with_and_without_perl() {
    let (dir, _) = damaged();
    let lock = File::create(dir.join(".lock")).unwrap();
    // To read the file would release this process's lock.
    let before = state(&dir);
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    script("apply", &dir).exits(1).says("holds this directory");
    let mut without_perl = script("apply", &dir);
    without_perl.command.env("PATH", commands(&dir, ""));
    without_perl.exits(1).says("holds this directory");
    assert_eq!(state(&dir), before);
    drop(lock);
    script("apply", &dir).exits(0);
}

#[test]
fn files_keep_their_owner_and_mode() {
    let (dir, written) = damaged();
    let owner = if geteuid().is_root() {
        NOBODY
    } else {
        geteuid().as_raw()
    };
    for path in tree(&dir).iter().chain([&dir.to_path_buf()]) {
        chown(path, Some(owner), None).unwrap();
        let mode = if path.is_dir() { 0o750 } else { 0o604 };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    let before = state(&dir);
    script("apply", &dir).exits(0);
    let after = state(&dir);
    let segment = written.segments[1].strip_prefix(&dir).unwrap();
    let facts = |path: &Path| (after[path].0, after[path].2 & 0o7777);
    assert_eq!(facts(segment), (owner, 0o604));
    assert_eq!(facts("salvage-report.json".as_ref()), (owner, 0o604));
    let time = |(.., file): super::Facts| file.map(|(seconds, nanos, _)| (seconds, nanos));
    assert_eq!(time(after[segment]), time(before[segment]));
    script("undo", &dir).exits(0);
    assert_eq!(state(&dir), before);
}

#[test]
fn names_stay_text() {
    let (dir, written) = Scratch::with_log(&orders());
    let names: [&[u8]; 6] = [
        b"$(touch ran)`touch ran`",
        b"'; touch ran; '",
        b"-rf *",
        b"a\nEND\n\n",
        b"\x1b[2J\xff\\c",
        "é . x%s".as_bytes(),
    ];
    for name in names {
        let file = |ending: &[u8]| {
            written
                .folder
                .join(OsStr::from_bytes(&[name, ending].concat()))
        };
        fs::write(file(b".log"), "foreign").unwrap();
        fs::write(file(b".txt"), "harmless").unwrap();
        fs::create_dir(dir.join(OsStr::from_bytes(name))).unwrap();
    }
    let before = state(&dir);
    assert_eq!(
        make_patch(&dir).report(0)["changes"]
            .as_array()
            .unwrap()
            .len(),
        12
    );
    let text = fs::read(dir.beside("patch/apply")).unwrap();
    assert!(
        text.iter()
            .all(|&it| it == b'\n' || (b' '..=b'~').contains(&it))
    );
    for shell in ["sh", "bash"] {
        let run_script = |name| {
            Run::of(Command::new(shell))
                .arg(dir.beside("patch").join(name))
                .arg(&dir)
        };
        run_script("apply").exits(0).quiet();
        run("verify").arg(&dir).exits(0);
        assert_eq!(state(&dir).len(), before.len() - 12);
        run_script("undo").exits(0).quiet();
        assert_eq!(state(&dir), before);
    }
}
