//! `txns`: open transactions, and whether anything will end them.

use super::Status;
use super::args::{BrokerConfig, Dirs, Narrow};
use super::columns::Columns;
use super::output::{self, BAD, DOUBTFUL, GOOD, Table, or_dash};
use crate::audit::txns::{self, TxnRow, TxnState, TxnsReport};
use crate::diagnostic::Diagnostics;
use crate::util::text;

/// Show open transactions, and whether they hang
///
/// A read_committed consumer stops at LSO, the first offset of a partition's oldest open
/// transaction. HIDDEN counts the records from a transaction's first offset to the log's end. AGE
/// is at the time of the copy.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    narrow: Narrow,
    /// One JSON document instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline txns /var/lib/kafka/data
  kafkafs-offline txns broker-1 broker-2 broker-3 -t payments
  kafkafs-offline txns DIR --json | jq '.open[] | select(.state == \"hanging\")'";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open(args.config.read()?)?;
    let partitions = source.select(&args.narrow.selection())?;
    let (cluster, found) = (source.cluster(), Diagnostics::default());
    found.extend(cluster.diagnostics().all());
    let open = txns::transactions(&source, cluster, &partitions, &found);
    source.diagnostics().extend(found.all());
    if args.json {
        let report = TxnsReport {
            open,
            copy_timestamp: source.copy_time(cluster),
            warnings: found.lines(),
        };
        output::print_report(&report, &source.diagnostics().coverage())?;
    } else if open.is_empty() {
        let partitions = text::count(partitions.len(), "partition");
        let proviso = match source.diagnostics().coverage().is_complete() {
            true => "",
            false => ", as far as they could be read",
        };
        output::print(&format!("No open transactions in {partitions}{proviso}\n"))?;
    } else {
        let verdicts: String = open.iter().map(verdict).collect();
        output::print(&format!("{}\n{verdicts}", table(&open).render()))?;
    }
    Ok(Status::of(source.diagnostics()))
}

fn table(open: &[TxnRow]) -> Table {
    Columns::of(open)
        .partition(|txn| (&txn.topic, txn.partition))
        .column(">FIRST", |txn| txn.first_offset)
        .column(">LSO", |txn| txn.last_stable_offset)
        .column(">HIDDEN", |txn| txn.hidden_records)
        .column(">AGE", |txn| or_dash(txn.age_ms.map(text::duration)))
        .column(">PRODUCER", |txn| txn.producer_id)
        .column("TRANSACTIONAL ID", |txn| {
            or_dash(txn.transactional_id.as_ref())
        })
        .column("STATE", |txn| txn.state)
        .table()
}

fn verdict(txn: &TxnRow) -> String {
    let style = match txn.state {
        TxnState::Ongoing => GOOD,
        TxnState::Hanging => BAD,
        TxnState::Unknown => DOUBTFUL,
    };
    let (topic, reason) = (text::escape(&txn.topic), text::escape(&txn.reason));
    let place = format!("{topic}-{} at {}", txn.partition, txn.first_offset);
    let remedy = txn.abort_command.as_ref().map(|command| {
        format!("  If the running cluster's `kafka-transactions.sh find-hanging` names it too, abort it:\n    {command}\n")
    });
    format!("{style}{}:{style:#} {place}: {reason}\n", txn.state) + &remedy.unwrap_or_default()
}
