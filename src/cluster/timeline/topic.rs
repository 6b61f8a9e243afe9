//! A topic's creation, which takes a record for the topic, one for each setting and one for each partition.

use super::event::{Change, Kind, Subject};
use crate::cluster::describe::DescribeOptions;
use crate::cluster::image::resource_type;
use crate::cluster::topics::OffsetAndTimestamp;
use crate::payload::internal::Message;
use crate::util::text::count;

pub(super) struct NewTopic {
    pub at: OffsetAndTimestamp,
    name: String,
    id: String,
    /// Each as `name=value`.
    settings: Vec<String>,
    partitions: usize,
    replicas: usize,
}

impl NewTopic {
    /// `None` for any record but a `TopicRecord`.
    pub fn read(message: &Message, at: OffsetAndTimestamp) -> Option<Self> {
        let data = (message.kind == "TOPIC_RECORD").then_some(&message.data)?;
        Some(Self {
            at,
            name: data.string("name")?,
            id: data.uuid("topicId")?,
            settings: Vec::new(),
            partitions: 0,
            replicas: 0,
        })
    }

    /// Takes the next record if it belongs to the creation, which the controller writes in one batch.
    pub fn absorb(
        &mut self,
        message: &Message,
        at: OffsetAndTimestamp,
        options: &DescribeOptions,
    ) -> bool {
        let data = &message.data;
        match message.kind {
            _ if at.timestamp != self.at.timestamp => return false,
            "PARTITION_RECORD" if data.uuid("topicId").as_ref() == Some(&self.id) => {
                let replicas = data.ints("replicas").unwrap_or_default();
                self.replicas = self.replicas.max(replicas.len());
                self.partitions += 1;
            }
            "CONFIG_RECORD"
                if resource_type(data) == Some("topic")
                    && data.str("resourceName") == Some(&self.name) =>
            {
                let setting = data.str("name").zip(data.str("value"));
                let show = |(name, value)| format!("{name}={}", options.value(name, value));
                self.settings.extend(setting.map(show));
            }
            "CLEAR_ELR_RECORD" => {}
            _ => return false,
        }
        true
    }

    pub fn into_change(mut self) -> Change {
        self.settings.sort();
        let mut details = self.settings;
        if self.partitions > 0 {
            let size = [(self.partitions, "partition"), (self.replicas, "replica")];
            details.splice(..0, size.map(|(number, noun)| count(number, noun)));
        }
        let what = match details.is_empty() {
            true => "topic created".to_owned(),
            false => format!("topic created ({})", details.join(", ")),
        };
        Change::new(Kind::TopicCreated, what).of(Subject::Topic {
            name: self.name,
            id: Some(self.id),
            partition: None,
        })
    }
}
