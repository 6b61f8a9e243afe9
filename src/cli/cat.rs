//! `cat`: records on stdout.

use std::io::{self, IsTerminal};

use anyhow::Context;

use super::args::Dirs;
use super::records::{self, RecordArgs};
use super::{Status, output, window};
use crate::cluster::StaticConfig;
use crate::log::Output;
use crate::query::render::{Format, JsonWriter, Rendered, Row, write_kcat_json};
use crate::query::{Delivery, Tally, Target};
use crate::util::text::count;

/// Print records, in topic, partition and offset order
///
/// The flags follow kcat. Without -t, every topic whose name does not start with __ is read. Lost
/// offsets are skipped and named on stderr, and the exit status is then 1.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    records: RecordArgs,
    /// Add records that no consumer would get: deleted topics and segments, stray replicas, and
    /// records below the log start. --json and %L mark each
    #[arg(long, conflicts_with = "latest")]
    leftovers: bool,
    /// Add transaction markers and other control records
    #[arg(long, conflicts_with = "latest")]
    control: bool,
    /// One JSON object a record
    #[arg(long, conflicts_with_all = ["format", "delimiter", "key_delimiter"])]
    json: bool,
    /// The JSON of kcat's -J, which cannot hold binary data as --json does
    #[arg(short = 'J', conflicts_with_all = ["json", "format", "delimiter", "key_delimiter"])]
    kcat_json: bool,
    /// %t topic, %p partition, %o offset, %T timestamp, %k key, %K its length, %s value, %S its
    /// length, %R the same as 4 bytes, %h headers, %L why it is a leftover, or `live`; \n \r \t \xNN
    #[arg(short, long, allow_hyphen_values = true, value_parser = Format::parse)]
    format: Option<Format>,
    /// What to print after each value [default: \n]
    #[arg(short = 'D', long, value_name = "TEXT", allow_hyphen_values = true)]
    delimiter: Option<String>,
    /// Print the key, and then this, before each value
    #[arg(short = 'K', long, value_name = "TEXT", allow_hyphen_values = true)]
    key_delimiter: Option<String>,
    /// Print NULL for a null key or value
    #[arg(short = 'Z')]
    spell_null: bool,
    /// kcat's flags to consume, to exit at the end and to be quiet about it, as `cat` always does.
    #[arg(short = 'C', short_aliases = ['e', 'q'], hide = true, action = clap::ArgAction::Count)]
    _habit: u8,
    /// The console consumer's flag to start where `cat` always does.
    #[arg(long = "from-beginning", hide = true, conflicts_with = "offset")]
    _from_beginning: bool,
}

const EXAMPLES: &str = r#"Examples:
  kafkafs-offline cat DIR -t orders -p 0 -o 42 -c 1
  kafkafs-offline cat DIR -t orders --since 2026-03-01T09:00:00Z --until 2026-03-01T10:00:00Z --json
  kafkafs-offline cat DIR -t orders --grep '"status":"failed"' -f '%p %o %k\n'
  kafkafs-offline cat DIR -t customers --latest -K '\t'
  kafkafs-offline cat DIR -t counts -s key=windowed:string -s value=long -K ' '"#;

#[derive(Default)]
struct Lines {
    bytes: Rendered,
    json: JsonWriter,
    /// Records that -J could not show exactly.
    lossy: u64,
}

impl Output for Lines {
    fn size(&self) -> usize {
        self.bytes.size()
    }

    fn reset(&mut self) {
        self.bytes.clear();
        self.lossy = 0;
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = if args.leftovers {
        args.dirs.open_with_leftovers(StaticConfig::default())
    } else if let Some(name) = args.records.lookup() {
        args.dirs.open_for_lookup(&name)
    } else {
        args.dirs.open(StaticConfig::default())
    }?;
    let targets = Target::select(&source, &args.records.selection(&source), args.leftovers)?;
    let mut query = args.records.query(&source)?;
    query.control = args.control;
    if let [target] = &targets[..]
        && !args.control
        && let Some(log) = target.log()
        && let Some(why) = query.range.absent_start(log)
    {
        output::note(format!("{}: {why}", target.replica().name()));
    }

    let is_terminal = io::stdout().is_terminal();
    let mut format = args.format.unwrap_or_else(|| {
        Format::delimited(
            args.key_delimiter.as_deref(),
            args.delimiter.as_deref().unwrap_or("\n"),
        )
    });
    (format.spell_null, format.escape) = (args.spell_null, is_terminal);
    let visit = |lines: &mut Lines, row: &Row<'_>| match args.json {
        true => lines.json.write(&mut lines.bytes, row),
        false if args.kcat_json => lines.lossy += u64::from(write_kcat_json(&mut lines.bytes, row)),
        false => format.write(&mut lines.bytes, row),
    };

    let (is_json, mut lossy) = (args.json || args.kcat_json, 0);
    let (mut stdout, mut tally) = (output::Stdout::new(is_json)?, Tally::default());
    let size = || {
        targets
            .iter()
            .filter_map(Target::log)
            .map(|it| it.size())
            .sum()
    };
    let bar = (stdout.is_file()).then(|| output::progress_of("reading", size));
    let printed = query.run(
        &targets,
        source.diagnostics(),
        &mut tally,
        visit,
        |delivery| {
            let Delivery::Records { output, bytes } = delivery else {
                return Ok(());
            };
            lossy += output.lossy;
            bar.iter().for_each(|bar| bar.inc(bytes));
            output.bytes.write_to(&mut stdout)
        },
    );
    drop(bar);
    if !printed.as_ref().is_err_and(output::is_closed_pipe) {
        printed.context("cannot write to stdout")?;
        if lossy > 0 {
            let records = count(lossy, "record");
            output::warn(format!(
                "in {records}, bytes that are not UTF-8 became U+FFFD; --json keeps them"
            ));
        }
        if tally.leftovers > 0 && !is_json {
            let leftovers = count(tally.leftovers, "leftover record");
            output::warn(format!("printed {leftovers}; --json and -f %L mark each"));
        }
        window::warn_of_seeks(&query, &targets, &tally, "printed");
        records::summarise(&tally, source.diagnostics(), "printed");
    }
    Ok(Status::of(source.diagnostics()))
}
