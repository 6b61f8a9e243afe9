//! Times commands, watches their memory, and prints the rows.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::run::BINARY;

/// `kafkafs-offline SUBCOMMAND PATH WORDS...`, with 1,024 descriptors at most.
pub fn ours(subcommand: &str, path: &Path, words: &str) -> Command {
    let limit = Rlimit {
        current: Some(1024),
        ..getrlimit(Resource::Nofile)
    };
    setrlimit(Resource::Nofile, limit).unwrap();
    let mut command = command(BINARY, subcommand.split(' '));
    command.arg(path).args(words.split_whitespace());
    command
}

pub fn command(program: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(program);
    // Cargo sets this, and every process would start by searching it.
    command.args(args).env_remove("LD_LIBRARY_PATH");
    command
}

/// Seconds for one run, with its output sent to `/dev/null`.
pub fn once(command: &mut Command) -> f64 {
    exiting_with(0, command)
}

/// As [`once`], for a run that must exit with 1.
pub fn finding_damage(mut command: Command) -> f64 {
    exiting_with(1, &mut command)
}

fn exiting_with(code: i32, command: &mut Command) -> f64 {
    let started = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(status.unwrap().code(), Some(code), "{command:?}");
    seconds
}

/// The median of at least 3 samples, and of up to 21 if they take under four seconds.
pub fn median(mut sample: impl FnMut() -> f64) -> f64 {
    let (started, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 3 || (samples.len() < 21 && started.elapsed() < Duration::from_secs(4)) {
        samples.push(sample());
    }
    middle(samples)
}

pub fn middle(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn time(mut command: Command) -> f64 {
    median(|| once(&mut command))
}

/// The count and a hash of the lines that a command prints.
pub fn digest(mut command: Command) -> (i64, u64) {
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let stdout = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
    let digest = digest_of(stdout.split(b'\n').map(Result::unwrap));
    assert!(child.wait().unwrap().success(), "{command:?}");
    digest
}

pub fn digest_of(lines: impl Iterator<Item = Vec<u8>>) -> (i64, u64) {
    let mut hasher = DefaultHasher::new();
    let count = lines.map(|line| hasher.write(&line)).count();
    (count as i64, hasher.finish())
}

pub fn report(mut command: Command) -> serde_json::Value {
    serde_json::from_slice(&command.arg("--json").output().unwrap().stdout).unwrap()
}

/// A process's anonymous memory in MiB; 0 once it has ended.
pub fn anonymous_memory(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    line.map_or(0.0, |line| {
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    })
}

/// The most anonymous memory seen in one run, looking every millisecond.
pub fn peak_memory(command: Command) -> f64 {
    peak_memory_exiting_with(0, command)
}

pub fn peak_memory_exiting_with(code: i32, command: Command) -> f64 {
    let words = format!("{command:?}");
    let (exit_code, _, peak) = watched(command);
    assert_eq!(exit_code, code, "{words}");
    peak
}

/// One run's exit code, seconds and peak memory.
pub fn watched(mut command: Command) -> (i32, f64, f64) {
    let started = Instant::now();
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        peak = anonymous_memory(child.id()).max(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    let code = child.wait().unwrap().code().expect("no signal ends it");
    (code, started.elapsed().as_secs_f64(), peak)
}

/// Drops a folder's files from the page cache.
pub fn evict(folder: &Path) {
    for entry in fs::read_dir(folder).unwrap() {
        let file = File::open(entry.unwrap().path()).unwrap();
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
}

pub fn heading(columns: &[&str]) {
    println!(
        "\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

pub fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// `ratio`, and how it stands against a `target` that it must not exceed.
pub fn at_most(ratio: f64, target: impl Into<Option<f64>>) -> String {
    match target.into() {
        Some(target) => format!(
            "{ratio:.2} ({} {target})",
            if ratio <= target { "within" } else { "MISSES" }
        ),
        None => format!("{ratio:.2}"),
    }
}

pub fn at_least(ratio: f64, target: impl Into<Option<f64>>) -> String {
    match target.into() {
        Some(target) => format!(
            "{ratio:.0} ({} {target})",
            if ratio >= target { "above" } else { "MISSES" }
        ),
        None => format!("{ratio:.0}"),
    }
}
