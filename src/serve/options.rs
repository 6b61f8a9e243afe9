//! What the user can choose, and the forms in which it is typed.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use crate::log::TopicPartition;
use crate::query::OffsetRange;
use crate::source::{FolderName, Selection, is_topic_name};

#[derive(Default)]
pub struct Options {
    /// Goes by the names under which topics are served.
    pub selection: Selection,
    /// If there are any, no other partition is served.
    pub ranges: Vec<PartitionRange>,
    pub deleted: Vec<DeletedTopic>,
    pub skip_damage: bool,
    pub skip_open_transactions: bool,
    /// How long a connection may be silent, and the longest that a request is kept waiting.
    pub idle_timeout: Duration,
}

/// `HOST:PORT`, as clients are told it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(address.into());
        }
        let is_host = |host: &str| {
            let is_legal = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
            (1..=253).contains(&host.len()) && host.chars().all(is_legal)
        };
        let parts = text.rsplit_once(':').filter(|(host, _)| is_host(host));
        let address = parts.and_then(|(host, port)| {
            let (host, port) = (host.to_owned(), port.parse().ok()?);
            Some(Self { host, port })
        });
        address.ok_or("expected HOST:PORT")
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let (host, port) = (address.ip().to_canonical().to_string(), address.port());
        Self { host, port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// `TOPIC-PARTITION=FROM:TO`.
#[derive(Clone, Debug)]
pub struct PartitionRange {
    pub partition: TopicPartition,
    pub offsets: OffsetRange,
}

impl FromStr for PartitionRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('=');
        let parts = parts.and_then(|(name, offsets)| Some((FolderName::parse(name)?, offsets)));
        let (folder, offsets) =
            parts.ok_or("expected TOPIC-PARTITION=FROM:TO, like orders-0=120:135")?;
        Ok(Self {
            partition: folder.name,
            offsets: offsets.parse()?,
        })
    }
}

/// `TOPIC` or `TOPIC=NAME`.
#[derive(Clone, Debug)]
pub struct DeletedTopic {
    /// Its name or its id.
    pub topic: String,
    pub served_as: Option<String>,
}

impl FromStr for DeletedTopic {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (topic, name) = match text.split_once('=') {
            Some((topic, name)) => (topic, Some(name)),
            None => (text, None),
        };
        match name.is_none_or(is_topic_name) {
            true => Ok(Self {
                topic: topic.to_owned(),
                served_as: name.map(str::to_owned),
            }),
            false => {
                Err("a topic's name has 1 to 249 letters, digits, dots, dashes and underscores")
            }
        }
    }
}
