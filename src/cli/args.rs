//! The arguments that several commands share.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output;
use crate::cluster::StaticConfig;
use crate::diagnostic::Diagnostics;
use crate::log::checkpoint::parse_properties;
use crate::log::{Isolation, ReadOptions, TopicPartition};
use crate::source::{Selection, Source, SpoolDir, folders_for, locate};
use crate::storage::archive;
use crate::util::text;

#[derive(clap::Args)]
pub struct Dirs {
    /// Log directories, folders above them, partition directories, .log files, or archives of them
    #[arg(value_name = "DIR", required = true, num_args = 1..)]
    pub dirs: Vec<PathBuf>,
    #[command(flatten)]
    pub limits: Limits,
}

impl Dirs {
    pub fn open(&self, config: StaticConfig) -> anyhow::Result<Source> {
        self.limits.open(&self.dirs, config)
    }

    /// For a few records of one partition. It opens no more than that takes.
    pub fn open_for_lookup(&self, name: &TopicPartition) -> anyhow::Result<Source> {
        let folders = match &self.dirs[..] {
            [dir] => folders_for(dir, name),
            _ => None,
        };
        let paths = folders.as_ref().unwrap_or(&self.dirs);
        self.limits.open(paths, StaticConfig::default())
    }

    /// For commands that show leftovers: see [`Source::restore_names`].
    pub fn open_with_leftovers(&self, config: StaticConfig) -> anyhow::Result<Source> {
        let mut source = self.open(config)?;
        source.restore_names();
        Ok(source)
    }
}

#[derive(clap::Args)]
pub struct Limits {
    /// The most that one batch may take once decompressed (up to 2GiB)
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = text::parse_size, display_order = 900)]
    max_batch_bytes: usize,
    /// Where to unpack the parts of zstd data that are read [default: $TMPDIR, or /tmp]
    #[arg(long, value_name = "FOLDER", display_order = 901)]
    spool_dir: Option<PathBuf>,
}

impl Limits {
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            max_batch_bytes: self.max_batch_bytes,
            ..ReadOptions::default()
        }
    }

    /// Opens a source whose diagnostics go to stderr.
    pub fn open(&self, paths: &[impl AsRef<Path>], config: StaticConfig) -> anyhow::Result<Source> {
        self.open_with(
            paths,
            self.options(),
            config,
            Diagnostics::new(output::diagnostic),
        )
    }

    pub fn open_with(
        &self,
        paths: &[impl AsRef<Path>],
        options: ReadOptions,
        config: StaticConfig,
        diagnostics: Diagnostics,
    ) -> anyhow::Result<Source> {
        let spool_dir = match &self.spool_dir {
            Some(folder) => SpoolDir::named(folder, paths)?,
            None => SpoolDir::usual(paths),
        };
        let places = paths.iter().map(|path| {
            let (path, bar) = (path.as_ref(), OnceCell::new());
            let start = || {
                output::progress(
                    "listing",
                    archive::outermost(path).metadata().map_or(0, |it| it.len()),
                )
            };
            let progress = |bytes| bar.get_or_init(start).set_position(bytes);
            locate(path, &spool_dir, &diagnostics, &progress)
        });
        let places = places.collect::<Result<_, _>>()?;
        Ok(Source::open(places, options, config, diagnostics)?)
    }
}

/// `DIR... LAST` is taken as one list, because clap would not allow a flag between two.
pub fn split_destination<'a>(
    paths: &'a [PathBuf],
    usage: &str,
) -> anyhow::Result<(&'a [PathBuf], &'a Path)> {
    match paths.split_last() {
        Some((last, dirs @ [_, ..])) => Ok((dirs, last)),
        _ => anyhow::bail!("the last argument is missing; usage: {usage}"),
    }
}

#[derive(clap::Args)]
pub struct Narrow {
    /// Only this topic; may repeat
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,
    /// Only this partition; may repeat
    #[arg(short, long = "partition", value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    pub partitions: Vec<i32>,
}

impl Narrow {
    /// Kafka's own topics included.
    pub fn selection(&self) -> Selection {
        Selection {
            topics: self.topics.clone(),
            partitions: self.partitions.clone(),
            skip_internal: false,
        }
    }
}

#[derive(clap::Args)]
pub struct IsolationArg {
    /// read_committed hides aborted records, and all from the first open transaction on
    #[arg(long, alias = "isolation-level", value_name = "LEVEL", default_value = "read_uncommitted", value_parser = isolation_parser())]
    pub isolation: Isolation,
}

fn isolation_parser() -> impl TypedValueParser<Value = Isolation> {
    PossibleValuesParser::new(["read_uncommitted", "read_committed"]).map(|level| match &*level {
        "read_committed" => Isolation::ReadCommitted,
        _ => Isolation::ReadUncommitted,
    })
}

/// The group is called `key_args`, for a command that needs a key.
#[derive(clap::Args)]
#[group(id = "key_args")]
pub struct Keys {
    /// Records with this key
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    key: Vec<OsString>,
    /// The same, in hexadecimal
    #[arg(long, value_name = "HEX", value_parser = |text: &str| hex::decode(text).map(Vec::into_boxed_slice))]
    key_hex: Vec<Box<[u8]>>,
    /// The same, in base64
    #[arg(long, value_name = "BASE64", value_parser = |text: &str| STANDARD_PAD_INDIFFERENT.decode(text).map(Vec::into_boxed_slice))]
    key_base64: Vec<Box<[u8]>>,
}

impl Keys {
    pub fn all(&self) -> Vec<Vec<u8>> {
        let typed = self.key.iter().map(|key| key.clone().into_vec());
        let encoded = self
            .key_hex
            .iter()
            .chain(&self.key_base64)
            .map(|key| key.to_vec());
        typed.chain(encoded).collect()
    }
}

/// A broker's static settings, which are not on its disk.
#[derive(clap::Args)]
pub struct BrokerConfig {
    /// The broker's settings; without them Kafka's defaults are assumed
    #[arg(long, value_name = "FILE", display_order = 800)]
    server_properties: Option<PathBuf>,
    /// One setting, by its broker or topic name; may repeat
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting, display_order = 801)]
    config: Vec<(String, String)>,
}

impl BrokerConfig {
    /// The file's settings, with each `--config` laid over them.
    pub fn read(&self) -> anyhow::Result<StaticConfig> {
        let mut settings = BTreeMap::new();
        if let Some(path) = &self.server_properties {
            let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
            settings = parse_properties(&bytes);
        }
        let overrides = self.config.iter().cloned().collect();
        Ok(StaticConfig::new(settings, overrides)?)
    }
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
