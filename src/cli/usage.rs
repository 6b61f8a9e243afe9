//! The list of commands in `--help`, and tips for flags that other tools have.

use std::fmt::Write;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, Error};

use crate::util::text::escape;

/// Each job, with its commands.
const JOBS: [(&str, &[&str]); 6] = [
    (
        "Read the records",
        &["mount", "cat", "serve", "export", "dump"],
    ),
    (
        "See what is here",
        &["ls", "stats", "groups", "txns", "metadata"],
    ),
    ("Check it", &["verify", "compaction", "diff", "report"]),
    ("Trace a person or a key", &["find", "history"]),
    ("Recover", &["salvage", "carve", "rebuild-metadata"]),
    ("This program", &["completions", "man"]),
];

/// Flags of kcat, `kafka-console-consumer` and others, each group with what to do here.
const TIPS: [(&[&str], &str); 7] = [
    (
        &[
            "-b",
            "--bootstrap-server",
            "--broker-list",
            "--zookeeper",
            "--consumer.config",
        ],
        "no broker is asked; name a log directory, as in `kafkafs-offline cat /var/lib/kafka/data -t orders`",
    ),
    (&["--format", "--output", "-J"], "`--json` prints JSON"),
    (
        &["--property", "--formatter-property"],
        "`cat -K '\\t'` prints keys, and `cat -f '%T %p %o %h %k %s\\n'` prints every field",
    ),
    (
        &["--formatter", "--key-deserializer", "--value-deserializer"],
        "`cat --decode` decodes Avro, Protobuf and Kafka's own topics, and `cat -s` takes other formats",
    ),
    (
        &["-G", "--group"],
        "`groups` shows a group's offsets, and `serve` lets a consumer go on from them",
    ),
    (
        &["--include", "--whitelist"],
        "give `-t` once for each topic, or not at all to read every one",
    ),
    (
        &["--timeout-ms"],
        "leave it out: `cat` stops at the end of the log",
    ),
];

/// `cli` with its commands listed by job.
pub(super) fn grouped(cli: Command) -> Command {
    let (heading, name) = (
        cli.get_styles().get_header(),
        cli.get_styles().get_literal(),
    );
    let mut list = String::new();
    for (job, names) in JOBS {
        let _ = writeln!(list, "{heading}{job}:{heading:#}");
        for command in names.iter().filter_map(|it| cli.find_subcommand(it)) {
            let (word, about) = (command.get_name(), command.get_about().unwrap_or_default());
            let _ = writeln!(list, "  {name}{word:16}{name:#}  {about}");
        }
        list.push('\n');
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    cli.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}{options}"
    ))
}

/// `error` with a tip that helps, and with the user's words as plain text.
pub(super) fn explained(mut error: Error) -> Error {
    // This is clap's advice to put `--` before a flag, which would make it a path.
    error.remove(ContextKind::Suggested);
    if let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
        && error.kind() == ErrorKind::UnknownArgument
        && let Some((_, tip)) = TIPS.iter().find(|(flags, _)| flags.contains(&&**flag))
    {
        error.remove(ContextKind::SuggestedArg);
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![(*tip).into()]),
        );
    }
    for kind in [
        ContextKind::InvalidArg,
        ContextKind::InvalidValue,
        ContextKind::InvalidSubcommand,
    ] {
        if let Some(ContextValue::String(word)) = error.get(kind) {
            error.insert(kind, ContextValue::String(escape(word)));
        }
    }
    error
}
