//! Archives made by `tar`, `zip`, `gzip` and `zstd` are read as the folders that they hold.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::files::*;
use crate::support::mount::assert_files;
use crate::support::records::assert_records;
use crate::support::run::{Run, run};
use crate::support::writer::*;

const PACKERS: [&str; 12] = [
    r#"tar -cf "$OUT" ."#,
    r#"tar -cSf "$OUT" --format=gnu ."#,
    r#"tar -cSf "$OUT" --format=pax ."#,
    r#"tar -czf "$OUT" ."#,
    r#"tar -cS . | zstd -q >"$OUT""#,
    r#"find . ! -type d | sort -r | tar -czf "$OUT" -T -"#,
    r#"zip -qr - . >"$OUT""#,
    r#"zip -qr0 - . | cat >"$OUT""#,
    r#"tar -cf "$OUT" -V label ."#,
    r#"tar -cf "$OUT" -b 2048 ."#,
    r#"zip -qr0 "$OUT.zip" . && mv "$OUT.zip" "$OUT""#,
    r#"zip -qr -fz "$OUT.zip" . && mv "$OUT.zip" "$OUT""#,
];

/// Segments that are too large to be unpacked at once, in a folder whose name needs a long header.
fn orders() -> Log {
    Log::new(&"orders".repeat(30), 0).filled(3, 200, 5)
}

fn shell(dir: &Path, script: &str) -> PathBuf {
    let out = dir.with_file_name("evidence");
    let _ = fs::remove_file(&out);
    let mut command = Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(dir)
        .env("OUT", &out);
    Run::of(command).exits(0);
    out
}

fn findings<'a>(report: &'a Value, code: &str) -> Vec<&'a Value> {
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|it| it["code"] == code).collect()
}

#[test]
fn every_kind_of_archive_gives_the_records() {
    let (dir, written) = Scratch::with_log(&orders());
    // As a broker that was killed leaves them.
    set_len(&written.segments[2].with_extension("index"), 1 << 20);
    for packer in PACKERS {
        let archive = shell(&dir, packer);
        let records = run("cat").arg(&archive).records(0);
        assert_records(&records, &orders().records(), packer);
        let report = run("verify").arg(&archive).report(0);
        assert_eq!(report["coverage"]["complete"], true, "{packer}");
    }
}

#[test]
fn a_tarball_is_mounted_and_salvaged() {
    let (dir, _) = Scratch::with_log(&orders());
    let (archive, out) = (shell(&dir, PACKERS[3]), dir.beside("out"));
    run("salvage").arg(&archive).arg(&out).exits(0);
    let records = orders().records();
    assert_records(&run("cat").arg(&out).records(0), &records, "the copy");
    if let Some(mount) = run("mount").arg(&archive).mounted() {
        assert_files(&mount, &records);
    }
}

#[test]
fn links_lead_to_members_and_never_out_of_the_archive() {
    let (dir, written) = Scratch::with_log(&orders());
    let [first, second, third] = [0, 1, 2].map(|n| &written.segments[n]);
    fs::hard_link(first, dir.join("a-first")).unwrap();
    fs::rename(second, dir.join("moved")).unwrap();
    symlink("../moved", second).unwrap();
    let packer = r#"tar -cf "$OUT" --sort=name ."#;
    let records = run("cat").arg(shell(&dir, packer)).records(0);
    assert_records(&records, &orders().records(), "links inside");

    fs::rename(third, dir.beside("outside")).unwrap();
    symlink(dir.beside("outside"), third).unwrap();
    let records = run("cat").arg(shell(&dir, packer)).records(1);
    assert_records(&records, &orders().records()[..2000], "a link out");
}

#[test]
fn a_cut_archive_gives_only_true_records_and_no_all_clear() {
    let (dir, _) = Scratch::with_log(&orders());
    let all = orders().records();
    for packer in ["cat", "gzip"] {
        let archive = shell(&dir, &format!(r#"tar -c --sort=name . | {packer} >"$OUT""#));
        set_len(&archive, fs::metadata(&archive).unwrap().len() / 2);
        let records = run("cat").arg(&archive).records(1);
        assert!((1000..all.len()).contains(&records.len()), "{packer}");
        assert_records(&records, &all[..records.len()], packer);
        let report = run("verify").arg(&archive).report(1);
        assert!(!findings(&report, "bad-archive").is_empty(), "{report:#}");
        assert_eq!(report["coverage"]["complete"], false);
    }
}

#[test]
fn the_spool_lies_where_it_is_told_and_leaves_nothing() {
    let ((dir, _), spool) = (Scratch::with_log(&orders()), Scratch::empty());
    let archive = shell(&dir, PACKERS[4]);
    let cat = |spool: &Path| run("cat").arg(&archive).arg("--spool-dir").arg(spool);
    cat(&spool).exits(0).says(spool.to_str().unwrap());
    assert_eq!(names(&spool), [""; 0]);
    let (dir, written) = Scratch::with_log(&orders());
    shell(
        &dir,
        &format!("zstd -q --rm '{}'", written.segments[0].display()),
    );
    let mut inside = run("cat").arg(&dir);
    inside.command.env("TMPDIR", &*dir);
    inside.exits(1).says("it lies inside the source");
    cat(&spool.join("absent")).exits(2).says("absent");
}

#[test]
fn compressed_segments_are_read_but_no_start_is_promised() {
    let (dir, written) = Scratch::with_log(&orders());
    let [first, second] = [0, 1].map(|n| written.segments[n].display());
    shell(&dir, &format!("gzip '{first}'; zstd -q --rm '{second}'"));
    let records = run("cat").arg(&dir).records(0);
    assert_records(&records, &orders().records(), "the log");
    let report = run("verify").arg(&dir).report(0);
    assert_eq!(findings(&report, "compressed-segment").len(), 1);
    assert_eq!(report["forecasts"][0]["action"], "unknown");
    let patch = run("salvage")
        .arg("--patch")
        .arg(&dir)
        .arg(dir.beside("out"));
    patch.exits(2).says("compressed segments");
}

#[test]
fn a_folder_in_an_archive_is_named_as_findings_name_it() {
    let (dir, out) = (Scratch::empty(), Scratch::empty());
    for (node, name) in [(1, "a"), (2, "b")] {
        let written = write_log_dir(&dir.join(name), &[&orders()]);
        write_meta_properties(&dir.join(name), CLUSTER_ID, node);
        written[0].batch_at(100 * i64::from(node)).corrupt();
    }
    let archive = shell(&dir, PACKERS[3]);
    let salvage = run("salvage").arg(archive.join("a")).arg(out.join("whole"));
    salvage.arg("--replica").arg(archive.join("b")).exits(0);
    let records = run("cat").arg(out.join("whole")).records(0);
    assert_records(&records, &orders().records(), "mended");
    let report = run("report").arg(archive.join("a")).arg(out.join("report"));
    report.exits(1);
    let sums = fs::read_to_string(out.join("report/SHA256SUMS")).unwrap();
    assert!(sums.ends_with("  evidence\n") && sums.lines().count() == 1);
    run("ls").arg(archive.join("c")).exits(2).says("evidence/c");
}

#[test]
fn an_archive_is_not_patched() {
    let (dir, _) = Scratch::with_log(&orders());
    let patch = run("salvage").arg("--patch").arg(shell(&dir, PACKERS[0]));
    patch.arg(dir.beside("out")).exits(2).says("in an archive");
    assert!(!dir.beside("out").exists());
}

#[test]
fn the_files_that_macos_adds_are_one_finding() {
    let (dir, written) = Scratch::with_log(&orders());
    for segment in &written.segments {
        let name = format!("._{}", segment.file_name().unwrap().display());
        fs::write(segment.with_file_name(name), b"\0\x05\x16\x07").unwrap();
    }
    let report = run("verify").arg(&dir).report(1);
    let counts = findings(&report, "foreign-file").into_iter();
    assert_eq!(Vec::from_iter(counts.map(|it| &it["count"])), [3]);
}

#[test]
fn a_batch_larger_than_the_chunks_held_is_salvaged_whole() {
    let value = Vec::from_iter((0..=250).cycle().take(100 << 20));
    let (dir, written) = Scratch::with_log(&Log::of([Batch::new([Message::at(0).value(value)])]));
    let (segment, out) = (&written.segments[0], dir.beside("out"));
    let archive = shell(&dir, r#"tar -c . | gzip -1 >"$OUT""#);
    run("salvage").arg(archive).arg(&out).exits(0);
    let copy = out.join(segment.strip_prefix(&*dir).unwrap());
    assert!(fs::read(copy).unwrap() == fs::read(segment).unwrap());
}

#[test]
fn random_damage_to_an_archive_gives_no_crash_and_no_false_record() {
    let log = Log::new("orders", 0).filled(2, 3, 2);
    let ((dir, _), truth) = (Scratch::with_log(&log), log.records());
    let mut rng = fastrand::Rng::with_seed(1);
    for packer in PACKERS {
        let archive = shell(&dir, packer);
        let whole = fs::read(&archive).unwrap();
        for _ in 0..20 {
            let (mut bytes, at) = (whole.clone(), rng.usize(..whole.len()));
            match rng.u8(..4) {
                0 => bytes.truncate(at),
                _ => bytes[at] ^= 1 << rng.u8(..8),
            }
            fs::write(&archive, bytes).unwrap();
            let output = run("cat").arg(&archive).arg("--json").output();
            assert!(output.code <= 2, "{packer} at {at}: {}", output.stderr);
            for record in output.records() {
                let same = truth.iter().find(|it| it.offset == record.offset);
                let content = same.map(Record::content);
                assert_eq!(content, Some(record.content()), "{packer} at {at}");
            }
        }
    }
}

#[test]
fn a_cut_compressed_segment_does_not_pass_for_a_cleaned_one() {
    let log = Log {
        first_dirty_offset: Some(30),
        ..Log::new("orders", 0).filled(3, 5, 2)
    };
    let packers = [("gzip", "gz"), ("zstd -q", "zst")];
    for ((packer, ending), segment) in packers.into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        let (dir, written) = Scratch::with_log(&log);
        let path = written.segments[segment].with_extension("");
        let path = path.display();
        let script = format!("{packer} <'{path}.log' | head -c 11 >cut; rm '{path}'.*");
        shell(
            &dir,
            &format!("{script}; mv cut '{path}.log.{ending}'; rm *-offset-checkpoint"),
        );
        fs::write(dir.join("cleaner-offset-checkpoint"), "0\n1\norders 0 20\n").unwrap();
        let report = run("verify").arg(&dir).report(1);
        assert_eq!(report["coverage"]["complete"], false, "{packer} {segment}");
        let mut rest = log.records();
        rest.drain(10 * segment..10 * (segment + 1));
        assert_records(&run("cat").arg(&dir).records(1), &rest, packer);
    }
}

/// Three partitions, packed in the order of their numbers.
fn three_partitions(packer: &str) -> ([Log; 3], Scratch, PathBuf) {
    let logs = [0, 1, 2].map(|partition| Log::new("orders", partition).filled(1, 200, 5));
    let dir = Scratch::with_logs(&logs.each_ref());
    let archive = shell(&dir, &format!("ls orders-*/*.log | {packer}"));
    (logs, dir, archive)
}

fn position_of(name: &str, archive: &Path) -> usize {
    memchr::memmem::find(&fs::read(archive).unwrap(), name.as_bytes()).unwrap()
}

#[test]
fn a_tar_is_read_on_after_a_damaged_header() {
    for damage in [&b"O"[..], &[0; 512]] {
        let (logs, _dir, archive) = three_partitions(r#"tar -cf "$OUT" -T -"#);
        patch(&archive, position_of("orders-1", &archive) as u64, damage);
        let output = run("cat").arg(&archive).arg("--json").exits(1);
        let expected = [logs[0].records(), logs[2].records()].concat();
        assert_records(
            &output.says("the members between").records(),
            &expected,
            "the rest",
        );
    }
}

#[test]
fn a_tar_whose_end_is_zeros_is_not_whole() {
    let (_, _dir, archive) = three_partitions(r#"tar -cf "$OUT" -T -"#);
    let size = archive.metadata().unwrap().len();
    set_len(&archive, position_of("orders-1", &archive) as u64);
    set_len(&archive, size);
    run("cat").arg(&archive).exits(1).says("did not finish");
}

#[test]
fn a_cut_zip_is_not_taken_for_a_zip_inside_it() {
    for packer in [
        r#"zip -q0 "$OUT.zip" -@ && cat "$OUT.zip""#,
        "zip -q0 - -@ | cat",
    ] {
        let inner = "zip -q inner.zip meta.properties; echo inner.zip";
        let (logs, _dir, archive) =
            three_partitions(&format!(r#"(cat; {inner}) | ({packer}) >"$OUT""#));
        let inner_end = position_of("PK\x05\x06", &archive) + 22;
        set_len(&archive, inner_end as u64);
        let expected = Vec::from_iter(logs.iter().flat_map(Log::records));
        assert_records(&run("cat").arg(&archive).records(1), &expected, packer);
    }
}

#[test]
fn an_archive_that_was_not_named_is_unread() {
    let (_, dir, archive) = three_partitions(r#"tar -czf "$OUT" -T -"#);
    let inside = dir.join("broker-2.tar.gz");
    fs::rename(archive, &inside).unwrap();
    let coverage = |more: &[&Path]| run("verify").arg(&dir).args(more).report(0)["coverage"].take();
    assert_eq!(coverage(&[])["unread"][0]["path"], inside.to_str().unwrap());
    assert_eq!(coverage(&[&inside])["complete"], true);
}

#[test]
fn gzipped_checkpoints_still_hide_deleted_records() {
    let log = Log {
        checkpointed_start: Some(7),
        ..Log::new("orders", 0).filled(2, 3, 5)
    };
    let (dir, _) = Scratch::with_log(&log);
    shell(&dir, "gzip -r .");
    assert_records(&run("cat").arg(&dir).records(0), &log.records(), "from 7");
}

#[test]
fn names_that_would_fill_memory_are_refused() {
    let (dir, mut tar) = (Scratch::empty(), tar::Builder::new(Vec::new()));
    for number in 0..17_000 {
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        tar.append_data(&mut header, format!("{number:04000}"), &[][..])
            .unwrap();
    }
    fs::write(dir.join("a.tar"), tar.into_inner().unwrap()).unwrap();
    run("ls")
        .arg(dir.join("a.tar"))
        .exits(2)
        .says("over 64 MiB");
}
