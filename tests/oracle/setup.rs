//! How a broker is configured, formatted and started.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::{Broker, Settings};

const FOREVER_MS: &str = "3153600000000";

const DEFAULTS: Settings = &[
    ("controller.listener.names", "CONTROLLER"),
    ("auto.create.topics.enable", "false"),
    ("server.max.startup.time.ms", "120000"),
    // ACLs can be stored, and never stand in a test's way.
    (
        "authorizer.class.name",
        "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    ),
    ("super.users", "User:ANONYMOUS"),
    // Nothing expires, so a broker started on an old directory leaves it as it was.
    ("log.retention.ms", "-1"),
    ("log.roll.ms", FOREVER_MS),
    ("offsets.retention.check.interval.ms", FOREVER_MS),
    ("transaction.max.timeout.ms", "2147483647"),
    (
        "transaction.abort.timed.out.transaction.cleanup.interval.ms",
        "2147483647",
    ),
    // Background work starts at once.
    ("log.initial.task.delay.ms", "0"),
    ("log.cleaner.backoff.ms", "100"),
    ("broker.heartbeat.interval.ms", "250"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.consumer.min.heartbeat.interval.ms", "200"),
    ("group.consumer.heartbeat.interval.ms", "200"),
    ("group.share.min.heartbeat.interval.ms", "200"),
    ("group.share.heartbeat.interval.ms", "200"),
    // Small enough for several brokers on a laptop.
    ("log.cleaner.dedupe.buffer.size", "4194304"),
    ("num.network.threads", "1"),
    ("num.io.threads", "2"),
    ("background.threads", "2"),
    ("group.coordinator.threads", "1"),
    ("offsets.topic.num.partitions", "2"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.num.partitions", "2"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("share.coordinator.state.topic.num.partitions", "1"),
    ("share.coordinator.state.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.min.isr", "1"),
];

/// A broker that is not running. It keeps its ports, so its cluster finds it again after a restart.
#[derive(Clone, Debug)]
pub struct Setup {
    pub(super) log_dirs: Vec<PathBuf>,
    pub(super) node_id: i32,
    pub(super) address: String,
    controller: Controller,
    cluster_id: String,
    /// Arguments for `kafka-storage format`, while the directories still need it.
    format: Option<Vec<String>>,
    overrides: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
struct Controller {
    node_id: i32,
    address: String,
}

impl Setup {
    /// Node 1, broker and controller of a new cluster. The first directory gets the metadata log.
    pub fn fresh(log_dirs: &[impl AsRef<Path>]) -> Self {
        // A leading zero byte keeps the id from starting with a dash, like an option.
        let id = BASE64_URL_SAFE_NO_PAD.encode((fastrand::u128(..) >> 8).to_be_bytes());
        Self {
            format: Some(vec!["--standalone".into()]),
            ..Self::new(log_dirs, 1, id)
        }
    }

    /// Broker and controller on directories as they are: copied, damaged or salvaged.
    pub fn existing(log_dirs: &[impl AsRef<Path>]) -> Self {
        // Where the file is missing or broken, it is for Kafka to complain.
        let meta = log_dirs[0].as_ref().join("meta.properties");
        let meta = fs::read_to_string(meta).unwrap_or_default();
        let property = |prefix| meta.lines().find_map(|line| line.strip_prefix(prefix));
        let node_id = property("node.id=").and_then(|id| id.parse().ok());
        let cluster_id = property("cluster.id=").unwrap_or_default();
        Self::new(log_dirs, node_id.unwrap_or(1), cluster_id.into())
    }

    /// A further broker, on new directories, in the cluster of `first`. Stop it before `first`.
    /// Internal topics that are created from now on spread over both.
    pub fn joining(first: &Broker, node_id: i32, log_dirs: &[impl AsRef<Path>]) -> Self {
        Self {
            controller: first.setup.controller.clone(),
            format: Some(Vec::new()),
            ..Self::new(log_dirs, node_id, first.setup.cluster_id.clone())
        }
    }

    fn new(log_dirs: &[impl AsRef<Path>], node_id: i32, cluster_id: String) -> Self {
        let [address, controller] = free_addresses();
        let absolute = |dir: &_| std::path::absolute(dir).unwrap();
        Self {
            log_dirs: log_dirs.iter().map(AsRef::as_ref).map(absolute).collect(),
            node_id,
            address,
            controller: Controller {
                node_id,
                address: controller,
            },
            cluster_id,
            format: None,
            overrides: BTreeMap::new(),
        }
    }

    /// Adds to the broker's `server.properties`.
    pub fn with(mut self, settings: Settings) -> Self {
        self.overrides.extend(owned(settings));
        self
    }

    /// Adds arguments for `kafka-storage format`, such as `--release-version 3.9`.
    pub fn formatted_with(mut self, args: &[&str]) -> Self {
        let format = self.format.as_mut().expect("already formatted");
        format.extend(args.iter().map(ToString::to_string));
        self
    }

    /// Formats new directories, and returns once the broker takes requests.
    pub fn start(self) -> Broker {
        self.try_start()
            .unwrap_or_else(|reason| panic!("the broker did not start: {reason}"))
    }

    /// The error holds Kafka's exception and log, also where Kafka halted its JVM.
    pub fn try_start(mut self) -> Result<Broker, String> {
        let format = self.format.take();
        let mut settings = self.settings();
        let Controller { node_id, address } = self.controller.clone();
        let broker = Broker::spawn(self);

        if let Some(mut args) = format {
            args.extend(["--cluster-id".into(), broker.setup.cluster_id.clone()]);
            let mut settings = settings.clone();
            settings.insert(
                "controller.quorum.bootstrap.servers".into(),
                address.clone(),
            );
            let file = broker.scratch_file("server.properties");
            let request = json!({"settings": settings, "args": args, "scratch_file": file});
            broker.try_call::<()>("format", request)?;
        }
        // Only a log that does not name its voters itself, as before Kafka 3.9, heeds this.
        settings.insert(
            "controller.quorum.voters".into(),
            format!("{node_id}@{address}"),
        );
        let request = json!({"settings": settings, "address": broker.address()});
        broker.try_call::<()>("start", request)?;
        Ok(broker)
    }

    fn settings(&self) -> BTreeMap<String, String> {
        let mut roles = String::from("broker");
        let mut listeners = format!("PLAINTEXT://{}", self.address);
        if self.controller.node_id == self.node_id {
            roles += ",controller";
            listeners += &format!(",CONTROLLER://{}", self.controller.address);
        }
        let log_dirs: Vec<_> = self.log_dirs.iter().map(|d| d.to_str().unwrap()).collect();
        owned(DEFAULTS)
            .chain(owned(&[
                ("node.id", &self.node_id.to_string()),
                ("process.roles", &roles),
                ("listeners", &listeners),
                ("advertised.listeners", &listeners),
                ("log.dirs", &log_dirs.join(",")),
            ]))
            .chain(self.overrides.clone())
            .collect()
    }
}

fn owned(settings: Settings) -> impl Iterator<Item = (String, String)> {
    settings.iter().map(|&(k, v)| (k.into(), v.into()))
}

/// Both are held at once, so that they differ.
fn free_addresses() -> [String; 2] {
    [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap().to_string())
}
