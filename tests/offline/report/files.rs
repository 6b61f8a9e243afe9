//! Where the report may go, what its files hold, and what they must not.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Case, damaged_broker};
use crate::support::answers::consumed;
use crate::support::files::{Scratch, files_ending, fingerprint, names, testdata};
use crate::support::run::{Run, run};
use crate::support::writer::*;

/// How many files `sha256sum -c` accepts from inside `folder`.
fn files_checked(case: &Case, folder: &Path) -> usize {
    let mut check = Command::new("sha256sum");
    check.current_dir(folder).args(["--strict", "-c"]);
    let output = Run::of(check).arg(case.out.join("SHA256SUMS")).exits(0);
    memchr::memmem::find_iter(&output.stdout, b": OK\n").count()
}

#[test]
fn the_output_is_private_and_never_near_the_source() {
    let (dir, other) = (damaged_broker(), Scratch::copy_of(testdata("legacy")));
    let before = [fingerprint(&dir), fingerprint(&other)];
    let (link, used) = (dir.beside("link"), dir.beside("used"));
    symlink(&dir, &link).unwrap();
    fs::create_dir_all(used.join("earlier")).unwrap();
    for (out, why) in [
        (dir.join("report"), "inside the source"),
        (link.join("report"), "inside the source"),
        (dir.parent().unwrap().to_owned(), "contains the source"),
        (other.to_path_buf(), "too close to Kafka's data"),
        (used, "not empty"),
    ] {
        run("report").arg(&dir).arg(out).exits(2).says(why);
    }
    run("report").arg(&dir).exits(2);
    let out = dir.beside("out");
    run("report")
        .arg(&dir)
        .arg(&out)
        .words("-t absent")
        .exits(2);
    assert!(!out.exists());

    run("report").arg(&dir).arg(&out).exits(1);
    assert_eq!([fingerprint(&dir), fingerprint(&other)], before);
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    let files = BTreeSet::from_iter(names(&out).into_iter().map(|it| (mode(&out.join(&it)), it)));
    let expected = ["SHA256SUMS", "index.html", "report.json"].map(|it| (0o600, it.to_owned()));
    assert_eq!((mode(&out), files), (0o700, expected.into()));
}

#[test]
fn sha256sum_accepts_the_list_whatever_the_names() {
    let (dir, _) = Scratch::with_log(&Log::new("orders", 0).filled(1, 1, 1));
    let plain = files_ending(&dir, "").len();
    let odd: [&[u8]; 6] = [b"-", b"a\\b", b"line\nbreak", b"return\r", b" *x", b"\xff"];
    for name in odd {
        fs::write(dir.join(OsStr::from_bytes(name)), name).unwrap();
    }
    symlink(".", dir.join("orders-0/circle")).unwrap();
    symlink("nowhere", dir.join("broken")).unwrap();
    let case = Case::of(&[&dir], "", 0);
    assert_eq!(files_checked(&case, &dir), plain + odd.len());
    let sums = &case.json["examined"]["checksums"];
    assert_eq!(sums["not_hashed"][0]["path"], "broken");
    let own = Run::of(Command::new("sha256sum")).arg(case.out.join("SHA256SUMS"));
    let own = own.exits(0).text()[..64].to_owned();
    assert!(sums["sha256_of_list"] == own && case.page.contains(&own));
}

#[test]
fn several_sources_are_listed_from_the_folder_that_holds_them() {
    let root = Scratch::empty();
    let [a, b] = [("a", 0), ("deeper/b", 1)].map(|(name, partition)| {
        write_log_dir(
            &root.join(name),
            &[&Log::new("orders", partition).filled(1, 1, 1)],
        );
        root.join(name)
    });
    let case = Case::of(&[&a, &b], "", 0);
    assert_eq!(files_checked(&case, &root), files_ending(&root, "").len());
    let archive = Case::of(&[&testdata("tiers/local.tar.gz")], "", 0);
    assert_eq!(files_checked(&archive, &testdata("tiers")), 1);
}

#[test]
fn keys_appear_only_when_asked_for_and_values_never() {
    let records = consumed("broker", "read_uncommitted");
    // Short ones turn up by chance.
    let texts = |field: fn(&Record) -> Option<&[u8]>| {
        let texts = records
            .iter()
            .filter_map(|it| str::from_utf8(field(it)?).ok());
        BTreeSet::from_iter(texts.filter(|it| it.len() >= 8))
    };
    let (keys, values) = (
        texts(|it| it.key.as_deref()),
        texts(|it| it.value.as_deref()),
    );
    let revealed = |case: &Case, texts: &BTreeSet<&str>| {
        let all = case.json.to_string() + &case.page;
        let in_json = |it: &&str| Value::from(*it).to_string().trim_matches('"').to_owned();
        let found = texts.iter().map(in_json).filter(|it| all.contains(it));
        Vec::from_iter(found)
    };
    let dir = damaged_broker();
    // This puts superseded records inside the cleaned range, and the findings for that name keys.
    fs::write(
        dir.join("cleaner-offset-checkpoint"),
        "0\n1\ncustomers 1 152\n",
    )
    .unwrap();
    let [plain, with_keys] = ["", "--show-keys"].map(|words| Case::of(&[&dir], words, 1));
    assert_eq!(revealed(&plain, &keys), [""; 0]);
    assert!(revealed(&with_keys, &keys).len() > 10);
    for case in [plain, with_keys] {
        assert_eq!(revealed(&case, &values), [""; 0]);
        assert_eq!(revealed(&case, &["made-up-key-password"].into()), [""; 0]);
    }
}

/// The path and the type of each field that is not null.
fn fields(value: &Value, path: &str) -> BTreeSet<String> {
    let leaf = |kind| BTreeSet::from([format!("{path}: {kind}")]);
    match value {
        Value::Null => BTreeSet::new(),
        Value::Bool(_) => leaf("boolean"),
        Value::Number(_) => leaf("number"),
        Value::String(_) => leaf("string"),
        Value::Array(items) => (items.iter())
            .flat_map(|item| fields(item, &format!("{path}[]")))
            .collect(),
        Value::Object(members) => (members.iter())
            .flat_map(|(name, member)| fields(member, &format!("{path}.{name}")))
            .collect(),
    }
}

#[test]
fn every_field_of_format_version_1_is_still_written() {
    let sample: Value = fs::read_to_string(testdata("report/v1.json"))
        .unwrap()
        .parse()
        .unwrap();
    let words = "-t orders -t payments -t carts -p 0 --term cart-007 --max-hits 1";
    let report = Case::of(&[&damaged_broker()], words, 1).json;
    let (then, now) = (fields(&sample, ""), fields(&report, ""));
    assert!(then.len() > 200);
    assert_eq!(Vec::from_iter(then.difference(&now)), [""; 0]);
    for field in [
        "/format_version",
        "/coverage",
        "/verdict/level",
        "/troubled/0/marks",
    ] {
        assert_eq!(
            report.pointer(field).unwrap(),
            sample.pointer(field).unwrap()
        );
    }
}
