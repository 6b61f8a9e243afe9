//! The source's partition directories at one moment.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::escape;
use crate::log::Leftover;
use crate::source::{Replica, Source};

pub struct SourceListing {
    pub source: Arc<Source>,
    pub(super) at: Instant,
    folders: OnceLock<BTreeMap<String, Arc<Replica>>>,
}

impl SourceListing {
    pub(super) fn new(source: Arc<Source>, at: Instant) -> Arc<Self> {
        let folders = OnceLock::new();
        Arc::new(Self {
            source,
            at,
            folders,
        })
    }

    /// Every partition directory by its name on disk, with `@2` and so on where that repeats.
    pub fn folders(&self) -> &BTreeMap<String, Arc<Replica>> {
        self.folders.get_or_init(|| {
            let mut folders = BTreeMap::new();
            for replica in self.source.replicas() {
                let on_disk = replica.path().file_name().unwrap_or_default();
                let first = escape::encode(on_disk.as_bytes());
                let (mut name, mut copy) = (first.clone(), 1);
                while folders.contains_key(&name) {
                    copy += 1;
                    name = format!("{first:.248}@{copy}");
                }
                folders.insert(name, Arc::clone(replica));
            }
            folders
        })
    }

    /// The leftover segments in one of [`Self::folders`].
    pub fn leftovers(&self, folder: &str) -> Vec<Leftover> {
        let replica = self.folders().get(folder);
        replica.map(|r| r.leftovers()).unwrap_or_default()
    }
}
