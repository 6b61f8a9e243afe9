//! A machine that gives little, and signals from outside.

use std::fs::{self, File};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::files::Scratch;
use crate::support::mount::errno;
use crate::support::run::{Run, run, run_unprivileged, wait_until};
use crate::support::writer::*;

#[test]
fn commands_give_the_same_with_no_thread_to_be_had() {
    let logs = [0, 1].map(|partition| Log::new("orders", partition).filled(3, 20, 5));
    let dir = Scratch::with_logs(&logs.each_ref());
    Run::of(Command::new("chmod"))
        .args(["-R", "a+rX"])
        .arg(dir.beside(""))
        .exits(0);
    let segment = dir.join("orders-0/00000000000000000000.log");
    let (dir_name, segment) = (dir.to_str().unwrap(), segment.to_str().unwrap());
    for args in [
        &["ls", dir_name][..],
        &["cat", dir_name],
        &["diff", dir_name, dir_name],
        &["dump", "--files", segment],
    ] {
        let free = run(args[0]).args(&args[1..]).exits(0);
        // The limit does not bind root.
        let user = run_unprivileged(&dir, args[0]).command;
        let mut limited = Command::new("prlimit");
        limited.arg("--nproc=1").arg(user.get_program()).args(args);
        if rustix::process::geteuid().is_root() {
            std::os::unix::process::CommandExt::uid(&mut limited, crate::support::run::NOBODY);
        }
        assert_eq!(Run::of(limited).exits(0).text(), free.text(), "{args:?}");
    }
}

#[test]
fn a_sigbus_from_outside_leaves_the_mount_protected() {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 2000, 5));
    let Some(mount) = run("mount").arg(&dir).mounted() else {
        return;
    };
    fs::read(mount.join("orders/0/0")).unwrap();
    kill_process(Pid::from_raw(mount.pid() as i32).unwrap(), Signal::BUS).unwrap();
    wait_until("the signal is taken", || {
        let status = fs::read_to_string(format!("/proc/{}/status", mount.pid())).unwrap();
        status.contains("ShdPnd:\t0000000000000000")
    });
    let segment = File::options().write(true).open(&written.segments[0]);
    segment.unwrap().set_len(0).unwrap();
    assert_eq!(
        errno(fs::read(mount.join("orders/0/9000"))),
        Some(libc::EIO)
    );
    mount.stop();
}
