//! `metadata`: the cluster as the KRaft log describes it.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::{Context, bail};

use super::Status;
use super::args::{Dirs, Narrow};
use super::output::{self, Table, or_dash};
use crate::cluster::{self, Description, Metadata, NO_LEADER, Node, Scope, Stamp, TopicRow, Until};
use crate::dir::Source;
use crate::text;

/// No metadata log has this many records, and no cluster is from before 2001.
const SMALLEST_TIME: i64 = 1_000_000_000_000;

/// Show brokers, topics, settings and ACLs from the KRaft metadata log, now or in the past
///
/// With -t or -p it shows the topics' partitions and history in place of the whole cluster.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    narrow: Narrow,
    /// The state just after this offset of the metadata log, or at this time
    #[arg(long, value_name = "OFFSET|TIME", value_parser = parse_at)]
    at: Option<Until>,
    /// Do not redact passwords, and settings that Kafka does not know
    #[arg(long)]
    show_secrets: bool,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline metadata /var/lib/kafka/data
  kafkafs-offline metadata DIR -t orders
  kafkafs-offline metadata DIR --at 2026-03-01T09:30:00Z
  kafkafs-offline metadata DIR --json | jq '.deleted_topics[] | {name, id, deleted}'";

fn parse_at(text: &str) -> Result<Until, String> {
    match text.parse() {
        Ok(offset @ 0..SMALLEST_TIME) => Ok(Until::Offset(offset)),
        _ => text::parse_time(text).map(Until::Time),
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open()?;
    let log = cluster::metadata_log(&source).with_context(|| why_absent(&source))?;
    let until = args.at.unwrap_or(Until::End);
    if let Some(earliest) = Metadata::earliest(log).filter(|&earliest| !until.includes(earliest)) {
        bail!(
            "the metadata log no longer reaches that far back; its oldest state is at {}",
            place(earliest)
        );
    }
    let metadata = Metadata::with_history(log, until);
    metadata.caveats.messages().iter().for_each(output::warn);
    let cluster_id = source
        .log_dirs()
        .iter()
        .find_map(|dir| dir.meta()?.cluster_id.as_deref());
    let scope = Scope {
        selection: args.narrow.selection(),
        show_secrets: args.show_secrets,
    };
    let description = scope
        .describe(&metadata, cluster_id)
        .context(match args.at {
            Some(_) => "the metadata log has no record that old",
            None => "the metadata log has no records",
        })?;
    if let Some(name) = args
        .narrow
        .topics
        .iter()
        .find(|name| !all_topics(&description).any(|topic| topic.name == *name))
    {
        bail!(
            "the metadata has no topic {name:?}, and none was deleted from offset {} on",
            metadata.history_from
        );
    }
    match args.json {
        true => output::print_json(&description)?,
        false => output::print(&report(&description, scope.selection.is_everything()))?,
    }
    Ok(Status::found_if(
        metadata.caveats.has_losses() || source.warnings().is_anything_left_out(),
    ))
}

fn why_absent(source: &Source) -> &'static str {
    match source
        .log_dirs()
        .iter()
        .find_map(|dir| dir.meta())
        .map(|meta| meta.kraft)
    {
        Some(false) => {
            "this broker ran with ZooKeeper, so its cluster's metadata is not on this disk"
        }
        Some(true) => {
            "there is no __cluster_metadata-0 here; add the broker's metadata.log.dir, or the first of its log.dirs"
        }
        None => {
            "there is no __cluster_metadata-0 here; a KRaft broker has it in its metadata.log.dir, and with ZooKeeper the metadata is not on this disk"
        }
    }
}

fn report(cluster: &Description, whole: bool) -> String {
    let tables = match whole {
        true => vec![
            nodes(cluster),
            features(cluster),
            topics(cluster),
            history(cluster, false),
            configs(cluster),
            acls(cluster),
            users(cluster),
        ],
        false => vec![topics(cluster), partitions(cluster), history(cluster, true)],
    };
    let id = text::escape(cluster.cluster_id.unwrap_or("with no known id"));
    let since = match cluster.history_from_offset {
        0 => String::new(),
        offset => format!("; history is known from offset {offset}"),
    };
    let heading = format!("Cluster {id} at {}{since}\n", place(cluster.last));
    let tables = tables
        .into_iter()
        .filter(|table| !table.is_empty())
        .map(Table::render);
    [heading]
        .into_iter()
        .chain(tables)
        .collect::<Vec<_>>()
        .join("\n")
}

fn place(stamp: Stamp) -> String {
    format!("offset {}, {}", stamp.offset, text::time(stamp.timestamp))
}

fn all_topics<'a>(cluster: &'a Description) -> impl Iterator<Item = &'a TopicRow<'a>> {
    cluster.topics.iter().chain(&cluster.deleted_topics)
}

fn nodes(cluster: &Description) -> Table {
    let mut table = Table::new(&["NODE", "ROLE", "STATE", "RACK", "ENDPOINTS"]);
    let mut add = |node: &Node, role: &str, state: &str| {
        let endpoints = node
            .endpoints
            .iter()
            .map(|e| format!("{}://{}:{}", e.listener, e.host, e.port));
        table.row([
            node.id.to_string(),
            role.into(),
            state.into(),
            or_dash(node.rack.as_ref()),
            joined(endpoints, ","),
        ]);
    };
    for broker in &cluster.brokers {
        let state = match (broker.fenced, broker.in_controlled_shutdown) {
            (true, _) => "fenced",
            (false, true) => "stopping",
            (false, false) => "active",
        };
        add(broker, "broker", state);
    }
    cluster
        .controllers
        .iter()
        .for_each(|controller| add(controller, "controller", "-"));
    table
}

fn features(cluster: &Description) -> Table {
    let mut table = Table::new(&["FEATURE", ">LEVEL"]);
    for (name, level) in cluster.features {
        table.row([name.clone(), level.to_string()]);
    }
    table
}

fn topics(cluster: &Description) -> Table {
    let mut table = Table::new(&[
        "TOPIC",
        "ID",
        ">PARTITIONS",
        ">REPLICAS",
        ">LEADERLESS",
        "OVERRIDES",
    ]);
    for topic in &cluster.topics {
        let replicas = topic
            .partitions
            .iter()
            .map(|partition| partition.replicas.len())
            .max();
        let leaderless = topic
            .partitions
            .iter()
            .filter(|partition| partition.leader == NO_LEADER);
        table.row([
            topic.name.to_owned(),
            topic.id.to_owned(),
            topic.partitions.len().to_string(),
            or_dash(replicas),
            leaderless.count().to_string(),
            pairs(&topic.config),
        ]);
    }
    table
}

fn partitions(cluster: &Description) -> Table {
    let mut table = Table::new(&[
        "PARTITION",
        ">LEADER",
        ">EPOCH",
        "REPLICAS",
        "ISR",
        "ELIGIBLE",
        "ADDING",
        "REMOVING",
    ]);
    for topic in &cluster.topics {
        for row in &topic.partitions {
            let leader = match (row.leader, row.last_leader) {
                (NO_LEADER, Some(last)) => format!("was:{last}"),
                (_, leader) => or_dash(leader),
            };
            let cells = [
                format!("{}-{}", topic.name, row.partition),
                leader,
                row.leader_epoch.to_string(),
            ];
            let lists = [
                &row.replicas,
                &row.isr,
                &row.eligible_leader_replicas,
                &row.adding_replicas,
                &row.removing_replicas,
            ];
            table.row(cells.into_iter().chain(lists.map(|ids| joined(ids, ","))));
        }
    }
    table
}

fn history(cluster: &Description, with_creations: bool) -> Table {
    let mut events = Vec::new();
    for topic in all_topics(cluster) {
        let mut add = |stamp: Option<Stamp>, event: String| {
            events.extend(stamp.map(|stamp| (stamp, topic.name, event)))
        };
        add(
            topic.created.filter(|_| with_creations),
            format!("created with id {}", topic.id),
        );
        for change in &topic.config_changes {
            let [old, new] = [change.old, change.new].map(|value| value.unwrap_or("(default)"));
            add(
                Some(change.stamp),
                format!("{}: {old} -> {new}", change.name),
            );
        }
        add(topic.deleted, format!("deleted; its id was {}", topic.id));
    }
    events.sort_by_key(|(stamp, ..)| stamp.offset);
    let mut table = Table::new(&["TIME", ">OFFSET", "EVENT"]);
    for (stamp, topic, event) in events {
        table.row([
            text::time(stamp.timestamp),
            stamp.offset.to_string(),
            format!("{topic} {event}"),
        ]);
    }
    table
}

fn configs(cluster: &Description) -> Table {
    let mut table = Table::new(&["RESOURCE", "NAME", "DYNAMIC SETTING"]);
    for row in &cluster.configs {
        let owner = if row.name.is_empty() {
            "(default)"
        } else {
            row.name
        };
        for (name, value) in &row.config {
            table.row([row.resource.name(), owner, &format!("{name}={value}")]);
        }
    }
    table
}

fn acls(cluster: &Description) -> Table {
    let mut table = Table::new(&[
        "PRINCIPAL",
        "HOST",
        "PERMISSION",
        "OPERATION",
        "RESOURCE",
        "PATTERN",
        "NAME",
    ]);
    for acl in &cluster.acls {
        table.row([
            &acl.principal,
            &acl.host,
            acl.permission,
            acl.operation,
            acl.resource_type,
            acl.pattern_type,
            &acl.resource_name,
        ]);
    }
    table
}

fn users(cluster: &Description) -> Table {
    let mut table = Table::new(&["CLIENT", "QUOTA OR CREDENTIAL"]);
    for quota in &cluster.quotas {
        let entity = quota
            .entity
            .0
            .iter()
            .map(|(kind, name)| format!("{kind}={}", name.as_deref().unwrap_or("(default)")));
        table.row([joined(entity, ","), pairs(quota.values)]);
    }
    for user in &cluster.scram_users {
        table.row([&format!("user={}", user.name), user.mechanism]);
    }
    table
}

fn pairs(map: &BTreeMap<impl Display, impl Display>) -> String {
    joined(
        map.iter().map(|(name, value)| format!("{name}={value}")),
        " ",
    )
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    or_dash((!items.is_empty()).then(|| items.join(separator)))
}
