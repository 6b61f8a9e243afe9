//! Real kernel mounts that never outlive their test.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, thread};

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::files::Scratch;
use super::run::{Run, wait, wait_until};
use super::writer::Record;

/// Whether this process can mount. If not, says that the test is skipped, which in CI is a failure.
pub fn have_fuse() -> bool {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    let helper = || Command::new("fusermount3").arg("-V").output().is_ok();
    let usable = device.is_ok() && (geteuid().is_root() || helper());
    if !usable {
        skip("it needs /dev/fuse and fusermount3");
    }
    usable
}

/// Says that the current test is skipped, or fails it in CI.
pub fn skip(reason: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("a test");
    let in_ci = env::var("CI").is_ok_and(|ci| ci == "true");
    assert!(!in_ci, "{test} cannot be skipped in CI: {reason}");
    // The harness would swallow `eprintln!`.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {reason}");
}

/// Asks the mount table, so that a dead or stuck server cannot affect the answer.
pub fn mount_options(point: &Path) -> Option<String> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap();
    let point = point.to_str().unwrap().replace(' ', "\\040");
    let mut rows = table.lines().map(|line| Vec::from_iter(line.split(' ')));
    rows.find(|row| row[1] == point)
        .map(|row| row[3].to_owned())
}

pub fn is_mounted(point: &Path) -> bool {
    mount_options(point).is_some()
}

/// Unmounts from outside the server, even while files are open.
pub fn detach(point: &Path) {
    if unmount(point, UnmountFlags::DETACH).is_err() {
        let _ = Command::new("fusermount3").arg("-uz").arg(point).output();
    }
}

/// A path that does not exist yet. Whatever is mounted there is detached when this is dropped.
pub struct MountPoint {
    scratch: Scratch,
    path: PathBuf,
}

impl MountPoint {
    pub fn new() -> Self {
        let scratch = Scratch::empty();
        let path = scratch.beside("mnt");
        Self { scratch, path }
    }

    /// Unmounts from outside the server, as `fusermount3 -uz` does.
    pub fn detach(&self) {
        detach(self);
    }
}

impl Deref for MountPoint {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Drop for MountPoint {
    fn drop(&mut self) {
        // Twice, in case a test has stacked one mount on another.
        for _ in 0..2 {
            if is_mounted(self) {
                self.detach();
            }
        }
    }
}

/// A foreground `mount`. It dereferences to the mount point.
pub struct Mount {
    server: Child,
    pub point: MountPoint,
}

impl Run {
    /// Adds a mount point and starts the server, or returns `None` without FUSE:
    /// `let Some(mount) = run("mount").arg(dir).mounted() else { return };`
    #[track_caller]
    pub fn mounted(mut self) -> Option<Mount> {
        if !have_fuse() {
            return None;
        }
        let point = MountPoint::new();
        let said = File::create(point.scratch.join("said")).unwrap();
        self.command
            .arg(&*point)
            .stdin(Stdio::null())
            .stdout(said.try_clone().unwrap())
            .stderr(said);
        let server = self.command.spawn().unwrap();
        let mut mount = Mount { server, point };
        wait_until("the mount appears", || {
            assert!(mount.is_running(), "did not mount: {}", mount.said());
            is_mounted(&mount)
        });
        Some(mount)
    }
}

impl Mount {
    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.server.try_wait().unwrap().is_none()
    }

    /// What the server has printed so far.
    pub fn said(&self) -> String {
        let said = fs::read(self.point.scratch.join("said")).unwrap();
        String::from_utf8_lossy(&said).into_owned()
    }

    /// Sends a signal and waits for the server to end.
    pub fn signal(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.server), signal).unwrap();
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait(&mut self.server)
    }

    /// Asserts that SIGTERM unmounts cleanly, and returns what the server printed.
    #[track_caller]
    pub fn stop(mut self) -> String {
        let status = self.signal(Signal::TERM);
        let said = self.said();
        assert_eq!(status.code(), Some(0), "{status} after SIGTERM: {said}");
        assert!(!is_mounted(&self), "still mounted after SIGTERM: {said}");
        assert!(!said.contains("panicked at"), "{said}");
        said
    }
}

impl Deref for Mount {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.point
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the mount said: {:.4000}", self.said());
        }
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Asserts that each record's file holds its value.
#[track_caller]
pub fn assert_files(root: &Path, records: &[Record]) {
    for record in records {
        let read = fs::read(root.join(record.path()));
        let right = read.as_ref().is_ok_and(|bytes| bytes == record.content());
        let got = read.map(|bytes| format!("{:.200}", bytes.escape_ascii().to_string()));
        assert!(right, "got {got:?} for {:.400}", format!("{record:?}"));
    }
}

/// The errno of a failed call, to compare with `Some(libc::ENOENT)`.
pub fn errno<T>(result: io::Result<T>) -> Option<i32> {
    result.err().and_then(|error| error.raw_os_error())
}
