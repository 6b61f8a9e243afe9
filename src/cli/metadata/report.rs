//! A cluster's description as tables.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::iter::repeat;

use crate::cli::columns::Columns;
use crate::cli::output::{Table, or_dash};
use crate::cluster::{ClusterDescription, NO_LEADER, OffsetAndTimestamp};
use crate::util::text;

/// An overview of the `whole` cluster, or else the selected topics with their partitions.
pub fn render(cluster: &ClusterDescription, whole: bool) -> String {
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
    let filled = tables.into_iter().filter(|table| !table.is_empty());
    filled.fold(heading, |out, table| out + "\n" + &table.render())
}

pub fn place(at: OffsetAndTimestamp) -> String {
    format!("offset {}, {}", at.offset, text::time(at.timestamp))
}

fn nodes(cluster: &ClusterDescription) -> Table {
    let brokers = cluster.brokers.iter().zip(repeat("broker"));
    Columns::of(brokers.chain(cluster.controllers.iter().zip(repeat("controller"))))
        .column("NODE", |(node, _)| node.id)
        .column("ROLE", |(_, role)| role)
        .column("STATE", |(node, role)| match role {
            "controller" => "-",
            _ if node.fenced => "fenced",
            _ if node.in_controlled_shutdown => "stopping",
            _ => "active",
        })
        .column("RACK", |(node, _)| or_dash(node.rack.as_ref()))
        .column("ENDPOINTS", |(node, _)| {
            let endpoints = node.endpoints.iter();
            let urls = endpoints.map(|e| format!("{}://{}:{}", e.listener, e.host, e.port));
            joined(urls, ",")
        })
        .table()
}

fn features(cluster: &ClusterDescription) -> Table {
    Columns::of(cluster.features)
        .column("FEATURE", |(name, _)| name)
        .column(">LEVEL", |(_, level)| level)
        .table()
}

fn topics(cluster: &ClusterDescription) -> Table {
    Columns::of(&cluster.topics)
        .column("TOPIC", |topic| topic.name)
        .column("ID", |topic| topic.id)
        .column(">PARTITIONS", |topic| topic.all_partitions.len())
        .column(">REPLICAS", |topic| {
            let all = topic.all_partitions.values();
            or_dash(all.map(|partition| partition.replicas.len()).max())
        })
        .column(">LEADERLESS", |topic| {
            let all = topic.all_partitions.values();
            all.filter(|partition| partition.leader == NO_LEADER)
                .count()
        })
        .column("OVERRIDES", |topic| pairs(&topic.config))
        .table()
}

fn partitions(cluster: &ClusterDescription) -> Table {
    let topics = cluster.topics.iter();
    Columns::of(topics.flat_map(|topic| repeat(topic.name).zip(&topic.partitions)))
        .partition(|(topic, row)| (topic, row.partition))
        .column(">LEADER", |(_, row)| match (row.leader, row.last_leader) {
            (NO_LEADER, Some(last)) => format!("was:{last}"),
            (_, leader) => or_dash(leader),
        })
        .column(">EPOCH", |(_, row)| row.leader_epoch)
        .column("REPLICAS", |(_, row)| joined(&row.replicas, ","))
        .column("ISR", |(_, row)| joined(&row.isr, ","))
        .column("ELIGIBLE", |(_, row)| {
            joined(&row.eligible_leader_replicas, ",")
        })
        .column("ADDING", |(_, row)| joined(&row.adding_replicas, ","))
        .column("REMOVING", |(_, row)| joined(&row.removing_replicas, ","))
        .table()
}

fn history(cluster: &ClusterDescription, with_creations: bool) -> Table {
    let mut events = Vec::new();
    for topic in cluster.all_topics() {
        let mut add = |at: Option<OffsetAndTimestamp>, event: String| {
            events.extend(at.map(|at| (at, topic.name, event)))
        };
        let created = topic.created.filter(|_| with_creations);
        add(created, format!("created with id {}", topic.id));
        for change in &topic.config_changes {
            let [old, new] = [change.old, change.new].map(|value| value.unwrap_or("(default)"));
            add(Some(change.at), format!("{}: {old} -> {new}", change.name));
        }
        add(topic.deleted, format!("deleted; its id was {}", topic.id));
    }
    events.sort_by_key(|(at, ..)| at.offset);
    Columns::of(&events)
        .column("TIME", |(at, ..)| text::time(at.timestamp))
        .column(">OFFSET", |(at, ..)| at.offset)
        .column("EVENT", |(_, topic, event)| format!("{topic} {event}"))
        .table()
}

fn configs(cluster: &ClusterDescription) -> Table {
    let mut table = Table::new(&["RESOURCE", "NAME", "DYNAMIC SETTING"]);
    for row in &cluster.configs {
        let owner = match row.name {
            "" => "(default)",
            name => name,
        };
        for (name, value) in &row.config {
            table.row([row.resource, owner, &format!("{name}={value}")]);
        }
    }
    table
}

fn acls(cluster: &ClusterDescription) -> Table {
    Columns::of(&cluster.acls)
        .column("PRINCIPAL", |acl| &acl.principal)
        .column("HOST", |acl| &acl.host)
        .column("PERMISSION", |acl| acl.permission)
        .column("OPERATION", |acl| acl.operation)
        .column("RESOURCE", |acl| acl.resource_type)
        .column("PATTERN", |acl| acl.pattern_type)
        .column("NAME", |acl| &acl.resource_name)
        .table()
}

fn users(cluster: &ClusterDescription) -> Table {
    let mut table = Table::new(&["CLIENT", "QUOTA OR CREDENTIAL"]);
    for quota in &cluster.quotas {
        table.row([quota.entity.to_string(), pairs(quota.values)]);
    }
    for user in &cluster.scram_users {
        table.row([&format!("user={}", user.name), user.mechanism]);
    }
    table
}

fn pairs(map: &BTreeMap<impl Display, impl Display>) -> String {
    let pairs = map.iter().map(|(name, value)| format!("{name}={value}"));
    joined(pairs, " ")
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    or_dash((!items.is_empty()).then(|| items.join(separator)))
}
