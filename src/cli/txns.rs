//! `txns`: open transactions, and whether anything will end them.

use super::Status;
use super::args::{BrokerConfig, Dirs, Narrow};
use super::output::{self, BAD, DOUBTFUL, GOOD, Table, or_dash};
use crate::audit::txns::{self, TxnRow, TxnState, TxnsReport};
use crate::diagnostic::Diagnostics;
use crate::util::text;

/// Show open transactions, what they hold back, and whether they hang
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
        let (copy_timestamp, warnings) = (source.copy_time(cluster), found.lines());
        output::print_report(
            &TxnsReport {
                open,
                copy_timestamp,
                warnings,
            },
            &source.diagnostics().coverage(),
        )?;
    } else if open.is_empty() {
        output::print(&format!(
            "No open transactions in {}{}\n",
            text::count(partitions.len(), "partition"),
            if source.diagnostics().coverage().is_complete() {
                ""
            } else {
                ", as far as they could be read"
            }
        ))?;
    } else {
        output::print(&format!(
            "{}\n{}",
            table(&open).render(),
            open.iter().map(verdict).collect::<String>()
        ))?;
    }
    Ok(Status::of(source.diagnostics()))
}

fn table(open: &[TxnRow]) -> Table {
    let mut table = Table::new(&[
        "PARTITION",
        ">FIRST",
        ">LSO",
        ">HIDDEN",
        ">AGE",
        ">PRODUCER",
        "TRANSACTIONAL ID",
        "STATE",
    ]);
    for txn in open {
        table.row([
            format!("{}-{}", txn.topic, txn.partition),
            txn.first_offset.to_string(),
            txn.last_stable_offset.to_string(),
            txn.hidden_records.to_string(),
            or_dash(txn.age_ms.map(text::duration)),
            txn.producer_id.to_string(),
            or_dash(txn.transactional_id.as_ref()),
            txn.state.name().to_owned(),
        ]);
    }
    table
}

fn verdict(txn: &TxnRow) -> String {
    let style = match txn.state {
        TxnState::Ongoing => GOOD,
        TxnState::Hanging => BAD,
        TxnState::Unknown => DOUBTFUL,
    };
    let place = text::escape(format!(
        "{}-{} at {}",
        txn.topic, txn.partition, txn.first_offset
    ));
    let remedy = txn.abort_command.as_ref().map(|command| {
        format!("  If the running cluster's `kafka-transactions.sh find-hanging` names it too, abort it:\n    {command}\n")
    });
    format!(
        "{style}{}:{style:#} {place}: {}\n{}",
        txn.state.name(),
        text::escape(&txn.reason),
        remedy.unwrap_or_default()
    )
}
