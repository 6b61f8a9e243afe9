//! A log directory's offset checkpoints: `topic partition offset` lines.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::Malformed;
use super::lines::{format_entries, parse_entries, words};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OffsetCheckpoint(pub BTreeMap<String, BTreeMap<i32, i64>>);

impl OffsetCheckpoint {
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        // Even one lookup parses every line, and a map is built from a list faster than entry by entry.
        let mut topics = HashMap::<String, Vec<(i32, i64)>>::new();
        parse_entries(bytes, "a topic, a partition and an offset", |line| {
            let [topic, partition, offset] = words(line)?;
            let entry = (partition.parse().ok()?, offset.parse().ok()?);
            topics.entry_ref(topic).or_default().push(entry);
            Some(())
        })?;
        let with_map = |(topic, offsets)| (topic, BTreeMap::from_iter(offsets));
        Ok(Self(topics.into_iter().map(with_map).collect()))
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<i64> {
        self.0.get(topic)?.get(&partition).copied()
    }

    pub fn insert(&mut self, topic: String, partition: i32, offset: i64) {
        self.0.entry(topic).or_default().insert(partition, offset);
    }

    pub fn to_text(&self) -> String {
        let lines = self.0.iter().flat_map(|(topic, offsets)| {
            let line = move |(partition, offset)| format!("{topic} {partition} {offset}");
            offsets.iter().map(line)
        });
        format_entries(lines.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_text_as_other_systems_save_it() {
        let text = "0\r\n2\r\na-1 0 7\r\nb  3\t9 \r\n\r\n";
        let utf16: Vec<u8> = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [
            text.into(),
            format!("\u{feff}{text}").into(),
            text.replace('\n', "").into(),
            utf16,
        ] {
            let checkpoint = OffsetCheckpoint::parse(&bytes).unwrap();
            assert_eq!(checkpoint.to_text(), "0\n2\na-1 0 7\nb 3 9\n");
        }
    }

    #[test]
    fn names_the_bad_line() {
        let why = |text: &str| OffsetCheckpoint::parse(text.as_bytes()).unwrap_err().0;
        assert_eq!(
            why("0\n2\na 0 7\n"),
            "line 2: it announces 2 entries but holds 1"
        );
        assert!(why("0\n1\na 0\n").starts_with("line 3: expected a topic"));
        assert!(why("\0\0\0").starts_with("line 1: expected the version"));
    }
}
