//! `dump`: a stand-in for `kafka-dump-log`.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::ensure;

use super::Status;
use super::args::Limits;
use super::output;
use crate::dump::{Dump, DumpOptions, PayloadFormat};
use crate::payload::internal::Coordinator;
use crate::util::text;

/// Kafka's default decoder, under today's name and its old one.
const STRING_DECODERS: [&str; 2] = [
    "org.apache.kafka.tools.api.StringDecoder",
    "kafka.serializer.StringDecoder",
];

/// Print files as kafka-dump-log does, with its flags
///
/// Takes .log, .index, .timeindex, .txnindex, .snapshot and .checkpoint files. Like Kafka's tool
/// it exits 0 despite a bad CRC, and 1 where it cannot go on; `verify` is the way to find damage.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, infer_long_args = true, args_override_self = true)]
pub struct Args {
    /// The files, separated by commas
    #[arg(long, value_name = "A,B", required_unless_present = "version")]
    files: Option<String>,
    /// Print a line for each record
    #[arg(long)]
    deep_iteration: bool,
    /// Print keys and values too
    #[arg(long)]
    print_data_log: bool,
    /// Leave out each record's offset, time and sizes
    #[arg(long)]
    skip_record_metadata: bool,
    /// Read only this much of each log
    #[arg(long, value_name = "BYTES", default_value_t = i32::MAX, value_parser = clap::value_parser!(i32).range(0..), hide_default_value = true)]
    max_bytes: i32,
    /// Check an index against its log without printing it
    #[arg(long)]
    verify_index_only: bool,
    /// Check only an index's size and last entry
    #[arg(long)]
    index_sanity_check: bool,
    /// Decode the records of __consumer_offsets
    #[arg(long)]
    offsets_decoder: bool,
    /// Decode the records of __transaction_state
    #[arg(long)]
    transaction_log_decoder: bool,
    /// Decode the records of __cluster_metadata
    #[arg(long)]
    cluster_metadata_decoder: bool,
    /// Decode the records of __remote_log_metadata
    #[arg(long)]
    remote_log_metadata_decoder: bool,
    /// Decode the records of __share_group_state
    #[arg(long)]
    share_group_state_decoder: bool,
    /// Do not redact passwords and credentials in decoded metadata
    #[arg(long)]
    show_secrets: bool,
    /// Only Kafka's StringDecoder is possible
    #[arg(long, value_name = "CLASS", num_args = 0..=1, default_missing_value = STRING_DECODERS[0])]
    key_decoder_class: Option<String>,
    /// Only Kafka's StringDecoder is possible
    #[arg(long, value_name = "CLASS", num_args = 0..=1, default_missing_value = STRING_DECODERS[0])]
    value_decoder_class: Option<String>,
    /// Has no effect: an index is checked against batches of any size
    #[arg(long, value_name = "BYTES")]
    max_message_size: Option<i32>,
    /// Print this program's version
    #[arg(long)]
    version: bool,
    #[command(flatten)]
    limits: Limits,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline dump --files orders-0/00000000000000000000.log --print-data-log
  kafkafs-offline dump --files orders-0/00000000000000000000.index --verify-index-only
  kafkafs-offline dump --files __consumer_offsets-7/00000000000000000000.log --offsets-decoder";

impl Args {
    /// Of several decoders the first in Kafka's order wins.
    fn payload(&self) -> anyhow::Result<Option<PayloadFormat>> {
        let show_secrets = self.show_secrets;
        let decoder = match self {
            _ if self.offsets_decoder => Some(PayloadFormat::Coordinator(Coordinator::Group)),
            _ if self.transaction_log_decoder => {
                Some(PayloadFormat::Coordinator(Coordinator::Transaction))
            }
            _ if self.cluster_metadata_decoder => {
                Some(PayloadFormat::ClusterMetadata { show_secrets })
            }
            _ if self.remote_log_metadata_decoder => Some(PayloadFormat::RemoteLogMetadata),
            _ if self.share_group_state_decoder => {
                Some(PayloadFormat::Coordinator(Coordinator::Share))
            }
            _ => None,
        };
        if decoder.is_some() {
            return Ok(decoder);
        }
        let mut as_text = self.print_data_log;
        let classes = [&self.key_decoder_class, &self.value_decoder_class];
        for class in classes.into_iter().flatten() {
            ensure!(
                STRING_DECODERS.contains(&class.as_str()),
                "cannot run the Java class {class}; `cat --decode` reads Avro, Protobuf and JSON, \
                 and `cat --json` gives the exact bytes to a decoder of your own"
            );
            as_text = true;
        }
        Ok(as_text.then_some(PayloadFormat::Text))
    }

    fn options(&self) -> anyhow::Result<DumpOptions> {
        let payload = self.payload()?;
        Ok(DumpOptions {
            deep: self.deep_iteration || payload.is_some(),
            record_metadata: !self.skip_record_metadata,
            payload,
            max_bytes: (self.max_bytes < i32::MAX).then_some(self.max_bytes as usize),
            max_batch_bytes: self.limits.options().max_batch_bytes,
            index_sanity_only: self.index_sanity_check,
            verify_index_only: self.verify_index_only,
        })
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let Some(files) = args.files.as_ref().filter(|_| !args.version) else {
        output::print(concat!(env!("CARGO_PKG_VERSION"), "\n"))?;
        return Ok(Status::Clean);
    };
    let mut out = BufWriter::new(TerminalSafe(output::raw_stdout()?));
    let mut dump = Dump {
        options: args.options()?,
        out: &mut out,
        stderr: &mut TerminalSafe(io::stderr()),
    };
    let mut files = files.trim_end_matches(',').split(',');
    let dumped = files.try_for_each(|file| dump.file(file));
    let flushed = out.flush();
    match dumped.and_then(|()| Ok(flushed?)) {
        Err(error) if error.downcast_ref().is_some_and(output::is_closed_pipe) => Ok(Status::Clean),
        dumped => dumped.map(|()| Status::Clean),
    }
}

/// Passes bytes on as they are, unless a terminal would act on them.
struct TerminalSafe<W>(W);

impl<W: Write + IsTerminal> Write for TerminalSafe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.0.is_terminal() {
            return self.0.write(bytes);
        }
        let lines = Vec::from_iter(bytes.split(|&byte| byte == b'\n').map(text::escape));
        self.0.write_all(lines.join("\n").as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
