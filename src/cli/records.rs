//! What `cat` and `export` share: the flags that choose records, and the closing words.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use regex::bytes::{Regex, RegexBuilder};

use super::args::{IsolationArg, Keys, Narrow};
use super::output;
use super::window::{self, WindowArgs};
use crate::diagnostic::Diagnostics;
use crate::log::TopicPartition;
use crate::query::decode::{DecodeOptions, RecordDecoder};
use crate::query::{Filter, FormatChoice, OffsetRange, Query, Tally};
use crate::source::{Selection, Source};
use crate::util::text::count;

#[derive(clap::Args)]
pub struct RecordArgs {
    #[command(flatten)]
    narrow: Narrow,
    /// beginning, end, N, -N (from the end), N:M (M not included), s@TIME or e@TIME; may repeat.
    /// s@ and e@ seek, as in kcat; --since and --until filter
    #[arg(short, long, value_name = "OFFSET", allow_hyphen_values = true)]
    offset: Vec<OffsetRange>,
    #[command(flatten)]
    window: WindowArgs,
    /// Stop after this many records
    #[arg(short, long, alias = "max-messages", value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    isolation: IsolationArg,
    #[command(flatten)]
    keys: Keys,
    /// Records with this header; without =VALUE any value will do; may repeat
    #[arg(long, value_name = "NAME=VALUE")]
    header: Vec<OsString>,
    /// Records whose value matches this regular expression
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Take --grep as plain text
    #[arg(short = 'F', long, requires = "grep")]
    fixed_strings: bool,
    /// Ignore case in --grep
    #[arg(short, long, requires = "grep")]
    ignore_case: bool,
    /// Only each key's newest committed record, and no deleted key
    #[arg(long)]
    latest: bool,
    /// Decode Avro, Protobuf, JSON and Kafka's own topics
    #[arg(long)]
    pub decode: bool,
    #[command(flatten)]
    decoding: DecodeArgs,
}

#[derive(clap::Args)]
pub struct DecodeArgs {
    /// More schemas: another broker's directory, or a folder of files named by schema id
    #[arg(long, value_name = "PATH")]
    schemas: Vec<PathBuf>,
    /// Decode with this format: string, int, long, float, double, uuid, avro:FILE,
    /// protobuf:FILE:MESSAGE, windowed:FORMAT or a pack string of kcat's. Write key=FORMAT or
    /// value=FORMAT for one part, and TOPIC:key=FORMAT for one topic; may repeat
    #[arg(short = 's', long = "serdes", value_name = "FORMAT")]
    formats: Vec<FormatChoice>,
    /// Do not redact passwords, SCRAM credentials and tokens when decoding
    #[arg(long)]
    show_secrets: bool,
}

impl DecodeArgs {
    pub fn options(&self) -> DecodeOptions {
        DecodeOptions {
            schemas: self.schemas.clone(),
            show_secrets: self.show_secrets,
            formats: self.formats.clone(),
            only_chosen: false,
        }
    }
}

impl RecordArgs {
    /// Without `-t`, every topic but Kafka's own, unless the user has pointed right at one.
    pub fn selection(&self, source: &Source) -> Selection {
        let is_pointed_at = source.log_dirs().iter().all(|dir| !dir.is_whole())
            && source.partitions().len() == 1
            && source.paths().iter().all(|path| {
                path.is_file() || path.ends_with(source.partitions()[0].name().to_string())
            });
        Selection {
            skip_internal: !is_pointed_at,
            ..self.narrow.selection()
        }
    }

    /// The partition, if a counted number of its records is all that has to be read.
    pub fn lookup(&self) -> Option<TopicPartition> {
        let ([topic], [partition]) = (&self.narrow.topics[..], &self.narrow.partitions[..]) else {
            return None;
        };
        (self.count.is_some() && !self.decodes()).then(|| TopicPartition::new(topic, *partition))
    }

    fn decodes(&self) -> bool {
        self.decode || !self.decoding.formats.is_empty()
    }

    pub fn query(&self, source: &Source) -> anyhow::Result<Query> {
        let decodes = self.decodes();
        anyhow::ensure!(
            decodes || self.decoding.schemas.is_empty(),
            "--schemas needs --decode or -s"
        );
        let header = |text: &OsString| {
            let mut parts = text
                .as_bytes()
                .splitn(2, |&byte| byte == b'=')
                .map(<[u8]>::to_vec);
            (parts.next().unwrap_or_default(), parts.next())
        };
        let options = DecodeOptions {
            only_chosen: !self.decode,
            ..self.decoding.options()
        };
        let decoder = decodes.then(|| RecordDecoder::new(source, &options));
        let ranges = self.offset.iter().copied();
        let range = ranges.fold(OffsetRange::default(), OffsetRange::then);
        window::warn_of_units(&range.times());
        Ok(Query {
            range,
            isolation: self.isolation.isolation,
            filter: Filter {
                keys: self.keys.all(),
                headers: self.header.iter().map(header).collect(),
                pattern: self.pattern()?,
                window: self.window.read(),
            },
            latest: self.latest,
            control: false,
            limit: self.count,
            decoder: decoder.transpose()?,
        })
    }

    /// In a pattern of plain ASCII, `.` and `\xff` mean bytes, so that it works on binary values.
    fn pattern(&self) -> anyhow::Result<Option<Regex>> {
        let Some(mut pattern) = self.grep.clone() else {
            return Ok(None);
        };
        if self.fixed_strings {
            pattern = regex::escape(&pattern);
        }
        if self.ignore_case {
            pattern.insert_str(0, "(?i)");
        }
        let build = |unicode| RegexBuilder::new(&pattern).unicode(unicode).build();
        let built = build(!pattern.is_ascii()).or_else(|_| build(true));
        built.map(Some).map_err(|error| {
            // The lines before the last point into the pattern, which takes a fixed-width font.
            let error = error.to_string();
            let cause = error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            anyhow::anyhow!(
                "--grep is not a regular expression: {cause}; -F takes it as plain text"
            )
        })
    }
}

pub fn warn_of_uncommitted(tally: &Tally, done: &str, advice: &str) {
    let unsettled = [
        (tally.aborted, "aborted"),
        (tally.open, "open"),
        (tally.unknown, "unknown"),
    ];
    let unsettled = unsettled.iter().filter(|(number, _)| *number > 0);
    let unsettled: Vec<_> = unsettled
        .map(|(number, fate)| format!("{number} {fate}"))
        .collect();
    if !unsettled.is_empty() {
        output::warn(format!(
            "{done} records of transactions that are not committed: {}; {advice}",
            unsettled.join(", ")
        ));
    }
}

/// Says what among the records, which were `done` (printed, say), may mislead.
pub fn summarise(tally: &Tally, diagnostics: &Diagnostics, done: &str) {
    warn_of_uncommitted(tally, done, "--isolation read_committed hides them");
    window::warn_of_undated(tally.undated);
    if tally.withheld > 0 {
        let records = count(tally.withheld, "record");
        output::warn(format!(
            "hid {records} whose transaction marker may be lost"
        ));
    }
    if tally.renumbered > 0 {
        output::warn(format!(
            "{done} {} with the offsets that the broker assigned; their producer wrote wrong offset \
             deltas, so consumers may see other offsets or skip some",
            count(tally.renumbered, "record")
        ));
    }
    if tally.undecoded > 0 {
        let records = count(tally.undecoded, "record");
        output::warn(format!(
            "{records} did not decode and stayed as bytes; `cat --json` says why"
        ));
    }
    if diagnostics.has_errors() {
        output::error("some records could not be read; `verify` says what to do");
    }
}
