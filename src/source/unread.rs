//! Looks for segment files that the view does not take in.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::discover::identity;
use super::{Replica, Source};
use crate::log::FileName;
use crate::storage::{self, EntryKind};

/// Only root may list it, on every ext4 volume.
const LOST_AND_FOUND: &str = "lost+found";

impl Source {
    /// The files under the named paths that are named like segments but belong to no replica's
    /// log, and the folders that cannot be listed. Of the replicas, only `searched` are entered.
    pub fn unread_segments(&self, searched: &[&Arc<Replica>]) -> Vec<PathBuf> {
        let identity_of = |replica: &Arc<Replica>| identity(replica.path());
        let mut seen: HashSet<_> = self.replicas.iter().filter_map(identity_of).collect();
        let searched = searched.iter().filter(|replica| replica.is_whole());
        let mut folders = Vec::from_iter(searched.map(|replica| (replica.path().to_owned(), true)));
        let log_dirs = self.log_dirs.iter().filter(|dir| dir.is_whole());
        let roots = log_dirs.map(|dir| dir.path());
        let roots = roots.chain(self.paths.iter().map(PathBuf::as_path));
        let mut is_new = |path: &Path| identity(path).is_some_and(|id| seen.insert(id));
        let roots = roots.filter(|path| path.is_dir() && is_new(path));
        folders.extend(roots.map(|path| (path.to_owned(), false)));

        let mut unread = Vec::new();
        while let Some((folder, is_replica)) = folders.pop() {
            let Ok(entries) = storage::list(&folder) else {
                unread.extend((!folder.ends_with(LOST_AND_FOUND)).then_some(folder));
                continue;
            };
            for entry in entries {
                let path = folder.join(&entry.name);
                if entry.kind == EntryKind::Folder {
                    // A link may lead anywhere. Those to Kafka's folders are in the list already.
                    if !path.is_symlink() && is_new(&path) {
                        folders.push((path, false));
                    }
                } else if is_like_segment(&entry.name)
                    && !(is_replica && FileName::parse(&entry.name).is_some())
                {
                    unread.push(path);
                }
            }
        }
        unread.sort();
        unread
    }
}

/// Takes `N.log.bak`, `N.log.gz` and `N (copy).log`, but not `server.log` or macOS's `._N.log`.
fn is_like_segment(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let mut numbers = name.split(|c: char| !c.is_ascii_digit());
    numbers.any(|digits| digits.len() == 20) && name.contains(".log") && !name.starts_with("._")
}
