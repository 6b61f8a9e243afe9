//! A cluster's description as tables.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::cli::output::{Table, or_dash};
use crate::cluster::{ClusterDescription, NO_LEADER, Node, OffsetAndTimestamp};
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

pub fn place(at: OffsetAndTimestamp) -> String {
    format!("offset {}, {}", at.offset, text::time(at.timestamp))
}

fn nodes(cluster: &ClusterDescription) -> Table {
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

fn features(cluster: &ClusterDescription) -> Table {
    let mut table = Table::new(&["FEATURE", ">LEVEL"]);
    for (name, level) in cluster.features {
        table.row([name.clone(), level.to_string()]);
    }
    table
}

fn topics(cluster: &ClusterDescription) -> Table {
    let mut table = Table::new(&[
        "TOPIC",
        "ID",
        ">PARTITIONS",
        ">REPLICAS",
        ">LEADERLESS",
        "OVERRIDES",
    ]);
    for topic in &cluster.topics {
        let all = || topic.all_partitions.values();
        let replicas = all().map(|partition| partition.replicas.len()).max();
        let leaderless = all().filter(|partition| partition.leader == NO_LEADER);
        table.row([
            topic.name.to_owned(),
            topic.id.to_owned(),
            all().len().to_string(),
            or_dash(replicas),
            leaderless.count().to_string(),
            pairs(&topic.config),
        ]);
    }
    table
}

fn partitions(cluster: &ClusterDescription) -> Table {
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

fn history(cluster: &ClusterDescription, with_creations: bool) -> Table {
    let mut events = Vec::new();
    for topic in cluster.all_topics() {
        let mut add = |at: Option<OffsetAndTimestamp>, event: String| {
            events.extend(at.map(|at| (at, topic.name, event)))
        };
        add(
            topic.created.filter(|_| with_creations),
            format!("created with id {}", topic.id),
        );
        for change in &topic.config_changes {
            let [old, new] = [change.old, change.new].map(|value| value.unwrap_or("(default)"));
            add(Some(change.at), format!("{}: {old} -> {new}", change.name));
        }
        add(topic.deleted, format!("deleted; its id was {}", topic.id));
    }
    events.sort_by_key(|(at, ..)| at.offset);
    let mut table = Table::new(&["TIME", ">OFFSET", "EVENT"]);
    for (at, topic, event) in events {
        table.row([
            text::time(at.timestamp),
            at.offset.to_string(),
            format!("{topic} {event}"),
        ]);
    }
    table
}

fn configs(cluster: &ClusterDescription) -> Table {
    let mut table = Table::new(&["RESOURCE", "NAME", "DYNAMIC SETTING"]);
    for row in &cluster.configs {
        let owner = if row.name.is_empty() {
            "(default)"
        } else {
            row.name
        };
        for (name, value) in &row.config {
            table.row([row.resource, owner, &format!("{name}={value}")]);
        }
    }
    table
}

fn acls(cluster: &ClusterDescription) -> Table {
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

fn users(cluster: &ClusterDescription) -> Table {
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
