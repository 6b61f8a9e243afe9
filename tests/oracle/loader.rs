//! Kafka's start-up on one directory after another, in one JVM.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Broker, Settings, Setup, settings_json};

/// A start that fails leaks files and threads, so the JVM is replaced now and then.
const STARTS_A_JVM: u32 = 400;

/// What start-up and the first retention check made of a log directory.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loaded {
    /// Kafka threw, halted, took the directory offline or never served.
    Refused(String),
    /// The live logs, by folder name.
    Logs(BTreeMap<String, LoadedLog>),
}

/// One partition as Kafka has it.
#[derive(Debug, Deserialize)]
pub struct LoadedLog {
    /// The log start offset.
    pub start: i64,
    /// The log end offset.
    pub end: i64,
    /// The size of each segment, by base offset.
    pub segments: BTreeMap<i64, usize>,
}

/// The JVM, which is started on first use.
#[derive(Default)]
pub struct Loader {
    jvm: Option<Broker>,
    starts: u32,
}

impl Loader {
    /// Runs Kafka's `LogManager` alone. `topics` is what [`Broker::topics`] gave, and stands in for
    /// the metadata log. `defaults` are topic settings.
    pub fn load(&mut self, dir: &Path, topics: &[Value], defaults: Settings) -> Loaded {
        let settings = settings_json(defaults);
        let request = json!({"dir": dir, "topics": topics, "settings": settings});
        self.call("load", dir, request)
    }

    /// Boots a whole node, and stops it again.
    pub fn boot(&mut self, setup: &Setup) -> Loaded {
        let request = json!({"settings": setup.server_settings()});
        self.call("boot", &setup.log_dirs[0], request)
    }

    fn call(&mut self, op: &str, dir: &Path, request: Value) -> Loaded {
        #[derive(Deserialize)]
        struct Reply {
            loaded: Loaded,
            is_reusable: bool,
        }
        let spawn = || Broker::spawn(Setup::existing(&[dir]));
        let reply: Reply = self.jvm.get_or_insert_with(spawn).call(op, request);
        self.starts += 1;
        if !reply.is_reusable || self.starts.is_multiple_of(STARTS_A_JVM) {
            self.jvm = None;
        }
        reply.loaded
    }
}
