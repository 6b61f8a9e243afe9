//! `-s`: the format that the user has chosen for keys or values, of one topic or of all.

use std::io;
use std::str::FromStr;

use crate::payload::{Format, LoadedFormat, RecordPart, Registry};
use crate::source::Source;

/// One `-s`, such as `long`, `key=long` or `orders:key=long`.
#[derive(Clone, Debug)]
pub struct FormatChoice<F = Format> {
    topic: Option<String>,
    /// `None` for both.
    part: Option<RecordPart>,
    format: F,
}

impl FromStr for FormatChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (target, format) = text.split_once('=').unwrap_or_default();
        let (topic, part) = match target.split_once(':') {
            Some((topic, part)) => (Some(topic.to_owned()), part),
            None => (None, target),
        };
        let (topic, part, format) = match part {
            "key" => (topic, Some(RecordPart::Key), format),
            "value" => (topic, Some(RecordPart::Value), format),
            _ => (None, None, text),
        };
        Ok(Self {
            topic,
            part,
            format: format.parse()?,
        })
    }
}

pub(super) struct ChosenFormats(Vec<FormatChoice<LoadedFormat>>);

impl ChosenFormats {
    pub fn load(
        choices: &[FormatChoice],
        source: &Source,
        registry: &mut Registry,
    ) -> io::Result<Self> {
        // Under a running broker, a topic may yet appear.
        let may_exist = |topic: &&String| {
            let mut names = source.replicas().iter().map(|it| &it.name().topic);
            source.store().options().follow || names.any(|name| name == *topic)
        };
        let mut loaded = Vec::new();
        for choice in choices {
            if let Some(topic) = choice.topic.as_ref().filter(|topic| !may_exist(topic)) {
                let message = format!("-s names the topic {topic:?}, which is not here");
                return Err(io::Error::other(message));
            }
            loaded.push(FormatChoice {
                topic: choice.topic.clone(),
                part: choice.part,
                format: choice.format.load(registry)?,
            });
        }
        loaded.sort_by_key(|choice| choice.topic.is_some());
        Ok(Self(loaded))
    }

    /// A choice for the topic wins over one for all topics, and a later one over an earlier one.
    #[inline]
    pub fn of(&self, topic: &str, part: RecordPart) -> Option<&LoadedFormat> {
        let applies = |choice: &&FormatChoice<_>| {
            choice.part.is_none_or(|own| own == part)
                && choice.topic.as_ref().is_none_or(|own| own == topic)
        };
        Some(&self.0.iter().rfind(applies)?.format)
    }
}
