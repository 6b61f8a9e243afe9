//! DescribeConfigs: a topic's settings as the copy has them, and the few that this broker has.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::{Call, code, distinct, string};
use crate::cluster::SettingSource;
use crate::serve::data::{ValueType, topic_settings};

// The types of resource.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;

type Entries = Result<Vec<DescribeConfigsResourceResult>, ResponseError>;

pub fn describe(call: &Call<'_>, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let answer = |resource: DescribeConfigsResource| {
        let entries = match resource.resource_type {
            TOPIC => of_topic(call, &resource.resource_name),
            BROKER => of_broker(call, &resource.resource_name),
            _ => Ok(Vec::new()),
        };
        let keys: HashSet<_> = resource.configuration_keys.into_iter().flatten().collect();
        let result = DescribeConfigsResult::default().with_error_code(code(&entries));
        let mut entries = entries.unwrap_or_default();
        entries.retain(|entry| keys.is_empty() || keys.contains(&entry.name));
        result
            .with_error_message(None)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_configs(entries)
    };
    let resources = distinct(request.resources, |it| {
        (it.resource_type, it.resource_name.clone())
    });
    DescribeConfigsResponse::default().with_results(resources.map(answer).collect())
}

fn of_topic(call: &Call<'_>, name: &str) -> Entries {
    let data = &call.broker.data;
    let (topics, listing) = (data.topics(), data.catalog.listing());
    let topic = topics
        .by_name(name)
        .ok_or(ResponseError::UnknownTopicOrPartition)?;
    let cluster = match topic.replica.leftover() {
        Some(_) => listing.source.cluster_with_history(),
        None => listing.source.cluster(),
    };
    let settings = topic_settings(&topic.replica.settings(cluster));
    let entries = settings.into_iter().map(|(name, setting)| {
        entry(
            name,
            setting.value.as_deref(),
            setting.source,
            setting.value_type,
        )
    });
    Ok(entries.collect())
}

/// The dead broker's own settings hold its secrets, and say nothing true of this one.
fn of_broker(call: &Call<'_>, name: &str) -> Entries {
    let id = call.broker.node_id.to_string();
    let settings = [
        ("auto.create.topics.enable", "false", ValueType::Boolean),
        ("delete.topic.enable", "false", ValueType::Boolean),
        ("node.id", &id, ValueType::Int),
    ];
    let entries = settings.map(|(name, value, value_type)| {
        entry(name, Some(value), SettingSource::Given, value_type).with_read_only(true)
    });
    match name {
        // The defaults of all brokers.
        "" => Ok(Vec::new()),
        _ if name == id => Ok(entries.into()),
        _ => Err(ResponseError::InvalidRequest),
    }
}

fn entry(
    name: &str,
    value: Option<&str>,
    source: SettingSource,
    value_type: ValueType,
) -> DescribeConfigsResourceResult {
    let source = match source {
        SettingSource::Topic => 1,
        SettingSource::Broker => 2,
        SettingSource::Cluster => 3,
        SettingSource::Given => 4,
        SettingSource::Assumed => 5,
    };
    DescribeConfigsResourceResult::default()
        .with_name(string(name))
        .with_value(value.map(string))
        .with_is_sensitive(value.is_none())
        .with_config_source(source)
        .with_config_type(value_type as i8)
        .with_documentation(None)
}
