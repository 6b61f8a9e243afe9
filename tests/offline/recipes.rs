//! Runs the commands in `docs/recipes.md`, and holds their output to what the page shows.

use std::path::Path;
use std::process::Command;

use crate::support::files::{copy_tree, testdata};
use crate::support::mount::{MountPoint, have_fuse, is_mounted, skip};
use crate::support::run::{BINARY, Run};
use regex::Regex;

const PAGE: &str = include_str!("../../docs/recipes.md");

/// Each command with the lines shown under it.
fn steps() -> Vec<(&'static str, &'static str)> {
    let blocks = PAGE.split("```console").skip(1);
    let blocks = blocks.map(|rest| rest.split_once("\n```").unwrap().0);
    let steps = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    steps
        .map(|step| step.split_once('\n').unwrap_or((step, "")))
        .collect()
}

/// `...` stands for anything or nothing, and any run of white space for another.
fn pattern(shown: &str) -> Regex {
    let literal =
        |part: &str| Vec::from_iter(part.split_whitespace().map(regex::escape)).join(r"\s+");
    let parts = Vec::from_iter(shown.split("...").map(literal));
    Regex::new(&format!(r"(?s)^\s*{}\s*$", parts.join(".*"))).unwrap()
}

#[test]
fn every_recipe_prints_what_the_page_shows() {
    if !have_fuse() {
        return;
    }
    if ["jq", "fusermount3"]
        .iter()
        .any(|tool| Command::new(tool).arg("-V").output().is_err())
    {
        return skip("it needs jq and fusermount3");
    }
    let point = MountPoint::new();
    let here = point.parent().unwrap();
    for name in ["broker", "before-compaction"] {
        copy_tree(&testdata(name), &here.join("testdata").join(name));
    }
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
    let steps = steps();
    let (_, dir) = steps[0].0.split_once("DIR=").unwrap();
    assert_eq!(steps.len(), PAGE.matches("\n$ ").count());
    for (line, shown) in steps {
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", line]).current_dir(here);
        shell.env("PATH", &path).env("DIR", dir);
        let output = Run::of(shell).exits(0);
        assert!(
            pattern(shown).is_match(output.text()),
            "$ {line}\n{}",
            output.text()
        );
    }
    assert!(!is_mounted(&point));
}
