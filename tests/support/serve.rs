//! A running `serve` on a free port of 127.0.0.1, which never outlives its test.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::run::{Run, wait, wait_until};

pub struct Server {
    child: Child,
    stderr: NamedTempFile,
    /// `127.0.0.1:PORT`.
    pub address: String,
    /// The kcat command that it printed.
    pub suggestion: String,
}

impl Run {
    /// Starts a `serve` command, and returns once it has said that it is ready.
    #[track_caller]
    pub fn serving(mut self) -> Server {
        let stderr = NamedTempFile::new().unwrap();
        self.command
            .args(["--listen", "127.0.0.1:0"])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap());
        let mut child = self.command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let [ready, suggestion] =
            [(); 2].map(|()| lines.next().and_then(Result::ok).unwrap_or_default());
        let address = ready.split(' ').find(|word| word.starts_with("127.0.0.1:"));
        let server = Server {
            child,
            stderr,
            address: address.unwrap_or_default().trim_end_matches('.').to_owned(),
            suggestion: suggestion.trim().to_owned(),
        };
        assert!(
            address.is_some(),
            "{:?} did not start:\n{}",
            self.command,
            server.log()
        );
        server
    }
}

impl Server {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its stderr so far.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits for `words` in its log.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        wait_until(&format!("the server says {words:?}"), || {
            self.log().contains(words)
        });
        self
    }

    pub fn stop(mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        wait(&mut self.child)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Errors mean that it has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
        match std::thread::panicking() {
            true => eprintln!("The server's log:\n{}", self.log()),
            false => assert!(!self.log().contains("panicked at"), "{}", self.log()),
        }
    }
}

/// kcat as a client of `address`.
pub fn kcat(address: &str, words: &str) -> Run {
    let run = Run::of(Command::new("kcat")).args(["-b", address]);
    run.words("-X fetch.wait.max.ms=10").words(words)
}
