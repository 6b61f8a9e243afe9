//! `report`: its verdict, its three files, and its page in a browser.

mod browser;
mod files;
mod verdict;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::files::{Scratch, patch, testdata};
use crate::support::run::run;

/// A finished report.
struct Case {
    out: Scratch,
    json: Value,
    page: String,
}

impl Case {
    #[track_caller]
    fn of(sources: &[&Path], words: &str, exit: i32) -> Self {
        let out = Scratch::empty();
        let report = run("report").args(sources).arg(&out).words(words);
        let printed = report.report(exit);
        let read = |name| fs::read_to_string(out.join(name)).unwrap();
        let (json, page): (Value, _) = (read("report.json").parse().unwrap(), read("index.html"));
        assert_eq!(printed, json["verdict"]);
        Self { out, json, page }
    }

    fn page_path(&self) -> PathBuf {
        self.out.join("index.html")
    }

    /// Asserts the verdict's level, and that the page has a statement with these `words`.
    #[track_caller]
    fn concludes(&self, level: &str, words: &str) {
        let verdict = &self.json["verdict"];
        assert_eq!(verdict["level"], level, "{verdict:#}");
        assert!(verdict.to_string().contains(words), "{verdict:#}");
        assert!(self.page.contains(words));
        let is_all_clear = self.page.contains("No offset is missing");
        assert_eq!(is_all_clear, ["intact", "attention"].contains(&level));
    }
}

/// The web shop's broker, with a bad CRC in the first batch of `orders-0`.
fn damaged_broker() -> Scratch {
    let dir = Scratch::copy_of(testdata("broker"));
    patch(&dir.join("orders-0/00000000000000000000.log"), 100, b"XXXX");
    dir
}
