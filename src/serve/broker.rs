//! What all connections share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::data::{Data, ServeError};
use super::groups::Coordinator;
use super::notices::Notices;
use super::options::Options;
use crate::source::Source;

/// The records in all answers that are under way, which the consumers share equally.
const FETCH_BUDGET: usize = 32 << 20;
/// A larger answer is no faster.
const LARGEST_FETCH: usize = 4 << 20;

pub struct Broker {
    pub(super) data: Data,
    pub(super) groups: Coordinator,
    /// The id of the first broker whose disk this is, or else 1.
    pub(super) node_id: i32,
    pub(super) cluster_id: String,
    /// How many of the open connections have fetched.
    consumers: AtomicUsize,
}

impl Broker {
    pub fn new(source: Source, options: Options, notices: Notices) -> Result<Self, ServeError> {
        let metas = || source.log_dirs().iter().filter_map(|dir| dir.meta());
        let node_id = metas().find_map(|meta| meta.node_id.filter(|&id| id >= 0));
        let cluster_id = metas().find_map(|meta| meta.cluster_id.clone());
        Ok(Self {
            node_id: node_id.unwrap_or(1),
            cluster_id: cluster_id.unwrap_or_else(|| "kafkafs-offline".to_owned()),
            groups: Coordinator::new(options.idle_timeout),
            data: Data::new(Arc::new(source), options, notices)?,
            consumers: AtomicUsize::new(0),
        })
    }

    /// The names of the topics that are served, in order.
    pub fn topic_names(&self) -> Vec<String> {
        let topics = self.data.topics();
        topics.iter().map(|topic| topic.name.clone()).collect()
    }

    pub(super) fn add_consumer(&self) -> FetchShare<'_> {
        self.consumers.fetch_add(1, Ordering::Relaxed);
        FetchShare(&self.consumers)
    }
}

/// One connection's share of the memory for fetches. Nobody waits for memory, so a client that
/// stops reading holds up no other.
pub(super) struct FetchShare<'a>(&'a AtomicUsize);

impl FetchShare<'_> {
    pub fn bytes(&self) -> usize {
        (FETCH_BUDGET / self.0.load(Ordering::Relaxed)).min(LARGEST_FETCH)
    }
}

impl Drop for FetchShare<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
