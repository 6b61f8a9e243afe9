//! The command line: one file a command, each with its `Args` and its `run`.

mod args;
mod carve;
mod cat;
mod columns;
mod compaction;
mod copies;
mod diff;
mod dump;
#[cfg(feature = "export")]
mod export;
mod find;
mod findings;
mod groups;
mod history;
mod ls;
mod manual;
mod metadata;
mod mount;
mod output;
mod rebuild;
mod records;
mod report;
mod salvage;
#[cfg(feature = "serve")]
mod serve;
mod stats;
mod style;
mod table;
mod txns;
mod usage;
mod verify;
mod window;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::diagnostic::Diagnostics;

/// Read a Kafka broker's log directory with no broker running.
///
/// The source is never changed. Exit status: 0 nothing wrong; 1 found damage, a violation or a
/// difference; 2 could not do the job.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline ls /var/lib/kafka/data
  kafkafs-offline verify /var/lib/kafka/data
  kafkafs-offline cat /var/lib/kafka/data -t orders -p 0 -o 42 -c 1
  kafkafs-offline mount /var/lib/kafka/data /mnt/x";

#[derive(Subcommand)]
enum Command {
    Mount(mount::Args),
    #[cfg(feature = "serve")]
    Serve(serve::Args),
    Ls(ls::Args),
    Cat(cat::Args),
    Verify(verify::Args),
    Salvage(salvage::Args),
    RebuildMetadata(rebuild::Args),
    Carve(carve::Args),
    Find(find::Args),
    History(history::Args),
    Stats(stats::Args),
    Report(report::Args),
    Compaction(compaction::Args),
    Diff(diff::Args),
    Groups(groups::Args),
    Txns(txns::Args),
    Metadata(metadata::Args),
    #[cfg(feature = "export")]
    Export(export::Args),
    Dump(dump::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
}

/// How a command ended, if it could do its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Clean,
    /// Damage, a violation or a difference.
    Found,
}

impl Status {
    /// `Found` after any error.
    fn of(diagnostics: &Diagnostics) -> Self {
        Self::found_if(diagnostics.has_errors())
    }

    fn found_if(found: bool) -> Self {
        if found { Self::Found } else { Self::Clean }
    }
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    let (args, cli) = (Vec::from_iter(std::env::args_os()), Cli::command());
    let command = args.get(1).and_then(|word| cli.find_subcommand(word));
    // Like Kafka's tool, `dump` exits 1 where it does not run.
    let is_dump = command.is_some_and(|it| it.get_name() == "dump");
    let from_fstab = mount::fstab::as_command(&args).filter(|_| command.is_none());
    let matches = usage::grouped(cli).try_get_matches_from(from_fstab.unwrap_or(args));
    let parsed = matches.and_then(|it| Cli::from_arg_matches(&it));
    let cli = match parsed.map_err(usage::explained) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if is_dump { 1 } else { error.exit_code() as u8 });
        }
    };
    match run(cli.command) {
        Ok(Status::Clean) => ExitCode::SUCCESS,
        Ok(Status::Found) => ExitCode::from(1),
        Err(error) => {
            output::error(format!("{error:#}"));
            ExitCode::from(if is_dump { 1 } else { 2 })
        }
    }
}

fn run(command: Command) -> anyhow::Result<Status> {
    match command {
        Command::Mount(args) => mount::run(args),
        #[cfg(feature = "serve")]
        Command::Serve(args) => serve::run(args),
        Command::Ls(args) => ls::run(args),
        Command::Cat(args) => cat::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Salvage(args) => salvage::run(args),
        Command::Carve(args) => carve::run(args),
        Command::RebuildMetadata(args) => rebuild::run(args),
        Command::Find(args) => find::run(args),
        Command::History(args) => history::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Report(args) => report::run(args),
        Command::Compaction(args) => compaction::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Groups(args) => groups::run(args),
        Command::Txns(args) => txns::run(args),
        Command::Metadata(args) => metadata::run(args),
        #[cfg(feature = "export")]
        Command::Export(args) => export::run(args),
        Command::Dump(args) => dump::run(args),
        Command::Completions(args) => manual::completions(&args, Cli::command()),
        Command::Man(_) => manual::man(Cli::command()),
    }
}
