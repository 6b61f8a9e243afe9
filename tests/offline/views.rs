//! The views and leftovers through a real mount, and ordinary tools on the tree.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;
use std::thread;

use crate::support::files::{Scratch, copy_tree, names, suffixed, testdata, tree};
use crate::support::mount::{Mount, assert_files, errno};
use crate::support::records::{assert_records, parse_records};
use crate::support::run::{Run, run};
use crate::support::writer::{Batch, Codec, EPOCH, Log, Marker, Message, Record};
use serde_json::{Value, json};

fn mounted(log: &Log) -> Option<(Mount, Scratch)> {
    let dir = Scratch::with_logs(&[log]);
    Some((run("mount").arg(&dir).mounted()?, dir))
}

fn json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn link(path: impl AsRef<Path>) -> String {
    fs::read_link(path).unwrap().display().to_string()
}

fn tool(name: &str) -> Run {
    Run::of(Command::new(name))
}

/// The same records as plain files.
fn write_files(root: &Path, records: &[Record]) {
    for record in records {
        let path = root.join(record.path());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, record.content()).unwrap();
    }
}

#[test]
fn a_records_json_says_where_it_came_from() {
    let second = Batch::of(3..6)
        .codec(Codec::Gzip)
        .producer(77, 2, 40)
        .leader_epoch(5);
    let mut log = Log::of([Batch::of(0..3), second]);
    log.high_watermark = Some(5);
    let (dir, written) = Scratch::with_log(&log);
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    let printed = run("cat").arg(&dir).arg("--json").exits(0).json_lines();
    for (offset, sequence, above) in [(4, 41, false), (5, 42, true)] {
        let expected = json!({
            "file": written.segments[0], "position": written.batch_at(4).position,
            "codec": "gzip", "leader_epoch": 5, "producer_id": 77, "sequence": sequence,
            "above_high_watermark": above,
        });
        let in_mount = json(mount.join(format!("orders/0/{offset}.json")));
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(
                (&in_mount[field], &printed[offset][field]),
                (value, value),
                "{field}"
            );
        }
    }
}

#[test]
fn the_views_folder_holds_what_its_readme_says() {
    let log = Log::new("orders", 0).filled(2, 2, 5);
    let dir = Scratch::with_logs(&[&log, &Log::new("orders", 1)]);
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    let (views, readme) = (
        mount.join("orders/0/@"),
        fs::read_to_string(mount.join("@/README")).unwrap(),
    );
    let listed = [
        "partition.json",
        "first",
        "last",
        "next",
        "time",
        "keys",
        "segments",
    ];
    assert_eq!(names(&views), listed);
    assert!(listed.iter().all(|name| readme.contains(name)));
    assert_eq!(
        (link(views.join("first")), link(views.join("last"))),
        ("../0".into(), "../19".into())
    );
    assert_eq!(fs::read(views.join("last")).unwrap(), b"value-19");
    assert_eq!(names(&views.join("segments")), ["0", "10"]);
    assert_eq!(
        names(&views.join("segments/10")),
        ["batches.jsonl", "records.jsonl"]
    );
    assert!(names(&views.join("next")).is_empty() && !views.join("segments/5").exists());
    let summary = json(views.join("partition.json"));
    assert_eq!(
        (&summary["log_start_offset"], &summary["log_end_offset"]),
        (&json!(0), &json!(20))
    );
    assert_eq!(summary["topic_id"], log.topic_id);
    assert_eq!(
        names(&mount.join("orders/1/@")),
        ["partition.json", "next", "time", "keys", "segments"]
    );
}

#[test]
fn a_time_may_be_spelt_three_ways() {
    // Offset N is N seconds after 2023-11-14T22:13:20Z, so 6400 is at midnight.
    let Some((mount, _dir)) = mounted(&Log::new("orders", 0).filled(2, 40, 100)) else {
        return;
    };
    let time = mount.join("orders/0/@/time");
    let midnight = (EPOCH + 6_400_000).to_string();
    for name in [
        &midnight,
        "2023-11-15",
        "2023-11-15T00:00:00Z",
        "2023-11-15T00:59:59.5+01:00",
    ] {
        assert_eq!(link(time.join(name)), "../../6400", "{name}");
    }
    for name in ["2023-11-16", "yesterday"] {
        assert_eq!(
            errno(time.join(name).symlink_metadata()),
            Some(libc::ENOENT)
        );
    }
}

#[test]
fn awkward_keys_have_distinct_names_that_lead_to_their_values() {
    let long = |last: &str| "k".repeat(300) + last;
    let keys = [
        "",
        ".",
        "..",
        "a/b",
        "a%2Fb",
        "-n",
        "@empty",
        "ann@example.com",
        "\n\x1b",
        &long("1"),
        &long("2"),
    ];
    let messages = (0..)
        .zip(keys)
        .map(|(offset, key)| Message::at(offset).key(key));
    let Some((mount, _dir)) = mounted(&Log::of([Batch::new(messages)])) else {
        return;
    };
    let folder = mount.join("orders/0/@/keys");
    let listed = names(&folder);
    assert_eq!(listed.len(), keys.len());
    for (offset, name) in listed.iter().enumerate() {
        assert!(name.bytes().all(|byte| byte.is_ascii_graphic()), "{name}");
        assert_eq!(
            fs::read_to_string(folder.join(name)).unwrap(),
            format!("value-{offset}")
        );
    }
    for (name, offset) in [
        ("a%2Fb", 3),
        ("a%2fb", 3),
        ("a%252Fb", 4),
        ("-n", 5),
        ("ann@example.com", 7),
    ] {
        assert_eq!(link(folder.join(name)), format!("../../{offset}"), "{name}");
    }
}

#[test]
fn the_empty_keys_name_never_leads_to_the_key_that_spells_it() {
    let log = Log::of([Batch::new([Message::at(0).key("@empty")])]);
    let Some((mount, _dir)) = mounted(&log) else {
        return;
    };
    let keys = mount.join("orders/0/@/keys");
    assert!(!keys.join("@empty").exists());
    assert_eq!(link(keys.join("%40empty")), "../../0");
}

#[test]
fn links_stop_at_the_first_loss_however_long() {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 4, 12_000));
    written.batch_at(0).corrupt();
    written.batch_at(24_000).corrupt();
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    let views = mount.join("orders/0/@");
    assert_eq!(link(views.join("next/11000")), "../../11000");
    assert_eq!(link(views.join("time/0")), "../../0");
}

#[test]
fn keys_warn_when_an_open_transaction_holds_them_back() {
    let write = |offset| Batch::new([Message::at(offset).key("k")]);
    let log = Log::of([
        write(0),
        write(1).in_transaction(9),
        Batch::marker(2, 9, Marker::Abort),
        write(3).in_transaction(9),
        write(4),
    ]);
    let Some((mount, _dir)) = mounted(&log) else {
        return;
    };
    assert_eq!(link(mount.join("orders/0/@/keys/k")), "../../0");
    assert!(
        mount
            .stop()
            .contains("an open transaction holds back keys/ from offset 3")
    );
}

#[test]
fn a_long_json_lines_file_reads_from_any_position() {
    let log = Log::new("orders", 0).filled(1, 3, 2000);
    let Some((mount, _dir)) = mounted(&log) else {
        return;
    };
    let path = mount.join("orders/0/@/segments/0/records.jsonl");
    let (file, size) = (File::open(&path).unwrap(), path.metadata().unwrap().len());
    let pieces = [size - 1000, size / 2, 33_000, 1].map(|position| {
        let mut piece = [0; 1000];
        file.read_exact_at(&mut piece, position).unwrap();
        (position as usize, piece)
    });
    let whole = fs::read(&path).unwrap();
    assert_eq!(whole.len() as u64, size);
    assert_records(&parse_records(&whole), &log.records(), "records.jsonl");
    assert!(
        pieces
            .iter()
            .all(|(at, piece)| whole[*at..].starts_with(piece))
    );
}

#[test]
fn leftovers_are_marked_and_apart_from_the_live_topic() {
    let mut live = Log::new("orders", 0).roll_at(10).filled(2, 2, 5);
    live.checkpointed_start = Some(13);
    let mut old = Log::of([Batch::new([Message::at(15).value("old")])]);
    old.topic_id = "OldOldOldOldOldOldOldA".to_owned();
    let dir = Scratch::with_logs(&[&live]);
    let deleted = "orders-0.0123456789abcdef0123456789abcdef-delete";
    old.write(&dir.join(deleted));
    let segment = dir.join("orders-0/00000000000000000000.log");
    fs::write(suffixed(&segment, ".deleted"), Batch::of(0..2).encode()).unwrap();

    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    let root = mount.join("@/leftovers");
    let describe = |path: &Path| {
        let record = json(suffixed(path, ".json"));
        let (name, value) = (
            path.strip_prefix(&root).unwrap(),
            fs::read_to_string(path).unwrap(),
        );
        format!(
            "{} {value} {}",
            name.display(),
            record["leftover"].as_str().unwrap()
        )
    };
    let files = tree(&root).into_iter().filter(|path| path.is_file());
    assert_eq!(
        Vec::from_iter(files.map(|path| describe(&path))),
        [
            "orders-0/00000000000000000000.log.deleted/0 value-0 deleted_segment",
            "orders-0/00000000000000000000.log.deleted/1 value-1 deleted_segment",
            "orders-0/00000000000000000010.log/10 value-10 below_log_start",
            "orders-0/00000000000000000010.log/11 value-11 below_log_start",
            "orders-0/00000000000000000010.log/12 value-12 below_log_start",
            &format!("{deleted}/00000000000000000015.log/15 old deleted_partition"),
        ]
    );
    let record = json(root.join(deleted).join("00000000000000000015.log/15.json"));
    assert_eq!(record["topic_id"], old.topic_id);
    assert!(!root.join("orders-0/00000000000000000010.log/13").exists());
    assert!(!mount.join("orders/0/12").exists());
    assert_files(&mount, &live.records());
}

#[test]
fn two_brokers_leftovers_of_one_name_are_both_shown() {
    let mut log = Log::new("orders", 0).filled(1, 1, 5);
    log.checkpointed_start = Some(2);
    let (a, b) = (Scratch::with_logs(&[&log]), Scratch::empty());
    copy_tree(&a, &b);
    let Some(mount) = run("mount").arg(&a).arg(&b).mounted() else {
        return;
    };
    assert_eq!(
        names(&mount.join("@/leftovers")),
        ["orders-0", "orders-0@2"]
    );
    let second = json(mount.join("@/leftovers/orders-0@2/00000000000000000000.log/1.json"));
    assert!(Path::new(second["file"].as_str().unwrap()).starts_with(&b));
}

#[test]
fn decoded_views_redact_secrets_unless_asked() {
    for (flags, is_shown) in [("", false), ("--show-secrets", true)] {
        let Some(mount) = run("mount").words(flags).arg(testdata("broker")).mounted() else {
            return;
        };
        let segments = mount.join("__cluster_metadata/0/@/segments");
        let read = |base| fs::read_to_string(segments.join(base).join("records.jsonl")).unwrap();
        let text = String::from_iter(names(&segments).into_iter().map(read));
        assert!(text.contains("ssl.key.password"));
        assert_eq!(text.contains("made-up-key-password"), is_shown);
    }
}

#[test]
fn find_grep_and_diff_see_each_record_once() {
    let log = Log::seeded(7);
    let Some((mount, dir)) = mounted(&log) else {
        return;
    };
    let (records, plain) = (log.records(), dir.beside("plain"));
    write_files(&plain, &records);
    tool("diff").arg("-r").arg(&*mount).arg(&plain).exits(0);

    let found = tool("find")
        .arg(&*mount)
        .words(r"-type f -printf %P:%s\n")
        .exits(0);
    let sized = records
        .iter()
        .map(|r| format!("{}:{}\n", r.path(), r.content().len()));
    assert_eq!(found.text(), String::from_iter(sized));

    let matched = tool("grep").words("-rl lorem").arg(&*mount).exits(0);
    let has_word = |record: &&Record| String::from_utf8_lossy(record.content()).contains("lorem");
    let mut paths = Vec::from_iter(
        records
            .iter()
            .filter(has_word)
            .map(|r| mount.join(r.path())),
    );
    let mut matched = Vec::from_iter(matched.text().lines().map(Path::new));
    paths.sort();
    matched.sort();
    assert_eq!(matched, paths);
}

#[test]
fn tar_and_rsync_copy_bytes_and_times() {
    let log = Log::new("orders", 0).filled(2, 10, 20);
    let Some((mount, dir)) = mounted(&log) else {
        return;
    };
    let (archive, untarred, synced) = (dir.beside("a.tar"), Scratch::empty(), dir.beside("synced"));
    tool("tar")
        .arg("cf")
        .arg(&archive)
        .words("--mode u+w -C")
        .arg(&*mount)
        .arg(".")
        .exits(0)
        .quiet();
    tool("tar")
        .arg("xf")
        .arg(&archive)
        .arg("-C")
        .arg(&untarred)
        .exits(0);
    let mut copies = vec![&*untarred];
    match Command::new("rsync").arg("--version").output() {
        Err(_) => crate::support::mount::skip("half of it needs rsync"),
        Ok(_) => {
            tool("rsync")
                .words("-a --chmod=u+w")
                .arg(mount.join(""))
                .arg(&synced)
                .exits(0)
                .quiet();
            copies.push(&synced);
        }
    }
    for copy in copies {
        assert_eq!(names(&copy.join("orders/0")).len(), 400);
        assert_files(copy, &log.records());
        assert_eq!(
            copy.join("orders/0/42").metadata().unwrap().mtime(),
            EPOCH / 1000 + 42
        );
    }
}

#[test]
fn a_copy_of_a_damaged_partition_fails_and_keeps_the_rest() {
    let log = Log::new("orders", 0).filled(1, 3, 5);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(5).corrupt();
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    let copy = dir.beside("copy");
    tool("cp")
        .words("-r --no-preserve=mode")
        .arg(mount.join("orders/0"))
        .arg(&copy)
        .exits(1)
        .says("orders/0/9");
    assert_eq!(names(&copy).len(), 10);
    assert!(mount.stop().contains("lost offsets 5 to 9"));
}

#[test]
fn thirty_two_readers_of_every_view_get_the_right_answers() {
    let logs = [0, 1, 2, 3].map(|partition| Log::new("orders", partition).filled(4, 10, 8));
    let dir = Scratch::with_logs(&logs.each_ref());
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    let root: &Path = &mount;
    thread::scope(|scope| {
        for reader in 0..32 {
            let mut records = logs[reader % 4].records();
            scope.spawn(move || {
                let views = root.join(format!("orders/{}/@", reader % 4));
                let lines = fs::read(views.join("segments/80/records.jsonl")).unwrap();
                assert_records(&parse_records(&lines), &records[80..160], "records.jsonl");
                fastrand::Rng::with_seed(reader as u64).shuffle(&mut records);
                for record in records {
                    let (offset, time) = (record.offset, record.timestamp);
                    let name = match offset as usize % 4 + reader / 16 {
                        0 => format!("keys/key-{offset}"),
                        1 => format!("next/{offset}"),
                        2 => format!("time/{time}"),
                        _ => format!("../{offset}"),
                    };
                    assert_eq!(fs::read(views.join(name)).unwrap(), record.content());
                    let alone = fs::read(root.join(record.path() + ".json")).unwrap();
                    assert_eq!(parse_records(&alone), [record]);
                }
            });
        }
    });
    mount.stop();
}

#[test]
fn a_large_partition_gets_advice_on_listing() {
    let far = Log::of([Batch::of(0..1)])
        .roll_at(250_000)
        .with(Batch::of(250_000..250_001));
    for (log, is_advised) in [(far, true), (Log::of([Batch::of(900_000..900_010)]), false)] {
        let Some((mount, _dir)) = mounted(&log) else {
            return;
        };
        let said = mount.stop();
        assert_eq!(
            said.contains("orders/0 spans 250,001 offsets"),
            is_advised,
            "{said}"
        );
        assert_eq!(said.contains("--list ends"), is_advised, "{said}");
    }
}
