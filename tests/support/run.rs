//! Runs the binary as a user does.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;

use super::files::Scratch;
use super::records::parse_records;
use super::writer::Record;

pub const BINARY: &str = env!("CARGO_BIN_EXE_kafkafs-offline");

/// Turns a hang into a failure. Nothing is expected to come near it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Starts a command line, as in `run("cat").arg(dir).words("-t orders -p 0").records(0)`.
pub fn run(subcommand: &str) -> Run {
    Run::of(Command::new(BINARY)).arg(subcommand)
}

/// Like [`run`], after a line of shell such as `ulimit -n 64`.
pub fn run_after(shell: &str, subcommand: &str) -> Run {
    let script = format!("{shell} && exec \"$0\" \"$@\"");
    Run::of(Command::new("sh")).args(["-c", &script, BINARY, subcommand])
}

/// The user and group `nobody`.
pub const NOBODY: u32 = 65534;

/// Like [`run`], but never as root, whom file modes do not bind.
pub fn run_unprivileged(dir: &Scratch, subcommand: &str) -> Run {
    if !geteuid().is_root() {
        return run(subcommand);
    }
    // The build directory may be closed to other users. A child makes the copy, because a file
    // open for writing here would leak into other tests' children and could not be executed.
    let binary = dir.beside("binary");
    Run::of(Command::new("cp"))
        .arg(BINARY)
        .arg(&binary)
        .exits(0);
    let mut command = Command::new(binary);
    command.uid(NOBODY).gid(NOBODY);
    Run::of(command).arg(subcommand)
}

#[must_use]
pub struct Run {
    pub command: Command,
}

impl Run {
    pub fn of(command: Command) -> Self {
        Self { command }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds each whitespace-separated word as an argument.
    pub fn words(self, words: &str) -> Self {
        self.args(words.split_whitespace())
    }

    /// Runs to the end, whatever the exit code. A signal or a panic fails the test.
    #[track_caller]
    pub fn output(mut self) -> Output {
        // Files, not pipes: a daemon may keep a pipe open after its parent has gone.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        let status = wait(&mut self.command.spawn().unwrap());
        let line = format!("{:?}", self.command);
        let stderr = String::from_utf8_lossy(&contents(stderr)).into_owned();
        assert!(!stderr.contains("panicked at"), "{line}\n{stderr}");
        let Some(code) = status.code() else {
            panic!("{line} ended with {status}\n{stderr}");
        };
        Output {
            line,
            code,
            stdout: contents(stdout),
            stderr,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        let output = self.output();
        let said = String::from_utf8_lossy(&output.stdout);
        assert_eq!(
            output.code, code,
            "exit code of {}\nstderr: {}\nstdout: {said:.2000}",
            output.line, output.stderr
        );
        output
    }

    /// Adds `--json` and returns the one document printed.
    #[track_caller]
    pub fn report(self, code: i32) -> Value {
        self.arg("--json").exits(code).json()
    }

    /// Adds `--json` and returns the records printed, one a line.
    #[track_caller]
    pub fn records(self, code: i32) -> Vec<Record> {
        self.arg("--json").exits(code).records()
    }
}

pub struct Output {
    /// The command line, for failure messages.
    pub line: String,
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).expect("stdout is UTF-8")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).expect("stdout is one JSON document")
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).expect("each line is JSON");
        self.text().lines().map(parse).collect()
    }

    #[track_caller]
    pub fn records(&self) -> Vec<Record> {
        parse_records(&self.stdout)
    }

    /// Asserts that stderr holds `words`.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(
            self.stderr.contains(words),
            "{} does not say {words:?} on stderr:\n{}",
            self.line,
            self.stderr
        );
        self
    }

    /// Asserts that stderr holds `number`, and not just as a part of a longer one.
    #[track_caller]
    pub fn names(&self, number: i64) -> &Self {
        let mut numbers = self.stderr.split(|c: char| !c.is_ascii_digit());
        assert!(
            numbers.any(|digits| digits == number.to_string()),
            "{} does not name {number} on stderr:\n{}",
            self.line,
            self.stderr
        );
        self
    }

    /// Asserts that stderr is empty.
    #[track_caller]
    pub fn quiet(&self) -> &Self {
        assert_eq!(self.stderr, "", "stderr of {}", self.line);
        self
    }
}

/// Fails at the first line that differs, so that a long text gives a short message.
#[track_caller]
pub fn same_lines(ours: &str, theirs: &str) {
    for (ours, theirs) in ours.split('\n').zip(theirs.split('\n')) {
        assert_eq!(ours, theirs);
    }
    assert_eq!(ours.len(), theirs.len());
}

/// Waits for a child, and kills it if it hangs.
pub fn wait(child: &mut Child) -> ExitStatus {
    let pid = Pid::from_child(child);
    let (done, waiting) = mpsc::channel::<()>();
    thread::spawn(move || {
        if waiting.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            let _ = kill_process(pid, Signal::KILL);
        }
    });
    let status = child.wait().unwrap();
    drop(done);
    status
}

/// Polls for something that another process is about to do.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn contents(mut file: File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}
