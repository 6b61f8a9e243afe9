//! `--daemon`. The command runs itself again, as a fork is not safe in a process with threads,
//! and the new process writes one byte to its stdout once the mount answers.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::{env, process};

use anyhow::Context;
use rustix::fs::{FileType, fstat};
use rustix::stdio::{dup2_stderr, dup2_stdout};

use crate::cli::Status;

const SERVER: &str = "KAFKAFS_OFFLINE_IS_SERVER";

/// Whether this process is the one that [`start`] started.
pub fn is_server() -> bool {
    env::var_os(SERVER).is_some()
}

/// Starts the server and waits until it is ready, or has said why not.
pub(in crate::cli) fn start() -> anyhow::Result<Status> {
    let (mut ready, writer) = io::pipe()?;
    let mut server = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(SERVER, "1")
        .stdin(Stdio::null())
        .stdout(writer)
        .spawn()
        .context("cannot start the server")?;
    if ready.read_exact(&mut [0]).is_ok() {
        return Ok(Status::Clean);
    }
    let status = server.wait()?;
    match status.code() {
        Some(code @ 1..) => process::exit(code),
        _ => anyhow::bail!("the server ended before it was ready ({status})"),
    }
}

/// Whether stderr is a file, which the server goes on writing to in the background.
pub fn keeps_log() -> bool {
    fstat(io::stderr()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
}

/// Leaves the terminal and lets the starter return. A pipe or terminal that stayed open as stderr
/// would keep a script or an SSH session waiting.
pub fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    let null = File::options().write(true).open("/dev/null")?;
    if !keeps_log() {
        dup2_stderr(&null)?;
    }
    io::stdout().write_all(b"\n")?;
    io::stdout().flush()?;
    Ok(dup2_stdout(&null)?)
}
