//! A running broker's JVM, and the line protocol that drives it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Setup, java};

/// Longer than any wait on the Java side, whose errors say more.
const PATIENCE: Duration = Duration::from_secs(300);
const BACKGROUND_PATIENCE: Duration = Duration::from_secs(90);
const LOG_FILE: &str = "kafka.log";
/// How much of Kafka's log goes into an error.
const LOG_LINES: usize = 60;

/// A running broker. Threads may share it; their requests take turns.
pub struct Broker {
    pub(super) setup: Setup,
    jvm: Mutex<Jvm>,
    clients: AtomicU32,
    scratch: TempDir,
}

struct Jvm {
    child: Child,
    replies: Receiver<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply<T> {
    Ok(T),
    Error(String),
}

impl Broker {
    pub(super) fn spawn(setup: Setup) -> Self {
        let scratch = TempDir::new().unwrap();
        let mut child = java()
            // The codecs unpack their native code there, and a killed JVM leaves it behind.
            .args(["-Djava.io.tmpdir=.", "-XX:-UsePerfData", "oracle.Main"])
            .current_dir(&scratch)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(scratch.path().join(LOG_FILE)).unwrap())
            .spawn()
            .expect("java should be on the PATH");
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|l| sender.send(l)));
        Self {
            setup,
            jvm: Mutex::new(Jvm { child, replies }),
            clients: AtomicU32::new(0),
            scratch,
        }
    }

    /// The `host:port` for `--bootstrap-server`.
    pub fn address(&self) -> &str {
        &self.setup.address
    }

    /// Shuts down cleanly. Members stay in their groups, and open transactions stay open.
    pub fn stop(self) -> Setup {
        self.call::<()>("stop", json!({}));
        self.kill()
    }

    /// Ends the broker, and its clients with it, by SIGKILL.
    pub fn kill(self) -> Setup {
        self.setup
    }

    /// The warnings and errors that Kafka has logged, without stack frames.
    pub fn log(&self) -> String {
        let log = fs::read(self.scratch_file(LOG_FILE)).unwrap();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().filter(|line| !line.starts_with('\t')).collect();
        lines.join("\n")
    }

    /// Waits until the cleaner has checkpointed `offset` or a later one as the first dirty offset.
    pub fn await_cleaner(&self, topic: &str, partition: i32, offset: i64) {
        self.wait_until(
            &format!("the cleaner reaches {offset} in {topic}-{partition}"),
            || self.first_dirty_offset(topic, partition) >= Some(offset),
        );
    }

    /// The partition's entry in `cleaner-offset-checkpoint`.
    pub fn first_dirty_offset(&self, topic: &str, partition: i32) -> Option<i64> {
        self.checkpoint("cleaner", topic, partition)
    }

    /// The partition's entry in `NAME-offset-checkpoint`.
    pub fn checkpoint(&self, name: &str, topic: &str, partition: i32) -> Option<i64> {
        let prefix = format!("{topic} {partition} ");
        self.setup.log_dirs.iter().find_map(|dir| {
            let text = fs::read_to_string(dir.join(format!("{name}-offset-checkpoint"))).ok()?;
            let offset = text.lines().find_map(|line| line.strip_prefix(&prefix))?;
            offset.parse().ok()
        })
    }

    /// Polls for something that the broker does in the background.
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + BACKGROUND_PATIENCE;
        while !condition() {
            assert!(
                Instant::now() < deadline,
                "gave up waiting until {what}\n{}",
                self.log_tail()
            );
            thread::sleep(Duration::from_millis(50));
        }
    }

    pub(super) fn call<T: DeserializeOwned>(&self, op: &str, request: Value) -> T {
        self.try_call(op, request)
            .unwrap_or_else(|reason| panic!("Kafka failed to {op}: {reason}"))
    }

    pub(super) fn try_call<T: DeserializeOwned>(
        &self,
        op: &str,
        mut request: Value,
    ) -> Result<T, String> {
        request["op"] = op.into();
        let reply = self.jvm.lock().exchange(&request);
        reply
            .and_then(|line| match serde_json::from_str(&line).unwrap() {
                Reply::Ok(answer) => Ok(answer),
                Reply::Error(reason) => Err(reason),
            })
            .map_err(|reason| format!("{reason}\n{}", self.log_tail()))
    }

    /// A name by which the JVM knows one client.
    pub(super) fn client_name(&self) -> String {
        self.clients.fetch_add(1, Ordering::Relaxed).to_string()
    }

    pub(super) fn scratch_file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(LOG_LINES)..];
        format!("Kafka's log ends:\n{}", tail.join("\n"))
    }
}

impl Jvm {
    fn exchange(&mut self, request: &Value) -> Result<String, String> {
        let stdin = self.child.stdin.as_mut().unwrap();
        let reply = match stdin.write_all(format!("{request}\n").as_bytes()) {
            Ok(()) => self.replies.recv_timeout(PATIENCE),
            Err(_) => Err(RecvTimeoutError::Disconnected),
        };
        match reply {
            Ok(line) => Ok(line),
            Err(RecvTimeoutError::Disconnected) => {
                Err(format!("the JVM ended: {}", self.child.wait().unwrap()))
            }
            // Not an `Err`, which a test could mistake for a refusal that it expects.
            Err(RecvTimeoutError::Timeout) => panic!("no answer to {}", request["op"]),
        }
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        // Errors mean that it has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
