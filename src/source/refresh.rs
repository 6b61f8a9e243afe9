//! Looks again at directories that a running broker changes.

use std::io;
use std::sync::Arc;

use super::{OpenError, Partition, Replica, Source, Warnings, choose};
use crate::log::Log;

impl Source {
    /// The same paths as they are now, sharing this source's caches. One disk may have failed.
    pub fn refreshed(&self, warnings: Warnings) -> Result<Self, OpenError> {
        let go_on = |error| {
            warnings.left_out(format!("{error}; going on without it"));
            Ok(())
        };
        Self::open_with(
            self.paths.clone(),
            Arc::clone(&self.store),
            warnings.clone(),
            go_on,
        )
    }
}

impl Partition {
    /// As [`Self::replica`], for a choice that has been explained before. It tells only of conflicts.
    pub fn replica_quietly(&self) -> &Arc<Replica> {
        let is_held_twice = self.replicas.len() > 1;
        let Some(choice) = is_held_twice
            .then(|| choose::choose(&self.replicas))
            .flatten()
        else {
            return &self.replicas[0];
        };
        let warnings = self.replicas[0].log_dir().warnings();
        choice
            .left_out
            .iter()
            .for_each(|message| warnings.left_out(message));
        &self.replicas[choice.index]
    }
}

impl Replica {
    /// A listing of its own, which leaves [`Self::log`] to be fixed later.
    pub fn glance(&self) -> Option<Log> {
        self.open_log().ok()
    }

    /// The log as it is now. That is `earlier` itself if nothing has changed.
    pub fn current_log(&self, earlier: Option<&Arc<Log>>) -> io::Result<Arc<Log>> {
        // The path of a replica that is one oddly named file is that file.
        let folder = self.path.parent().filter(|_| self.path.is_file());
        let log = Log::open_steady(folder.unwrap_or(&self.path), || self.open_log())?;
        Ok(log.succeeding(earlier))
    }
}
