//! How a broker is configured, formatted and started.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::json;

use super::{Broker, Settings, release_classpath};

const FOREVER_MS: &str = "3153600000000";

const FIRST_CONTROLLER: i32 = 101;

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
    pub(super) is_broker: bool,
    /// Whether the node finds its quorum by `controller.quorum.bootstrap.servers` alone.
    is_dynamic: bool,
    /// The version of the server, if it is not that of the clients.
    release: Option<String>,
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
            ..Self::new(log_dirs, 1, new_id())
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
        let disks = Vec::from_iter(disks.iter().map(|disk| vec![disk.as_ref().to_owned()]));
        Self::cluster(&disks, &[])
    }

    /// As [`Self::quorum`], with several disks a broker. If there are `controllers`, those nodes alone
    /// are the voters, with the ids from 101 on.
    pub fn cluster(brokers: &[Vec<PathBuf>], controllers: &[PathBuf]) -> Vec<Self> {
        let cluster_id = new_id();
        let node = |(disks, id): (&[PathBuf], i32)| Self {
            is_broker: id < FIRST_CONTROLLER,
            ..Self::new(disks, id, cluster_id.clone())
        };
        let separate = controllers.chunks(1).zip(FIRST_CONTROLLER..);
        let nodes = brokers.iter().map(Vec::as_slice).zip(1..).chain(separate);
        let nodes = Vec::from_iter(nodes.map(node));
        let voters = nodes
            .iter()
            .filter(|it| controllers.is_empty() || !it.is_broker);
        let voters = Vec::from_iter(voters.flat_map(|node| node.controllers.clone()));
        let replicas = brokers.len().to_string();
        let join = |node| {
            let setup = Self {
                controllers: voters.clone(),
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

    /// Makes the quorum of a new [`Self::cluster`] a dynamic one.
    pub fn with_dynamic_quorum(nodes: Vec<Self>) -> Vec<Self> {
        let voter = |it: &Controller| format!("{}@{}:{}", it.node_id, it.address, new_id());
        let voters = Vec::from_iter(nodes[0].controllers.iter().map(voter)).join(",");
        let convert = |node: Self| {
            let node = Self {
                is_dynamic: true,
                ..node
            };
            match node.controller_address() {
                Some(_) => node.formatted_with(&["--initial-controllers", &voters]),
                None => node.formatted_with(&["--no-initial-controllers"]),
            }
        };
        nodes.into_iter().map(convert).collect()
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
            is_broker: true,
            is_dynamic: false,
            release: None,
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

    /// Runs the server of another release, such as `3.9.1`. The clients stay as they are.
    pub fn on_release(mut self, version: &str) -> Self {
        self.release = Some(version.into());
        self
    }

    /// Its `node.id`.
    pub fn node_id(&self) -> i32 {
        self.node_id
    }

    /// Its `log.dirs`, of which the first has the metadata log.
    pub fn log_dirs(&self) -> &[PathBuf] {
        &self.log_dirs
    }

    /// The `host:port` of its controller, if it is a voter.
    pub fn controller_address(&self) -> Option<&str> {
        let mut voters = self.controllers.iter();
        Some(&voters.find(|it| it.node_id == self.node_id)?.address)
    }

    /// The text of its `server.properties`.
    pub fn server_properties(&self) -> String {
        let settings = self.server_settings().into_iter();
        settings
            .map(|(name, value)| format!("{name}={value}\n"))
            .collect()
    }

    /// Whether a topic can have `internal.segment.bytes`, which Kafka 4.1 added.
    pub(super) fn has_internal_segment_bytes(&self) -> bool {
        self.release
            .as_deref()
            .is_none_or(|version| version >= "4.1")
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
        let jars = self
            .release
            .as_deref()
            .map(release_classpath)
            .unwrap_or_default();
        let jars = Vec::from_iter(jars.split_terminator(':'));
        let broker = Broker::spawn(self);

        if let Some(mut args) = format {
            args.extend(["--cluster-id".into(), broker.setup.cluster_id.clone()]);
            let is_alone =
                addresses.len() == 1 && broker.setup.controllers[0].node_id < FIRST_CONTROLLER;
            let mut settings = if is_alone { settings } else { server.clone() };
            settings.insert(
                "controller.quorum.bootstrap.servers".into(),
                addresses.join(","),
            );
            let file = broker.scratch_file("server.properties");
            let request =
                json!({"settings": settings, "args": args, "scratch_file": file, "jars": jars});
            broker.try_call::<()>("format", request)?;
        }
        let request = json!({"settings": server, "address": broker.address(), "jars": jars});
        broker.try_call::<()>("start", request)?;
        Ok(broker)
    }

    /// The running node's `server.properties`.
    pub(super) fn server_settings(&self) -> BTreeMap<String, String> {
        let mut settings = self.settings();
        if self.is_dynamic {
            let addresses = Vec::from_iter(self.controllers.iter().map(|it| it.address.as_str()));
            settings.insert(
                "controller.quorum.bootstrap.servers".into(),
                addresses.join(","),
            );
            return settings;
        }
        let voter = |it: &Controller| format!("{}@{}", it.node_id, it.address);
        let voters = Vec::from_iter(self.controllers.iter().map(voter)).join(",");
        // Only a log that does not name its voters itself, as before Kafka 3.9, heeds this.
        settings.insert("controller.quorum.voters".into(), voters);
        settings
    }

    fn settings(&self) -> BTreeMap<String, String> {
        let (mut roles, mut listeners) = (Vec::new(), Vec::new());
        if self.is_broker {
            roles.push("broker");
            listeners.push(format!("PLAINTEXT://{}", self.address));
        }
        if let Some(address) = self.controller_address() {
            roles.push("controller");
            listeners.push(format!("CONTROLLER://{address}"));
        }
        let (roles, listeners) = (roles.join(","), listeners.join(","));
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

fn new_id() -> String {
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
