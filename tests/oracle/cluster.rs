//! Several nodes that start and stop together.

use std::collections::BTreeMap;
use std::thread;

use serde_json::{Value, json};

use super::{Broker, Setup};

/// The nodes of one cluster by node id, each running or stopped.
pub struct Cluster {
    running: BTreeMap<i32, Broker>,
    stopped: BTreeMap<i32, Setup>,
}

impl Cluster {
    /// Starts every node.
    pub fn start(nodes: impl IntoIterator<Item = Setup>) -> Self {
        let stopped = nodes.into_iter().map(|setup| (setup.node_id, setup));
        let mut cluster = Self {
            running: BTreeMap::new(),
            stopped: stopped.collect(),
        };
        cluster.start_stopped();
        cluster
    }

    /// A node that is running.
    pub fn node(&self, id: i32) -> &Broker {
        &self.running[&id]
    }

    /// The running broker with the lowest id, for requests that any broker can take.
    pub fn any_broker(&self) -> &Broker {
        self.brokers().next().expect("no broker is running")
    }

    fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.running.values().filter(|node| node.setup.is_broker)
    }

    /// The nodes that are not running, in order of id.
    pub fn stopped(&self) -> impl Iterator<Item = &Setup> {
        self.stopped.values()
    }

    /// The name of the topic setting that takes a segment size below 1 MiB.
    pub fn small_segment_setting(&self) -> &'static str {
        match self.any_broker().setup.has_internal_segment_bytes() {
            true => "internal.segment.bytes",
            false => "segment.bytes",
        }
    }

    /// Starts the stopped nodes side by side, as none comes up without a quorum.
    pub fn start_stopped(&mut self) {
        self.start_stopped_except(&[]);
    }

    /// The same, for nodes that form a quorum without these.
    pub fn start_stopped_except(&mut self, ids: &[i32]) {
        let setups = self.stopped.extract_if(.., |id, _| !ids.contains(id));
        let started = in_parallel(setups, |(id, setup)| (id, setup.start()));
        self.running.extend(started);
    }

    /// Stops one node cleanly.
    pub fn stop(&mut self, id: i32) {
        let node = self.running.remove(&id).unwrap();
        self.stopped.insert(id, node.stop());
    }

    /// Stops the brokers in the order of their ids, so that the last is left as the only in-sync
    /// replica, and then the controllers.
    pub fn stop_all(&mut self) {
        for node in self.brokers() {
            node.call::<()>("stop_broker", json!({}));
        }
        let nodes = std::mem::take(&mut self.running);
        let stopped = in_parallel(nodes, |(id, node)| (id, node.stop()));
        self.stopped.extend(stopped);
    }

    /// Ends every node by SIGKILL.
    pub fn kill_all(&mut self) {
        let nodes = std::mem::take(&mut self.running).into_iter();
        self.stopped
            .extend(nodes.map(|(id, node)| (id, node.kill())));
    }

    /// Waits until every running node says that every replica is in sync.
    pub fn await_full_isr(&self) {
        let length = |list: &Value| list.as_array().unwrap().len();
        let is_full = |topic: &Value| {
            let mut partitions = topic["assignments"].as_array().unwrap().iter();
            partitions.all(|it| {
                it["leader"].as_i64() >= Some(0) && length(&it["isr"]) == length(&it["replicas"])
            })
        };
        for node in self.brokers() {
            node.wait_until("every ISR is full", || node.topics().iter().all(is_full));
        }
    }

    /// Waits until no open transaction holds a `read_committed` consumer back.
    pub fn await_stable_offsets(&self) {
        let node = self.any_broker();
        node.wait_until("no transaction is open", || {
            let mut partitions = node.partitions().into_iter();
            partitions.all(|it| it.last_stable_offset == it.log_end_offset)
        });
    }
}

fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(|| work(item))));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}
