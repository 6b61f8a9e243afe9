//! How a broker is configured, formatted and started.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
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
    /// The quorum's voters.
    controllers: Vec<Controller>,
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
        Self {
            format: Some(vec!["--standalone".into()]),
            ..Self::new(log_dirs, 1, new_cluster_id())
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
            controllers: first.setup.controllers.clone(),
            format: Some(Vec::new()),
            ..Self::new(log_dirs, node_id, first.setup.cluster_id.clone())
        }
    }

    /// Nodes 1, 2 and so on of a new cluster, each a broker and a static voter with one disk. None
    /// starts without a majority, so start them through [`super::Cluster`].
    pub fn quorum(disks: &[impl AsRef<Path>]) -> Vec<Self> {
        let cluster_id = new_cluster_id();
        let nodes = disks.iter().zip(1..);
        let nodes =
            Vec::from_iter(nodes.map(|(disk, id)| Self::new(&[disk], id, cluster_id.clone())));
        let controllers = Vec::from_iter(nodes.iter().flat_map(|node| node.controllers.clone()));
        let replicas = disks.len().to_string();
        let join = |node| {
            let setup = Self {
                controllers: controllers.clone(),
                format: Some(Vec::new()),
                ..node
            };
            setup.with(&[
                ("offsets.topic.replication.factor", &replicas),
                ("transaction.state.log.replication.factor", &replicas),
            ])
        };
        nodes.into_iter().map(join).collect()
    }

    fn new(log_dirs: &[impl AsRef<Path>], node_id: i32, cluster_id: String) -> Self {
        let [address, controller] = [free_address(), free_address()];
        let absolute = |dir: &_| std::path::absolute(dir).unwrap();
        Self {
            log_dirs: log_dirs.iter().map(AsRef::as_ref).map(absolute).collect(),
            node_id,
            address,
            controllers: vec![Controller {
                node_id,
                address: controller,
            }],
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
        let settings = self.settings();
        let addresses = Vec::from_iter(self.controllers.iter().map(|it| it.address.clone()));
        let server = self.server_settings();
        let broker = Broker::spawn(self);

        if let Some(mut args) = format {
            args.extend(["--cluster-id".into(), broker.setup.cluster_id.clone()]);
            let is_static = addresses.len() > 1;
            let mut settings = if is_static { server.clone() } else { settings };
            settings.insert(
                "controller.quorum.bootstrap.servers".into(),
                addresses.join(","),
            );
            let file = broker.scratch_file("server.properties");
            let request = json!({"settings": settings, "args": args, "scratch_file": file});
            broker.try_call::<()>("format", request)?;
        }
        let request = json!({"settings": server, "address": broker.address()});
        broker.try_call::<()>("start", request)?;
        Ok(broker)
    }

    /// The running node's `server.properties`.
    pub(super) fn server_settings(&self) -> BTreeMap<String, String> {
        let voter = |it: &Controller| format!("{}@{}", it.node_id, it.address);
        let voters = Vec::from_iter(self.controllers.iter().map(voter)).join(",");
        let mut settings = self.settings();
        // Only a log that does not name its voters itself, as before Kafka 3.9, heeds this.
        settings.insert("controller.quorum.voters".into(), voters);
        settings
    }

    fn settings(&self) -> BTreeMap<String, String> {
        let mut roles = String::from("broker");
        let mut listeners = format!("PLAINTEXT://{}", self.address);
        if let Some(own) = self
            .controllers
            .iter()
            .find(|it| it.node_id == self.node_id)
        {
            roles += ",controller";
            listeners += &format!(",CONTROLLER://{}", own.address);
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

fn new_cluster_id() -> String {
    // A leading zero byte keeps the id from starting with a dash, like an option.
    BASE64_URL_SAFE_NO_PAD.encode((fastrand::u128(..) >> 8).to_be_bytes())
}

fn owned(settings: Settings) -> impl Iterator<Item = (String, String)> {
    settings.iter().map(|&(k, v)| (k.into(), v.into()))
}

/// A port that is free, and that no other node of this process has been given. It lies below the
/// ports of outgoing connections, which could take it while its node is stopped.
fn free_address() -> String {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    let unused = ports.filter(|&port| GIVEN.lock().insert(port));
    let mut addresses = unused.map(|port| format!("127.0.0.1:{port}"));
    addresses
        .find(|address| TcpListener::bind(address).is_ok())
        .unwrap()
}
