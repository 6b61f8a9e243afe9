//! What the records about nodes, settings, access and versions changed. Each function gives `None` for
//! a record of another kind, or one that changed nothing.

use super::event::{Change, Kind, Subject, list};
use crate::cluster::access::{Acl, QuotaEntity, ScramUser, enum_name};
use crate::cluster::describe::DescribeOptions;
use crate::cluster::image::{Image, resource_type};
use crate::payload::internal::{Message, Struct};
use crate::util::text::count;

/// Kafka's `ZkMigrationState`, from 1 on. A cluster that never had ZooKeeper is in state 0.
const MIGRATION_STATES: &[&str] = &["MIGRATION", "PRE_MIGRATION", "POST_MIGRATION", "ZK"];

/// `voters` are those that were last told of.
pub(super) fn of_quorum(message: &Message, epoch: i32, voters: &mut Vec<i32>) -> Option<Change> {
    match message.kind {
        "LEADER_CHANGE" => {
            let id = message.data.int("leaderId")?;
            let what = format!("controller {id} became the active one, in epoch {epoch}");
            Some(Change::new(Kind::ControllerElected, what).on_node(id))
        }
        "KRAFT_VOTERS" => {
            let ids = message.data.structs("voters");
            let mut ids: Vec<i32> = ids.filter_map(|it| it.int("voterId")).collect();
            ids.sort_unstable();
            let what = format!("the quorum's voters are now {}", list(&ids));
            let old = std::mem::replace(voters, ids);
            (old != *voters).then(|| Change::new(Kind::VotersChanged, what))
        }
        _ => None,
    }
}

pub(super) fn of_node(before: &Image, message: &Message) -> Option<Change> {
    const FENCED: (Kind, &str) = (Kind::BrokerFenced, "was fenced");
    const UNFENCED: (Kind, &str) = (Kind::BrokerUnfenced, "was unfenced");
    let data = &message.data;
    let (role, nodes, id) = match message.kind.contains("CONTROLLER") {
        true => ("controller", &before.controllers, data.int("controllerId")?),
        false => (
            "broker",
            &before.brokers,
            data.int("brokerId").or(data.int("id"))?,
        ),
    };
    let failure;
    let (kind, verb) = match message.kind {
        "REGISTER_BROKER_RECORD" | "REGISTER_CONTROLLER_RECORD" => match nodes.get(&id) {
            Some(node) if node.incarnation_id != data.uuid("incarnationId") => {
                (Kind::NodeRestarted, "restarted")
            }
            _ => (Kind::NodeRegistered, "registered"),
        },
        "UNREGISTER_BROKER_RECORD" | "UNREGISTER_CONTROLLER_RECORD" => {
            (Kind::NodeUnregistered, "was unregistered")
        }
        "FENCE_BROKER_RECORD" => FENCED,
        "UNFENCE_BROKER_RECORD" => UNFENCED,
        "BROKER_REGISTRATION_CHANGE_RECORD" => match data.int("fenced") {
            Some(1_i8) => FENCED,
            Some(-1) => UNFENCED,
            _ if data.int("inControlledShutdown") == Some(1_i8) => {
                (Kind::BrokerStopping, "began a controlled shutdown")
            }
            _ => {
                let working = count(data.uuids("logDirs")?.len(), "other");
                failure = format!("lost a log directory, and has {working} left");
                (Kind::LogDirFailed, &*failure)
            }
        },
        _ => return None,
    };
    Some(Change::new(kind, format!("{role} {id} {verb}")).on_node(id))
}

pub(super) fn of_setting(
    before: &Image,
    data: &Struct,
    options: &DescribeOptions,
) -> Option<Change> {
    let (resource, owner) = (resource_type(data)?, data.str("resourceName")?);
    let (name, new) = (data.str("name")?, data.str("value"));
    let topic = before.topics.by_name(owner).filter(|_| resource == "topic");
    let config = topic.map(|topic| &topic.config);
    let config = config.or_else(|| before.configs.get(&(resource, owner.to_owned())));
    let old = config.and_then(|config| Some(config.get(name)?.as_str()));
    let show = |value: Option<_>| value.map_or("(default)", |value| options.value(name, value));
    let text = match before.has_gaps {
        true => format!("{name} now {}", show(new)),
        false if old == new => return None,
        false => format!("{name} {} -> {}", show(old), show(new)),
    };
    let owner = match (resource, owner) {
        ("topic", _) => {
            return Some(Change::new(Kind::SettingChanged, text).of(Subject::Topic {
                name: owner.to_owned(),
                id: topic.map(|topic| topic.id.clone()),
                partition: None,
            }));
        }
        ("broker", "") => "all brokers".to_owned(),
        ("broker", _) => format!("broker {owner}"),
        _ if !options.topics.is_empty() => return None,
        _ => format!("{resource} {owner}"),
    };
    let change = Change::new(Kind::SettingChanged, format!("settings of {owner}"));
    Some(change.of_item(format!("{owner} {name}"), text))
}

/// If there are `topics`, only the ACLs that cover one of them.
pub(super) fn of_access(before: &Image, message: &Message, topics: &[String]) -> Option<Change> {
    let data = &message.data;
    let of_acl = |kind, verb, acl: &Acl| {
        let is_wanted = topics.is_empty() || topics.iter().any(|topic| acl.covers_topic(topic));
        let change = Change::new(kind, format!("ACL {verb} for {}", acl.principal));
        let rule = describe_acl(acl);
        is_wanted.then(|| change.of_item(format!("{} {rule}", acl.principal), rule))
    };
    let of_user = |verb| {
        let ScramUser { name, mechanism } = ScramUser::read(data)?;
        let what = format!("{mechanism} password {verb}");
        Some(Change::new(Kind::CredentialChanged, what).of_item(&name, &name))
    };
    match message.kind {
        "ACCESS_CONTROL_ENTRY_RECORD" => of_acl(Kind::AclAdded, "added", &Acl::read(data)?),
        "REMOVE_ACCESS_CONTROL_ENTRY_RECORD" => {
            let id = data.uuid("id")?;
            match before.acls.get(&id) {
                Some(acl) => of_acl(Kind::AclRemoved, "removed", acl),
                None => Some(Change::new(Kind::AclRemoved, "ACL removed").of_item(&id, &id)),
            }
        }
        _ if !topics.is_empty() => None,
        "USER_SCRAM_CREDENTIAL_RECORD" => of_user("set"),
        "REMOVE_USER_SCRAM_CREDENTIAL_RECORD" => of_user("removed"),
        "CLIENT_QUOTA_RECORD" => {
            let (entity, key) = (QuotaEntity::read(data)?, data.str("key")?);
            let text = match data.bool("remove")? {
                true => format!("{key} removed"),
                false => format!("{key} now {}", data.float("value")?),
            };
            let change = Change::new(Kind::QuotaChanged, format!("quota of {entity}"));
            Some(change.of_item(format!("{entity} {key}"), text))
        }
        _ => None,
    }
}

/// Such as `ALLOW READ on TOPIC orders`.
fn describe_acl(acl: &Acl) -> String {
    let (permission, operation) = (acl.permission, acl.operation);
    let (resource, name) = (acl.resource_type, &acl.resource_name);
    let mut text = format!("{permission} {operation} on {resource} {name}");
    if acl.pattern_type == "PREFIXED" {
        text += " (prefix)";
    }
    if acl.host != "*" {
        text += &format!(" from {}", acl.host);
    }
    text
}

pub(super) fn of_version(before: &Image, message: &Message) -> Option<Change> {
    let data = &message.data;
    match message.kind {
        "FEATURE_LEVEL_RECORD" => {
            let name = data.str("name")?;
            let new: i16 = data.int("featureLevel").or(data.int("maxFeatureLevel"))?;
            let text = match before.features.get(name).filter(|_| !before.has_gaps) {
                Some(old) => format!("{name} {old} -> {new}"),
                None => format!("{name} {new}"),
            };
            Some(Change::new(Kind::FeatureChanged, "feature levels").of_item(name, text))
        }
        "ZK_MIGRATION_STATE_RECORD" if data.int("zkMigrationState") != Some(0_i8) => {
            let state = enum_name(data, "zkMigrationState", 1, MIGRATION_STATES);
            let what = format!("the migration from ZooKeeper reached the state {state}");
            Some(Change::new(Kind::Migration, what))
        }
        _ => None,
    }
}
