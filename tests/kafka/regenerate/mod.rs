//! Has a real broker write `testdata/broker` and `testdata/before-compaction`, with their answers.
//!
//! The result replaces the checked-in data only under `REPLACE_TESTDATA=1`. Otherwise it is checked
//! and thrown away, which keeps this generator working.

mod answers;
mod dumps;
mod shop;
mod story;
mod tiers;
mod topics;

use std::path::Path;
use std::{env, fs};

use crate::support::files::{Scratch, copy_tree, files_ending, testdata, tree};

/// `legacy` and the rest of its answers stay: Kafka 4 cannot write those formats.
const GENERATED: [&str; 5] = [
    "broker",
    "before-compaction",
    "answers/broker",
    "answers/before-compaction",
    "answers/legacy/dump-log",
];
const BLOCK_BYTES: u64 = 4096;
/// Leaves room under 5 MB for the parts of `testdata` that are not made here.
const BUDGET_BYTES: u64 = 4_500_000;

#[test]
#[ignore = "needs Java and Maven"]
fn regenerate() {
    let out = Scratch::empty();
    story::tell(&out);
    copy_tree(&testdata("legacy"), &out.join("legacy"));
    dumps::write(&out);
    check_fit_for_checkout(&out);

    if is_replacing() {
        for name in GENERATED {
            if testdata(name).exists() {
                fs::remove_dir_all(testdata(name)).unwrap();
            }
            copy_tree(&out.join(name), &testdata(name));
        }
    }
}

fn is_replacing() -> bool {
    env::var_os("REPLACE_TESTDATA").is_some_and(|value| value == "1")
}

fn check_fit_for_checkout(out: &Path) {
    let mut bytes = 0;
    for path in tree(out) {
        bytes += path.metadata().unwrap().len().next_multiple_of(BLOCK_BYTES);
        let empty_folder = path.is_dir() && tree(&path).is_empty();
        assert!(!empty_folder, "git would drop {}", path.display());
    }
    assert!(bytes < BUDGET_BYTES, "{bytes} bytes is too much");

    for path in files_ending(out, "") {
        assert_portable(&fs::read(&path).unwrap(), &path);
    }
}

/// Everything is made in the temporary folder, so its path is the one that could get in.
fn assert_portable(contents: &[u8], file: &Path) {
    let temp = env::temp_dir().canonicalize().unwrap().join("");
    let found = memchr::memmem::find(contents, temp.as_os_str().as_encoded_bytes());
    assert_eq!(found, None, "{} holds a local path", file.display());
}
