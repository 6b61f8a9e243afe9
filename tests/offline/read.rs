//! `cat` and `ls` on undamaged directories.

use std::fs::{self, File, FileTimes};
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use crate::support::files::*;
use crate::support::records::{assert_records, offsets};
use crate::support::run::{BINARY, Run, run, run_after, wait};
use crate::support::writer::*;
use serde_json::{Value, json};

/// Offsets 0 to 29 in segments at 0, 10 and 20.
fn orders() -> Log {
    Log::new("orders", 0).filled(3, 5, 2)
}

/// Plain, null, and empty or binary.
fn three_records() -> Scratch {
    let plain = Message::at(7).key("k").value("abc");
    let plain = plain
        .header("a", Some(b"1"))
        .header("b", None)
        .header("a", Some(b""));
    let null = Message::at(8).no_key().tombstone();
    let odd = Message::at(9).key("").value([0xff, 0]);
    Scratch::with_log(&Log::of([Batch::new([plain, null, odd])])).0
}

/// Offset 1 is aborted, 3 committed and 6 open.
fn transactions() -> Scratch {
    let log = Log::of([
        Batch::of(0..1),
        Batch::of(1..2).in_transaction(1),
        Batch::marker(2, 1, Marker::Abort),
        Batch::of(3..4).in_transaction(1),
        Batch::of(4..5),
        Batch::marker(5, 1, Marker::Commit),
        Batch::of(6..7).in_transaction(2),
        Batch::of(7..8),
    ]);
    Scratch::with_log(&log).0
}

#[track_caller]
fn assert_prints(flags: &[&str], want: &[u8]) {
    let dir = three_records();
    let printed = run("cat").arg(&dir).args(flags).exits(0);
    let [got, want] = [&printed.quiet().stdout, want].map(|b| b.escape_ascii().to_string());
    assert_eq!(got, want, "{flags:?}");
}

#[test]
fn cat_prints_each_value_and_a_newline() {
    assert_prints(&[], b"abc\n\n\xff\0\n");
}

#[test]
fn kcats_delimiters() {
    assert_prints(&["-D", "|"], b"abc||\xff\0|");
    assert_prints(&["-D", ""], b"abc\xff\0");
    assert_prints(&["-K", ": "], b"k: abc\n: \n: \xff\0\n");
    assert_prints(&["-K", r"\t", "-D", r"\x00", "-c1"], b"k\tabc\0");
    assert_prints(&["-K", "%o", "-D", "%s", "-c1"], b"k%oabc%s");
    assert_prints(&["-f", "%o,", "-K", ":", "-D", "|"], b"7,8,9,");
}

#[test]
fn kcats_format_tokens() {
    assert_prints(&["-f", "%t/%p/%o "], b"orders/0/7 orders/0/8 orders/0/9 ");
    assert_prints(&["-f", "%k=%s;"], b"k=abc;=;=\xff\0;");
    assert_prints(&["-f", "%K,%S "], b"1,3 -1,-1 0,2 ");
    assert_prints(&["-f", "%R"], b"\0\0\0\x03\xff\xff\xff\xff\0\0\0\x02");
    assert_prints(&["-f", "%T", "-c1"], b"1700000007000");
    assert_prints(&["-f", "[%h]"], b"[a=1,b=NULL,a=][][]");
    assert_prints(&["-f", "100%%o é", "-c1"], "100%o é".as_bytes());
}

#[test]
fn kcats_escapes() {
    assert_prints(&["-f", r"\t\r\n\\n\x41\x1e|", "-c1"], b"\t\r\n\\nA\x1e|");
}

#[test]
fn kcats_offsets() {
    let (dir, _) = Scratch::with_log(&orders());
    let cases = [
        ("-o beginning", 0..30),
        ("-o end", 0..0),
        ("-o 13", 13..30),
        ("-o 30", 0..0),
        ("-o -3", 27..30),
        ("-o-3", 27..30),
        ("-o -1000", 0..30),
        ("-o 9:21", 9..21),
        ("-o 25:1000", 25..30),
        ("-o 9:9", 0..0),
        ("-o 9 -c 2", 9..11),
        ("-o s@0", 0..30),
        ("-o s@1700000011000", 11..30),
        ("-o s@1700000011001", 12..30),
        ("-o s@1800000000000", 0..0),
        ("-o e@1700000011000", 0..11),
        ("-o e@1700000015000 -o s@1700000011000", 11..15),
        ("-o 5 -o e@1700000008000", 5..8),
        ("-o s@2023-11-14T22:13:31Z", 11..30),
        ("-o s@2023-11-14T23:13:31.001+01:00", 12..30),
    ];
    for (flags, want) in cases {
        let got = run("cat").arg(&dir).words(flags).records(0);
        assert_eq!(offsets(&got), Vec::from_iter(want), "{flags}");
    }
}

#[test]
fn a_start_that_names_no_record_is_explained() {
    let mut log = Log::of([
        Batch::of(0..5),
        Batch::of(5..6).in_transaction(1),
        Batch::marker(6, 1, Marker::Commit),
        Batch::new([7, 9].map(Message::at)),
        Batch::of(20..22),
    ]);
    log.checkpointed_start = Some(3);
    let (dir, _) = Scratch::with_log(&log);
    let cat = |start| run("cat").arg(&dir).args(["-c1", "-o", start]).exits(0);
    cat("2").says("offset 2 is below the first here, 3");
    cat("6").says("offset 6 is a control record");
    cat("8").says("offset 8 lies in a gap");
    cat("15").says("offset 15 lies in a gap");
    cat("22").says("offset 22 is not below the log's end, 22");
    for start in ["3", "5", "9", "21", "beginning", "-100"] {
        cat(start).quiet();
    }
}

#[test]
fn no_offset_reaches_below_the_log_start() {
    let mut log = orders();
    log.checkpointed_start = Some(7);
    let (dir, _) = Scratch::with_log(&log);
    for start in ["beginning", "0", "-1000", "s@0"] {
        let got = run("cat").arg(&dir).args(["-c1", "-o", start]).records(0);
        assert_eq!(offsets(&got), [7], "-o {start}");
    }
}

#[test]
fn topics_and_partitions_come_in_order_and_can_be_narrowed() {
    let places = [
        ("b", 10),
        ("b", 2),
        ("a", 2),
        ("a", 0),
        ("__own", 0),
        ("_c", 0),
    ];
    let logs = places.map(|(topic, partition)| Log::new(topic, partition).filled(1, 1, 2));
    let dir = Scratch::with_logs(&logs.each_ref());
    let cases = [
        ("-o 1", "_c0 a0 a2 b2 b10 "),
        ("-o -1 -t b -t a -t b", "a0 a2 b2 b10 "),
        ("-o 1 -p 2", "a2 b2 "),
        ("-o 1 -t b -p 10 -p 2", "b2 b10 "),
        ("-o 1 -t __own", "__own0 "),
        ("-t b -c 3", "b2 b2 b10 "),
    ];
    for (flags, want) in cases {
        let printed = run("cat").arg(&dir).args(["-f", "%t%p "]).words(flags);
        assert_eq!(printed.exits(0).text(), want, "{flags}");
    }
    let listed = run("ls").arg(&dir).words("-t b -t a -p 2").report(0);
    let rows = listed["partitions"].as_array().unwrap().iter();
    let rows: Vec<_> = rows
        .map(|row| json!([row["topic"], row["partition"]]))
        .collect();
    assert_eq!(rows, [json!(["a", 2]), json!(["b", 2])]);
}

#[test]
fn read_committed_hides_aborted_records_and_all_from_an_open_transaction_on() {
    let dir = transactions();
    let cat = |flags| {
        run("cat")
            .arg(&dir)
            .words("--isolation read_committed")
            .words(flags)
    };
    assert_eq!(offsets(&cat("").records(0)), [0, 3, 4]);
    assert_eq!(offsets(&cat("-o 1 -c 1").records(0)), [3]);
    assert_eq!(offsets(&cat("-o 7").records(0)), [0; 0]);
}

#[test]
fn cat_ends_by_counting_the_aborted_and_open_records_that_it_printed() {
    let log = Log::of([
        Batch::of(0..17).in_transaction(1),
        Batch::marker(17, 1, Marker::Abort),
        Batch::of(18..20),
        Batch::of(20..43).in_transaction(2),
    ]);
    let (dir, _) = Scratch::with_log(&log);
    let cat = |flags| run("cat").arg(&dir).words(flags).exits(0);
    cat("").says("17 aborted").says("23 open");
    cat("-c 4").says("4 aborted");
    cat("-o 18:20").quiet();
}

#[test]
fn records_above_a_stale_high_watermark_are_shown() {
    let mut log = orders();
    log.high_watermark = Some(4);
    let (dir, _) = Scratch::with_log(&log);
    for isolation in ["read_uncommitted", "read_committed"] {
        let got = run("cat")
            .arg(&dir)
            .args(["--isolation", isolation])
            .records(0);
        assert_records(&got, &log.records(), isolation);
    }
}

#[test]
fn what_cannot_be_done_exits_2_and_names_the_cause() {
    let (dir, _) = Scratch::with_log(&orders());
    let cases = [
        ("-t ordrs", "ordrs"),
        ("-t orders -t ordrs", "ordrs"),
        ("-t orders -p 41", "41"),
        ("-o soon", "soon"),
        ("-o s@yesterday", "yesterday"),
        ("-o 99999999999999999999", "99999999999999999999"),
        ("-c many", "many"),
        ("-f %q", "%q"),
        ("-f 100%", "%"),
        ("--isolation dirty", "dirty"),
    ];
    for (flags, cause) in cases {
        let output = run("cat").arg(&dir).words(flags).exits(2);
        assert_eq!(output.says(cause).text(), "");
    }
    let empty = Scratch::empty();
    for command in ["cat", "ls"] {
        run(command).exits(2);
        run(command)
            .arg(&dir)
            .words("-t ordrs")
            .exits(2)
            .says("ordrs");
        run(command)
            .arg(&empty)
            .exits(2)
            .says(empty.to_str().unwrap());
        run(command)
            .arg(&dir)
            .arg(dir.beside("absent"))
            .exits(2)
            .says("absent");
    }
}

#[test]
fn a_full_disk_under_stdout_exits_2() {
    let (dir, _) = Scratch::with_log(&orders());
    for command in ["cat", "ls"] {
        run_after("exec >/dev/full", command)
            .arg(&dir)
            .exits(2)
            .says("space");
    }
}

#[test]
fn cat_into_head_ends_quietly() {
    let large = (0..64).map(|at| Batch::new([Message::at(at).value(vec![b'x'; 1 << 16])]));
    let (dir, _) = Scratch::with_log(&Log::of(large));
    let mut cat = run("cat").arg(&dir).command;
    let mut child = cat
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(wait(&mut child).code(), Some(0));
    assert_eq!(child.wait_with_output().unwrap().stderr, b"");
}

#[test]
fn cat_escapes_control_characters_on_a_terminal() {
    let hostile = "a\x1b]0;title\x07\u{9b}2Jz";
    let message = Message::at(0).key(hostile).value(hostile);
    let message = message.header(hostile, Some(hostile.as_bytes()));
    let (dir, _) = Scratch::with_log(&Log::of([Batch::new([message])]));
    for flags in ["", "-f %k%h", "--json"] {
        let line = format!("'{BINARY}' cat '{}' {flags}", dir.display());
        let terminal = Run::of(Command::new("script")).args(["-qec", &line, "/dev/null"]);
        let shown = terminal.exits(0);
        let shown = shown.text();
        assert!(shown.contains("title"), "{shown:?}");
        assert!(
            !shown.contains(['\x07', '\u{9b}']) && !shown.contains("\x1b]"),
            "{shown:?}"
        );
    }
}

#[test]
fn reading_leaves_even_access_times_alone() {
    let dir = transactions();
    let long_ago = UNIX_EPOCH + Duration::from_secs(1_000_000);
    let files = files_ending(&dir, "");
    for path in &files {
        let times = FileTimes::new().set_accessed(long_ago);
        File::open(path).unwrap().set_times(times).unwrap();
    }
    run("cat").arg(&dir).words("-o s@1700000003000").exits(0);
    run("ls").arg(&dir).arg("--segments").exits(0);
    for path in &files {
        assert_eq!(
            path.metadata().unwrap().accessed().unwrap(),
            long_ago,
            "{path:?}"
        );
    }
}

#[test]
fn more_segments_and_partitions_than_descriptors() {
    let mut logs = vec![Log::new("orders", 0).filled(200, 1, 1)];
    logs.extend((1..100).map(|partition| Log::new("orders", partition).filled(1, 1, 1)));
    let dir = Scratch::with_logs(&Vec::from_iter(&logs));
    let want: Vec<_> = logs.iter().flat_map(Log::records).collect();
    let got = run_after("ulimit -n 32", "cat").arg(&dir).records(0);
    assert_records(&got, &want, "every partition");
    run_after("ulimit -n 32", "ls")
        .arg(&dir)
        .arg("--segments")
        .exits(0)
        .quiet();
}

fn only_partition(report: Value) -> Value {
    assert_eq!(
        report["partitions"].as_array().unwrap().len(),
        1,
        "{report}"
    );
    report["partitions"][0].clone()
}

#[test]
fn ls_gives_offsets_and_size() {
    // Checkpointed start and high watermark; then log start, local start and high watermark.
    let cases = [
        (None, 130, [100, 100, 130]),
        (Some(107), 112, [107, 107, 112]),
        (Some(107), 3, [107, 107, 107]),
        (None, 999, [100, 100, 130]),
    ];
    for (checkpointed_start, high_watermark, want) in cases {
        let mut log = Log::new("orders", 3).roll_at(100).filled(3, 5, 2).roll();
        (log.checkpointed_start, log.high_watermark) = (checkpointed_start, Some(high_watermark));
        let (dir, written) = Scratch::with_log(&log);
        let row = only_partition(run("ls").arg(&dir).report(0));
        let fields = ["log_start_offset", "local_start_offset", "high_watermark"];
        assert_eq!(fields.map(|field| row[field].clone()), want, "{row}");
        assert_eq!(row["log_end_offset"], 130);
        assert_eq!(
            row["size_bytes"],
            written.batches.iter().map(|b| b.size).sum::<u64>()
        );
    }
}

#[test]
fn ls_describes_each_segment() {
    for seed in seeds(20) {
        let log = Log::seeded(seed);
        let (dir, written) = Scratch::with_log(&log);
        let row = only_partition(run("ls").arg(&dir).arg("--segments").report(0));
        let records = log.records();
        let describe = |(segment, path): (&Segment, &PathBuf)| {
            let base = segment.base_offset;
            let end = segment.batches.last().map_or(base, |b| b.last_offset + 1);
            let first = records.iter().find(|r| (base..end).contains(&r.offset));
            let newest = segment.batches.iter().map(Batch::max_timestamp).max();
            json!({
                "file": path.file_name().unwrap().to_str(),
                "base_offset": base,
                "end_offset": end,
                "size_bytes": path.metadata().unwrap().len(),
                "first_timestamp": first.map(|r| r.timestamp).filter(|&time| time >= 0),
                "max_timestamp": newest.filter(|&time| time >= 0),
            })
        };
        let want: Value = log
            .segments
            .iter()
            .zip(&written.segments)
            .map(describe)
            .collect();
        assert_eq!(row["segments"], want, "seed {seed}");
        assert_eq!(row["segment_count"], log.segments.len());
    }
}

#[test]
fn ls_counts_leftovers_apart_from_the_live_log() {
    let (dir, written) = Scratch::with_log(&orders());
    let sizes = Vec::from_iter(
        written
            .segments
            .iter()
            .map(|path| path.metadata().unwrap().len()),
    );
    let deleted = format!("gone-0.{}-delete", "ab".repeat(16));
    orders().write(&dir.join(&deleted));
    fs::rename(
        &written.segments[0],
        suffixed(&written.segments[0], ".deleted"),
    )
    .unwrap();
    let report = run("ls").arg(&dir).report(0);
    assert_eq!(report["size_bytes"], sizes[1] + sizes[2]);
    assert_eq!(
        report["leftover_bytes"],
        sizes[0] + sizes.iter().sum::<u64>()
    );
    let table = run("ls").arg(&dir).exits(0);
    assert!(table.text().contains(&deleted), "{}", table.text());
}

#[test]
fn an_empty_partition_is_listed_and_prints_nothing() {
    let (dir, _) = Scratch::with_log(&Log::new("orders", 0).roll_at(55));
    let row = only_partition(run("ls").arg(&dir).report(0));
    assert_eq!(
        [
            &row["log_start_offset"],
            &row["log_end_offset"],
            &row["size_bytes"]
        ],
        [55, 55, 0]
    );
    assert_eq!(
        run("cat")
            .arg(&dir)
            .words("-t orders")
            .exits(0)
            .quiet()
            .text(),
        ""
    );
}

#[test]
fn help_has_examples() {
    for command in ["cat", "ls", "mount"] {
        let help = run(command).arg("--help").exits(0);
        let (_, examples) = help.text().split_once("Examples").expect(command);
        assert!(
            examples.contains(&format!("kafkafs-offline {command} ")),
            "{examples}"
        );
    }
}
