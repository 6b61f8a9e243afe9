//! Mounts the tree. `adapter` takes the kernel's calls, and `server` makes the replies.

mod adapter;
mod pool;
mod primer;
mod server;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use fuser::{Config, Filesystem, MountOption, Session, SessionACL};

use super::tree::Tree;
use adapter::Adapter;
use server::Server;

const FS_NAME: &str = "kafkafs-offline";

/// Only quick requests run on these, so a few serve any number of readers.
const THREADS: usize = 4;
/// The longest that a map outlives its file beside a running broker.
const MAP_LIFETIME: Duration = Duration::from_millis(500);

/// Drop it before the process ends, while the session still answers requests.
pub struct Priming(Arc<Server>);

impl Drop for Priming {
    fn drop(&mut self) {
        self.0.primer.stop();
    }
}

/// Mounts `tree`. Nothing is answered until the session runs.
pub fn mount(
    tree: Tree,
    point: &Path,
    allow_other: bool,
) -> io::Result<(Session<impl Filesystem + use<>>, Priming)> {
    let mut config = Config::default();
    config.mount_options = vec![
        MountOption::FSName(FS_NAME.to_owned()),
        MountOption::Subtype(FS_NAME.to_owned()),
        MountOption::DefaultPermissions,
        MountOption::NoAtime,
        MountOption::NoExec,
    ];
    if !tree.options.list_ends {
        config.mount_options.push(MountOption::RO);
    }
    if allow_other {
        config.acl = SessionACL::All;
    }
    config.n_threads = Some(THREADS);
    let server = Arc::new(Server::new(tree, allow_other));
    if server.tree.catalog.follows {
        let server = Arc::downgrade(&server);
        thread::Builder::new().spawn(move || {
            while let Some(server) = server.upgrade() {
                server.tree.catalog.release_files();
                drop(server);
                thread::sleep(MAP_LIFETIME);
            }
        })?;
    }
    let session = Session::new(Adapter::new(Arc::clone(&server)), point, &config)?;
    server.primer.start(session.notifier());
    Ok((session, Priming(server)))
}
