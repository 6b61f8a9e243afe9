//! The source as a broker's clients see it: topics, partitions, offsets and batches.

mod batches;
mod deleted;
mod error;
mod identity;
mod offsets;
mod partition;
mod secrets;
mod settings;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use batches::{Fetched, Room};
pub use error::ServeError;
pub use identity::parse_id;
pub use offsets::Timestamped;
pub use partition::{Failure, Served};
pub use settings::{ValueType, topic_settings};
pub use topics::{Topic, Topics};

use super::notices::Notices;
use super::options::Options;
use crate::audit::groups::{Group, Groups};
use crate::log::Isolation;
use crate::query::catalog::Catalog;
use crate::source::Source;

/// Under `--follow`, how long the offsets read from `__consumer_offsets` are used. Reading them
/// again takes a scan of that topic.
const GROUPS_FRESH_FOR: Duration = Duration::from_secs(10);

/// The groups on the disk, by name.
pub type StoredGroups = BTreeMap<String, Group>;

pub struct Data {
    /// Its views are `read_uncommitted`, since each fetch names its own isolation level.
    pub catalog: Catalog,
    pub options: Options,
    pub notices: Notices,
    topics: Mutex<Arc<Topics>>,
    groups: Mutex<Option<(Arc<StoredGroups>, Instant)>>,
}

impl Data {
    pub fn new(
        source: Arc<Source>,
        options: Options,
        notices: Notices,
    ) -> Result<Self, ServeError> {
        let catalog = Catalog::new(Arc::clone(&source), Isolation::ReadUncommitted);
        let topics = Topics::new(source, &options, &notices)?;
        let data = Self {
            catalog,
            options,
            notices,
            topics: Mutex::new(Arc::new(topics)),
            groups: Mutex::default(),
        };
        data.warn_of_empty_ranges();
        Ok(data)
    }

    /// The topics as they are now.
    pub fn topics(&self) -> Arc<Topics> {
        let mut topics = self.topics.lock();
        if self.catalog.follows {
            let source = Arc::clone(&self.catalog.listing().source);
            if let Some(newer) = topics.renewed(source, &self.options, &self.notices) {
                *topics = Arc::new(newer);
            }
        }
        Arc::clone(&topics)
    }

    /// Reads `__consumer_offsets` on first use.
    pub fn stored_groups(&self) -> Arc<StoredGroups> {
        let mut slot = self.groups.lock();
        slot.take_if(|(_, at)| self.catalog.follows && at.elapsed() >= GROUPS_FRESH_FOR);
        let (groups, _) = slot.get_or_insert_with(|| {
            let listing = self.catalog.listing();
            let mut groups = Groups::load(&listing.source);
            self.catalog.diagnostics.extend(groups.diagnostics.all());
            // Share groups are not served, and have no committed offsets.
            groups
                .by_name
                .retain(|_, group| group.kind != Some("share"));
            (Arc::new(groups.by_name), Instant::now())
        });
        Arc::clone(groups)
    }
}
