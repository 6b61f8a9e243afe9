//! Java properties: `meta.properties`, `partition.metadata` and a broker's `server.properties`.

use std::collections::BTreeMap;

use super::Malformed;
use super::lines::{decode_text, lines};

/// Names and values. As in Java, nothing is malformed and the last of a name wins.
pub fn parse_properties(bytes: &[u8]) -> BTreeMap<String, String> {
    properties_in(lines(&decode_text(bytes)).map(|(_, line)| line))
}

/// The same as Kafka reads them: as Latin-1, and with the spaces that end a value.
pub fn parse_java_properties(bytes: &[u8]) -> BTreeMap<String, String> {
    let text = String::from_iter(bytes.iter().copied().map(char::from));
    properties_in(text.split(['\n', '\r']).map(str::trim_ascii_start))
}

fn properties_in<'a>(mut lines: impl Iterator<Item = &'a str>) -> BTreeMap<String, String> {
    let mut properties = BTreeMap::new();
    while let Some(first) = lines.next() {
        if first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        let mut part = first;
        while part.bytes().rev().take_while(|&b| b == b'\\').count() % 2 == 1 {
            line.pop();
            part = lines.next().unwrap_or_default();
            line.push_str(part);
        }
        let split = line.find(['=', ':', ' ', '\t']).unwrap_or(line.len());
        let (name, rest) = line.split_at(split);
        let rest = rest.trim_start();
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
        properties.insert(name.to_owned(), unescape(value));
    }
    properties
}

/// Drops the backslashes that Java writes before punctuation.
fn unescape(value: &str) -> String {
    let mut chars = value.chars();
    let next = || match chars.next()? {
        '\\' => chars.next(),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

/// Whose log directory this is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetaProperties {
    /// Version 1; version 0 is from a ZooKeeper cluster.
    pub kraft: bool,
    pub node_id: Option<i32>,
    pub cluster_id: Option<String>,
    pub directory_id: Option<String>,
}

impl MetaProperties {
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        Self::of(parse_properties(bytes))
    }

    pub fn of(mut properties: BTreeMap<String, String>) -> Result<Self, Malformed> {
        let mut take = |name: &str| properties.remove(name);
        let kraft = match take("version").as_deref() {
            None | Some("0") => false,
            Some("1") => true,
            Some(other) => return Err(Malformed(format!("version {other:?} is unknown"))),
        };
        let id_name = if kraft { "node.id" } else { "broker.id" };
        let node_id = take(id_name).map(|id| id.parse()).transpose();
        let meta = Self {
            kraft,
            node_id: node_id.map_err(|_| Malformed(format!("{id_name} is not a number")))?,
            cluster_id: take("cluster.id"),
            directory_id: take("directory.id"),
        };
        match (meta.node_id, &meta.cluster_id) {
            (None, None) => Err(Malformed("it names neither a node nor a cluster".into())),
            (None, _) if kraft => Err(Malformed("node.id is missing".into())),
            (_, None) if kraft => Err(Malformed("cluster.id is missing".into())),
            _ => Ok(meta),
        }
    }
}

/// Whether `id` is 16 bytes in URL-safe base64.
pub fn is_topic_id(id: &str) -> bool {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    id.len() == 22 && id.bytes().all(is_base64)
}

/// The topic id in `partition.metadata`.
pub fn parse_partition_metadata(bytes: &[u8]) -> Result<String, Malformed> {
    let mut properties = parse_properties(bytes);
    if properties.get("version").map(String::as_str) != Some("0") {
        return Err(Malformed("the line `version: 0` is missing".into()));
    }
    properties
        .remove("topic_id")
        .filter(|id| is_topic_id(id))
        .ok_or_else(|| Malformed("topic_id is missing, or is not 22 base64 characters".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_of_javas_spellings() {
        let text = b"# note\r\na=1\nb : 2\nc 3\n! note\nd=compact,\\\n   delete\ne=x\\:y\na = 4\n";
        let found = parse_properties(text);
        let found: Vec<_> = found.iter().map(|(k, v)| format!("{k}={v}")).collect();
        assert_eq!(found, ["a=4", "b=2", "c=3", "d=compact,delete", "e=x:y"]);
    }
}
