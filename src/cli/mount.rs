//! `mount`: checks the mount point, mounts the tree, and serves it until a signal or an unmount.

mod advice;
mod daemon;
pub(super) mod fstab;
mod point;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Status;
use super::args::{self, IsolationArg, Limits};
use super::records::DecodeArgs;
use crate::cluster::StaticConfig;
use crate::diagnostic::Diagnostics;
use crate::fs::{self, Tree};
use crate::log::ReadOptions;
use crate::query::decode::RecordDecoder;

/// Show the records as files: TOPIC/PARTITION/OFFSET
///
/// A file holds one record's value. Beside it, found by name and never listed, are OFFSET.key,
/// OFFSET.json and the folder @ with views by key, time and segment. MOUNTPOINT/@/README has the
/// layout. A lost offset gives an I/O error, and a line on stderr says where.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE)]
pub struct Args {
    /// Log directories, folders above them, partition directories, .log files or archives; and last
    /// MOUNTPOINT, an empty folder away from Kafka's data that is created if missing
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    isolation: IsolationArg,
    /// What a partition lists. Any offset opens by name either way
    #[arg(long, value_name = "WHAT", default_value = "all")]
    list: Listing,
    /// Show what a running broker appends, rolls, compacts and deletes, within a second
    #[arg(long)]
    follow: bool,
    /// Return once the mount answers, and serve it in the background. Its log goes on only if
    /// stderr is a file
    #[arg(long)]
    daemon: bool,
    /// Let every user of this machine read the records
    #[arg(long)]
    allow_other: bool,
    #[command(flatten)]
    decoding: DecodeArgs,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Listing {
    /// Every record
    All,
    /// The first, the last and those opened since; `rm` forgets a name and touches no data
    Ends,
}

const USAGE: &str = "kafkafs-offline mount [OPTIONS] <DIR>... <MOUNTPOINT>";

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline mount /var/lib/kafka/data /mnt/x
  cat /mnt/x/orders/0/42; jq . /mnt/x/orders/0/42.json; grep -rl user-7 /mnt/x/orders
  kafkafs-offline mount --daemon --isolation read_committed disk1 disk2 /mnt/x 2> mount.log
  kafkafs-offline mount --follow --list ends /var/lib/kafka/data /mnt/x
  kafkafs-offline mount -s counts:key=string -s counts:value=long DIR /mnt/x
  fusermount3 -u /mnt/x";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let (dirs, path) = args::split_destination(&args.paths, USAGE)?;
    if args.daemon && !daemon::is_server() {
        return daemon::start();
    }
    let reading = ReadOptions {
        follow: args.follow,
        ..args.limits.options()
    };
    let mut source = args.limits.open_with(
        dirs,
        reading,
        StaticConfig::default(),
        Diagnostics::new(super::output::diagnostic),
    )?;
    source.restore_names();
    let options = fs::Options {
        isolation: args.isolation.isolation,
        list_ends: args.list == Listing::Ends,
        decoding: args.decoding.options(),
    };
    if !options.decoding.schemas.is_empty() || !options.decoding.formats.is_empty() {
        // A wrong path should fail now, and not at the first read of a `.json`.
        RecordDecoder::new(&source, &options.decoding)?;
    }
    // From here on signals are queued, so none can leave a dead mount behind.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let source = Arc::new(source);
    let tree = Tree::new(Arc::clone(&source), options);
    let (mut session, _priming) = point::mount(tree, path, &source, args.allow_other)?;
    let (mut unmounter, waiting) = (session.unmount_callable(), signals.handle());
    let server = thread::Builder::new().spawn(move || {
        let outcome = session.run();
        waiting.close();
        outcome
    })?;

    advice::announce(&args, path, &source);
    if args.daemon
        && let Err(error) = daemon::detach()
    {
        unmounter.unmount()?;
        return Err(error).context("cannot go into the background");
    }
    match signals.forever().next() {
        // The unmount is lazy, so it works while files are open. Their readers are not waited for.
        Some(_) => unmounter.unmount().context("cannot unmount")?,
        None => {
            let outcome = server.join().expect("the session has returned");
            outcome.context("the mount has failed")?;
        }
    }
    Ok(Status::Clean)
}
