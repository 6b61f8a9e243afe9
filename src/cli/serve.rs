//! `serve`: checks the address, and answers Kafka's clients until a signal.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::args::{BrokerConfig, Dirs, Narrow};
use super::{Status, output, window};
use crate::diagnostic::Diagnostics;
use crate::log::ReadOptions;
use crate::serve::{
    Access, Address, Broker, DeletedTopic, Listener, Notices, Options, PartitionRange,
};
use crate::util::text;

/// Be a read-only broker for any Kafka client or tool
///
/// Groups start at the offsets committed on the disk, and their new commits are kept in memory
/// only. Every write is refused. A consumer that reaches lost offsets gets CORRUPT_MESSAGE, and a
/// line on stderr says where.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    /// Where to listen. Port 0 takes a free one. An address beyond this machine needs --allow-other
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092", value_parser = parse_listen)]
    listen: SocketAddr,
    /// The address by which clients reach the server through a tunnel or from a container
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// Answer everyone who can connect, with no authentication
    #[arg(long)]
    allow_other: bool,
    /// Pass over lost offsets, and log them, where consumers would get an error. It also decodes each
    /// batch, where otherwise a good CRC is enough to serve it
    #[arg(long)]
    skip_damage: bool,
    /// Let read_committed consumers go on past open transactions, without their records
    #[arg(long, conflicts_with = "follow")]
    skip_open_transactions: bool,
    /// Serve what a running broker appends, rolls, compacts and deletes, within a second
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    narrow: Narrow,
    /// Only these offsets of this partition, as in orders-0=120:135 (the end is left out) or
    /// orders-0=120: (to the log's end); may repeat
    #[arg(long, value_name = "TOPIC-N=FROM:TO", conflicts_with = "follow")]
    range: Vec<PartitionRange>,
    /// Also serve the deleted topic with this name or id, under its own name or NAME; may repeat
    #[arg(long, value_name = "TOPIC[=NAME]", allow_hyphen_values = true)]
    deleted: Vec<DeletedTopic>,
    /// The most connections at once
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// Close a connection that has been silent this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    idle_timeout: u32,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline serve /var/lib/kafka/data
  kcat -b 127.0.0.1:9092 -C -t orders -e
  kafkafs-offline serve disk1 disk2 --listen 127.0.0.1:19092 --skip-damage
  kafkafs-offline serve copy.tar.zst --deleted orders=orders-old
  kafkafs-offline serve old-leader --range orders-0=1200:";

/// Takes no other name than `localhost`, since looking one up would make a connection.
fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let Address { host, port } = text.parse()?;
    let ip = match &*host {
        "localhost" => Ok(IpAddr::V4(Ipv4Addr::LOCALHOST)),
        ip => ip
            .parse()
            .or(Err("the host must be an IP address or localhost")),
    };
    Ok(SocketAddr::new(ip?, port))
}

fn check_reach(listen: SocketAddr, allow_other: bool) -> anyhow::Result<()> {
    ensure!(
        allow_other || listen.ip().is_loopback(),
        "other machines could read every record at {listen}, with no authentication; \
         add --allow-other if that is meant, or listen on 127.0.0.1 and use an SSH tunnel"
    );
    Ok(())
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let listen = args.listen;
    check_reach(listen, args.allow_other)?;
    let broker = Arc::new(open(&args)?);
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let access = Access {
        allow_other: args.allow_other,
        advertise: args.advertise.clone(),
        max_connections: args.max_connections as usize,
    };
    let listener = Listener::bind(listen, access);
    let listener = listener
        .with_context(|| format!("cannot listen on {listen}; --listen takes another address"))?;
    let address = listener.address()?;
    listener.spawn(Arc::clone(&broker))?;
    announce(&args, address, &broker)?;
    // Nothing is written, so nothing needs finishing: the connections close with the process.
    signals.forever().next();
    Ok(Status::Clean)
}

fn open(args: &Args) -> anyhow::Result<Broker> {
    let Dirs { dirs, limits } = &args.dirs;
    let reading = ReadOptions {
        follow: args.follow,
        ..limits.options()
    };
    let diagnostics = Diagnostics::new(output::diagnostic);
    let mut source = limits.open_with(dirs, reading, args.config.read()?, diagnostics)?;
    if !args.deleted.is_empty() {
        source.restore_names();
    }
    for range in &args.range {
        window::warn_of_units(&range.offsets.times());
    }
    let options = Options {
        selection: args.narrow.selection(),
        ranges: args.range.clone(),
        deleted: args.deleted.clone(),
        skip_damage: args.skip_damage,
        skip_open_transactions: args.skip_open_transactions,
        idle_timeout: Duration::from_secs(args.idle_timeout.into()),
    };
    Ok(Broker::new(
        source,
        options,
        Notices::new(|line| output::warn(line)),
    )?)
}

fn announce(args: &Args, address: SocketAddr, broker: &Broker) -> anyhow::Result<()> {
    if args.allow_other {
        output::warn(format!(
            "there is no authentication: anyone who can connect to {address} can read every record"
        ));
    }
    let topics = broker.topic_names();
    let count = text::count(topics.len(), "topic");
    let bootstrap = args.advertise.clone().unwrap_or_else(|| address.into());
    let action = match topics.iter().find(|name| !name.starts_with("__")) {
        Some(topic) => format!("-C -t {topic} -e"),
        None => "-L".to_owned(),
    };
    let bootstrap = text::shell_word(&bootstrap.to_string());
    output::print(&format!(
        "Serving {count} read-only on {address}. Ctrl-C stops it. Try:\n  kcat -b {bootstrap} {action}\n"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This opens no socket.
    #[test]
    fn only_a_loopback_address_does_without_allow_other() {
        for (text, is_loopback) in [
            ("127.0.0.1:9092", true),
            ("localhost:9092", true),
            ("[::1]:9092", true),
            ("0.0.0.0:9092", false),
            ("[::]:9092", false),
            ("192.0.2.1:9092", false),
        ] {
            let listen = parse_listen(text).unwrap();
            assert_eq!(check_reach(listen, false).is_ok(), is_loopback, "{text}");
            assert!(check_reach(listen, true).is_ok());
        }
        for text in ["9092", ":9092", "127.0.0.1", "broker.example:9092"] {
            assert!(parse_listen(text).is_err(), "{text}");
        }
    }
}
