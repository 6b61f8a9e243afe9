//! The mount point, and a remedy for each way in which mounting fails.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use fuser::{Filesystem, Session};
use rustix::io::Errno;

use crate::fs::{Priming, Tree};
use crate::source::Source;
use crate::util::text::shell_word;

const DEVICE: &str = "/dev/fuse";
const WITHOUT_FUSE: &str = "`ls`, `cat` and every other command work without FUSE";

/// Checks that `path` can be mounted on without harm, creates it if need be, and mounts `tree`.
pub fn mount(
    tree: Tree,
    path: &Path,
    source: &Source,
    allow_other: bool,
) -> anyhow::Result<(Session<impl Filesystem + use<>>, Priming)> {
    check_unmounted(path)?;
    let path = source.check_empty_destination(path)?;
    check_device()?;
    let was_created = !path.exists();
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&path);
    created.with_context(|| format!("cannot create {}", path.display()))?;
    crate::fs::mount(tree, &path, allow_other).map_err(|error| {
        if was_created {
            let _ = fs::remove_dir(&path);
        }
        let (path, cause, remedy) = (path.display(), error.to_string(), remedy(&error));
        anyhow!("cannot mount on {path}: {}; {remedy}", cause.trim())
    })
}

/// How to unmount `path`. Root may have mounted it with no fusermount3 installed.
pub fn unmount_command(path: &Path) -> String {
    let path = shell_word(&path.to_string_lossy());
    match rustix::process::geteuid().is_root() {
        true => format!("`fusermount3 -u {path}` or `umount {path}`"),
        false => format!("`fusermount3 -u {path}`"),
    }
}

fn check_unmounted(path: &Path) -> anyhow::Result<()> {
    let (shown, unmount) = (path.display(), unmount_command(path));
    let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
    // The kernel answers a `stat` from its cache, even for a server that has died.
    match rustix::fs::statfs(path) {
        Err(Errno::NOTCONN | Errno::CONNABORTED) => {
            bail!("{shown} is a stale mount whose server has ended; run {unmount} first")
        }
        Ok(found)
            if found.f_type == libc::FUSE_SUPER_MAGIC as rustix::fs::FsWord
                && device(path) != device(&path.join("..")) =>
        {
            bail!("{shown} is already mounted; name another folder, or run {unmount} first")
        }
        _ => Ok(()),
    }
}

fn check_device() -> anyhow::Result<()> {
    let Err(error) = File::options().read(true).write(true).open(DEVICE) else {
        return Ok(());
    };
    let remedy = match error.raw_os_error() {
        Some(libc::EACCES) => "run as root, or give it its usual mode, 0666",
        _ => {
            "run `sudo modprobe fuse`, or start the container with `--device /dev/fuse --cap-add SYS_ADMIN`"
        }
    };
    bail!("{DEVICE}: {error}; {remedy}. {WITHOUT_FUSE}")
}

fn remedy(error: &io::Error) -> String {
    let cause = error.to_string();
    let remedy = match error.kind() {
        _ if cause.contains("user_allow_other") => {
            return "add that line to /etc/fuse.conf, or leave out --allow-other".to_owned();
        }
        ErrorKind::NotFound => "install fusermount3, which is in the package fuse3",
        _ => "name a folder that you own; a container needs `--cap-add SYS_ADMIN`",
    };
    format!("{remedy}. {WITHOUT_FUSE}")
}
